# Builds the addon for each platform, runs the demo on it, and packs one tarball that has them all.
name: Prebuilds

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

env:
  HIQUEUE_ENGINE: native

jobs:
  linux:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        libc: [glibc, musl]
        include:
          # glibc 2.28, the oldest that Node itself runs on.
          - libc: glibc
            image: almalinux:8
            tools: >-
              dnf module enable -y nodejs:22 redis:6 &&
              dnf install -y nodejs nodejs-devel npm gcc-toolset-13-gcc-c++ make python3.12 tar &&
              source /opt/rh/gcc-toolset-13/enable &&
              export PYTHON=python3.12
          - libc: musl
            image: node:20-alpine
            tools: apk add g++ make python3
    steps:
      - uses: actions/checkout@v5
      # Through docker run, since actions cannot run inside an Alpine container on Arm.
      - run: docker run --rm --init -e HIQUEUE_ENGINE -v "$PWD:/src" -w /src "$IMAGE" sh -c "$TOOLS && npm start"
        env:
          IMAGE: ${{ matrix.image }}
          TOOLS: ${{ matrix.tools }}
      - uses: actions/upload-artifact@v4
        with:
          name: prebuild-${{ matrix.runner }}-${{ matrix.libc }}
          path: prebuilds
          if-no-files-found: error

  macos:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-15-intel]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: npm start
      - uses: actions/upload-artifact@v4
        with:
          name: prebuild-${{ matrix.runner }}
          path: prebuilds
          if-no-files-found: error

  pack:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm run prepare && rm -rf prebuilds
      - uses: actions/download-artifact@v5
        with:
          pattern: prebuild-*
          path: prebuilds
          merge-multiple: true
      # With scripts, this runner's own build would replace the portable one.
      - run: npm pack --ignore-scripts
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: hiqueue-*.tgz
