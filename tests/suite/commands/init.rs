//! `polc init`.

use std::path::Path;

use crate::support::Scratch;
use crate::terminal::Terminal;

const CLAUDE_SETTINGS: &str = r#"{"permissions": {"allow": ["Bash(npm test)"], "deny": ["Read(./secrets/**)"]}}"#;

#[test]
fn each_kind_passes_without_a_warning_and_is_formatted() {
    for kind in ["coding-agent", "code-interpreter", "research-agent", "support-agent"] {
        let scratch = Scratch::new();
        scratch.polc(&["check"]).expect_code(2).says("polc init");
        scratch.polc(&["init", kind]).success().says("wrote policy.pol");
        assert!(scratch.read("policy.pol").lines().nth(1).unwrap().contains(&kind.replace('-', " ")));
        scratch.polc(&["check", "--deny-warnings"]).success();
        scratch.polc(&["fmt", "--check"]).success();
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs Landlock and user namespaces"]
fn each_kind_confines_a_command_as_it_is() {
    for (kind, writable) in [
        ("coding-agent", "src"),
        ("code-interpreter", "output"),
        ("research-agent", "reports"),
        ("support-agent", "out"),
    ] {
        let scratch = Scratch::new();
        scratch.write(&format!("w/{writable}/.keep"), "");
        scratch.write("home/.ssh/key", "the key");
        let program = scratch.install(crate::support::POLC, "polc");
        scratch.chown_to_unprivileged();
        let polc = |arguments: &[&str]| {
            let mut command = scratch.unprivileged(&program);
            command.current_dir(scratch.path("w")).env("HOME", scratch.path("home")).env_remove("XDG_STATE_HOME");
            crate::support::run(command.args(arguments))
        };
        polc(&["init", kind]).success();
        polc(&["run", "--", "touch", &format!("{writable}/made")]).success();
        assert_eq!(scratch.read(&format!("w/{writable}/made")), "");
        assert_eq!(polc(&["run", "--", "cat", &scratch.path("home/.ssh/key")]).expect_code(1).stdout, "");
        polc(&["run", "--", "rm", "-f", "policy.pol"]).expect_code(1);
    }
}

#[test]
fn nothing_is_replaced() {
    let scratch = Scratch::with_policy("mine");
    for arguments in [&["init"][..], &["init", "support-agent"], &["init", "support-agent", "--import"]] {
        scratch.polc(arguments).expect_code(2).says("exists already");
    }
    scratch.write(".claude/settings.json", CLAUDE_SETTINGS);
    scratch.write("claude-code.imported.pol", "mine");
    scratch.polc(&["init", "--import"]).expect_code(2).says("exists already");
    assert_eq!([scratch.read("policy.pol"), scratch.read("claude-code.imported.pol")], ["mine", "mine"]);

    let scratch = Scratch::new();
    std::os::unix::fs::symlink("elsewhere", scratch.path("policy.pol")).unwrap();
    scratch.polc(&["init", "coding-agent"]).expect_code(2);
    assert!(!Path::new(&scratch.path("elsewhere")).exists());
}

#[test]
fn settings_are_found_and_translated_only_on_request() {
    let scratch = Scratch::new();
    scratch.write(".claude/settings.json", CLAUDE_SETTINGS);
    scratch.write(".claude/settings.local.json", r#"{"permissions": {"deny": ["Bash(npm test)"]}}"#);
    scratch.write(".codex/config.toml", "sandbox_mode = \"read-only\"\n");
    scratch.write("package.json", r#"{"name": "app"}"#);
    let offer = scratch.polc(&["init"]).success().says("settings.local.json").says(".codex/config.toml");
    assert!(!offer.stderr.contains("package.json") && !Path::new(&scratch.path("codex.imported.pol")).exists());

    scratch.polc(&["init", "--import"]).success();
    let requests = ["read \"./secrets/a\"", "run \"npm test\"", "read \"./a\""].map(str::to_owned);
    assert_eq!(scratch.decisions(&["claude-code.imported.pol"], &requests), ["deny", "deny", "allow"]);
    let requests = ["read \"./a\"", "write \"./a\""].map(str::to_owned);
    let original = scratch.decisions(&[".codex/config.toml"], &requests);
    assert_eq!(scratch.decisions(&["codex.imported.pol"], &requests), original);
}

#[test]
#[ignore = "needs tmux"]
fn a_terminal_asks_for_the_kind_and_offers_the_settings() {
    let scratch = Scratch::new();
    scratch.write(".claude/settings.json", CLAUDE_SETTINGS);
    let terminal = Terminal::start(&scratch, "$POLC init");
    terminal.wait_for("which kind of agent?");
    terminal.type_line("3");
    terminal.wait_for("into a policy too?");
    terminal.type_line("y");
    terminal.wait_for("exit 0");
    assert!(scratch.read("policy.pol").contains("research agent"));
    assert!(scratch.read("claude-code.imported.pol").contains("npm test"));
}
