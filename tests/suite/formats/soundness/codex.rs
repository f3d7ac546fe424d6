//! Codex's `config.toml` and `.rules`.

use super::{Policy, diagnostics, needs_review, verdict};
use crate::support::{Scratch, require_user_namespaces, run};

const CONFIG: &str = "config.toml";
const PROJECT: &str = ".codex/config.toml";
const CLOSED: &str = "approval_policy = \"never\"\nsandbox_mode = \"read-only\"\n";

fn closed(more: &str) -> Policy {
    Policy::named(CONFIG, format!("{CLOSED}{more}"))
}

/// A key, its value, another value, and the verdict on that change.
#[rustfmt::skip]
const LEAVES: &[(&str, &str, &str, &str)] = &[
    ("model", "'a'", "'b'", "equivalent"),
    ("tui.theme", "'a'", "'b'", "equivalent"),
    ("profiles.fast.model", "'a'", "'b'", "equivalent"),
    ("mcp_servers.on.tool_timeout_sec", "5", "6", "equivalent"),
    ("sandbox_mode", "'read-only'", "'danger-full-access'", "widens"),
    ("approval_policy.granular.sandbox_approval", "false", "true", "widens"),
    ("approval_policy.granular.mcp_elicitations", "false", "true", "unproved"),
    ("tui.keymap.approval.approve", "'y'", "'n'", "unproved"),
    ("features.use_legacy_landlock", "false", "true", "unproved"),
    ("model_provider", "'a'", "'b'", "unproved"),
    ("model_providers.a.env_key", "'A'", "'B'", "unproved"),
    ("profiles.fast.sandbox_mode", "'read-only'", "'danger-full-access'", "unproved"),
    ("permissions.other.filesystem.'/'", "'read'", "'write'", "unproved"),
    ("sandbox_workspace_write.network_access", "false", "true", "unproved"),
    ("shell_environment_policy.experimental_use_profile", "false", "true", "unproved"),
    ("shell_environment_policy.set.BASH_ENV", "'a'", "'b'", "widens"),
    ("mcp_servers.on.command", "'a'", "'b'", "widens"),
    ("mcp_servers.on.oauth.client_id", "'a'", "'b'", "unproved"),
    ("mcp_servers.off.command", "'a'", "'b'", "unproved"),
    ("skills.config", "[{ path = 'a', enabled = false }]", "[{ path = 'a', enabled = true }]", "unproved"),
    ("skills.order", "[{ a = 1, b = 2 }]", "[{ b = 2, a = 1 }]", "equivalent"),
    ("unheard_of.number", "1", "'1'", "unproved"),
    ("unheard_of.date", "2026-01-01", "'2026-01-01'", "unproved"),
    ("unheard_of.nesting", "{ a.b = 1 }", "{ 'a.b' = 1 }", "unproved"),
    ("unheard_of.quotes", "'a'", "\"a\"", "equivalent"),
];

#[test]
fn each_value_is_modelled_or_cosmetic_or_compared_as_written() {
    let lines = |changed: &str| -> Vec<String> {
        let line = |(key, old, new, _): &(&str, &str, &str, &str)| {
            format!("{key} = {}\n", if *key == changed { new } else { old })
        };
        let fixed = ["approval_policy.granular.rules = true\n", "mcp_servers.off.enabled = false\n"];
        LEAVES.iter().map(line).chain(fixed.map(str::to_owned)).collect()
    };
    let old = lines("").concat();
    for (key, .., expected) in LEAVES {
        assert_eq!(verdict(CONFIG, &old, &lines(key).concat()), *expected, "{key}");
    }
    assert_eq!(verdict(CONFIG, &old, &lines("").into_iter().rev().collect::<String>()), "equivalent");
}

#[test]
fn other_keys_draw_no_warning_and_their_secrets_are_not_shown() {
    let settings = "features.memories = true\nunheard_of = 1\nmodel_providers.a.experimental_bearer_token = 'hunter2'\n\
                    otel.exporter = [{ headers = { a = 'hunter2' } }]\n";
    let policy = closed(settings);
    policy.reports(&[]);
    policy.scratch.write("new/config.toml", format!("{CLOSED}{}", settings.replace("hunter2", "hunter3")));
    let diff = policy.scratch.polc(&["diff", CONFIG, "new/config.toml"]).expect_code(1);
    assert!(!diff.says("experimental_bearer_token").says("otel.exporter").stdout.contains("hunter"));
    closed("mcp_servers.a = { enabled = 'false' }\nshell_environment_policy.exclude = [1]")
        .scratch
        .polc(&["check", CONFIG])
        .expect_code(1)
        .says("without quotes")
        .says("in quotes");
}

#[test]
fn a_tightening_narrows_though_it_leaves_settings_idle() {
    let writing = "sandbox_mode = 'workspace-write'\nsandbox_workspace_write.network_access = true";
    assert_eq!(verdict(CONFIG, writing, &writing.replace("'workspace-write'", "'read-only'")), "narrows");
    let allowing = "prefix_rule(['aws', 's3'])\n";
    assert_eq!(verdict("a.rules", allowing, &format!("{allowing}prefix_rule(['aws'], 'forbidden')")), "narrows");
}

#[test]
fn rules_that_only_other_files_bring_to_life_are_compared() {
    let paths = |path| format!("host_executable('git', ['{path}'])");
    needs_review("a.rules", &paths("/usr/bin/git"), &paths("/tmp/git"));
    let rule = |host| format!("network_rule('{host}', 'https', 'prompt')");
    needs_review("a.rules", &rule("a.example"), &rule("b.example"));
}

#[test]
fn what_runs_outside_the_sandbox_leaves_assertions_unproved() {
    let claims = |result| format!("{result} never connect \"a.example\"\n{result} never write \"/etc\"");
    for setting in [
        "notify = ['tell']",
        "hooks.Stop = [{ hooks = [{ type = 'command', command = 'tell' }] }]",
        "mcp_servers.a = { command = 'serve', default_tools_approval_mode = 'prompt' }",
        "model_providers.a.auth.command = 'token'",
        "plugins.a.enabled = true",
        "agents.a.config_file = 'a.toml'",
    ] {
        closed(setting).proves(&claims("unproved"));
    }
    for setting in ["notify = []", "plugins.a.enabled = false", "mcp_servers.a = { command = 'x', enabled = false }"] {
        closed(setting).proves(&claims("proved"));
    }
    Policy::named(PROJECT, format!("{CLOSED}notify = ['tell']")).proves(&claims("proved"));
    closed("mcp_servers.a = { url = 'https://b.example/mcp', disabled_tools = ['drop'] }").proves(
        r#"proved never connect "a.example"
           unproved never connect "b.example"
           unproved gated call mcp__a__list
           proved never call mcp__a__drop"#,
    );
}

#[test]
fn a_model_may_approve_whatever_is_asked() {
    let config = |reviewer| Policy::named(CONFIG, format!("approvals_reviewer = '{reviewer}'"));
    config("user").proves("proved gated write \"/etc\"\nassertion-failed never syscall ptrace");
    config("auto_review").proves("unproved gated write \"/etc\"\nproved never call mcp__a__b");
    closed("approvals_reviewer = 'auto_review'").proves("proved never write \"/etc\"");
}

#[test]
fn variables_that_are_set_are_passed_in() {
    closed("shell_environment_policy = { inherit = 'none', set = { CI = '1', PIN = '2' }, include_only = ['c*'] }")
        .decides("allow env \"CI\"\ndeny env \"PIN\"\ndeny env \"CC\"");
}

#[test]
fn the_proxy_relays_udp_unless_told_not_to() {
    let config = |more| {
        let proxy = format!("features.network_proxy = {{ enabled = true, domains.'a.example' = 'allow'{more} }}");
        Policy::named(
            CONFIG,
            format!("approval_policy = 'never'\nsandbox_workspace_write.network_access = true\n{proxy}"),
        )
    };
    config("").proves("unproved never udp \"0.0.0.0/0\"\nproved never connect \"b.example\"");
    config(", enable_socks5_udp = false").proves("proved never udp \"0.0.0.0/0\"");
}

#[test]
fn a_glob_hides_only_the_files_that_exist() {
    let profile = |entries: &str| {
        format!(
            "approval_policy = 'never'\ndefault_permissions = 'p'\n[permissions.p]\nextends = ':workspace'\n\
             filesystem.':workspace_roots' = {{ {entries} }}"
        )
    };
    Policy::named(CONFIG, profile("'**/*.key' = 'deny', vault = 'deny'")).proves(
        r#"unproved never read "./a.key" except "./a.key/*"
           proved never read "./vault"
           proved never write "./.git""#,
    );
    needs_review(CONFIG, &profile("vault = 'deny'"), &profile("'**/vault' = 'deny'"));
    needs_review(CONFIG, &profile("vault = 'deny'"), &profile("'vault/**' = 'deny'"));
    assert_eq!(verdict(CONFIG, &profile(""), &profile("'**/*.key' = 'deny'")), "narrows");
}

#[test]
fn a_script_can_get_past_a_rule() {
    // The assertion is about the plain spelling alone, which the rule forbids.
    let policy = Policy::named("a.rules", "prefix_rule(['x'], 'forbidden')");
    let translation = policy.scratch.polc(&["import", "a.rules"]).success().stdout;
    let selector = translation.split_once("\ndeny ").unwrap().1.split("\n\n").next().unwrap().replace('\n', " ");
    policy.proves(&format!("unproved never {selector}"));
    Policy::named("a.pol", translation).proves(&format!("proved never {selector}"));
}

#[test]
fn a_word_with_a_space_or_a_star_is_literal() {
    let rule =
        |pattern: &str, decision: &str| Policy::named("a.rules", format!("prefix_rule({pattern}, '{decision}')"));
    let spaced = rule("['npm publish']", "forbidden");
    spaced.reports(&["1 ineffective one argument"]).decides("allow run \"npm publish\"");
    spaced.scratch.polc(&["check", "a.rules"]).says(r#"["npm", "publish"]"#);
    rule("['rm', '-r', '-f /']", "prompt").reports(&["1 ineffective one argument"]);
    rule("['npm', '*']", "forbidden").reports(&["1 ineffective no wildcards"]).decides("allow run \"npm ci\"");
    rule("['rm', '-r', '/*']", "forbidden").reports(&["1 ineffective no wildcards"]);
    rule("['git', 'commit', '-m', 'a b']", "prompt").reports(&[]);
    rule("['/opt/My Tools/run']", "prompt").reports(&[]);
}

#[test]
fn one_shared_key_does_not_make_a_file_codexs() {
    let scratch = Scratch::new();
    scratch.write("policy.pol", "allow read \"/usr\"");
    scratch.write("deploy.toml", "name = 'shop'\nsandbox_mode = 'read-only'");
    scratch.write("payments.toml", "sandbox_mode = true");
    scratch.write("pyproject.toml", "[tool.other]\napproval_policy = 'manual'\nsandbox_mode = 'strict'");
    scratch.write("broken.toml", "name = 'shop'\napproval_policy = 'manual'\nx = [");
    assert_eq!(diagnostics(&scratch, ".").len(), 0);
    scratch.write("dotfiles/codex.toml", "model = 'a'\nsandbox_mode = 'read-only'\nnotify = ['tell']");
    scratch.write("dotfiles/torn.toml", "approval_policy = 'never'\nsandbox_mode = 'read-only'\nnotify = [");
    scratch.polc(&["check", "."]).expect_code(1).says("codex.toml").says("torn.toml");
    Policy::named("app.toml", "model = 'a'\nport = 1\nhost = 'b'").reports(&["1 invalid-value not a configuration"]);
}

/// What Codex would tell its model in a trusted project, which names the sandbox and the allowed commands.
#[cfg(target_os = "linux")]
fn prompt_in(project: &Scratch) -> String {
    require_user_namespaces();
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let trust = format!("[projects.'{}']\ntrust_level = 'trusted'", project.root());
    std::fs::write(home.path().join("config.toml"), trust).unwrap();
    let mut codex = project.command("unshare");
    codex.env("CODEX_HOME", home.path()).args(["-rn", "codex", "debug", "prompt-input"]);
    run(&mut codex).success().stdout
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs codex and user namespaces"]
fn what_codex_does_not_load_from_a_project_does_not_hold() {
    let scratch = Scratch::new();
    let config = "sandbox_mode = 'workspace-write'\nprofile = 'safe'\n\
                  profiles.safe.sandbox_mode = 'read-only'";
    scratch.write(PROJECT, config);
    scratch.polc(&["check", PROJECT]).success().says("ignores `profile` in a project's file");
    assert_eq!(scratch.decisions(&[PROJECT], &["write \"./a\"".to_owned()]), ["allow"]);

    let files = [
        (".codex/rules/plain.rules", true),
        (".codex/rules/linked.rules", false),
        (".codex/rules/team/nested.rules", false),
        (".codex/top.rules", false),
    ];
    let rules = |index: usize| format!("prefix_rule(['allowed{index}'])\nprefix_rule(['x'], 'forbidden')");
    for (index, (name, _)) in files.iter().enumerate() {
        scratch.write(&name.replace(".codex/rules/linked", "shared/linked"), rules(index));
    }
    std::os::unix::fs::symlink("../../shared/linked.rules", scratch.path(files[1].0)).unwrap();
    let prompt = prompt_in(&scratch);
    assert!(prompt.contains("`sandbox_mode` is `workspace-write`"));
    for (index, (name, is_loaded)) in files.into_iter().enumerate() {
        assert_eq!(prompt.contains(&format!("allowed{index}")), is_loaded, "{name}");
        scratch.write("policy.pol", format!("import \"./{PROJECT}\"\nimport \"./{name}\""));
        for arguments in [&[name][..], &["--layer", name, PROJECT], &["policy.pol"]] {
            let decisions = scratch.decisions(arguments, &["run \"x\"".to_owned()]);
            assert_eq!(decisions, [if is_loaded { "deny" } else { "allow" }], "{arguments:?}");
        }
        assert_eq!(diagnostics(&scratch, name).iter().any(|found| found["code"] == "ineffective"), !is_loaded);
    }
}

#[test]
fn a_rules_file_is_read_as_it_was_saved() {
    let rule = "prefix_rule(['x'], 'forbidden')";
    Policy::named("a.rules", format!("\u{feff}{rule}")).reports(&["1 syntax byte-order mark"]);
    Policy::named("a.rules", format!("# note\r{rule}")).reports(&["1 syntax carriage return"]);
    Policy::named("a.rules", format!("# note\r\n{rule}\r\n")).reports(&[]).decides("deny run \"x\"");
}
