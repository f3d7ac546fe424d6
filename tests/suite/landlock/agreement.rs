//! Random policies: the kernel answers as `polc explain` does, or coverage says why not.

use std::cell::Cell;
use std::collections::HashMap;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::Value;

use super::{EACCES, EXDEV, Fixture, OK, ROOTED, require_landlock, verdict};
use crate::support::{self, POLC, RestrictionCounter};
use crate::workspace::{self, Rule};

const DIRECTORIES: [&str; 5] = [".", "a", "a/b", "c", "c/d"];
const FILES: [&str; 7] = ["f", ".env", "a/f", "a/.env", "a/b/f", "a/b/g.key", "c/f"];
const MISSING: [&str; 9] = ["gone", "a/gone", "new", "a/new", "a/b/new", "c/new", "c/d/new", "c/.env", "c/h.key"];
/// Each link with its text and the path that it resolves to.
const LINKS: [(&str, &str, &str); 3] = [("l", "a/b", "a/b"), ("c/k", "../a/f", "a/f"), ("a/j", "WORKSPACE/c/f", "c/f")];

const PLAIN: &[&str] = &[".", ".", ".", "a", "a", "a/b", "c", "c/d", "f", ".env", "a/f", "a/b/f", "gone", "a/gone"];
const FANCY: &[&str] = &["**/.env", "*/f", "a/*", "**/*.key", "**/b", "l", "l/f", "l/*.key", "c/k"];
const VERBS: [&str; 4] = ["read", "write", "delete", "exec"];

fn policies(is_rooted: bool) -> impl Strategy<Value = Vec<Rule>> {
    let rule = move |effects: &'static [&'static str], verbs, targets: Vec<&'static str>| {
        let except = proptest::option::weighted(0.25, select(targets.clone()));
        (select(effects), subsequence(&VERBS, verbs), select(targets), except)
            .prop_map(|(effect, verbs, target, except)| Rule { effect, verbs, target, except })
            // That a granted path is no link is an assumption of a build without a tree.
            .prop_filter("a granted link", move |rule| {
                is_rooted || rule.effect != "allow" || resolved(rule.target) == rule.target
            })
    };
    let rules = move |targets: Vec<&'static str>| {
        let inner = targets.iter().copied().filter(|target| *target != ".").collect();
        let grants = proptest::collection::vec(rule(&["allow"], 2..=4, targets), 1..5);
        let restrictions = proptest::collection::vec(rule(&["deny", "deny", "ask"], 1..=2, inner), 1..4);
        (grants, restrictions).prop_map(|(grants, restrictions)| [grants, restrictions].concat())
    };
    prop_oneof![rules(PLAIN.to_vec()), rules([PLAIN, FANCY].concat())].prop_map(workspace::buildable)
}

fn is_within(path: &str, directory: &str) -> bool {
    directory == "." || path.strip_prefix(directory).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn resolved(path: &str) -> String {
    let link = LINKS.iter().find(|(link, ..)| is_within(path, link));
    link.map_or(path.to_owned(), |(link, _, target)| format!("{target}{}", &path[link.len()..]))
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(directory, _)| directory)
}

fn everything() -> impl Iterator<Item = &'static str> {
    DIRECTORIES.into_iter().chain(FILES).chain(MISSING).chain(LINKS.map(|(link, ..)| link))
}

/// An operation of the probe, and the request that it is.
struct Trial {
    operation: &'static str,
    operand: &'static str,
    verb: &'static str,
    path: String,
}

/// In an order in which none spoils a later one.
fn trials() -> Vec<Trial> {
    let files = [&FILES[..], &["l/f", "l/g.key", "c/k", "a/j"]].concat();
    let groups: [(&str, &str, &[&str]); 9] = [
        ("read", "read", &files),
        ("list", "read", &[&DIRECTORIES[..], &["l"]].concat()),
        ("exec", "exec", &files),
        ("append", "write", &files),
        ("truncate", "write", &files),
        ("rmdir", "delete", &["c/d"]),
        ("create", "write", &MISSING.into_iter().filter(|path| *path != "c/d/new").collect::<Vec<_>>()),
        ("unlink", "delete", &FILES),
        ("unlink", "delete", &LINKS.map(|(link, ..)| link)),
    ];
    let mut trials = Vec::new();
    for (operation, verb, operands) in groups {
        for operand in operands.iter().copied() {
            let path = if operation == "unlink" { operand.to_owned() } else { resolved(operand) };
            trials.push(Trial { operation, operand, verb, path });
        }
    }
    trials
}

const RENAMES: [(&str, &str); 6] =
    [("a/.env", "a/new"), (".env", "c/new"), ("f", "a/b/new"), ("c/f", "c/d/new"), ("a/f", "new"), ("a/b", "gone")];

/// Whether each request is allowed, and the lines of the rules behind the answer.
type Answers = HashMap<(&'static str, String), (bool, Vec<u64>)>;

fn explain(fixture: &Fixture, file: &str) -> Answers {
    let requests: Vec<_> = VERBS.iter().flat_map(|verb| everything().map(|path| (*verb, path.to_owned()))).collect();
    let lines: Vec<_> = requests.iter().map(|(verb, path)| format!("{verb} \"{path}\"")).collect();
    let mut command = fixture.scratch.command(POLC);
    command.args(["explain", "--format", "json"]).args(fixture.settings()).args([file, "-"]);
    let printed = support::run_with_input(&mut command, &lines.join("\n")).success().stdout;
    let answers = printed.lines().map(|line| {
        let answer: Value = serde_json::from_str(line).unwrap();
        let lines = answer["rules"].as_array().unwrap().iter().map(|rule| rule["line"].as_u64().unwrap());
        (answer["decision"] == "allow", lines.collect())
    });
    requests.into_iter().zip(answers).collect()
}

struct Judge<'a> {
    rules: &'a [Rule],
    is_rooted: bool,
    accepts_gaps: bool,
    coverage: Value,
    answers: Answers,
    /// The answers if each granted link were replaced by its target.
    through_links: Answers,
}

impl Judge<'_> {
    fn allows(&self, verb: &'static str, path: &str) -> bool {
        self.answers[&(verb, path.to_owned())].0
    }

    /// Whether one of the rules that `fits`, given whether `explain` names it, has this status.
    fn reports(&self, verb: &'static str, path: &str, status: &str, fits: impl Fn(&Rule, bool) -> bool) -> bool {
        let named = &self.answers[&(verb, path.to_owned())].1;
        (1..).zip(self.rules).any(|(line, rule)| {
            rule.has(verb)
                && fits(rule, named.contains(&line))
                && verdict(&self.coverage, Some(line), verb)["status"] == status
        })
    }

    fn may_allow(&self, verb: &'static str, path: &str) -> bool {
        let is_cause = |rule: &Rule, is_named| if rule.effect == "allow" { rule.except.is_some() } else { is_named };
        // With a tree, only a later match of a wildcard can get through.
        let may_leak = self.accepts_gaps && (!self.is_rooted || MISSING.contains(&path));
        self.through_links[&(verb, path.to_owned())].0 || may_leak && self.reports(verb, path, "gap", is_cause)
    }

    fn may_refuse(&self, verb: &'static str, path: &str) -> bool {
        let is_missing = MISSING.contains(&path);
        let is_cause = |rule: &Rule, is_named| if rule.effect == "allow" { is_named } else { rule.except.is_some() };
        // A gap hides whatever else a rule loses.
        let is_found = ["stricter", "gap"].iter().any(|status| self.reports(verb, path, status, is_cause))
            || is_missing && self.reports(verb, path, "snapshot", is_cause);
        let is_assumed = !self.is_rooted && is_missing && !self.allows(verb, parent(path));
        !self.allows(verb, path) || is_assumed || is_found && self.has_excuse(verb, path)
    }

    /// `stricter` is no licence. With plain paths, only an edge of what is granted can cost anything.
    fn has_excuse(&self, verb: &'static str, path: &str) -> bool {
        let is_fancy = |rule: &Rule| FANCY.contains(&rule.target) || rule.except.is_some_and(|it| FANCY.contains(&it));
        let anchor = if verb == "delete" || MISSING.contains(&path) { parent(path) } else { path };
        let around = || everything().filter(|other| is_within(other, anchor));
        let is_lost = |verb, other| self.allows(verb, parent(other)) && !self.allows(verb, other);
        self.rules.iter().any(is_fancy)
            // Without a tree, a grant that has a hole is left out whole.
            || !self.is_rooted && !self.accepts_gaps
            || around().any(|other| !self.allows(verb, other))
            || verb == "exec" && !self.allows("read", path)
            || verb == "write" && around().any(|other| is_lost("read", other) || is_lost("exec", other))
    }
}

fn plant(fixture: &Fixture) {
    let links = LINKS.map(|(link, text, _)| format!("{link} -> {text}"));
    fixture.plant(&FILES.into_iter().chain(["c/d/"]).chain(links.iter().map(String::as_str)).collect::<Vec<_>>());
}

/// Returns how many operations the kernel allowed, and how many it refused.
fn check(fixture: &Fixture, rules: &[Rule], flags: &[&str]) -> Result<(usize, usize), TestCaseError> {
    let (is_rooted, accepts_gaps) = (flags.contains(&"--root"), flags.contains(&"--accept-gaps"));
    let policy: String = rules.iter().map(|rule| rule.text()).collect();
    let followed = rules.iter().filter(|rule| rule.effect == "allow").map(|rule| rule.text_for(&resolved(rule.target)));
    fixture.set_policy(&policy);
    fixture.scratch.write("followed.pol", followed.fold(policy.clone(), |policy, rule| policy + &rule));
    plant(fixture);
    fixture.build(flags).success();
    let (answers, through_links) = (explain(fixture, "policy.pol"), explain(fixture, "followed.pol"));
    let judge = Judge { rules, is_rooted, accepts_gaps, coverage: fixture.coverage(), answers, through_links };

    let trials = trials();
    let errnos = fixture.attempt(&trials.iter().map(|trial| vec![trial.operation, trial.operand]).collect::<Vec<_>>());
    for (trial, errno) in trials.iter().zip(&errnos) {
        let agrees = match *errno {
            OK => judge.may_allow(trial.verb, &trial.path),
            EACCES => judge.may_refuse(trial.verb, &trial.path),
            _ => false,
        };
        prop_assert!(agrees, "{} {} gave {errno} under\n{policy}", trial.operation, trial.operand);
    }

    plant(fixture);
    let uses = [("read", "read"), ("append", "write"), ("exec", "exec")];
    let file_in = |old: &str, name: &str| if old == "a/b" { format!("{name}/f") } else { name.to_owned() };
    let mut operations = Vec::new();
    for (old, new) in RENAMES {
        operations.push(["rename", old, new].map(str::to_owned).to_vec());
        operations.extend(uses.map(|(operation, _)| vec![operation.to_owned(), file_in(old, new)]));
    }
    for ((old, new), errnos) in RENAMES.into_iter().zip(fixture.attempt(&operations).chunks(1 + uses.len())) {
        let gains = |verb: &&'static str| judge.allows(verb, new) && !judge.allows(verb, old);
        let is_refusable = || judge.may_refuse("delete", old) || judge.may_refuse("write", new);
        let agrees = match errnos[0] {
            OK => {
                let mut used = uses.iter().zip(&errnos[1..]).filter(|(_, errno)| **errno == OK);
                judge.may_allow("delete", old)
                    && judge.may_allow("write", new)
                    && used.all(|((_, verb), _)| judge.may_allow(verb, &file_in(old, old)))
            }
            EACCES => is_refusable(),
            EXDEV => VERBS
                .iter()
                .any(|verb| gains(verb) || judge.may_allow(verb, parent(new)) && judge.may_refuse(verb, old)),
            _ => false,
        };
        prop_assert!(agrees, "rename {old} {new} gave {errnos:?} under\n{policy}");
    }
    let allowed = errnos.iter().filter(|errno| **errno == OK).count();
    Ok((allowed, errnos.len() - allowed))
}

fn agree(fixture: Fixture, flags: &[&str]) {
    require_landlock();
    let (totals, restrictions) = (Cell::new((0, 0)), RestrictionCounter::default());
    let outcome = support::seeded(30).run(&policies(flags.contains(&"--root")), |rules| {
        let (allowed, refused) = check(&fixture, &rules, flags)?;
        restrictions.count(&rules.iter().map(Rule::text).collect::<String>(), &workspace::requests(&VERBS, &FILES));
        totals.set((totals.get().0 + allowed, totals.get().1 + refused));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    restrictions.expect_many();
    let (allowed, refused) = totals.get();
    assert!(allowed * 10 > refused && refused * 10 > allowed, "{allowed} allowed and {refused} refused");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn without_a_tree() {
    agree(Fixture::new("", &[]), &[]);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn with_a_tree() {
    agree(Fixture::new("", &[]), ROOTED);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn without_a_tree_unprivileged_and_with_gaps() {
    agree(Fixture::new("", &[]).unprivileged(), &["--accept-gaps"]);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn with_a_tree_unprivileged_and_with_gaps() {
    agree(Fixture::new("", &[]).unprivileged(), &["--root", "/", "--accept-gaps"]);
}
