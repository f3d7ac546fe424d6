//! The settings of sandbox-runtime.

use serde_json::{Value, json};

use super::Policy;

/// The smallest valid file, with these keys put into its two sections.
pub fn file(network: &str, filesystem: &str) -> String {
    let section = |mut required: Value, keys: &str| {
        let keys: serde_json::Map<String, Value> = serde_json::from_str(&format!("{{{keys}}}")).unwrap();
        required.as_object_mut().unwrap().extend(keys);
        required
    };
    let network = section(json!({"allowedDomains": [], "deniedDomains": []}), network);
    let filesystem = section(json!({"denyRead": [], "allowWrite": [], "denyWrite": []}), filesystem);
    format!("{{\"network\": {network},\n\"filesystem\": {filesystem}}}")
}

fn settings(network: &str, filesystem: &str) -> Policy {
    Policy::named("any.json", file(network, filesystem))
}

#[test]
fn only_listed_domains_are_reached_and_a_denial_wins() {
    let lists =
        r#""allowedDomains": ["A.example", "*.b.example:443", "[::1]:80"], "deniedDomains": ["x.b.example", "*:22"]"#;
    settings(lists, "").decides(
        r#"
        allow connect "a.example:8080"
        deny connect "a.example:22"
        deny connect "www.a.example:443"
        allow http POST "https://c.d.b.example/"
        deny connect "c.b.example:80"
        deny connect "b.example:443"
        deny connect "x.b.example:443"
        allow connect "[::1]:80"
        deny listen 3000
        deny socket "/run/a.sock"
        allow run "anything"
        "#,
    );
    settings(r#""allowLocalBinding": true, "allowAllUnixSockets": true"#, "")
        .decides("allow listen 3000\nallow socket \"/run/a.sock\"");
}

#[test]
fn the_more_specific_path_decides_a_read_and_a_denial_decides_a_write() {
    let lists = r#""denyRead": ["~", "~/src/key", "**/.env"], "allowRead": ["~/src", "./demo/.env", "."],
        "allowWrite": [".", "~/out/**", {"path": "/a*", "literal": true}], "denyWrite": ["config/"]"#;
    settings("", lists).decides(
        r#"
        allow read "/etc/hosts"
        deny read "~/.ssh"
        allow read "~/src/a"
        deny read "~/src/key"
        deny read "./a/.env"
        allow read "./demo/.env"
        allow read "~/out/a"
        allow write "~/out/a"
        allow write "./a"
        deny write "./config/a"
        allow write "/a*"
        deny write "/ab"
        deny write "./a/b/.bashrc"
        allow write "./a/b/c/.bashrc"
        deny write "./a/.git/hooks/x"
        allow write "/tmp/claude/a"
        deny write "~/.npm/_logs/a"
        "#,
    );
}

#[test]
fn which_path_is_more_specific_depends_on_the_workspace() {
    let policy = settings("", r#""denyRead": ["~/src"], "allowRead": ["."]"#);
    let answer = |workspace: &str, path: &str| {
        let arguments = [policy.name, "--set", &format!("workspace={workspace}")];
        policy.scratch.decisions(&arguments, &[format!("read \"{path}\"")]).remove(0)
    };
    assert_eq!([answer("/home/agent/src/p", "~/src/p/a"), answer("/home/agent", "~/src/p/a")], ["allow", "deny"]);
}

#[test]
fn what_srt_skips_is_a_warning_and_what_it_refuses_an_error() {
    settings(r#""allowUnixSockets": ["/a"]"#, r#""allowWrite": ["/srv"], "denyWrite": ["/srv/*.key"]"#)
        .reports(&["2 ineffective on Linux"])
        .decides("allow write \"/srv/a.key\"");
    settings("", r#""denyReads": ["~"]"#).reports(&["2 ineffective ignores the key `denyReads`"]);
    settings("", r#""allowWrite": ["/srv/a"], "denyWrite": ["/srv"]"#).reports(&["2 ineffective a denial overrides"]);
    settings(r#""httpProxyPort": 3128"#, "").reports(&["1 unmodelled network.httpProxyPort: 3128"]);
    for domain in ["*", "*.com", "a.*.example", "myhost", "192.0.2.0/24", "https://a.example", "a.example:0", "::1"] {
        settings(&format!(r#""allowedDomains": ["{domain}"]"#), "").reports(&["1 invalid-value refuses this domain"]);
    }
    Policy::named("any.json", file("", "").replace("\"denyRead\"", "\"allowRead\""))
        .reports(&["1 invalid-value without `filesystem.denyRead`"]);
}

#[test]
fn a_pattern_has_no_negation_and_no_escapes() {
    settings("", r#""denyRead": ["/a/[!b]*", "/b/[^b-d]", "/c/a\\ b", "/d/**.env"]"#).decides(
        r#"
        allow read "/a/c"
        deny read "/a/b"
        deny read "/a/!"
        allow read "/b/a"
        deny read "/b/c"
        allow read "/c/a b"
        deny read "/c/a\\ b"
        deny read "/d/x/a.env"
        allow read "/d/x/a"
        "#,
    );
    settings("", r#""denyRead": ["/a/*/"]"#).reports(&["2 invalid-value refuses"]);
    settings("", r#""denyRead": ["/a/[!!]"]"#).reports(&["2 invalid-value cannot read"]);
    settings("", r#""denyRead": ["/a/b**c"]"#).reports(&["2 invalid-value cannot read"]);
}
