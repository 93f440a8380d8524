name: test
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true
permissions:
  contents: read
jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    # As root on Debian, the tests install their own servers. --init reaps the processes that they kill.
    container:
      image: python:${{ matrix.python }}-bookworm
      options: --init --shm-size=1g
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: "20"
      - run: python scripts/test.py

  # A test whose server cannot be had is skipped here, with the reason.
  others:
    runs-on: ${{ matrix.os }}
    # These have no forks of dbt, so each command starts it anew.
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13"]
    env:
      # Many tests read the repository's own files without naming an encoding.
      PYTHONUTF8: "1"
    steps:
      # The tests compare generated and delivered files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v4
        with:
          node-version: "20"
      - run: python scripts/test.py
