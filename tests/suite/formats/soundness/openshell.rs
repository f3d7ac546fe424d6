//! OpenShell's policies. Every request here is only decided; none is sent.

use super::{Policy, needs_review, verdict};
use crate::formats::preset;
use crate::support::Scratch;

const FILE: &str = "policy.yaml";
const REST: &str = "host: a.example, port: 443, protocol: rest, enforcement: enforce";

fn text(endpoints: &[&str]) -> String {
    preset(endpoints).scratch.read(FILE)
}

#[test]
fn an_unmodelled_entry_holds_all_that_bears_on_it() {
    let old = text(&[
        "host: a.example, port: 443, path: /mcp, allowed_ips: [10.0.0.0/24], protocol: mcp, enforcement: enforce, \
         allow_encoded_slash: false, rules: [{ allow: { method: tools/list } }]",
    ])
    .replace("/**", "/bin/a");
    for (from, to) in [
        ("a.example", "b.example"),
        ("443", "444"),
        ("/mcp", "/**"),
        ("/24", "/8"),
        ("false", "true"),
        ("protocol: mcp", "protocol: MCP"),
        ("tools/list", "tools/call"),
        ("/bin/a", "/bin/b"),
    ] {
        needs_review(FILE, &old, &old.replace(from, to));
    }
    let reordered =
        old.replace("host: a.example, port: 443", "port: 443, host: A.example").replace("name: p", "name: q");
    assert_eq!(verdict(FILE, &old, &reordered), "equivalent");
}

#[test]
fn changes_that_the_model_cannot_see_need_a_review() {
    let landlock = |mode| format!("version: 1\nlandlock: {{ compatibility: {mode} }}");
    needs_review(FILE, &landlock("hard_requirement"), &landlock("best_effort"));
    assert_eq!(verdict(FILE, "version: 1", &landlock("best_effort")), "equivalent");

    let binary = |path| text(&["host: a.example, port: 443"]).replace("/**", path);
    needs_review(FILE, &binary("/opt/app"), &binary("/opt/app/bin/node"));

    let audited = "host: a.example, port: 443, protocol: rest, access: read-only";
    let beside_audit = |path: &str| text(&[audited, &format!("{REST}, access: read-only, path: '{path}'")]);
    needs_review(FILE, &beside_audit("/a/**"), &beside_audit("/a/b/**"));

    let mcp = "host: a.example, port: 443, path: /mcp, protocol: mcp, enforcement: enforce, rules: [{ allow: { method: ping } }]";
    let beside_mcp =
        |method| text(&[mcp, &format!("{REST}, rules: [{{ allow: {{ method: {method}, path: /mcp }} }}]")]);
    needs_review(FILE, &beside_mcp("GET"), &beside_mcp("POST"));

    let socket = |method| {
        let rules =
            format!("[{{ allow: {{ method: '*', path: /a }} }}, {{ allow: {{ method: '{method}', path: /b }} }}]");
        text(&[&format!("{}, rules: {rules}", REST.replace("rest", "websocket"))])
    };
    needs_review(FILE, &socket("GET"), &socket("*"));
    needs_review(FILE, &text(&["host: localhost, port: 1"]), &text(&["host: localhost, port: 2"]));
}

#[test]
fn what_is_idle_in_one_file_is_compared_and_enforcing_it_narrows() {
    let audited = text(&["host: a.example, port: 443, protocol: rest, enforcement: audit, access: read-only"]);
    needs_review(FILE, &audited, &audited.replace("read-only", "read-write"));
    assert_eq!(verdict(FILE, &audited, &audited.replace("audit", "enforce")), "narrows");

    let plain = text(&["host: a.example, port: 443"]);
    let unused = plain.replace(r#"{ path: "/**" }"#, "");
    needs_review(FILE, &unused, &unused.replace("a.example", "b.example"));
    assert_eq!(verdict(FILE, &plain, &unused), "narrows");

    let guarded = format!("{plain}network_middlewares: {{ m: {{ middleware: redact }} }}");
    needs_review(FILE, &guarded, &guarded.replace("443", "443, tls: skip"));
}

#[test]
fn a_rule_on_bodies_reaches_only_its_own_endpoint() {
    let graphql = "port: 443, path: /graphql, protocol: graphql, enforcement: enforce, access: read-write";
    preset(&[&format!("host: a.example, {graphql}"), &format!("host: '*.c.example', {graphql}")]).proves(
        r#"unproved never http POST "https://a.example/**"
           unproved never http POST "https://x.c.example/graphql"
           proved never http DELETE "https://a.example/**"
           proved never http POST "https://a.example/admin"
           proved never connect "a.example:22"
           proved never connect "b.example"
           proved never connect "169.254.0.0/16""#,
    );
}

#[test]
fn an_audited_path_lets_every_request_through() {
    let enforced = format!("{REST}, access: read-only, deny_rules: [{{ method: POST, path: '/**' }}]");
    preset(&[&enforced, "host: a.example, port: 443, path: '/admin/*', protocol: rest, access: read-only"]).proves(
        r#"unproved never http POST "https://a.example/admin/a/b"
           proved never http POST "https://a.example/repos""#,
    );
}

#[test]
fn a_final_dot_makes_another_host() {
    let dotted = REST.replace("a.example", "a.example.");
    let plain = "host: a.example, port: 443";
    preset(&[&format!("{dotted}, access: read-only, deny_rules: [{{ method: GET, path: /x }}]"), plain])
        .decides("allow connect \"a.example\"\nallow http GET \"https://a.example/x\"");
    let denying = format!("{REST}, access: read-only, deny_rules: [{{ method: GET, path: /x }}]");
    preset(&[&denying]).proves("proved never http GET \"https://a.example/x\"");
    preset(&[&denying, "host: a.example., port: 443, tls: skip"])
        .proves("unproved never http GET \"https://a.example/x\"");
}

#[test]
fn the_names_that_openshell_treats_specially() {
    let denying = format!(
        "{}, access: full, deny_rules: [{{ method: POST, path: '/**' }}]",
        REST.replace("a.example", "inference.local")
    );
    for policy in ["version: 1".to_owned(), text(&[&denying]).replace("preset: { name: p }", "version: 1")] {
        Policy::new(&policy).decides("allow http POST \"https://inference.local/v1/messages\"");
    }
    Policy::new("version: 1").proves("assertion-failed never connect \"**\"\nproved never connect \"a.example\"");
    preset(&["host: host.openshell.internal, port: 80, allowed_ips: [10.0.0.0/8]"]).proves(
        r#"unproved never connect "169.254.1.0/24"
           proved never connect "169.254.169.254""#,
    );
    preset(&["host: '134744072', port: 53"]).proves("unproved never connect \"8.8.8.8\"");

    let scratch = Scratch::with_policy("allow read \"/usr\"");
    scratch.polc(&["build", "policy.pol", "--target", "openshell", "--accept-gaps"]).success();
    assert!(scratch.read("polc-out/coverage.json").contains("inference.local"));
}

#[test]
fn endpoints_that_compete_for_a_request_must_agree() {
    let (plain, listed) = ("host: a.example, port: 443", "allowed_ips: [192.0.2.0/24]");
    let on = |path: &str, more: &str| format!("{plain}, protocol: rest, access: full, path: '{path}'{more}");
    let enforce = ", enforcement: enforce";
    for (first, second, key) in [
        (format!("{plain}, protocol: tcp"), plain.to_owned(), Some("protocol: tcp")),
        (format!("{plain}, {listed}"), format!("{REST}, access: full, {listed}"), Some("protocol")),
        (format!("{plain}, {listed}"), format!("{REST}, access: full, {listed}, path: '/**'"), None),
        (on("/x/*", ""), on("/*/y", enforce), Some("enforcement")),
        (on("/v?", ""), on("/v1", enforce), Some("enforcement")),
        (on("/v1", ""), on("/v2", enforce), None),
        (on("/*/x", ""), on("/*/y", enforce), None),
        (on("/x/*", ""), on("/x/y*", enforce), None),
        (on("/x", ""), on("/x", ", credential_binding: { provider: a }"), Some("credential_binding.provider")),
    ] {
        for endpoints in [[&*first, &*second], [&*second, &*first]] {
            let found = preset(&endpoints).diagnostics();
            let conflict = found.iter().find(|found| found["code"] == "conflict");
            let named = conflict.and_then(|conflict| conflict["message"].as_str()?.split('`').nth(1));
            assert_eq!(named, key, "{endpoints:?}");
        }
    }
}

#[test]
fn an_export_has_no_such_conflict() {
    let scratch = Scratch::with_policy(
        "allow read \"/usr\"\nallow connect \"*.a.example\" from \"/bin/a\"\nallow http GET \"https://b.a.example\" from \"/bin/b\"",
    );
    scratch.polc(&["build", "policy.pol", "--target", "openshell", "--accept-gaps"]).success();
    let requests = ["GET", "POST"].map(|method| format!("http {method} \"https://b.a.example/\" from \"/bin/b\""));
    assert_eq!(scratch.decisions(&["polc-out/openshell/policy.yaml"], &requests), ["allow", "deny"]);
}
