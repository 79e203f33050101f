name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  debian:
    runs-on: ubuntu-24.04
    container:
      image: debian:12
      # Something must reap the processes that tests kill.
      options: --init
    timeout-minutes: 90
    steps:
      # Without git, the checkout would be a plain folder, whose files the linters cannot list.
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git python3
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/stagewise/tidy
          key: compiled-${{ github.sha }}
          restore-keys: compiled-
      - run: .ci/run

  systems:
    strategy:
      matrix:
        include:
          - {image: "debian:13", command: scripts/test}
          - {image: "debian:12", command: scripts/test-arm}
    runs-on: ubuntu-24.04
    container:
      image: ${{ matrix.image }}
      options: --init
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git python3
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ${{ matrix.command }}
