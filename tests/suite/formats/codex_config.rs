//! Codex's `config.toml`, alone and in layers.

use std::fmt::Write;

use super::Policy;
use crate::support::{Scratch, require_user_namespaces, run};

/// With no approvals, so that an answer shows the sandbox alone. The text starts on line 2.
fn unattended(text: &str) -> Policy {
    Policy::named("config.toml", format!("approval_policy = \"never\"\n{text}"))
}

fn of_code(policy: &Policy, code: &str) -> Vec<String> {
    let found = policy.diagnostics();
    assert!(found.iter().all(|diagnostic| diagnostic["severity"] == "warning"), "{found:#?}");
    let found = found.iter().filter(|diagnostic| diagnostic["code"] == code);
    found.map(|diagnostic| format!("{} {}", diagnostic["line"], diagnostic["message"].as_str().unwrap())).collect()
}

#[test]
fn a_call_has_the_name_that_codex_gives_it_and_a_subagent_has_settings_of_its_own() {
    let policy = unattended(
        "[mcp_servers.\"my-docs.v2\"]\ncommand = \"x\"\ndefault_tools_approval_mode = \"approve\"\ndisabled_tools = [\"drop-all\"]\n\
         [agents.helper]\nconfig_file = \"helper.toml\"",
    );
    policy.decides("allow call mcp__my_docs_v2__search\ndeny call mcp__my_docs_v2__drop_all");
    assert!(of_code(&policy, "unmodelled")[1].contains("the subagent \"helper\", in \"helper.toml\""));
}

#[test]
fn settings_that_run_a_command_or_turn_hooks_off_are_kept() {
    for (setting, shown) in [
        ("features.hooks = false", "`features.hooks` = false"),
        ("model_providers.a.auth.command = \"helper\"", "`model_providers.a.auth`"),
        ("mcp_servers.a = { url = \"https://a.example\", http_headers_helper = \"helper\" }", "http_headers_helper"),
    ] {
        let policy = unattended(&format!("sandbox_mode = \"read-only\"\n{setting}"));
        assert!(of_code(&policy, "unmodelled").concat().contains(shown), "{setting}");
    }
}

#[test]
fn the_three_modes() {
    unattended("sandbox_mode = \"read-only\"").reports(&[]).decides(
        r#"allow read "/etc/hosts"
           deny write "./a"
           deny connect "a.example:443"
           allow run "make 2>/dev/null"
           allow env "API_TOKEN""#,
    );
    let options = "[sandbox_workspace_write]\nwritable_roots = [\"~/.cache\", \"../out\"]\nexclude_slash_tmp = true";
    unattended(&format!(
        "sandbox_mode = \"workspace-write\"\n{options}\nexclude_tmpdir_env_var = true\nnetwork_access = true"
    ))
    .decides(
        r#"allow write "./a"
           allow write "~/.cache/a"
           deny write "./.git/config"
           deny write "./out/.codex/config.toml"
           allow write "./sub/.git/config"
           deny write "/tmp/a"
           allow connect "a.example:22" at "10.0.0.1""#,
    );
    unattended("sandbox_mode = \"danger-full-access\"").decides("allow write \"./.git/config\"\nallow listen 80");
}

#[test]
fn leaving_the_sandbox_needs_approval() {
    let table =
        |answer| format!("{answer} write \"/etc/hosts\"\n{answer} connect \"a.example:443\"\nallow write \"./a\"");
    Policy::named("config.toml", "model = \"m\"\n[tui]\ntheme = \"dark\"").reports(&[]).decides(&table("ask"));
    let granular = "approval_policy.granular = { sandbox_approval = false, rules = true, mcp_elicitations = true }";
    Policy::named("config.toml", granular).decides(&table("deny"));
}

const PROFILE: &str = r#"default_permissions = "child"
[permissions.parent]
extends = ":read-only"
filesystem.":workspace_roots" = { "." = "write", secret = "read", docs = "read" }
[permissions.child]
extends = "parent"
[permissions.child.filesystem.":workspace_roots"]
secret = "deny"
"secret/open" = "write"
"docs/drafts/**" = "write"
".agents" = "write"
"**/*.env" = "deny"
"keys/*" = "deny"
"**/vault" = "deny"
"#;

const FILES: [(&str, &str); 13] = [
    ("a", "rw"),
    ("secret/a", ""),
    ("secret/open/a", "rw"),
    ("docs/a", "r"),
    ("docs/drafts/a", "rw"),
    ("docs/drafts/.git/a", "r"),
    (".git/a", "r"),
    (".aws/a", "r"),
    (".agents/a", "rw"),
    ("sub/b.env", ""),
    ("keys/a", ""),
    ("keys/old/a", "rw"),
    ("vault/a", "rw"),
];

#[test]
fn the_most_specific_path_decides() {
    let answer = |has| if has { "allow" } else { "deny" };
    let row = |(file, rights): (&str, &str)| {
        format!(
            "{} read \"./{file}\"\n{} write \"./{file}\"\n",
            answer(rights.contains('r')),
            answer(rights.contains('w'))
        )
    };
    let policy = unattended(PROFILE);
    assert_eq!(of_code(&policy, "ineffective"), [""; 0]);
    policy.decides(&FILES.map(row).concat());
}

#[test]
#[ignore = "needs codex and user namespaces"]
fn codexs_own_sandbox_gives_those_rights() {
    require_user_namespaces();
    // Codex refuses to set itself up beneath the directory for temporary files.
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(home.path().join("config.toml"), PROFILE).unwrap();
    let (scratch, mut script, mut expected) = (Scratch::new(), String::new(), String::new());
    for (file, rights) in FILES {
        scratch.write(file, "text");
        writeln!(script, "grep -q text {file} && printf r; (: >> {file}) && printf w; echo").unwrap();
        writeln!(expected, "{rights}").unwrap();
    }
    let mut codex = scratch.command("codex");
    codex.env("CODEX_HOME", home.path()).env("TMPDIR", scratch.root()).args(["sandbox", "--", "sh", "-c", &script]);
    assert_eq!(run(&mut codex).success().stdout, expected);
}

#[test]
fn domains_count_only_behind_the_proxy() {
    let profile = r#"default_permissions = "p"
        [permissions.p.network]
        enabled = true
        domains = { "**.a.example" = "allow", "*.b.example" = "allow", "ads.a.example" = "deny", "x.ads.b.example" = "allow", "*.ads.b.example" = "deny" }"#;
    let open = unattended(profile);
    open.decides("allow connect \"ads.a.example:443\"");
    assert!(of_code(&open, "ineffective")[0].starts_with("5 without the proxy"));
    let proxied = unattended(&format!("features.network_proxy = true\n{profile}"));
    assert_eq!(of_code(&proxied, "ineffective"), ["6 a denial overrides all that this entry allows"]);
    proxied.decides(
        r#"allow connect "a.example:8080"
           allow connect "x.y.b.example:443"
           deny connect "b.example:443"
           deny connect "ads.a.example:443"
           deny connect "a.example:443" at "10.0.0.1"
           deny read "/etc/hosts""#,
    );
    let limited = "features.network_proxy = { enabled = true, mode = \"limited\", domains = { \"*\" = \"allow\" } }";
    unattended(&format!("{limited}\nsandbox_workspace_write.network_access = true")).decides(
        r#"allow http GET "https://c.example/"
           deny http POST "https://c.example/"
           deny http GET "http://10.0.0.1/""#,
    );
}

#[test]
fn tools_and_variables() {
    let policy = Policy::named(
        "config.toml",
        r#"shell_environment_policy = { ignore_default_excludes = false, exclude = ["aws_*"] }
           [mcp_servers.docs]
           command = "docs-server"
           env = { DOCS_KEY = "hunter2" }
           disabled_tools = ["delete"]
           tools.search.approval_mode = "approve"
           [mcp_servers.mail]
           enabled_tools = ["list", "send"]
           disabled_tools = ["send"]
           [mcp_servers.off]
           enabled = false"#,
    );
    policy.decides(
        r#"allow call mcp__docs__search {}
           ask call mcp__docs__edit {}
           deny call mcp__docs__delete {}
           ask call mcp__mail__list {}
           deny call mcp__mail__send {}
           deny call mcp__mail__other {}
           deny call mcp__off__any {}
           allow call apply_patch {}
           deny env "AWS_REGION"
           deny env "my_token"
           allow env "PATH""#,
    );
    let servers = of_code(&policy, "unmodelled");
    assert!(servers.len() == 2 && servers[0].contains("docs-server") && !servers[0].contains("hunter2"), "{servers:?}");
    unattended("shell_environment_policy = { inherit = \"core\", include_only = [\"l*\"] }")
        .decides("allow env \"LANG\"\ndeny env \"PATH\"\ndeny env \"LD_PRELOAD\"");
}

#[test]
fn misspelt_and_misplaced_keys_are_reported_and_other_settings_are_not() {
    Policy::named(
        "config.toml",
        r#"sandbox_mod = "read-only"
           network_access = false
           some_new_setting = true
           [sandbox_workspace_write]
           writeable_roots = []
           [model_providers.own]
           approval_policy = "never""#,
    )
    .reports(&[
        "1 ineffective `sandbox_mod`",
        "2 ineffective `network_access`",
        "5 ineffective `writeable_roots`",
        "7 ineffective in the table `own`",
    ]);
}

#[test]
fn what_codex_refuses_is_an_error() {
    let filesystem = |entry| format!("default_permissions = \"p\"\npermissions.p.filesystem = {{ {entry} }}");
    for (text, expected) in [
        ("sandbox_mode = \"readonly\"".to_owned(), "2 unknown-name `readonly`"),
        ("sandbox_mode = read-only".to_owned(), "2 syntax invalid TOML"),
        ("sandbox_workspace_write.network_access = \"false\"".to_owned(), "2 type-mismatch without quotes"),
        ("default_permissions = \"p\"".to_owned(), "2 unknown-name `p`"),
        ("default_permissions = \"p\"\npermissions.p.extends = \"p\"".to_owned(), "3 invalid-value circle"),
        (filesystem("src = \"read\""), "3 invalid-value does not start with"),
        (filesystem("\"/a/*/b\" = \"write\""), "3 invalid-value glob"),
    ] {
        unattended(&text).reports(&[expected]);
    }
    Policy::named("Cargo.toml", "[package]\nname = \"a\"").reports(&["1 invalid-value not a configuration of Codex"]);
}

#[test]
fn layers_merge_as_in_codex() {
    let scratch = Scratch::new();
    scratch.write("user.toml", "approval_policy = \"never\"\nsandbox_mode = \"read-only\"\n[sandbox_workspace_write]\nwritable_roots = [\"/a\"]\nnetwork_access = true");
    scratch.write("user.rules", "prefix_rule(['git', 'push'], 'prompt')");
    scratch
        .write("project.toml", "sandbox_mode = \"workspace-write\"\nsandbox_workspace_write.writable_roots = [\"/b\"]");
    scratch.write("profile.toml", "default_permissions = \":workspace\"");
    let requests =
        ["write \"./x\"", "write \"/a/x\"", "write \"/b/x\"", "connect \"a.example:443\"", "run \"git push\""]
            .map(String::from);
    let over_user = |file| scratch.decisions(&["--layer", "user.toml", "--layer", "user.rules", file], &requests);
    assert_eq!(over_user("project.toml"), ["allow", "deny", "allow", "allow", "deny"]);
    assert_eq!(over_user("profile.toml"), ["allow", "deny", "deny", "deny", "deny"]);
    assert_eq!(
        scratch.decisions(&["--layer", "project.toml", "user.rules"], &requests),
        ["allow", "ask", "allow", "ask", "ask"]
    );
}

#[test]
fn only_codexs_files_are_found_in_a_directory_and_they_can_be_imported() {
    let scratch = Scratch::new();
    scratch.write("Cargo.toml", "[package]\nname = \"a\"");
    scratch.write(".cargo/config.toml", "[build]\njobs = 1");
    scratch.write("udev/99-usb.rules", "SUBSYSTEM==\"usb\", MODE=\"0660\"");
    scratch.write(".codex/config.toml", "sandbox_mod = \"read-only\"");
    scratch.write(".codex/rules/default.rules", "prefix_rule(['ls'])\nprefix_rule(['rm'], 'forbidden')");
    scratch.polc(&["check", "."]).success().says("sandbox_mod").says("default.rules: ok");
    scratch.write(
        "policy.pol",
        "import \"./.codex/config.toml\"\nimport \"./.codex/rules/default.rules\"\ndeny write \"./a\"",
    );
    let requests = ["write \"./a\"", "write \"./b\"", "run \"rm b\""].map(String::from);
    assert_eq!(scratch.decisions(&["policy.pol"], &requests), ["deny", "allow", "deny"]);
}

#[test]
fn the_proxy_asks_about_other_hosts_whatever_the_granular_switches_say() {
    let granular = "{ granular = { sandbox_approval = false, rules = false, mcp_elicitations = false } }";
    for (approvals, answer) in [(granular, "ask"), ("\"never\"", "deny")] {
        let config = format!(
            "approval_policy = {approvals}\nsandbox_mode = \"workspace-write\"\nfeatures.network_proxy = true\n\
             sandbox_workspace_write.network_access = true"
        );
        Policy::named("config.toml", config).decides(&format!("{answer} connect \"a.example:443\""));
    }
}
