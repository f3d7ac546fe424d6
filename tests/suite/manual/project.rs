//! The project that the manual's reader is taken to have, in namespaces with no network and no other process.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{POLC, Scratch, repository, require_programs, run};

const POLICY: &str = r#"import "std/base"
allow read "."
allow read, write "./out"
tool refund(amount: number)
allow call refund
ask call refund if args.amount > 100
task deploy { allow call deploy }
task release { allow call release }
task support { allow call search }
waive readable-secret because "make lists the directory, which holds no secret"
"#;

const CLAUDE_SETTINGS: &str = r#"{"permissions": {"allow": ["Bash(npm test)"], "deny": ["Read(./.env)"]}}"#;

const FILES: &[(&str, &str)] = &[
    ("w/policy.pol", POLICY),
    ("w/old.pol", POLICY),
    ("w/new.pol", POLICY),
    ("w/claims.pol", "assert never read \"./.env\"\n"),
    ("w/requests.txt", "read \"./out/a\"\n"),
    ("w/runs/1.json", r#"[{"role": "user", "content": "Hello"}]"#),
    ("w/out/.keep", ""),
    ("w/Makefile", "all test:\n\t@date >out/made\n"),
    (
        "w/profile.json",
        r#"{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{"names": ["read"], "action": "SCMP_ACT_ALLOW"}]}"#,
    ),
    ("w/.claude/settings.json", CLAUDE_SETTINGS),
    ("w/.claude/settings.local.json", CLAUDE_SETTINGS),
    ("w/.codex/config.toml", "sandbox_mode = \"workspace-write\"\n"),
    ("w/.codex/rules/default.rules", "prefix_rule(pattern = [\"git\", \"push\"], decision = \"prompt\")\n"),
    ("home/.codex/config.toml", "approval_policy = \"on-request\"\n"),
    ("home/.claude/settings.json", CLAUDE_SETTINGS),
    (
        "home/.srt-settings.json",
        r#"{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}"#,
    ),
    ("home/.gitconfig", "[user]\nname = Reader\nemail = reader@mail.example\n[init]\ndefaultBranch = main\n"),
];

/// What a page takes as done already, by the start of its name.
const EARLIER: &[(&str, &str)] = &[
    ("README.md", "rm -r ./* .claude .codex"),
    ("docs/tutorial.md", "rm -r ./* .claude .codex"),
    ("editors/README.md", "cp -r \"$CHECKOUT/editors\" ."),
    ("docs/audit.md", "polc run -- true"),
    ("docs/openshell.md", "polc build --target openshell --accept-gaps && cp polc-out/openshell/policy.yaml ."),
    ("docs/targets/claude-code.md", "cp \"$CHECKOUT/examples/coding-agent.pol\" policy.pol"),
    ("polc audit", "polc run -- true && polc audit head >kept-elsewhere"),
    ("polc completions", "mkdir -p ~/.local/share/bash-completion/completions ~/.config/fish/completions"),
    ("polc init", "rm policy.pol"),
    ("polc learn", "polc run -- true"),
    ("polc mcp", "echo 'allow call \"files_*\"' >policy.pol"),
    ("polc promote", "polc run --stage ../stage -- make"),
    ("polc verify", "polc build --target landlock --set workspace=\"$PWD\""),
];

/// Programs that are stubbed: they need privileges, a daemon or another system, or they build polc. Each has a test of
/// its own where that is possible.
const STUBS: [&str; 17] = [
    "apt",
    "bwrap",
    "cargo",
    "claude",
    "code",
    "docker",
    "firecracker",
    "ip",
    "kubectl",
    "nft",
    "openshell",
    "runc",
    "sandbox-exec",
    "srt",
    "sudo",
    "tar",
    "wasmtime",
];

/// A stand-in still wants the artifacts that it is given to be there.
const STUB: &str = r#"#!/bin/sh
for word; do case $word in *polc-out/*) ls -d "${word#*=}" >/dev/null || exit ;; esac; done
"#;

/// A command that serves until it is stopped has worked once it says so. Tickets in the manual are made up.
const WRAPPER: &str = r#"#!/bin/bash
case "$*" in
  *--ca-only*) exec "$POLC" "$@" ;;
  gate*|"approve watch") grep -m1 -E 'listening|watching' < <("$POLC" "$@" 2>&1) ;;
  lsp) for message in '"id":1,"method":"initialize","params":{}' '"id":2,"method":"shutdown"' '"method":"exit"'; do
    printf 'Content-Length: %d\r\n\r\n{"jsonrpc":"2.0",%s}' $((${#message} + 18)) "$message"
  done | "$POLC" lsp ;;
  "approve "*3f9a*) "$POLC" "$@" 2>&1 | grep 'no request' ;;
  *) exec "$POLC" "$@" ;;
esac
"#;

pub struct Project(Scratch);

impl Project {
    pub fn for_page(name: &str) -> Self {
        require_programs(&["unshare", "ip", "git", "make", "dot"]);
        let scratch = Scratch::new();
        for (name, text) in FILES {
            scratch.write(name, text);
        }
        for (name, script) in STUBS.map(|name| (name, STUB)).into_iter().chain([("polc", WRAPPER)]) {
            scratch.write(&format!("bin/{name}"), script);
            fs::set_permissions(scratch.path(&format!("bin/{name}")), fs::Permissions::from_mode(0o755)).unwrap();
        }
        let project = Self(scratch);
        // The program's own help starts with that command.
        let name = if name == "polc" { "polc init" } else { name };
        let earlier = EARLIER.iter().find(|(start, _)| name.starts_with(start)).map_or("", |(_, script)| script);
        let commit = "git init -q && git add . && git commit -qm Start --allow-empty && git branch origin/main";
        assert_eq!(project.failure_of(&format!("{earlier}\n{commit}"), None), None, "{name}");
        project
    }

    /// Only a script whose output is shown may end in findings.
    pub fn failure_of(&self, script: &str, shown: Option<&str>) -> Option<String> {
        let servers = repository().join("target/mcp/node_modules/.bin");
        let mut command = self.0.command("unshare");
        command.args(["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c"]);
        command.args([r#"ip link set lo up && PATH="$1:$PATH" exec bash -eo pipefail -c "$0" 2>&1"#, script]);
        command.arg(format!("{}:{}", self.0.path("bin"), servers.display())).current_dir(self.0.path("w"));
        command.env("POLC", POLC).env("CHECKOUT", repository()).env("HOME", self.0.path("home"));
        let outcome = run(command.env_remove("XDG_STATE_HOME"));

        if outcome.code != Some(0) && (outcome.code != Some(1) || shown.is_none()) {
            return Some(format!("exits with {:?}\n{}{}", outcome.code, outcome.stdout, outcome.stderr));
        }
        let mut rest = outcome.stdout.as_str();
        for piece in shown.unwrap_or_default().split(['\n', '…']).map(str::trim) {
            let Some((_, after)) = rest.split_once(piece) else {
                return Some(format!("does not print {piece:?}\n{}", outcome.stdout));
            };
            rest = after;
        }
        None
    }
}
