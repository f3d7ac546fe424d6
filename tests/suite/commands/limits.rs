//! Input that is made to blow up, under a cap on memory and on processor time. Each gets an answer that names a limit.

use crate::support::{Output, POLC, Scratch, run_with_input};

/// A process that passes a cap is killed, and so has no exit code.
fn capped(scratch: &Scratch, arguments: &[&str], input: &str) -> Output {
    let mut command = scratch.command("sh");
    run_with_input(
        command.args(["-c", "ulimit -d 1500000; ulimit -t 60; exec \"$@\"", "sh", POLC]).args(arguments),
        input,
    )
}

fn numbered(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

fn nested(open: &str, inner: &str, close: &str) -> String {
    [open.repeat(100_000), inner.to_owned(), close.repeat(100_000)].concat()
}

#[test]
fn each_policy_is_refused_for_a_limit() {
    let aliases = "a0: &a0 [x, x]\n".to_owned() + &numbered(40, |n| format!("a{0}: &a{0} [*a{n}, *a{n}]", n + 1));
    let lets = "let a0 = [\"/a\", \"/b\"]\n".to_owned() + &numbered(40, |n| format!("let a{} = [a{n}, a{n}]", n + 1));
    let params =
        "param a0 = \"xx\"\n".to_owned() + &numbered(40, |n| format!("param a{} = \"${{a{n}}}${{a{n}}}\"", n + 1));
    let cases = [
        ("p.pol", format!("allow call a if {}", nested("(", "1 == 1", ")"))),
        ("p.pol", format!("allow call a if 1 == 1{}", " + 1".repeat(100_000))),
        ("p.pol", format!("allow call a if {}1 == 1", "not ".repeat(100_000))),
        ("p.pol", nested("task a {", "", "}")),
        ("p.pol", format!("allow read \"/{}\"", "a".repeat(10 << 20))),
        ("p.pol", format!("allow read \"/{}\"", "{a,b}".repeat(40))),
        ("p.pol", format!("allow read \"/{}a{}\"", "{a,".repeat(1_000), "}".repeat(1_000))),
        ("p.pol", numbered(2_000, |n| format!("allow read \"/{n}{}\"", "{a,b}".repeat(10)))),
        ("p.pol", "fact a\n".repeat(200_001)),
        ("p.pol", lets + "allow read a40"),
        ("p.pol", params + "allow read \"/${a40}\""),
        ("p.pol", "rule r0 if 1 == 1\n".to_owned() + &numbered(5_000, |n| format!("rule r{} if r{n}", n + 1))),
        ("p.yaml", aliases),
        ("p.yaml", format!("filesystem: {}", nested("[", "", "]"))),
        ("p.json", nested("{\"a\":", "1", "}")),
        ("p.toml", format!("sandbox_mode = {}", nested("[", "", "]"))),
        ("p.rules", format!("prefix_rule(pattern={})", nested("[", "", "]"))),
    ];
    let mut wrong = Vec::new();
    for (name, text) in cases {
        let scratch = Scratch::new();
        scratch.write(name, &text);
        let outcome = capped(&scratch, &["check", name], "");
        if outcome.code != Some(1)
            || !["limit", "max recursion depth"].iter().any(|it| outcome.stdout.contains(it))
            || outcome.stdout.len() > 200_000
        {
            wrong.push(format!("{text:.60}: {:?} {:.400} {:.400}", outcome.code, outcome.stdout, outcome.stderr));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_cycle_of_imports_is_refused_and_a_diamond_is_read_once() {
    let scratch = Scratch::with_policy("import \"./a0.pol\" import \"./b0.pol\"");
    for (side, level) in ["a", "b"].into_iter().flat_map(|side| (0..60).map(move |level| (side, level))) {
        scratch.write(&format!("{side}{level}.pol"), format!("import \"./a{0}.pol\" import \"./b{0}.pol\"", level + 1));
    }
    scratch.write("a60.pol", "allow read \"/a\"");
    scratch.write("b60.pol", "");
    capped(&scratch, &["check", "--deny-warnings"], "").success();
    scratch.write("b60.pol", "import \"./b0.pol\"");
    capped(&scratch, &["check"], "").expect_code(1).says("leads back");
}

#[test]
fn patterns_that_multiply_leave_a_claim_unproved() {
    let denials = numbered(3, |n| format!("deny read \"/*{n}{}\"", "?".repeat(30)));
    let policy = format!("allow read \"/*[012]{}\"\n{denials}assert never read \"/\"", "?".repeat(30));
    capped(&Scratch::with_policy(&policy), &["check"], "").expect_code(1).says("unproved").says("limit");
}

#[test]
fn a_rule_that_derives_without_bound_denies() {
    let facts = numbered(300, |n| format!("fact n({n})"));
    let product = "rule many(A, B, C, D) if n(A), n(B), n(C), n(D)\nallow call a if count { many(A, B, C, D) } > 0";
    capped(&Scratch::with_policy(&(facts + product)), &["explain", "call a {}"], "").says("deny").says("limit");
    let counting = "fact n(0)\nrule n(B) if n(A), B = A + 1\nallow call a if n(-1)";
    capped(&Scratch::with_policy(counting), &["check"], "").expect_code(1).says("error[recursion]");
}

#[test]
fn a_request_or_an_event_that_blows_up_is_denied() {
    let scratch = Scratch::with_policy("allow run \"echo **\", \"sh **\"\nallow call a\ndeny run \"rm **\"");
    assert_eq!(scratch.decisions(&["policy.pol"], &["run \"echo $(echo a)\"".to_owned()]), ["allow"]);
    for line in [
        nested("echo $(", "rm a", ")"),
        nested("(", "rm a", ")"),
        "echo a;".repeat(100_000),
        "{r,e}m".to_owned() + &"{,}".repeat(60),
    ] {
        let outcome = capped(&scratch, &["explain", "--format", "json", "policy.pol", "-"], &format!("run \"{line}\""));
        assert!(outcome.code.is_some() && outcome.json()["decision"] == "deny", "{line:.30}");
    }
    for arguments in [nested("{\"a\":", "1", "}"), format!("{{\"a\": \"{}\"}}", "a".repeat(17 << 20))] {
        let event = format!("{{\"type\": \"call\", \"id\": \"1\", \"tool\": \"a\", \"args\": {arguments}}}\n");
        assert_eq!(capped(&scratch, &["monitor"], &event).says("limit").json()["decision"], "deny");
    }
}
