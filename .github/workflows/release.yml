name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag names this version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Test and package
        # The official vectors are not in this repository, so the tests that read them are reported as skipped.
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          CI=false make test dist
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          apt-get install -y gh gettext-base
          VERSION="${GITHUB_REF_NAME#v}" envsubst < extension-ci/community/description.yml > build/description.yml
          tar -C build/dist -czf build/repository.tar.gz repository
          gh release create "$GITHUB_REF_NAME" --generate-notes build/dist/*.whl build/dist/*.jar \
            build/portable/ufsecp.duckdb_extension build/repository.tar.gz build/description.yml
