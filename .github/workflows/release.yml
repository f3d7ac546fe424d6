name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest Ubuntu on offer, since a binary needs at least the glibc that it was built with.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked --target "$TARGET"
      - name: Do the main job with it
        run: |
          polc=$PWD/target/$TARGET/release/polc
          [ "$GITHUB_REF_TYPE" != tag ] || [ "$("$polc" --version)" = "polc ${GITHUB_REF_NAME#v}" ]
          cd "$RUNNER_TEMP"
          "$polc" init support-agent
          "$polc" build --target landlock,seccomp,nftables,oci,monitor
      - run: mkdir dist && packaging/archive "target/$TARGET/release/polc" "dist/polc-$TARGET.tar.gz"
      - if: runner.os == 'Linux'
        run: packaging/deb "target/$TARGET/release/polc" dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      # By this file, an action that is pinned to a commit knows that it is the release.
      - run: echo "$GITHUB_SHA" >COMMIT
      - run: sha256sum polc* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes polc* SHA256SUMS COMMIT
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
