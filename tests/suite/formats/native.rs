//! The native short form.

use super::Policy;
use crate::support::repository;

#[test]
fn every_key_means_its_statement() {
    let policy = Policy::new(
        r#"version: 1
filesystem:
  read: [./src, "~/notes"]
  write: ./out
  exec: [/opt/tools]
  deny: ["**/*.key", /opt/tools/admin]
network:
  egress:
    allow: [api.example.com, "*.example.org:8443", "https://docs.example.net/manual/**"]
    ask: [pay.example.org]
    deny: [evil.example.org, "https://docs.example.net/manual/private/**"]
  listen: [8080, 9000-9010]
tools: { allow: [read_file, deploy_api, "get_*", test], ask: [deploy_api], deny: [get_secret] }
commands: { allow: ["git **"], ask: ["git push **"], deny: ["git clean **"] }
env: { allow: [PATH, "LC_*"], deny: [LC_SECRET] }
syscalls: { allow: ["@default"], deny: [chdir] }
capabilities: { allow: [NET_RAW, CAP_CHOWN] }
"#,
    );
    policy.reports(&["5 exec-without-read /opt/tools", "17 dangerous-privilege NET_RAW"]).decides(
        r#"
        allow read "src/main.rs"
        allow read "/home/agent/notes/a"
        deny  write "src/main.rs"
        deny  read "src/tls.key"
        allow write "out/a"
        allow delete "out/a"
        deny  read "out/a"
        deny  write "out/tls.key"
        allow exec "/opt/tools/lint"
        deny  exec "/opt/tools/admin"
        allow connect "api.example.com:443"
        deny  connect "api.example.com:22"
        allow connect "a.example.org:8443"
        ask   connect "pay.example.org:8443"
        deny  connect "evil.example.org:8443"
        allow http GET "https://docs.example.net/manual/a"
        deny  http GET "https://docs.example.net/manual/private/a"
        deny  connect "docs.example.net:443"
        allow listen 8080
        allow listen 9010
        deny  listen 9011
        allow call read_file
        allow call "test"
        ask   call deploy_api
        allow call get_order
        deny  call get_secret
        allow run "git status"
        ask   run "git push origin"
        deny  run "git clean -fd"
        allow env "LC_ALL"
        deny  env "LC_SECRET"
        allow syscall read
        deny  syscall chdir
        allow capability CHOWN
        deny  capability SYS_ADMIN"#,
    );
    assert_eq!(policy.lines_behind(r#"write "out/a""#), [4]);
}

#[test]
fn nothing_is_granted_unasked_and_ask_only_restricts() {
    for empty in ["", "# nothing yet\n", "{}", "tools:\nfilesystem:\n  read:\n"] {
        Policy::new(empty)
            .reports(&[])
            .decides("deny call a\ndeny syscall read\ndeny env \"PATH\"\ndeny read \"/usr\"");
    }
    Policy::new("tools: { allow: [a], ask: [a, b] }").decides("ask call a\ndeny call b");
}

#[test]
fn deny_all_states_the_default() {
    Policy::new("network:\n  egress:\n    deny: all\n    allow: [a.example]\n")
        .reports(&[])
        .decides("allow connect \"a.example\"\ndeny connect \"b.example\"");
    Policy::new("tools: { allow: all }").reports(&["1:17 invalid-value only for `deny`"]);
    Policy::new("tools: { allow: [all] }").decides("allow call all\ndeny call other");
}

#[test]
fn rules_are_statements_at_their_own_lines() {
    let yaml = "tools:\n  allow: [refund]\nrules: |\n  # règles\n  tool refund(amount: int)\n\n  deny call refund\n    \
                if args.amount > 5\n  import \"std/base\"\n";
    let policy = Policy::new(yaml);
    policy
        .reports(&[])
        .decides("allow call refund {\"amount\": 5}\ndeny call refund {\"amount\": 6}\nallow exec \"/usr/bin/git\"");
    assert_eq!(policy.lines_behind(r#"call refund {"amount": 6}"#), [7]);
    Policy::new(&yaml.replace("deny call", "deny cal")).reports(&["7:8 unknown-name `cal`"]);
    Policy::new("rules: allow callé b").reports(&["1 syntax"]);
    Policy::new("rules: 'allow raed \"a\"'").reports(&["1:15 unknown-name `raed`"]);
    Policy::new("rules: |\n  test \"t\" {\n    expect allow call a\n  }\n").reports(&["3 test-failed"]);
}

#[test]
fn rules_with_escapes_or_folds_are_read_by_value() {
    let json = r#"{"rules": "allow call a\nallow call \"b\" # allow call c"}"#;
    Policy::named("policy.json", json).decides("allow call a\nallow call b\ndeny call c");
    Policy::named("policy.json", json.replace("call a", "cal a")).reports(&["1:11 unknown-name `cal`"]);
    Policy::new("rules: >\n  allow call a,\n  b\n").decides("allow call a\nallow call b");
    // What only a reader may say stays closed to the author, however the text is quoted.
    Policy::new(r#"rules: "deny connect \"a.example\" from \"/bin/a\"""#).reports(&["1 misplaced grants only"]);
}

#[test]
fn every_mistake_is_reported_in_one_run() {
    let policy = Policy::new(
        r#"netwrok: {}
filesystem:
  read: [../up, {a: b}]
  deny: ~
  read: [b]
network:
  egress: { allow: ["é.example:0", "a.example:70000"], alow: [] }
tools: [a]
syscalls: { allow: [reed], ask: [read] }
version: 2
"#,
    );
    policy.reports(&[
        "1:1 unknown-name `netwrok`",
        "3:10 invalid-pattern `..`",
        "3:17 type-mismatch expected a string",
        "4:9 type-mismatch found nothing",
        "5:3 duplicate `read`",
        "7:21 invalid-pattern not a port",
        "7:36 invalid-pattern not a port",
        "7:56 unknown-name `alow`",
        "8:8 type-mismatch found a list",
        "9:21 unknown-name `reed`",
        "9:28 unknown-name `ask`",
        "10:10 invalid-value version 2",
    ]);
    policy.scratch.polc(&["check", policy.name]).says("did you mean `network`?").says("write \"~\"");
    policy.scratch.polc(&["explain", policy.name, "call a"]).expect_code(2);
}

#[test]
fn strings_stay_strings() {
    let policy = Policy::new(
        r#"tools:
  allow: ["a\" allow call \"b", "c\nallow call d", 1.10, no, True, 007, 1e999, "e # f", "g\\"]
filesystem:
  read: ["/data/${home}/a", "/data/[$]x", "/data/\u202Eb"]
"#,
    );
    policy.reports(&["4:10 ineffective nothing is filled in"]).decides(
        r#"
        allow call "a\" allow call \"b"
        allow call "c\nallow call d"
        deny  call a
        deny  call b
        deny  call d
        allow call "1.10"
        deny  call "1.1"
        allow call no
        allow call "True"
        allow call "007"
        allow call "1e999"
        allow call "e # f"
        allow call "g\\"
        allow read "/data/${home}/a"
        deny  read "/data/home/agent/a"
        allow read "/data/$x"
        allow read "/data/\u202eb""#,
    );
}

#[test]
fn the_examples_in_the_docs_get_only_the_expected_warnings() {
    // OpenShell's files usually grant all of /etc, and have no way to deny a part of it.
    for (page, warnings) in [("docs/yaml.md", &[] as &[&str]), ("docs/openshell.md", &[])] {
        let text = std::fs::read_to_string(repository().join(page)).unwrap();
        let examples: Vec<&str> =
            text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        assert!(!examples.is_empty(), "{page}");
        for example in examples {
            Policy::new(example).reports(warnings);
        }
    }
}

#[test]
fn lines_that_yaml_joins_cannot_lose_a_restriction() {
    const SECRET: &str = "2 readable-secret .env";
    for items in ["./a\n    ./b", "- ./a\n      - ./b", "|\n    ./a", "./a, ./b"] {
        let found = Policy::new(&format!("filesystem:\n  read: .\n  deny:\n    {items}\n")).diagnostics();
        assert!(found.len() == 1 && found[0]["message"].as_str().unwrap().contains("as one item"), "{items} {found:?}");
    }
    Policy::new("filesystem:\n  read: .\n  deny: './a, b'\n").reports(&[SECRET]).decides("deny read \"./a, b\"");

    let rules = |style: &str, first: &str| Policy::new(&format!("rules: {style}\n  {first}\n  deny read \"./a\"\n"));
    rules(">", "allow read \".\" # all").reports(&["2 invalid-value a comment would hide"]);
    rules("|", "allow read \".\" # all").reports(&[SECRET]).decides("deny read \"./a\"");
    rules(">", "allow read \".\", \"/#\"").reports(&[SECRET]).decides("deny read \"./a\"\nallow read \"./b\"");
}
