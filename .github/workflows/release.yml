name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - name: Check that the tag is Cargo's version, which the plugin prints
        run: |
          version=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.name == "kubectl-conditions").version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, and Cargo.toml has the version $version"
            exit 1
          fi

  archive:
    needs: version
    strategy:
      matrix:
        include:
          # With musl the binary is static, so it runs on Alpine and beside any glibc.
          - { runner: ubuntu-24.04, platform: linux-amd64, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, platform: linux-arm64, target: aarch64-unknown-linux-musl }
          - { runner: macos-15, platform: darwin-amd64, target: x86_64-apple-darwin }
          - { runner: macos-15, platform: darwin-arm64, target: aarch64-apple-darwin }
          - { runner: windows-2025, platform: windows-amd64, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
      - name: Install musl's C compiler, for ring
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y musl-tools
          echo TARGET_CC=musl-gcc >>"$GITHUB_ENV"
      - run: rustup toolchain install 1.95.0 --profile minimal --target ${{ matrix.target }}
      - run: cargo +1.95.0 build --release --locked -p kubectl-conditions --target ${{ matrix.target }}
      - run: packaging/archive ${{ matrix.platform }} target/${{ matrix.target }}/release dist
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.platform }}
          path: dist/*

  publish:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: packaging/krew-manifest "$GITHUB_REF_NAME" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" dist >dist/conditions.yaml
      - run: gh release create "$GITHUB_REF_NAME" dist/* --generate-notes --verify-tag
        env:
          GH_TOKEN: ${{ github.token }}
