name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  emulated:
    runs-on: ubuntu-24.04
    container:
      image: rust:1-bookworm
      # The arm64 tests register their emulator in a user namespace of their own.
      options: --security-opt seccomp=unconfined --security-opt apparmor=unconfined
    steps:
      - uses: actions/checkout@v4
      - run: make setup
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      # The official vectors are not in this repository, so the tests that read them are reported as skipped.
      - run: CI=false make --keep-going test-arm64 test-windows

  publish:
    needs: [test, emulated]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag names this version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: build
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          VERSION="${GITHUB_REF_NAME#v}" envsubst < extension-ci/community/description.yml > build/description.yml
          gh release create "$GITHUB_REF_NAME" --generate-notes build/dist/*.whl build/dist/wheels/*.whl build/dist/*.jar \
            build/linux_amd64/ufsecp.duckdb_extension build/repository.tar.gz build/description.yml
