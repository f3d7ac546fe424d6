//! Random file policies: the container answers as `polc explain` does, or coverage says why not.

use std::cell::Cell;
use std::collections::HashMap;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::Value;

use super::{Fixture, PORTABLE_BASE, ROOTED, Starter, starters, verdict};
use crate::support::{self, RestrictionCounter};
use crate::workspace::{self, Rule};

const VERBS: [&str; 4] = ["read", "write", "delete", "exec"];
const DIRECTORIES: [&str; 5] = [".", "a", "a/b", "a/b/c", "d"];
/// Every directory has an `f.sh` that no rule names, so a listing shows whether it is the real one.
const FILES: [&str; 9] =
    ["f.sh", "a/f.sh", "a/b/f.sh", "a/b/c/f.sh", "d/f.sh", "x.key", "a/g.sh", "a/b/x.key", "d/g.sh"];
const MISSING: [&str; 8] = ["new", "a/new", "a/b/new", "a/b/c/new", "d/new", "gone", "a/b/gone", "d/later.key"];

const EXISTING: &[&str] = &[".", ".", "a", "a", "a/b", "a/b/c", "d", "x.key", "a/g.sh", "a/b/x.key"];
const PATTERNS: &[&str] = &["**/*.key", "*/g.sh", "**/c"];

/// A bundle that was built without a tree does not start if a path that it binds is missing.
fn policies(is_rooted: bool) -> impl Strategy<Value = Vec<Rule>> {
    let targets = [EXISTING, PATTERNS, if is_rooted { &["gone", "a/b/gone"] } else { &[] }].concat();
    let inner: Vec<_> = targets.iter().copied().filter(|target| *target != ".").collect();
    let rule = |effects: &'static [&'static str], verbs, targets: &[&'static str]| {
        (
            select(effects),
            subsequence(&VERBS, verbs),
            select(targets.to_vec()),
            prop::option::weighted(0.2, select(inner.clone())),
        )
            .prop_map(|(effect, verbs, target, except)| Rule { effect, verbs, target, except })
    };
    let grants = prop::collection::vec(rule(&["allow"], 2..=4, &targets), 1..5);
    let restrictions = prop::collection::vec(rule(&["deny", "deny", "ask"], 1..=2, &inner), 1..5);
    (grants, restrictions).prop_map(|(grants, restrictions)| workspace::buildable([grants, restrictions].concat()))
}

/// A verb, a path and a command that tries it, in an order in which none spoils a later one.
fn trials(workspace: &str) -> Vec<(&'static str, &'static str, String)> {
    let groups: [(&str, &[&str], &str); 6] = [
        ("read", &FILES, "read line <@"),
        ("read", &DIRECTORIES, "set -- @/[f].sh; test $1 = @/f.sh"),
        ("exec", &FILES, "@"),
        ("write", &FILES, "echo >>@"),
        ("write", &MISSING, "echo >@"),
        ("delete", &FILES, "unlink @"),
    ];
    let each = |(verb, paths, command): (_, &'static [&str], &'static str)| {
        paths.iter().map(move |path| (verb, *path, command.replace('@', &format!("{workspace}/{path}"))))
    };
    groups.into_iter().flat_map(each).collect()
}

struct Judge<'a> {
    rules: &'a [Rule],
    coverage: Value,
    mount_points: Vec<String>,
    /// Whether each request is allowed, and the lines of the rules behind the answer.
    answers: HashMap<(&'static str, &'static str), (bool, Vec<u64>)>,
}

impl<'a> Judge<'a> {
    fn new(fixture: &Fixture, rules: &'a [Rule]) -> Self {
        let paths = || DIRECTORIES.into_iter().chain(FILES).chain(MISSING);
        let requests: Vec<_> = VERBS.into_iter().flat_map(|verb| paths().map(move |path| (verb, path))).collect();
        let input: String = requests.iter().map(|(verb, path)| format!("{verb} \"{path}\"\n")).collect();
        let mut command = fixture.scratch.command(support::POLC);
        command.args(["explain", "--format", "json"]).args(fixture.settings()).args(["policy.pol", "-"]);
        let printed = support::run_with_input(&mut command, &input).success().stdout;
        let answers = printed.lines().map(|line| {
            let answer: Value = serde_json::from_str(line).unwrap();
            let lines = answer["rules"].as_array().unwrap().iter().map(|rule| rule["line"].as_u64().unwrap());
            (answer["decision"] == "allow", lines.collect())
        });
        let (config, workspace) = (fixture.config(), fixture.scratch.path("w/"));
        let destinations = config["mounts"].as_array().unwrap().iter().map(|it| it["destination"].as_str().unwrap());
        Self {
            rules,
            coverage: fixture.coverage(),
            mount_points: destinations.filter_map(|path| path.strip_prefix(&workspace)).map(str::to_owned).collect(),
            answers: requests.into_iter().zip(answers).collect(),
        }
    }

    fn allows(&self, verb: &'static str, path: &'static str) -> bool {
        self.answers[&(verb, path)].0
    }

    fn has_status(&self, line: u64, verb: &str, statuses: &[&str]) -> bool {
        verdict(&self.coverage, line, verb).is_some_and(|it| statuses.iter().any(|status| it["status"] == *status))
    }

    /// Whether a rule that bears on the request has one of the statuses and fits. `explain` names the rules behind
    /// an answer, but not those that an `except` kept out of it.
    fn reports(&self, verb: &'static str, path: &'static str, statuses: &[&str], fits: fn(&Rule) -> bool) -> bool {
        (1..).zip(self.rules).any(|(line, rule)| {
            let bears = self.answers[&(verb, path)].1.contains(&line) || rule.except.is_some();
            bears && fits(rule) && self.has_status(line, verb, statuses)
        })
    }

    fn may_allow(&self, verb: &'static str, path: &'static str) -> bool {
        self.allows(verb, path)
            || self.reports(verb, path, &["gap"], |_| true)
            || verb == "read" && self.has_status(0, verb, &["gap"]) && self.may_allow("write", path)
    }

    /// `stricter` is no licence: there must also be a cause that the manual lists. A gap hides other losses.
    fn may_refuse(&self, verb: &'static str, path: &'static str) -> bool {
        let has_cause = !self.allows("read", path)
            || verb == "delete" && (!self.allows("write", path) || self.mount_points.iter().any(|it| it == path))
            || path.ends_with("gone");
        !self.allows(verb, path)
            || has_cause && self.reports(verb, path, &["stricter", "gap"], |_| true)
            || self.rules.iter().any(Rule::has_wildcard) && self.is_lost_to_wildcard(verb, path)
    }

    fn is_lost_to_wildcard(&self, verb: &'static str, path: &'static str) -> bool {
        let is_rooted = !self.coverage["options"]["root"].is_null();
        match (is_rooted, MISSING.contains(&path)) {
            (true, true) => self.reports(verb, path, &["snapshot", "stricter", "gap"], |_| true),
            (true, false) => false,
            (false, _) => self.reports(verb, path, &["stricter", "gap"], |_| true),
        }
    }
}

fn agree(starter: Starter, is_rooted: bool) {
    let (allowed, refused) = (Cell::new(0), Cell::new(0));
    let restrictions = RestrictionCounter::default();
    let outcome = support::seeded(12).run(&policies(is_rooted), |rules| {
        let policy: String = rules.iter().map(Rule::text).collect();
        restrictions.count(&policy, &workspace::requests(&VERBS, &FILES));
        let fixture = Fixture::on(PORTABLE_BASE, starter, &policy, &FILES);
        fixture.build(&[if is_rooted { ROOTED } else { &[] }, &["--accept-gaps"]].concat()).success();
        let judge = Judge::new(&fixture, &rules);
        let trials = trials(&fixture.scratch.path("w"));
        let commands: Vec<_> = trials.iter().map(|(.., command)| format!("exec 2>/dev/null; {command}")).collect();
        for ((verb, path, command), worked) in trials.into_iter().zip(fixture.attempt(&commands)) {
            let is_right = if worked { judge.may_allow(verb, path) } else { judge.may_refuse(verb, path) };
            prop_assert!(is_right, "{starter:?}: `{command}` worked: {worked}\n{policy}");
            let count = if worked { &allowed } else { &refused };
            count.set(count.get() + 1);
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    restrictions.expect_many();
    assert!(allowed.get() * 10 > refused.get() && refused.get() * 10 > allowed.get(), "{allowed:?}, {refused:?}");
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn with_a_tree() {
    starters().into_iter().for_each(|starter| agree(starter, true));
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn without_a_tree() {
    starters().into_iter().for_each(|starter| agree(starter, false));
}
