name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - name: Install the minimum Rust version
        run: |
          rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
          rustup default 1.95.0
      - name: Let the testkit find conda
        run: echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - run: sudo apt-get update
      - run: .ci/run
