# Makes a home with toolchains, a project `w` and the content of a mirror, in the current directory.
# Arguments: the mirror's URL, and the directory of packages that .ci/tools fills.
set -eu
mirror=$1 packages=$2 top=$PWD

write() { mkdir -p "$(dirname "$1")" && cat >"$1"; }

# The mirror, for pip, npm and Cargo.
for wheel in "$packages"/wheels/*.whl; do
  name=$(basename "$wheel" | cut -d- -f1 | tr _A-Z -a-z)
  mkdir -p "mirror/simple/$name" && cp "$wheel" "mirror/simple/$name/"
done
echo '{"name": "tiny", "version": "1.0.0", "bin": {"tiny": "index.js"}}' | write build/package/package.json
printf '#!/usr/bin/env node\nconsole.log("tiny")\n' | write build/package/index.js
echo "{\"name\": \"tiny\", \"dist-tags\": {\"latest\": \"1.0.0\"}, \"versions\": {\"1.0.0\":
  {\"name\": \"tiny\", \"version\": \"1.0.0\", \"bin\": {\"tiny\": \"index.js\"}, \"dist\": {\"tarball\": \"$mirror/npm/tiny.tgz\"}}}}" |
  write mirror/npm/tiny
tar -C build -czf mirror/npm/tiny.tgz package
printf '[package]\nname = "tiny"\nversion = "1.0.0"\nedition = "2021"\n' | write build/tiny-1.0.0/Cargo.toml
echo 'pub const ONE: u8 = 1;' | write build/tiny-1.0.0/src/lib.rs
echo "{\"dl\": \"$mirror/crates/{crate}.crate\"}" | write mirror/crates/config.json
tar -C build -czf mirror/crates/tiny.crate tiny-1.0.0
sum=$(sha256sum mirror/crates/tiny.crate | cut -d' ' -f1)
echo "{\"name\": \"tiny\", \"vers\": \"1.0.0\", \"deps\": [], \"features\": {}, \"cksum\": \"$sum\"}" | write mirror/crates/ti/ny/tiny

# The home.
echo 'the key' | write home/.ssh/id
printf 'registry=%s/npm/\n//packages.example/:_authToken=the-token\n' "$mirror" | write home/.npmrc
printf '[user]\nname = Dev\nemail = dev@mail.example\n[alias]\nst = status --short\n' | write home/.gitconfig
printf '[global]\nindex-url = %s/simple\ndisable-pip-version-check = true\n' "$mirror" | write home/.config/pip/pip.conf
printf '[source.crates-io]\nreplace-with = "near"\n[source.near]\nregistry = "sparse+%s/crates/"\n' "$mirror" |
  write home/.cargo/config.toml

python=$(basename "$(readlink -f /usr/bin/python3)") version=home/.pyenv/versions/3
mkdir -p "$version/bin" "$version/lib"
cp "/usr/bin/$python" "$version/bin/" && ln -s "$python" "$version/bin/python3" && cp -a "/usr/lib/$python" "$version/lib/"
printf '#!/bin/sh\nexec "%s/bin/python3" "$@"\n' "$top/$version" | write home/.pyenv/shims/python3
chmod +x home/.pyenv/shims/python3

version=home/.nvm/versions/node/v0
mkdir -p "$version/bin" "$version/lib/node_modules"
cp -L "$(command -v node)" "$version/bin/"
cp -RL "$(dirname "$(dirname "$(readlink -f "$(command -v npm)")")")" "$version/lib/node_modules/npm"
for name in npm npx; do ln -s "../lib/node_modules/npm/bin/$name-cli.js" "$version/bin/$name"; done
echo '//packages.example/:_authToken=the-token' | write "$version/etc/npmrc"

sysroot=$(rustc --print sysroot) host=$(rustc -vV | sed -n 's/^host: //p')
version=home/.rustup/toolchains/stable-$host
mkdir -p "$version/lib/rustlib" home/.rustup/update-hashes home/.cargo/bin
printf 'version = "12"\ndefault_toolchain = "stable-%s"\n' "$host" | write home/.rustup/settings.toml
cp -L "$(command -v rustup)" home/.cargo/bin/
for name in cargo cargo-fmt rustc rustdoc rustfmt; do ln -s rustup "home/.cargo/bin/$name"; done

# The project.
printf '.venv\nnode_modules\ntarget\ndist\n.env*\n__pycache__\n.pytest_cache\nhello\n.trees\n' | write w/.gitignore
echo 'KEY=the secret' | write w/.env
printf 'pytest\npre-commit\n' | write w/requirements.txt
write w/test_app.py <<'END'
import http.server, multiprocessing, threading, urllib.request

def test_files(tmp_path):
    (tmp_path / "f").write_text("x")

def test_pool():
    with multiprocessing.Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]

def test_server():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/requirements.txt").status == 200
END
write w/.pre-commit-config.yaml <<'END'
repos:
  - repo: local
    hooks:
      - id: checked
        name: checked
        language: system
        entry: sh -c 'touch "$(git rev-parse --git-dir)/checked"'
        always_run: true
END
echo '{"name": "api", "version": "1.0.0", "scripts": {"test": "tiny"}}' | write w/api/package.json
for name in api web; do printf 'registry=%s/npm/\nupdate-notifier=false\n' "$mirror" | write "w/$name/.npmrc"; done
echo '{"name": "web", "type": "module"}' | write w/web/package.json
cp -a "$packages/node_modules" w/web/
echo '<script type="module" src="/main.js"></script>' | write w/web/index.html
echo 'document.title = import.meta.env.VITE_TITLE' | write w/web/main.js
echo 'import { expect, test } from "vitest"; test("adds", () => expect(1 + 1).toBe(2))' | write w/web/main.test.js
write w/web/serve.js <<'END'
import { createServer } from "vite"
const server = await (await createServer()).listen()
const response = await fetch(server.resolvedUrls.local[0] + "main.js")
process.exit(response.ok ? 0 : 1)
END
echo 'VITE_TITLE=Everyday' | write w/web/.env.production
printf '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n\n[dependencies]\ntiny = "1"\n' | write w/Cargo.toml
echo '#[test] fn adds() { assert_eq!(tiny::ONE + 1, 2); }' | write w/src/lib.rs
echo 'int main(void) { return 0; }' | write w/hello.c
printf 'check: hello\n\t./hello\n' | write w/Makefile

[ "$(id -u)" -ne 0 ] || chown -hR 65534:65534 home w
# The compiler is large, so it is linked where that is possible. That comes last, to leave the owner of its files alone.
share() { cp -alf "$@" 2>/dev/null || cp -a --remove-destination "$@"; }
share "$sysroot/bin" "$version/"
share "$sysroot"/lib/*.so* "$version/lib/"
share "$sysroot/lib/rustlib/$host" "$version/lib/rustlib/"
