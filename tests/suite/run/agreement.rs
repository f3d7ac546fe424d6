//! Random file rules, compared with what the kernel then lets a probe do, also to files that are made or replaced meanwhile.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::Fixture;
use crate::support::{available, is_root, probe, seeded};
use crate::workspace::{self, Rule};

const FILES: [&str; 7] = ["top", "a/x", "a/k.key", "a/b/x", "a/b/c/x", "d/x", "d/k.key"];
/// The probe makes these.
const MADE_INSIDE: [&str; 6] = ["new", "a/new", "a/new.key", "a/b/new", "a/b/c/new", "d/new.key"];
/// Once the sandbox has started, these are made from outside, and `d` and each of `FILES` are replaced.
const MADE_OUTSIDE: [&str; 4] = ["late.key", "a/late", "e/x", "e/f/k.key"];
const TARGETS: [&str; 9] = [".", "./a", "./a/b", "./a/b/c", "./a/x", "./d", "./a/new", "**/*.key", "./*/x"];

fn rule() -> impl Strategy<Value = Rule> {
    let verbs = subsequence(vec!["read", "write", "delete", "exec"], 1..=3);
    let except = proptest::option::weighted(0.25, select(&TARGETS[1..]));
    (select(&["allow", "deny"][..]), verbs, select(&TARGETS[..]), except)
        .prop_map(|(effect, verbs, target, except)| Rule { effect, verbs, target, except })
}

/// Each attempt has the probe's operation, the verbs that it needs and its path.
fn attempts() -> Vec<(&'static str, &'static [&'static str], &'static str)> {
    let existing = [&FILES[..], &MADE_OUTSIDE].concat();
    let all = [&existing[..], &MADE_INSIDE].concat();
    let groups: [(&str, &[&str], &[&str]); 8] = [
        ("create", &["write"], &MADE_INSIDE),
        ("read", &["read"], &all),
        ("list", &["read"], &["a", "a/b", "d", "e"]),
        ("exec", &["exec", "read"], &existing),
        ("append", &["write"], &all),
        ("truncate", &["write"], &existing),
        ("chmod", &["write"], &all),
        ("unlink", &["delete"], &all),
    ];
    let each = |(operation, verbs, paths): (_, _, &[&'static str])| {
        Vec::from_iter(paths.iter().map(|it| (operation, verbs, *it)))
    };
    groups.into_iter().flat_map(each).collect()
}

fn change_from_outside(fixture: &Fixture) {
    let plant = |file: &&str| format!("echo new >next && chmod 755 next && mv next {file}");
    let planted: Vec<String> = FILES.iter().chain(&MADE_OUTSIDE).map(plant).collect();
    fixture.unconfined(&format!("mv d ../home/old && mkdir -p d e/f && {}", planted.join(" && "))).success();
}

fn agrees_with_explain(is_privileged: bool, has_namespaces: bool) {
    if is_privileged && !available(is_root(), "root") {
        return;
    }
    let (attempts, counts) = (attempts(), [std::cell::Cell::new(0), std::cell::Cell::new(0)]);
    let check = |(is_broad, mut rules): (bool, Vec<Rule>)| {
        let broad = Rule { effect: "allow", verbs: vec!["read", "write", "exec"], target: ".", except: None };
        rules.extend(is_broad.then_some(broad));
        let rules: String = workspace::buildable(rules).iter().map(Rule::text).collect();
        let fixture = Fixture::of(is_privileged, &format!("allow read, exec \"SITE/probe\"\n{rules}"), &FILES);
        let fixture = if has_namespaces { fixture } else { fixture.without_namespaces() };
        let program = fixture.scratch.install(&probe("files"), "probe");
        let requests =
            attempts.iter().flat_map(|(_, verbs, path)| verbs.iter().map(move |verb| format!("{verb} \"./{path}\"")));
        let mut decisions = fixture.scratch.decisions(&["w/policy.pol"], &requests.collect::<Vec<_>>()).into_iter();

        let words: Vec<&str> = attempts.iter().flat_map(|(operation, _, path)| [*operation, *path]).collect();
        let mut running = fixture.start(&[], &format!("echo ready; read line; exec {program} {}", words.join(" ")));
        change_from_outside(&fixture);
        running.send("");
        let mut not_made = Vec::new();
        for (operation, verbs, path) in &attempts {
            let is_allowed = decisions.by_ref().take(verbs.len()).filter(|decision| decision != "allow").count() == 0;
            let errno = running.line();
            let expected = match is_allowed {
                _ if not_made.contains(path) => "2",
                true => "0",
                false => "13",
            };
            // Landlock's right to execute stays with what was there at the start, unless the command could replace that.
            let may_be_stricter = *operation == "exec" && !is_broad && errno == "13";
            prop_assert!(
                errno == expected || may_be_stricter,
                "{operation} {path} gave {errno}, not {expected}\n{rules}"
            );
            not_made.extend((*operation == "create" && !is_allowed).then_some(*path));
            counts[usize::from(errno == "0")].update(|count| count + 1);
        }
        Ok(())
    };
    seeded(24).run(&(proptest::bool::weighted(0.6), proptest::collection::vec(rule(), 1..6)), check).unwrap();
    assert!(counts.iter().all(|count| count.get() > 200), "{counts:?}");
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn the_kernel_agrees_with_explain_in_namespaces() {
    agrees_with_explain(false, true);
    agrees_with_explain(true, true);
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn the_kernel_agrees_with_explain_without_namespaces() {
    agrees_with_explain(false, false);
    agrees_with_explain(true, false);
}
