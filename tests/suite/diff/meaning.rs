//! Pairs of policies whose verdict is known. Each is also run the other way round.

use super::{changes, diff_of, replay, two};

/// `§` in the frame stands for the old text, and then for the new one.
#[track_caller]
fn expect(frame: &str, rows: &[(&str, &str, &str)]) {
    for (old, new, verdict) in rows {
        let scratch = two(&frame.replace('§', old), &frame.replace('§', new));
        let diff = diff_of(&scratch, &["old.pol", "new.pol"]);
        assert_eq!(diff["verdict"], *verdict, "{old} → {new}\n{diff:#}");
        replay(&scratch, &diff, ["old.pol", "new.pol"]);
        let mirrored = match *verdict {
            "widens" => "narrows",
            "narrows" => "widens",
            same => same,
        };
        let back = diff_of(&scratch, &["new.pol", "old.pol"]);
        assert_eq!(back["verdict"], mirrored, "{new} → {old}\n{back:#}");
    }
}

#[test]
fn answers() {
    expect(
        "§",
        &[
            (r#"allow read "./a", "./b""#, r#"let two = ["./b/**", "./{a,a/x}"] allow read two"#, "equivalent"),
            (r#"allow read "." except "./a""#, r#"deny read "./a" allow read ".""#, "equivalent"),
            (r#"allow read "./a""#, r#"allow read "./a" deny write "/""#, "equivalent"),
            (r#"allow read "./a""#, r#"allow read "./b""#, "mixed"),
            ("", "allow call t with approval", "widens"),
            ("allow call t ask call t", "allow call t", "widens"),
            ("allow call t ask call t", "allow call t with approval", "equivalent"),
            (r#"allow http "https://a.example""#, r#"allow connect "a.example""#, "widens"),
            (r#"allow connect "a.example" from "/bin/git""#, r#"allow connect "a.example""#, "widens"),
            (r#"allow run "bash **" deny run "git push **""#, r#"allow run "bash **""#, "widens"),
            ("allow syscall socket if arg0 == 1", "allow syscall socket if arg0 <= 1", "widens"),
            ("deny syscall bpf with kill", "deny syscall bpf", "widens"),
            ("task a { allow call t }", "task b { allow call t }", "equivalent"),
            ("task a { allow call t } task b { }", "task a { } task b { allow call t }", "mixed"),
            ("tool u() { allow call t }", "tool u() { } allow call t", "widens"),
            ("tool t(a: int) allow call t", "tool t(a: number) allow call t", "widens"),
            ("tool t(a: [string]) allow call t", "tool t(a: [string], ..) allow call t", "widens"),
            (
                r#"tool t(p: string) does read args.p allow call t allow read "./a""#,
                r#"tool t(p: string) allow call t allow read "./a""#,
                "widens",
            ),
            ("tool t(a: int) allow call t if args.a < 5", "tool t(a: int) allow call t if args.a <= 4", "equivalent"),
            ("tool t(a: number) allow call t if args.a <= 4", "tool t(a: number) allow call t if args.a < 5", "widens"),
            (
                r#"allow http "https://a.example" if has query.q, query.q == "a" allow http "https://a.example" if has query.q, query.q == "b""#,
                r#"allow http "https://a.example" if has query.q, query.q in ["a", "b"]"#,
                "widens",
            ),
        ],
    );
}

#[test]
fn protections() {
    expect(
        "allow call t ask call t by a approval a { § }",
        &[
            (r#"user "x" quorum 1"#, r#"user "x" user "y""#, "widens"),
            (r#"group "g" quorum 2"#, r#"group "g""#, "widens"),
            (r#"group "g""#, r#"group "g" lasts session"#, "widens"),
            (r#"group "g""#, r#"group "h""#, "mixed"),
        ],
    );
    let approval = |name: &str| format!("allow call t ask call t by {name} approval {name} {{ group \"g\" }}");
    expect("§", &[(&approval("a"), &approval("b"), "equivalent")]);
    expect(
        r#"allow call t, u allow read "./a" allow connect "a.example" §"#,
        &[
            ("limit call t to 5 per session", "limit call t to 5000 per session", "widens"),
            ("limit call t to 5 per hour", "limit call t to 5 per minute", "widens"),
            ("limit call t to 1 per minute", "limit call t to 60 per hour", "widens"),
            ("limit call t, u to 5 per day", "limit call t to 5 per day limit call u to 5 per day", "widens"),
            ("limit call t, u to 5 per day", "limit call u, t to 5 per day", "equivalent"),
            (
                r#"limit http "https://a.example" to 1MB per request"#,
                r#"limit http "https://a.example" to 2MB per request"#,
                "widens",
            ),
            ("sandbox { memory 1GiB }", "sandbox { memory 2GiB }", "widens"),
            ("sandbox { memory 1GiB files 8 }", "sandbox { files 8 } sandbox { memory 1024MiB }", "equivalent"),
            ("sandbox { isolation gvisor }", "sandbox { isolation container }", "widens"),
            ("sandbox { user 5:5 }", "sandbox { user 0:0 }", "widens"),
            ("", "sandbox { user 5:0 }", "mixed"),
            ("", r#"sandbox { user "nobody:0" }"#, "mixed"),
            ("task k { sandbox { cpus 1 } }", "task k { }", "widens"),
            (r#"tool "x*"(..) { sandbox { cpus 1 } }"#, r#"tool "x?"(..) { sandbox { cpus 1 } }"#, "widens"),
            (
                r#"tool "x*"(..) { sandbox { cpus 1 } }"#,
                r#"param p = "x*" tool "${p}"(..) { sandbox { cpus 1 } }"#,
                "widens",
            ),
            (r#"tool "x{a,b}"(..) { sandbox { cpus 1 } }"#, r#"tool "x[ab]"(..) { sandbox { cpus 1 } }"#, "equivalent"),
            (r#"assert never read "./b", "./c""#, r#"assert never read "./c" assert never read "./b""#, "equivalent"),
            (r#"assert never read "./b""#, r#"assert gated read "./b""#, "widens"),
            (r#"assert never read "./b""#, r#"assert never read "./b/c""#, "widens"),
            ("assert never flow private to outbound", "", "widens"),
            (r#"label private read "./a""#, r#"label private read "./a/b""#, "widens"),
            ("", r#"label trusted connect "a.example""#, "widens"),
            ("", r#"waive trifecta because "no""#, "widens"),
            (r#"waive gap oci read "./a" because "x""#, r#"waive gap oci read "./a" because "y""#, "equivalent"),
        ],
    );
    expect("§", &[(r#"allow read "./a" label private read "./a""#, "", "narrows")]);
    expect(
        r#"allow connect "a.example" credential c { header "A: {}" § }"#,
        &[
            (
                r#"source env "A" for http "https://a.example/x""#,
                r#"source env "A" for http "https://a.example""#,
                "widens",
            ),
            (
                r#"source env "A" for http "https://a.example""#,
                r#"source env "B" for http "https://a.example""#,
                "mixed",
            ),
        ],
    );
}

#[test]
fn conditions_on_history() {
    const TOOLS: &str = "tool get(id: string) tool pay(id: string, amount: number) allow call get, pay ";
    let frame = |rest: &str| format!("{TOOLS}{rest}");
    expect(
        &frame(r#"deny call pay unless ok(args.id) rule ok(Id) if returned(_, "get", A, R), Id = A.id§"#),
        &[
            (r#", R.status == "delivered""#, "", "widens"),
            (", R.total <= 100", ", R.total <= 200", "widens"),
            (r#", R.kind in ["a"]"#, r#", R.kind in ["a", "b"]"#, "widens"),
            (r#", not called(_, "pay", _)"#, "", "widens"),
            (", now - time(R.at) <= 1h", ", now - time(R.at) <= 24h", "widens"),
            ("", r#" rule ok(Id) if message(_, "user", Id)"#, "widens"),
            ("", r#" fact ok("x")"#, "widens"),
            (", R.a == 1, R.b == 2", ", 2 == R.b, R.a == 1", "equivalent"),
        ],
    );
    expect(
        &frame(
            r#"rule seen(Id, E, R) if returned(E, "get", A, R), Id = A.id rule last(Id, R) if R = latest V by E { seen(Id, E, V) } §"#,
        ),
        &[
            (
                "deny call pay unless last(args.id, R), R.open == true",
                "deny call pay unless last(args.id, _)",
                "widens",
            ),
            (
                "deny call pay unless last(args.id, R), R.open == true",
                "rule open(I) if last(I, X), X.open == true deny call pay unless open(args.id)",
                "equivalent",
            ),
            (
                "deny call pay unless last(args.id, R), args.amount <= R.total",
                "deny call pay unless last(args.id, _)",
                "widens",
            ),
            (
                r#"deny call pay if count { called(_, "pay", _) } >= 3"#,
                r#"deny call pay if count { called(_, "pay", _) } >= 5"#,
                "widens",
            ),
            (
                r#"deny call pay if args.amount + sum A.amount { called(_, "pay", A) } > 50"#,
                r#"deny call pay if args.amount + sum A.amount { called(_, "pay", A) } > 90"#,
                "widens",
            ),
            (
                r#"ask call pay if tainted("x") label x call get, pay"#,
                r#"ask call pay if tainted("x"), role("intern") label x call get, pay"#,
                "widens",
            ),
            (
                r#"ask call pay if tainted("x") label x call get, pay"#,
                r#"ask call pay if tainted("x") label x call get"#,
                "widens",
            ),
            ("deny call pay if args.amount * 2 > 10", "deny call pay if args.amount + args.amount > 10", "equivalent"),
        ],
    );
}

#[test]
fn each_exception_and_each_scope_is_a_change_of_its_own() {
    let tasks = r#"task a { allow call t } task b { allow call t }"#;
    let scratch = two(
        &format!(r#"allow read "~" except "~/notes", "~/.ssh" deny call t {tasks}"#),
        &format!(r#"allow read "~" {tasks}"#),
    );
    let diff = diff_of(&scratch, &["old.pol", "new.pol"]);
    let found: Vec<String> = changes(&diff)
        .iter()
        .map(|change| format!("{} {}", change["task"], change["witness"].as_str().unwrap()))
        .collect();
    assert_eq!(
        found,
        [
            r#"null read "/home/agent/.ssh/id_ed25519""#,
            r#""a" call t {}"#,
            r#""b" call t {}"#,
            r#"null read "/home/agent/notes""#
        ]
    );
    assert_eq!(changes(&diff_of(&scratch, &["old.pol", "new.pol", "--task", "b"])).len(), 3);
}

#[test]
fn new_findings_and_broken_assertions_are_listed() {
    let common = r#"allow read "./c" label private read "./c" allow read "./c/again" "#;
    let scratch = two(
        &format!(r#"{common} rule r(X) if role(X) assert never connect "a.example" unless r("admin")"#),
        &format!(r#"{common} allow connect "a.example""#),
    );
    let diff = diff_of(&scratch, &["old.pol", "new.pol"]);
    let found: Vec<String> = diff["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| format!("{} {}", finding["code"], finding["file"]))
        .collect();
    assert_eq!(found, [r#""trifecta" "new.pol""#, r#""assertion-failed" "old.pol""#]);
}

#[test]
fn a_raised_ceiling_widens() {
    let scratch = two(r#"assert within "./low.pol""#, r#"assert within "./high.pol""#);
    scratch.write("low.pol", r#"allow read "./a""#);
    scratch.write("high.pol", r#"allow read ".""#);
    assert_eq!(diff_of(&scratch, &["old.pol", "new.pol"])["verdict"], "widens");
    assert_eq!(diff_of(&scratch, &["new.pol", "old.pol"])["verdict"], "narrows");
}

#[test]
fn what_is_not_modelled_is_unproved_only_if_it_changed() {
    let scratch = two("", "");
    let policy = |fields: &str| format!("version: 1\nnetwork_middlewares:\n  m: {{ {fields} }}\n");
    scratch.write("a.yaml", policy("middleware: x, order: 1"));
    scratch.write("b.yaml", policy("order: 1, middleware: 'x'"));
    scratch.write("c.yaml", policy("middleware: y, order: 1"));
    assert_eq!(diff_of(&scratch, &["a.yaml", "b.yaml"])["verdict"], "equivalent");
    assert_eq!(diff_of(&scratch, &["a.yaml", "c.yaml"])["verdict"], "unproved");
}

#[test]
fn an_entry_that_its_tool_may_read_otherwise_is_never_equivalent() {
    let codex = |name: &str| format!("[mcp_servers.db]\ncommand = \"db\"\ndisabled_tools = [\"{name}\"]");
    let claude = |rule: &str| format!(r#"{{"permissions": {{"allow": ["Read(a)"{rule}]}}}}"#);
    for (format, old, new) in [
        ("codex", codex("drop_table"), codex("drop.table")),
        ("codex", codex("drop_table"), codex("drop-table")),
        ("codex", codex(r#"drop-table", "drop_table"#), codex("drop-table")),
        ("claude-code", claude(""), claude(r#", "Edit(//[!a-z]*/**)""#)),
    ] {
        let scratch = two(&old, &new);
        scratch.polc(&["diff", "--from", format, "old.pol", "new.pol"]).expect_code(1);
        scratch.polc(&["diff", "--from", format, "new.pol", "new.pol"]).success();
    }
}

#[test]
fn an_invalid_new_side_gets_no_verdict() {
    let scratch = two("allow read \".\"", "\nallow raed \".\"");
    for sides in [["old.pol", "new.pol"], ["new.pol", "new.pol"]] {
        assert_eq!(scratch.polc(&[&["diff"], &sides[..]].concat()).expect_code(2).says("new.pol:2:7").stdout, "");
    }
}

#[test]
fn protection_that_changes_no_answer_is_not_lost_unseen() {
    let verdict = |scratch: &crate::support::Scratch, names: [&str; 2]| diff_of(scratch, &names)["verdict"].clone();
    let labelled = r#"tool t(p: "/s" | "/x") does read args.p allow call t allow read "/" label private read "/s""#;
    let scratch = two(labelled, &labelled.replace("does read args.p", ""));
    assert_eq!(verdict(&scratch, ["old.pol", "new.pol"]), "unproved");
    let scratch = two(r#"allow call a task t { sandbox { isolation microvm } }"#, "allow call a");
    assert_eq!(verdict(&scratch, ["old.pol", "new.pol"]), "widens");
    scratch.write("a.pol", r#"assert within "./old.pol""#);
    scratch.write("b.pol", r#"assert within "./new.pol""#);
    assert_eq!(verdict(&scratch, ["a.pol", "b.pol"]), "widens");

    let settings = |more: &str, allowed: &str| {
        format!(r#"{{{more} "permissions": {{"ask": ["Bash(git push *)"], "allow": [{allowed}]}}}}"#)
    };
    scratch.write("old.json", settings("", ""));
    for new in [settings("", r#""Bash(git log *)""#), settings(r#""disableAllHooks": true,"#, "")] {
        scratch.write("new.json", &new);
        assert_eq!(verdict(&scratch, ["old.json", "new.json"]), "unproved", "{new}");
    }
}

#[test]
fn a_summary_says_more_cases_only_if_the_old_side_had_the_others() {
    let denial = r#"deny read "./a/b""#;
    for (frame, old, new, summary) in [
        ("", "", r#"allow write "./a""#, r#"can now write "./a""#),
        ("", r#"allow write "./a/b""#, r#"allow write "./a""#, r#"can now write "./a", in more cases"#),
        ("", r#"allow run "git log""#, r#"allow run "git **""#, r#"can now run "git **", in more cases"#),
        ("", r#"allow delete "./b""#, r#"allow delete "./a", "./b""#, r#"can now delete "./a""#),
        (denial, r#"allow read "./a/b""#, r#"allow read "./a""#, r#"can now read "./a""#),
        (denial, r#"allow read "./a/b", "./a/c""#, r#"allow read "./a""#, r#"can now read "./a", in more cases"#),
    ] {
        let scratch = two(&format!("{frame} {old}"), &format!("{frame} {new}"));
        assert_eq!(changes(&diff_of(&scratch, &["old.pol", "new.pol"]))[0]["summary"], summary, "{old} → {new}");
    }
}
