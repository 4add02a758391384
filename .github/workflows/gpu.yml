# For a self-hosted runner labelled "gpu", with an NVIDIA driver, Python, make, git and g++.
name: GPU checks

# No pull_request trigger: a fork's code must never reach that machine. A push needs write access.
on:
  push:
    branches: ["**"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: gpu-${{ github.ref }}
  cancel-in-progress: true

jobs:
  recordings:
    runs-on: ubuntu-24.04
    timeout-minutes: 8
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: make stale

  gpu:
    name: ${{ matrix.tests }}, shard ${{ matrix.shard }}
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 30 # a new runner downloads torch first
    strategy:
      fail-fast: false
      matrix:
        tests:
          - notebooks
          - tests -m "gpu and not alone" -n 4 # these include every exercise's solutions
          - tests -m alone
        shard: [1/4, 2/4, 3/4, 4/4]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: make setup
      - name: Run the shard
        timeout-minutes: 8
        run: |
          source .venv/bin/activate
          pytest ${{ matrix.tests }} --require-gpu --shard ${{ matrix.shard }} -ra
