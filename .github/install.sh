#!/usr/bin/env bash
# Puts polc in $RUNNER_TEMP/polc/bin: the released binary if the action's ref is a release, and else a build of the
# action's own source. action.yml says what the POLC_ variables hold.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$RUNNER_TEMP/polc
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml | head -1)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "::error::$1"
  exit 1
}

build_since() {
  [ -z "${POLC_CHECKSUM:-}" ] || fail "a checksum is given, but $1"
  echo "::notice::polc is built from source, since $1"
  cargo install --path . --locked --force --root "$prefix"
  exit
}

download() {
  curl --fail --silent --show-error --location --proto-redir =https --retry 3 --max-time 120 \
    --output "$work/$1" --url "$POLC_RELEASES/v$version/$1"
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d' ' -f1
}

case $(uname -sm) in
  "Linux x86_64") target=x86_64-unknown-linux-gnu ;;
  "Linux aarch64") target=aarch64-unknown-linux-gnu ;;
  "Darwin x86_64") target=x86_64-apple-darwin ;;
  "Darwin arm64") target=aarch64-apple-darwin ;;
  *) build_since "no release is made for this system" ;;
esac
archive=polc-$target.tar.gz

# A later commit has the same version in Cargo.toml, and its script may need flags that the release lacks.
[ -n "$POLC_REF" ] || build_since "the action is a local one"
if [ "$POLC_REF" != "v$version" ] && ! { download COMMIT && [ "$(cat "$work/COMMIT")" = "$POLC_REF" ]; }; then
  build_since "the action's ref is neither the tag v$version nor its commit"
fi

expected=${POLC_CHECKSUM:-}
if [ -z "$expected" ]; then
  download SHA256SUMS || build_since "the checksums of v$version cannot be downloaded"
  expected=$(awk -v name="$archive" '$2 == name { print $1 }' "$work/SHA256SUMS")
  [ -n "$expected" ] || build_since "v$version has no checksum for $archive"
fi
download "$archive" || build_since "$archive cannot be downloaded"
actual=$(sha256 <"$work/$archive")
[ "$actual" = "$expected" ] || fail "$archive has the checksum $actual, which is not the expected one"

tar -xzf "$work/$archive" -C "$work" bin/polc
# A binary needs at least the glibc that it was built with.
"$work/bin/polc" --version || build_since "the released binary does not run here"
mkdir -p "$prefix/bin"
mv "$work/bin/polc" "$prefix/bin/polc"
