name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          - {kubernetes: "1.30", argocd: "2.12"}
          - {kubernetes: "1.34", argocd: "3.4"}
    env:
      PRUNESAFE_KUBERNETES: ${{ matrix.kubernetes }}
      PRUNESAFE_ARGOCD: ${{ matrix.argocd }}
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build the previous release.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run
