//! The paths that the server gets, and the names that the policy gives its tools.

use serde_json::{Value, json};

use super::{is_denied, prepared, proxy, request, tool};
use crate::process::json_lines;

const POLICY: &str = r#"tool one(path: string, ..) does read args.path
tool many(paths: [string]) does read args.paths
tool nested(to: json) does read args.to.path
tool joined(directory: string, name: string) does read args.directory + "/" + args.name
tool stored(name: string) does read "./store/" + args.name
tool lowered(path: string) does read lower(args.path)
allow call one, many, nested, joined, stored, lowered
allow read "/"
deny call one if args.path == "as written"
"#;

#[test]
#[ignore = "needs python3"]
fn the_server_gets_the_paths_that_were_decided() {
    let scratch = prepared(POLICY);
    let mut proxy = proxy(&scratch, &[]);
    let mut sent = |name: &str, arguments: Value| {
        let is_passed = !is_denied(&proxy.ask(tool(name, arguments)));
        is_passed.then(|| json_lines(&scratch.read("heard")).pop().unwrap()["params"]["arguments"].take())
    };
    let at = |name: &str| scratch.path(name);
    for (name, given, expected) in [
        ("one", json!({"path": "a/../b", "text": "./c"}), json!({"path": at("b"), "text": "./c"})),
        ("many", json!({"paths": ["~/a", "/a/./b/", "."]}), json!({"paths": [at("home/a"), "/a/b/", scratch.root()]})),
        ("nested", json!({"to": {"path": "a"}}), json!({"to": {"path": at("a")}})),
        ("joined", json!({"directory": "a", "name": "b"}), json!({"directory": at("a"), "name": "b"})),
        ("stored", json!({"name": "b"}), json!({"name": "b"})),
        ("lowered", json!({"path": "/a"}), json!({"path": "/a"})),
    ] {
        assert_eq!(sent(name, given), Some(expected));
    }
    assert_eq!(sent("lowered", json!({"path": "a"})), None);
    assert_eq!(sent("one", json!({"path": "a", "Path": "b"})), None);
    assert_eq!(sent("one", json!({"path": "as written"})), None);
}

#[test]
#[ignore = "needs python3"]
fn a_restricted_name_that_is_one_typo_from_a_listed_tool_gets_one_warning() {
    let policy = r#"allow call "*"  deny call a_erse, a_pay, a_absent, b_pay  limit call a_Send to 1 per session"#;
    let scratch = prepared(policy);
    let mut proxy = proxy(&scratch, &["--prefix", "a_"]);
    for _ in 0..2 {
        proxy.ask(request("tools/list", json!({})));
    }
    drop(proxy.input.take());
    assert_eq!(
        proxy.stderr.iter().collect::<Vec<_>>(),
        [
            r#"polc: policy.pol:1: "a_erse" names no tool of this server; did you mean "a_erase"?"#,
            r#"polc: policy.pol:1: "a_Send" names no tool of this server; did you mean "a_send"?"#
        ]
    );
}
