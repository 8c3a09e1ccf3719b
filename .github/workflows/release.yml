# Builds the Python wheels and the source distribution, and tries each on the main job.
# Uploading them is left to a person: see docs/install.md.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        # Each wheel is built on its own platform, so that it can run there. One serves every Python from 3.10.
        include:
          - { name: linux-x86_64, runner: ubuntu-latest, command: build, args: --release }
          - { name: linux-aarch64, runner: ubuntu-24.04-arm, command: build, args: --release }
          - { name: macos-x86_64, runner: macos-15-intel, command: build, args: --release }
          - { name: macos-aarch64, runner: macos-latest, command: build, args: --release }
          - { name: windows-x86_64, runner: windows-latest, command: build, args: --release }
          - { name: sdist, runner: ubuntu-latest, command: sdist, args: "" }
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - name: Install Rust
        run: rustup update --no-self-update stable && rustup default stable
      - uses: PyO3/maturin-action@v1
        with:
          command: ${{ matrix.command }}
          args: ${{ matrix.args }} --out dist --manifest-path bindings/python/Cargo.toml
          rust-toolchain: stable
          manylinux: "2_28"
      - name: Install it outside the checkout, and run the main job
        run: |
          checkout=$PWD
          cd "$RUNNER_TEMP"
          python -m pip install "$checkout"/dist/*
          python -I "$checkout/tests/python/main_job.py"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.name }}
          path: dist
          if-no-files-found: error
