//! `meaning/` holds policies whose own tests say what the language means. In `mistakes/`, a comment `#~ CODE TEXT`
//! expects that error on its line, underlining that text; any other diagnostic fails the test.

use polc_core::eval::{Session, run_tests};
use polc_core::policy::{Approver, Denial, Scope};
use polc_core::request::Request;
use polc_syntax::value::{Decimal, Value, parse_time};

use crate::{decide, files_in, policy, resolve};

#[test]
fn the_language_means_what_the_examples_say() {
    let mut failures = Vec::new();
    for (name, text) in files_in("meaning") {
        let resolution = resolve(&text);
        let found = resolution.policy.as_ref().map_or(resolution.diagnostics.clone(), run_tests);
        failures.extend(found.iter().map(|found| {
            format!("{name}:{}: {} {:?}", resolution.sources.line(found.span), found.message, found.witness)
        }));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_mistake_is_reported_in_one_run_at_its_place() {
    let mut failures = Vec::new();
    for (name, text) in files_in("mistakes") {
        let resolution = resolve(&text);
        for (number, line) in (1..).zip(text.lines()) {
            let on_line = resolution.diagnostics.iter().filter(|found| resolution.sources.line(found.span) == number);
            let found: Vec<String> =
                on_line.map(|found| format!("{} {}", found.code, &text[found.span.range()])).collect();
            let fits = match (line.split_once("#~ "), &found[..]) {
                (None, []) => true,
                (Some((_, expected)), [found]) => found == expected || found.split(' ').next() == Some(expected),
                _ => false,
            };
            failures.extend((!fits).then(|| format!("{name}:{number}: {found:?}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_wrong_expectation_fails() {
    let rules = "tool t(n: int) allow call t, u deny call u because \"closed\" allow call t if 1 / args.n > 0";
    let failures = |step: &str| run_tests(&policy(&format!("{rules} test \"t\" {{ {step} }}"))).len();
    for wrong in [
        "allow call u",
        "ask call u",
        "error call u",
        "deny call u because \"open\"",
        "deny call t {\"n\": 0}",
        "deny call t {}",
    ] {
        assert_eq!(failures(&format!("expect {wrong}")), 1, "{wrong}");
    }
    assert_eq!(failures("expect deny call u because \"closed\""), 0);
}

#[test]
fn a_condition_on_history_is_true_false_or_an_error() {
    let policy = policy(
        r#"assert invariant sum A.amount { called(_, "refund", A) } <= 1000
        assert invariant not (happened(_, T), now - T > 1h)"#,
    );
    let [budget, recent] = [0, 1].map(|index| policy.assertions[index].claim.condition().unwrap());
    let after = |amounts: &[&str]| {
        let mut session = Session::new(&policy, Scope::default());
        for amount in amounts {
            let call = Request::parse(&format!("call refund {{\"amount\": {amount}}}"), &policy.anchors).unwrap();
            session.record(&call, None, None);
        }
        session
    };
    let truths = [&[][..], &["600"], &["600", "600"], &["null"]].map(|amounts| after(amounts).holds(budget));
    assert_eq!(truths, [Some(true), Some(true), Some(false), None]);

    let mut session = after(&["1"]);
    assert_eq!(session.holds(recent), Some(true));
    session.context.now = 3601.into();
    assert_eq!(session.holds(recent), Some(false));
}

#[test]
fn a_time_prints_as_it_is_written() {
    for text in ["2026-01-31T09:00:00Z", "2026-01-31T09:00:00.5Z", "1969-12-31T23:59:59.999999999Z"] {
        assert_eq!(Value::Time(parse_time(text).unwrap()).to_string(), text);
    }
    for seconds in [Decimal::new(1, 10), Decimal::from(i64::MAX), Decimal::MIN] {
        assert_eq!(Value::Time(seconds).to_string(), format!("{seconds}s after 1970"));
    }
}

#[test]
fn every_approval_that_applies_is_needed() {
    let policy = policy(
        "approval a { group \"a\" } approval b { group \"b\" } allow call t with approval by a ask call t by b ask call t",
    );
    assert_eq!(
        Vec::from_iter(decide(&policy, "call t").approvers),
        [Approver::Operator, Approver::Named(0.into()), Approver::Named(1.into())]
    );
}

#[test]
fn a_denied_syscall_fails_in_the_strictest_way() {
    let policy = policy("allow syscall read deny syscall write, ptrace with errno EIO deny syscall ptrace with kill");
    let denials =
        ["read", "open", "clone3", "write", "ptrace"].map(|name| decide(&policy, &format!("syscall {name}")).denial);
    assert_eq!(
        denials,
        [None, Some(Denial::Errno(1)), Some(Denial::Errno(38)), Some(Denial::Errno(5)), Some(Denial::Kill)]
    );
}

#[test]
fn base_only_grants_and_protect_only_restricts() {
    use polc_core::policy::Effect;
    assert!(policy("import \"std/base\"").rules.iter().all(|rule| rule.effect == Effect::Allow));
    assert!(policy("import \"std/protect\"").rules.iter().all(|rule| rule.effect == Effect::Deny));
}

#[test]
fn a_statement_records_the_params_that_it_uses() {
    let policy = policy(
        r#"param a = "1"  param b = "2"  param c = "3"  param shown = "4"
        let d = "${workspace}"
        let e = [d, "/e"]
        let f = "${b}"
        tool t(x: string, y: string, z: string)
        fact known(c)
        allow read e except "${home}/x"
        allow call t if args.x == a, args.y like f, known(args.z) because "${shown}""#,
    );
    let [read, call] = &policy.rules.raw[..] else { panic!() };
    assert_eq!(Vec::from_iter(&read.selector.params), ["home", "workspace"]);
    assert!(call.selector.params.is_empty());
    assert_eq!(Vec::from_iter(&call.condition.as_ref().unwrap().uses.params), ["a", "b", "c"]);
}
