# Builds the wheel, the sdist and the binary. For a tag, it attaches them to a draft release.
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
    runs-on: ubuntu-latest
    # glibc 2.28, and a g++ whose output needs no later libstdc++ than that system's. The emulator is C++.
    container: quay.io/pypa/manylinux_2_28_x86_64
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust and the tools
        run: |
          git config --global --add safe.directory "$PWD"
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --default-toolchain "$rust"
          /opt/python/cp311-cp311/bin/python -m venv target/tools
          target/tools/bin/pip install --constraint .ci/tools.txt auditwheel maturin
          printf '%s\n' "$HOME/.cargo/bin" "$PWD/target/tools/bin" >> "$GITHUB_PATH"
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Build the sdist, and the wheel from it
        run: maturin build --release --sdist --strip --compatibility manylinux_2_28 --auditwheel check --out dist
      - name: Check the wheel
        run: scripts/wheel-check dist/*.whl
      - name: Build and check the binary
        run: |
          CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --release --locked --package logitmus --bin logitmus
          target/release/logitmus run --backend oracle
          target/release/logitmus run --backend cuda-emulator --filter 'beam/parent-switch/*'
          tar -czf dist/logitmus-x86_64-linux-gnu.tar.gz LICENSE -C target/release logitmus
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - name: Attach the files to a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.whl *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" --notes "" ./*
