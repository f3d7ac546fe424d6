//! Changes that give the same answers after the same history, but would record a session differently.

use super::{diff_of, two};

/// `§` in the frame stands for the old text, and then for the new one. The old policy must also fail as a ceiling of the
/// new one where `is_beyond` says so.
#[track_caller]
fn expect(frame: &str, [old, new]: [&str; 2], verdict: &str, is_beyond: bool) {
    let scratch = two(&frame.replace('§', old), &frame.replace('§', new));
    let diff = diff_of(&scratch, &["old.pol", "new.pol"]);
    assert_eq!(diff["verdict"], verdict, "{diff:#}");
    scratch.write("policy.pol", r#"import "./new.pol" assert within "./old.pol""#);
    let found = scratch.polc(&["check", "--format", "json"]).json();
    let is_about_it = |finding: &serde_json::Value| finding["file"] == "policy.pol";
    assert_eq!(found["diagnostics"].as_array().unwrap().iter().any(is_about_it), is_beyond, "{found:#}");
}

#[test]
fn a_tool_that_gains_a_block_leaves_what_stands_in_its_callers() {
    let frame = |inside: &str| {
        format!(
            r#"allow call a, b allow read "." approval s {{ user "x" }} ask read "./x"
            tool a() {{ {inside} }} tool b(p: string) does read args.p §"#
        )
    };
    expect(&frame(r#"label private read "./x""#), ["", "{ }"], "unproved", true);
    expect(&frame(r#"ask read "./x" by s"#), ["", "{ }"], "unproved", true);
    expect(&frame(r#"limit read "./x" to 2 per session"#), ["", "{ }"], "widens", true);
    expect(&frame(r#"label private write "./x""#), ["", "{ }"], "equivalent", false);
}

#[test]
fn a_tool_that_does_less_escapes_limits_and_the_labels_of_a_method() {
    let limited = r#"allow call w allow read "./x" limit read "./x" to 2 per session tool w() §"#;
    expect(limited, [r#"does read "./x""#, ""], "widens", true);
    expect(limited, ["", r#"does read "./x""#], "narrows", false);
    let posting = r#"allow call w allow http "https://a.example/**" label irreversible http POST "https://a.example/**"
        tool w() does http "§" "https://a.example/""#;
    expect(posting, ["POST", "GET"], "unproved", false);
    expect(&format!(r#"{posting} ask call w if tainted("irreversible")"#), ["POST", "GET"], "unproved", true);
}

#[test]
fn a_tool_that_does_more_is_safe_only_if_its_labels_open_nothing() {
    let frame = |rule: &str| format!(r#"allow call w, c allow read "./x" label ok read "./x" {rule} tool w() §"#);
    for (rule, opens) in [
        (r#"deny call c if tainted("ok")"#, false),
        (r#"deny call c unless tainted("ok")"#, true),
        (r#"label other call c deny call c unless tainted("other")"#, false),
        (r#"ask read "./x" deny call c unless approved(_, _, _)"#, true),
        (r#"rule blind() if not tainted("ok") deny call c if blind()"#, true),
        (r#"rule blind() if not tainted("ok") deny call c unless blind()"#, false),
        (r#"allow call d if count { labeled(_, "ok") } > 2"#, true),
    ] {
        expect(&frame(rule), ["", r#"does read "./x""#], if opens { "unproved" } else { "narrows" }, opens);
    }
}

#[test]
fn the_name_of_an_approval_matters_where_a_condition_reads_it() {
    let frame = |rule: &str| {
        format!(r#"allow call a, b, c approval s {{ user "x" }} approval t {{ user "x" }} ask call b by s § {rule}"#)
    };
    let (by_s, by_t) = ("ask call a by s", "ask call a by t");
    let (capped, unlocked) = (r#"deny call c if approved(_, "s", _)"#, r#"deny call c unless approved(_, "s", _)"#);
    expect(&frame(capped), [by_s, by_t], "unproved", true);
    expect(&frame(capped), [by_t, by_s], "narrows", false);
    expect(&frame(unlocked), [by_t, by_s], "unproved", true);
    expect(&frame(unlocked), ["", by_s], "unproved", true);
    expect(&frame(unlocked), ["", by_t], "narrows", false);
    expect(&frame(r#"deny call c unless approved(_, "operator", _)"#), ["", "ask call a"], "unproved", true);
    expect(&frame(""), [by_s, by_t], "equivalent", false);

    let granted = "allow call d with approval by s ask call d by t";
    expect(&frame(&format!("{granted} {unlocked}")), ["allow call d", ""], "unproved", true);
    expect(&frame(&format!("{granted} {capped}")), ["", "allow call d"], "unproved", true);
    let quorum = |rule: &str| format!(r#"allow call a, c {by_s} approval s {{ group "g" § }} {rule}"#);
    expect(&quorum(unlocked), ["", "quorum 2"], "unproved", true);
    expect(&quorum(capped), ["", "quorum 2"], "narrows", false);
}

#[test]
fn a_command_carries_the_labels_and_approvals_of_what_is_within_its_reach() {
    let moved = |inside: &str| {
        format!(
            r#"allow call a, sh, c allow run "cat x" allow read "." deny call c if tainted("private")
            approval s {{ user "x" }} ask read "./x" tool a() {{ {inside} }} tool sh(c: string) does run args.c §"#
        )
    };
    expect(&moved(r#"label private read "./x""#), ["", "{ }"], "unproved", true);
    expect(&moved(r#"ask read "./x" by s"#), ["", "{ }"], "unproved", true);
    expect(&moved("label private call c"), ["", "{ }"], "equivalent", false);

    let frame = |word: &str| {
        format!(r#"allow call c allow run "ls" allow read "." label ok read "./x" deny call c {word} tainted("ok") §"#)
    };
    let denials = [r#"deny read "./x""#, r#"deny read "./x" if agent == "a" deny read "./x" unless agent == "a""#];
    expect(&frame("unless"), denials, "unproved", true);
    expect(&frame("if"), denials, "narrows", false);
    let [old, new] = denials.map(|it| frame("unless").replace('§', &format!("tool a() {{ }} tool b() {{ {it} }}")));
    assert_eq!(diff_of(&two(&old, &new), &["old.pol", "new.pol", "--tool", "a"])["verdict"], "unproved");
}

#[test]
fn one_tool_gains_when_the_others_leave_its_limit() {
    let (frame, limit) = ("allow call a, b allow read \".\" tool b() { }", r#"limit read "." to 1 per session"#);
    let scratch = two(&format!("{frame} {limit} tool a() {{ }}"), &format!("{frame} tool a() {{ {limit} }}"));
    assert_eq!(diff_of(&scratch, &["old.pol", "new.pol", "--tool", "a"])["verdict"], "widens");
    assert_eq!(diff_of(&scratch, &["old.pol", "old.pol", "--tool", "a"])["verdict"], "equivalent");
}

#[test]
fn a_further_refusal_is_safe_only_if_no_condition_is_eased_by_it() {
    let frame = |rule: &str| format!("allow call search, fetch, escalate tool fetch(n: int) {rule} §");
    let (unlocked, by_search) = (
        "deny call escalate unless refused(_, _)",
        r#"deny call escalate unless refused(_, R), R == "call search {}""#,
    );
    for (rule, restriction, opens) in [
        (unlocked, "deny call search", true),
        (unlocked, "ask call search", true),
        (unlocked, "limit call search to 3 per session", true),
        (unlocked, "deny call fetch if args.n > 3", true),
        (by_search, "deny call search", true),
        (by_search, "deny call fetch", false),
        ("deny call escalate if count { refused(_, _) } < 2", "deny call search", true),
        ("deny call escalate if count { refused(_, _) } == 2", "deny call search", true),
        ("rule stuck() if refused(_, _) ask call escalate unless stuck()", "deny call search", true),
        ("deny call escalate unless ancestor(E), not called(E, _, _)", "deny call search", true),
        (r#"label ran call "*" deny call escalate unless parent(E), not labeled(E, "ran")"#, "deny call search", true),
        ("rule ran(E) if called(E, _, _) deny call escalate unless author(E, _), not ran(E)", "deny call search", true),
        ("deny call escalate unless ancestor(E), called(E, _, _), not failed(E, _, _, _)", "deny call search", false),
        ("deny call escalate unless ancestor(_)", "deny call search", false),
        ("deny call escalate if refused(_, _)", "deny call search", false),
        ("deny call escalate if count { refused(_, _) } >= 5", "deny call search", false),
        ("deny call escalate unless 5 > count { refused(_, _) }", "deny call search", false),
    ] {
        expect(&frame(rule), ["", restriction], if opens { "unproved" } else { "narrows" }, opens);
    }
    expect(&frame(unlocked), ["", "deny call other"], "equivalent", false);
}

#[test]
fn a_denial_takes_a_call_out_of_history_only_as_the_agent_could_have_itself() {
    let frame = r#"allow call lookup, send label private call lookup deny call send if tainted("private") §"#;
    expect(frame, ["", "deny call lookup"], "narrows", false);
}

#[test]
fn a_denial_that_takes_a_label_from_commands_needs_a_review() {
    let frame = |grant: &str| {
        format!(
            r#"allow call send allow read "." {grant} label private read "./customers", "./staff"
            deny call send if tainted("private") §"#
        )
    };
    let (commands, both) = (r#"allow run "cat **""#, r#"deny read "./customers", "./staff""#);
    expect(&frame(commands), ["", both], "unproved", true);
    expect(&frame(commands), ["", r#"deny read "./customers""#], "narrows", false);
    expect(&frame(""), ["", both], "narrows", false);
    expect(&frame(&format!(r#"{commands} label private run "**""#)), ["", both], "narrows", false);
}

#[test]
fn files_that_grant_nothing_are_compared_as_a_policy_would_import_them() {
    let verdict = |old: &str, new: &str| diff_of(&two(old, new), &["old.pol", "new.pol"])["verdict"].clone();
    for restriction in [
        r#"deny read "~/.ssh""#,
        r#"deny connect "192.0.2.0/24""#,
        r#"deny connect "10.0.0.0/8""#,
        r#"ask http POST "https://a.example/**""#,
        r#"deny udp "[2001:db8::1]:53""#,
        r#"ask run "git push **""#,
        "deny syscall ptrace",
        "limit call pay to 2 per session",
    ] {
        let (with, without) = (format!("deny listen 22 {restriction}"), "deny listen 22");
        assert_eq!(verdict(&with, without), "widens", "{restriction}");
        assert_eq!(verdict(without, &with), "narrows", "{restriction}");
        assert_eq!(verdict(&with, &format!("{restriction} deny listen 22")), "equivalent", "{restriction}");
    }
}

#[test]
fn a_dropped_effect_that_a_limit_counted_is_reported() {
    for (limit, verdict) in [(r#"limit write "/" to 2 per session"#, "unproved"), ("", "equivalent")] {
        let [old, new] = [2, 1].map(|times| {
            format!(
                r#"allow call e  allow write "/"  {limit}  tool e(p: string) {}"#,
                "does write args.p ".repeat(times)
            )
        });
        assert_eq!(super::diff_of(&super::two(&old, &new), &["old.pol", "new.pol"])["verdict"], verdict);
    }
}

#[test]
fn no_witness_leaves_out_an_approval_that_only_the_stricter_side_reads() {
    let [old, new] = [r#"approved(_, "operator", _)"#, r#"called(_, "x", _)"#]
        .map(|guard| format!("allow call x with approval  allow call y if {guard}"));
    let diff = super::diff_of(&super::two(&old, &new), &["old.pol", "new.pol"]);
    assert!(super::changes(&diff).iter().all(|change| change["direction"] != "widens"), "{diff:#}");
}
