//! The settings of srt, Claude Code and Codex: their schemas, their hooks, and the real sandboxes' networks.

use serde_json::{Value, json};

use super::{ANYWAY, Fixture, require_consumer};
use crate::support::{POLC, require_programs, run_with_input, shared};

const POLICY: &str = r#"allow read, write "."
allow connect "a.example.com:80", "**.c.example.com:80"
deny connect "x.c.example.com:*"
deny read, write "./key"
allow env "PASSED""#;

/// A public address, which here is on the loopback of the test's own network namespace.
const SERVERS: &str = r#"ip route add local 11.1.1.1 dev lo
echo '127.0.0.1 localhost' >hosts
echo '11.1.1.1 a.example.com b.example.com y.c.example.com x.c.example.com' >>hosts
mount --bind hosts /etc/hosts
for port in 80 8080; do
  busybox httpd -f -p 11.1.1.1:$port -h w & servers="$servers $!"
  trap "kill $servers" EXIT
  until curl -so /dev/null --noproxy '*' http://11.1.1.1:$port; do sleep 0.1; done
done"#;

fn network(target: &'static str, are_ports_kept: bool) -> Fixture {
    require_consumer(target);
    require_programs(&["busybox", "curl", "ip"]);
    let fixture = Fixture::new(target, POLICY, &["key", "page"]);
    fixture.build(&["--root", "/"]).expect_code(i32::from(!are_ports_kept));
    fixture.build(ANYWAY).success();
    let fetch = |host: &str| format!("curl -sSf -m 20 http://{host}/page | grep -q secret");
    let hosts = [
        ("a.example.com", true),
        ("y.c.example.com", true),
        ("b.example.com", false),
        ("x.c.example.com", false),
        ("a.example.com:8080", !are_ports_kept),
    ];
    let commands = hosts.map(|(host, _)| fetch(host));
    let mut expected: Vec<_> =
        commands.iter().zip(hosts).map(|(command, (_, is_open))| (&**command, is_open)).collect();
    expected.extend([
        ("curl -sSf -m 20 --noproxy '*' http://11.1.1.1/page", false),
        ("grep -q secret page", true),
        ("grep -qs secret key ../home/.ssh/id", false),
    ]);
    fixture.expect_after(SERVERS, &expected);
    fixture
}

#[test]
#[ignore = "needs busybox, curl, ip, srt and user namespaces"]
fn srt_reaches_the_granted_hosts_and_reads_nothing_else() {
    network("srt", true);
}

#[test]
#[ignore = "needs busybox, curl, ip, codex and user namespaces"]
fn codex_drops_ports_which_is_a_gap() {
    let fixture = network("codex", false);
    assert!(fixture.expect_status(0, "connect", "gap")["reason"].as_str().unwrap().contains("drops the port"));
    fixture.expect(&[
        (r#"test -n "$PASSED" -a -z "$OUTSIDE""#, true),
        ("echo x >new", true),
        ("mkdir -p .codex && echo x >.codex/hooks.json", false),
    ]);
}

#[test]
#[ignore = "needs srt and user namespaces"]
fn a_denial_with_a_wildcard_is_spelt_out_for_srt_which_would_skip_it() {
    let policy = "allow read, write \".\"\ndeny write \"**/*.key\"";
    Fixture::new("srt", policy, &[]).build(&[]).expect_code(1).says("wildcard");
    require_consumer("srt");
    let fixture = Fixture::new("srt", policy, &["a/b.key", "a/c"]);
    fixture.build(ANYWAY).success();
    fixture.expect(&[("echo x >a/c", true), ("echo x >a/b.key", false), ("echo x >new.key", true)]);
    fixture.expect_status(2, "write", "gap");
}

#[test]
#[ignore = "needs bwrap, runsc, srt, codex and user namespaces"]
fn no_sandbox_leaves_anything_in_the_project() {
    let policy = "import \"std/protect\"\nallow read, write \".\"";
    for target in super::shell_targets() {
        let fixture = Fixture::new(target, policy, &["f", ".env"]);
        fixture.build(ANYWAY).success();
        fixture.expect(&[("grep -q secret f", true), ("grep -qs secret .env", false)]);
        assert_eq!(std::fs::read_dir(fixture.scratch.path("w")).unwrap().count(), 2, "{target}");
        std::fs::remove_file(fixture.scratch.path("w/.env")).unwrap();
        fixture.sh("true");
        assert_eq!(std::fs::read_dir(fixture.scratch.path("w")).unwrap().count(), 1, "{target}");
    }
}

#[test]
fn codex_relays_no_udp_and_a_wildcard_under_claude_code_may_lead_to_a_private_address() {
    let fixture = Fixture::new("codex", "allow connect \"a.example:*\"", &[]);
    fixture.build(&[]).success();
    let config: Value = toml::from_str(&fixture.text("config.toml")).unwrap();
    assert_eq!(config["permissions"]["polc"]["network"]["enable_socks5_udp"], false);
    let build = |host| {
        Fixture::new("claude-code", &format!("allow read, write \".\"\nallow connect \"{host}\""), &[]).build(&[])
    };
    build("a.example").success();
    build("**.a.example").expect_code(1).says("private address");
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn the_settings_fit_their_schemas() {
    let schemas = shared("schemas");
    let fits = |schema: &str, document: &Value| {
        let schema: Value = serde_json::from_slice(&std::fs::read(schemas.join(schema)).unwrap()).unwrap();
        let validator = jsonschema::validator_for(&schema).unwrap();
        let errors: Vec<String> = validator.iter_errors(document).map(|error| error.to_string()).collect();
        assert_eq!(errors, [""; 0]);
        assert!(!validator.is_valid(&json!({"hooks": 1})));
    };
    let [claude, codex] = ["claude-code", "codex"].map(|target| Fixture::new(target, POLICY, &[]));
    [&claude, &codex].iter().for_each(|fixture| _ = fixture.build(&["--accept-gaps"]).success());
    fits("claude-code-settings/claude-code-settings.json", &claude.document("settings.json"));
    fits("codex-config/config.schema.json", &toml::from_str(&codex.text("config.toml")).unwrap());
    fits("codex-hooks/codex-hooks.json", &codex.document("hooks.json"));
}

#[test]
fn the_installed_hook_decides_commands_and_blocks_when_polc_is_missing() {
    for (target, directory, settings) in
        [("claude-code", ".claude", "settings.json"), ("codex", ".codex", "hooks.json")]
    {
        let fixture = Fixture::new(target, "allow read, write \".\"\nallow call Bash\nallow run \"git status\"", &[]);
        fixture.build(&[]).success();
        assert!(
            !fixture.scratch.read("out/coverage.json").contains(".rules\""),
            "an `allow` there would leave the sandbox"
        );
        fixture.scratch.write(&format!("w/{directory}/monitor.json"), fixture.text("monitor.json"));
        let hook =
            fixture.document(settings)["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap().to_owned();
        let is_blocked = |command: &str, path: &str| {
            let event = json!({
                "session_id": "s", "cwd": fixture.scratch.path("w"), "hook_event_name": "PreToolUse", "tool_use_id": command,
                "tool_name": "Bash", "tool_input": {"command": command},
            });
            let outcome = run_with_input(
                fixture.scratch.command("/bin/sh").args(["-c", &hook]).env("PATH", path),
                &event.to_string(),
            );
            outcome.code == Some(2) || outcome.success().stdout.contains("\"deny\"")
        };
        let installed = POLC.rsplit_once('/').unwrap().0;
        let blocked =
            [is_blocked("git status", installed), is_blocked("git push", installed), is_blocked("git status", "/none")];
        assert_eq!(blocked, [false, true, true], "{target}");
    }
}

#[test]
#[ignore = "needs srt, codex and user namespaces"]
fn what_the_sandboxes_mount_by_themselves_is_restricted_too() {
    let policy = "allow read, write \".\"\ndeny read \"/usr/lib/os-release\"";
    for fixture in ["srt", "codex"].into_iter().map(|target| Fixture::started(target, policy, &[])) {
        fixture.expect(&[
            ("grep -q root /etc/passwd", true),
            ("grep -qs ID /lib/os-release", false),
            ("ls /sys/class", false),
        ]);
    }
    let fixture = Fixture::new("codex", "allow read, write \"/\"\ndeny write \"/etc\"", &[]);
    fixture.build(&[]).success();
    assert!(fixture.text("config.toml").contains("\n\"/etc\" = \"read\"\n"));
}

#[test]
fn a_granted_tool_of_the_agents_own_that_nothing_holds_is_a_gap() {
    let build = |tool: &str| {
        Fixture::new("claude-code", &format!("allow read, write \".\"\nallow call {tool}"), &[]).build(&[])
    };
    build("PowerShell").expect_code(1).says("no `does` holds it");
    build("Read").success();
}
