name: CI
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
concurrency: {group: "ci-${{ github.ref }}", cancel-in-progress: true}
jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      image: node:20-bookworm # Debian 12, with git, a compiler and Python 3.11.
      options: --init --privileged # The tests make network namespaces and build an image.
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false} # Some tests run earlier releases.
      - uses: mamba-org/setup-micromamba@v3
        with: {micromamba-binary-path: /usr/local/bin/micromamba, init-shell: none}
      - run: |
          apt-get update -qq && apt-get install -y -qq python3-dev python3-venv
          git config --global --add safe.directory "$PWD"
      - run: .ci/run
