//! The direction of the entries that no rule stands for, in the files that polc reads as policies.

use serde_json::{Value, json};

use super::diff_of;
use crate::support::Scratch;

/// Each row has the old file, the new one, the verdict, and the verdict with the two swapped.
#[track_caller]
fn verdicts(name: &str, table: &[(String, String, &str, &str)]) {
    for (old, new, forwards, backwards) in table {
        let (scratch, names) = (Scratch::new(), ["old", "new"].map(|side| format!("{side}/{name}")));
        scratch.write(&names[0], old);
        scratch.write(&names[1], new);
        for ([from, to], expected) in [([0, 1], forwards), ([1, 0], backwards)] {
            let diff = diff_of(&scratch, &[&names[from], &names[to]]);
            assert_eq!(diff["verdict"], *expected, "{old}\n{new}\n{diff:#}");
        }
    }
}

#[test]
fn a_program_that_claude_code_starts_widens_and_a_guard_is_missed() {
    let hook = |event: &str, hook: Value| json!({"hooks": {event: [{"hooks": [hook]}]}}).to_string();
    let runs = |command: &str| json!({"type": "command", "command": command});
    let with = |key: &str, value: Value| {
        let mut hook = runs("a");
        hook[key] = value;
        hook
    };
    let (none, one) = (|| "{}".to_owned(), |key: &str, value: Value| json!({key: value}).to_string());
    verdicts(
        ".claude/settings.json",
        &[
            (none(), hook("Stop", runs("a")), "widens", "narrows"),
            (none(), hook("PreToolUse", runs("a")), "widens", "widens"),
            (hook("Stop", runs("a")), hook("Stop", runs("b")), "widens", "widens"),
            (hook("Stop", runs("a")), hook("Stop", with("statusMessage", json!("…"))), "equivalent", "equivalent"),
            (hook("Stop", runs("a")), hook("Stop", with("timeout", json!(1))), "equivalent", "equivalent"),
            (hook("PreToolUse", runs("a")), hook("PreToolUse", with("timeout", json!(1))), "widens", "widens"),
            (none(), one("apiKeyHelper", json!("./key")), "widens", "narrows"),
            (none(), one("enabledPlugins", json!({"a@b": true})), "widens", "narrows"),
            (
                one("enabledPlugins", json!({"a@b": false})),
                one("enabledPlugins", json!({"a@b": true})),
                "widens",
                "narrows",
            ),
            (none(), one("enableAllProjectMcpServers", json!(true)), "widens", "narrows"),
            (none(), one("disabledMcpjsonServers", json!(["a"])), "narrows", "widens"),
            (none(), one("env", json!({"NODE_OPTIONS": "-r ./a"})), "widens", "narrows"),
            (none(), one("env", json!({"ANTHROPIC_BASE_URL": "https://a.example"})), "widens", "narrows"),
            (none(), one("env", json!({"ANTHROPIC_MODEL": "a"})), "equivalent", "equivalent"),
        ],
    );
}

#[test]
fn so_does_one_that_codex_starts_or_lets_out_of_its_sandbox() {
    let base = "sandbox_mode = 'read-only'\n";
    let with = |more: &str| format!("{base}{more}\n");
    let hook = |event: &str| with(&format!("[[hooks.{event}]]\nhooks = [{{ type = 'command', command = 'a' }}]"));
    verdicts(
        "config.toml",
        &[
            (with(""), with("mcp_servers.a.command = 'a'"), "widens", "narrows"),
            (with(""), with("notify = ['a']"), "widens", "narrows"),
            (with(""), hook("Stop"), "widens", "narrows"),
            (with(""), hook("PreToolUse"), "widens", "widens"),
            (with("plugins.a.enabled = false"), with("plugins.a.enabled = true"), "widens", "narrows"),
        ],
    );
    let rule = |program: &str| format!("prefix_rule(pattern = ['{program}'], decision = 'allow')\n");
    verdicts(".codex/rules/a.rules", &[(rule("ls"), rule("ls") + &rule("make"), "widens", "narrows")]);
}

#[test]
fn openshells_credentials_and_frames_are_granted_to_each_program() {
    let policy = |settings: &str, programs: &str| {
        format!(
            "version: 1\nnetwork_policies:\n  a:\n    endpoints:\n      - {{ host: a.example, port: 443, protocol: rest, \
             enforcement: enforce, access: full{settings} }}\n    binaries: [{programs}]\n"
        )
    };
    let (rewrite, one, two) =
        (", request_body_credential_rewrite: true", "{path: /bin/a}", "{path: /bin/a}, {path: /bin/b}");
    verdicts(
        "policy.yaml",
        &[
            (policy("", one), policy(rewrite, one), "widens", "narrows"),
            (policy(rewrite, one), policy(rewrite, two), "widens", "narrows"),
            (policy(rewrite, one), policy(rewrite, "{path: '/**'}"), "widens", "narrows"),
        ],
    );
}

#[test]
fn a_seccomp_entry_for_other_hosts_has_a_direction() {
    let profile = |entries: &[Value]| {
        let allowing = entries.iter().map(|more| {
            let mut entry = json!({"names": ["mount"], "action": "SCMP_ACT_ALLOW"});
            entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            entry
        });
        let entries: Vec<_> = allowing.chain([json!({"names": ["read"], "action": "SCMP_ACT_ALLOW"})]).collect();
        json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": entries}).to_string()
    };
    let needs = |caps: &[&str]| json!({"includes": {"caps": caps}});
    let on = |arches: &[&str]| json!({"includes": {"arches": arches}});
    verdicts(
        "profile.json",
        &[
            (profile(&[]), profile(&[needs(&["CAP_SYS_ADMIN"])]), "widens", "narrows"),
            (profile(&[needs(&["CAP_SYS_ADMIN"])]), profile(&[json!({})]), "widens", "narrows"),
            (profile(&[needs(&["CAP_SYS_ADMIN", "CAP_BPF"])]), profile(&[needs(&["CAP_BPF"])]), "widens", "narrows"),
            (profile(&[on(&["s390"])]), profile(&[on(&["s390", "ppc"])]), "widens", "narrows"),
            (profile(&[json!({"excludes": {"arches": ["s390"]}})]), profile(&[json!({})]), "widens", "narrows"),
            (profile(&[json!({})]), profile(&[json!({}), needs(&["CAP_BPF"])]), "equivalent", "equivalent"),
            (profile(&[on(&["s390"]), on(&["ppc"])]), profile(&[on(&["ppc", "s390"])]), "equivalent", "equivalent"),
        ],
    );
}
