name: Test

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

env:
  # The official vectors are not in this repository, so the tests that read them are reported as skipped.
  # With CI=true any skip would be a failure.
  CI: "false"

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    container: rust:1-bookworm
    strategy:
      fail-fast: false
      matrix:
        targets: [lint test, test-releases, test-node]
    steps:
      - uses: actions/checkout@v4
      - run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add rustfmt clippy
          make setup
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: make --keep-going ${{ matrix.targets }}

  packages:
    runs-on: ubuntu-24.04
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
      - name: Build and check the packages of all five platforms
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          CI=true make setup test-dist
          tar -C build/dist -czf build/repository.tar.gz repository
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            build/*_a??64/ufsecp.duckdb_extension
            build/dist/**/*.whl
            build/dist/*.jar
            build/repository.tar.gz

  # The files that ship, each on its own platform.
  hosts:
    needs: packages
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: build
      - if: runner.os == 'Linux'
        run: extension-ci/packaging/apt-install.sh ocl-icd-libopencl1 pocl-opencl-icd
      - run: make --keep-going PYTHON=python test-host test-rust

  demo:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        python: ["3.10", "3.15"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make demo
