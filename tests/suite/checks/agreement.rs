//! Findings on random policies, against asking the evaluator about every request, scope and history.

use polc_core::policy::Effect;
use proptest::prelude::*;
use serde_json::Value;

use super::alphabets::{self, Alphabet, Statement, written};
use super::{findings, line, replay, text};
use crate::support::{Scratch, seeded};

impl Alphabet {
    fn answers_under(&self, grants: &str, rules: &[Statement]) -> Vec<Effect> {
        self.answers(&written(&format!("{} {grants}", self.declarations), rules).0)
    }

    /// A policy with one rule, and the answer that it gives just where the statement applies.
    fn probe(&self, statement: &Statement) -> (String, Effect) {
        let declarations = self.declarations.split(" does ").next().unwrap();
        match statement.keyword {
            "allow" | "assert always" => (written(declarations, &[statement.as_a("allow")]).0, Effect::Allow),
            _ => (written(&format!("{declarations} {}", self.everything), &[statement.as_a("deny")]).0, Effect::Deny),
        }
    }

    /// Places among the answers.
    fn applies(&self, statement: &Statement) -> Vec<usize> {
        let (probe, effect) = self.probe(statement);
        (0..).zip(self.answers(&probe)).filter(|(_, answer)| *answer == effect).map(|(place, _)| place).collect()
    }

    fn never_holds(&self, statement: &Statement) -> bool {
        let whole = Statement { block: 0, except: None, ..statement.as_a("allow") };
        !statement.literals.is_empty() && self.applies(&whole).is_empty()
    }
}

fn conflicts_agree(alphabet: &Alphabet, rules: &[Statement]) -> Result<(), TestCaseError> {
    let (policy, lines) = written(alphabet.declarations, rules);
    let found = findings(&Scratch::with_policy(&policy), "policy.pol");
    let has = |place: usize, code: &str, is_on_except: bool| {
        let is_such = |finding: &&Value| text(finding, "message").starts_with("`except") == is_on_except;
        found.iter().filter(is_such).any(|finding| line(finding) == lines[place] && finding["code"] == code)
    };
    let context = format!("\n{policy}\n{found:#?}");
    prop_assert!(found.iter().all(|finding| finding["code"] != "unproved"), "{}", context);
    for finding in found.iter().filter(|finding| text(finding, "code").starts_with("dead-")) {
        prop_assert_eq!(replay(&policy, finding), Effect::Deny, "{}", context);
    }

    let answers = alphabet.answers(&policy);
    let restricted = alphabet.answers_under(alphabet.everything, rules);
    let grants: Vec<_> = rules.iter().filter(|rule| rule.keyword == "allow").map(Statement::unguarded).collect();
    let granted = alphabet.answers_under("", &grants);
    let without = |is_dropped: &dyn Fn(usize) -> bool| {
        let kept = rules.iter().enumerate().filter(|(place, _)| !is_dropped(*place));
        alphabet.answers_under("", &kept.map(|(_, rule)| rule.clone()).collect::<Vec<_>>())
    };
    let is_redundant = |place| has(place, "redundant", false);
    prop_assert!(without(&is_redundant) == answers, "a grant that matters is called redundant{}", context);

    for (place, rule) in rules.iter().enumerate() {
        let all_denied = |rule: &Statement, answers: &[Effect]| {
            let requests = alphabet.applies(rule);
            (!requests.is_empty()).then(|| requests.iter().all(|request| answers[*request] == Effect::Deny))
        };
        let is_dead = if rule.keyword == "allow" { all_denied(rule, &restricted) } else { None };
        prop_assert_eq!(has(place, "dead-allow", false), is_dead == Some(true), "dead-allow {:?}{}", rule, context);

        let is_idle =
            rule.keyword == "ask" && !grants.is_empty() && all_denied(&rule.unguarded(), &granted) == Some(true);
        prop_assert_eq!(has(place, "dead-ask", false), is_idle, "dead-ask {:?}{}", rule, context);

        let has_idle_group =
            rule.literals.len() > 1 && alphabet.never_holds(&Statement { is_unless: false, ..rule.clone() });
        let is_unsatisfiable = has_idle_group || alphabet.never_holds(rule);
        prop_assert_eq!(has(place, "unsatisfiable", false), is_unsatisfiable, "unsatisfiable {:?}{}", rule, context);

        if is_redundant(place) || has(place, "approval-bypass", false) {
            continue;
        }
        let is_needless = || without(&|other| other == place || is_redundant(other)) == answers;
        // Beneath an `ask`, a plain grant decides who else must approve, which the effects do not show.
        let spares_an_approver = !rule.with_approval
            && rules.iter().any(|other| other.with_approval)
            && rules.iter().any(|other| other.keyword == "ask");
        prop_assert!(is_dead != Some(false) || spares_an_approver || !is_needless(), "redundant {:?}{}", rule, context);
        if rule.except.is_some() && !grants.is_empty() {
            let mut wider = rules.to_vec();
            wider[place].except = None;
            let is_needless = alphabet.answers_under("", &wider) == answers;
            prop_assert_eq!(has(place, "redundant", true), is_needless, "except {:?}{}", rule, context);
        }
    }
    Ok(())
}

fn assertions_agree(
    alphabet: &Alphabet,
    rules: &[Statement],
    claims: &[Statement],
    ceiling: &[Statement],
) -> Result<(), TestCaseError> {
    let (plain, ceiling) = (written(alphabet.declarations, rules).0, written(alphabet.declarations, ceiling).0);
    let start = format!("{} assert within \"./ceiling.pol\"", alphabet.declarations);
    let (policy, lines) = written(&start, &[claims, rules].concat());
    let scratch = Scratch::with_policy(&policy);
    scratch.write("ceiling.pol", &ceiling);
    let found = findings(&scratch, "policy.pol");
    let context = format!("\n{policy}\n--- ceiling\n{ceiling}\n{found:#?}");
    prop_assert!(found.iter().all(|finding| finding["code"] != "unproved"), "{}", context);
    let failures = |at: usize| -> Vec<&Value> {
        found.iter().filter(|finding| finding["code"] == "assertion-failed" && line(finding) == at).collect()
    };

    let answers = alphabet.answers(&plain);
    for (claim, at) in claims.iter().zip(lines) {
        let refutes = |answer: Effect| match claim.keyword {
            "assert never" => answer != Effect::Deny,
            "assert gated" => answer == Effect::Allow,
            _ => answer != Effect::Allow,
        };
        let is_meant = |place: &usize| claim.keyword != "assert always" || place / (answers.len() / 4) == claim.block;
        let is_refuted = alphabet.applies(claim).into_iter().filter(is_meant).any(|place| refutes(answers[place]));
        prop_assert!(!is_refuted || !failures(at).is_empty(), "{:?} is taken for proved{}", claim, context);
        let (probe, applies) = alphabet.probe(claim);
        for failure in failures(at) {
            prop_assert!(
                refutes(replay(&plain, failure)) && replay(&probe, failure) == applies,
                "{:?}{}",
                claim,
                context
            );
        }
    }
    let exceeds = answers.iter().zip(alphabet.answers(&ceiling)).any(|(here, there)| *here < there);
    prop_assert!(!exceeds || !failures(1).is_empty(), "`within` is taken for proved{}", context);
    for failure in failures(1) {
        prop_assert!(replay(&plain, failure) < replay(&ceiling, failure), "{}", context);
    }
    Ok(())
}

fn check_conflicts(alphabet: &Alphabet, cases: u32) {
    let result = seeded(cases).run(&alphabet.rules(), |rules| conflicts_agree(alphabet, &rules));
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

fn check_assertions(alphabet: &Alphabet, cases: u32) {
    let claims = proptest::collection::vec(alphabet.statement(&["assert never", "assert gated", "assert always"]), 3);
    let strategy = (alphabet.rules(), claims, alphabet.rules(), 0..3_usize);
    let result = seeded(cases).run(&strategy, |(rules, claims, others, dropped)| {
        // A ceiling that shares most of the rules holds about as often as it fails.
        let ceiling = [&rules[dropped.min(rules.len())..], &others[..others.len().min(2)]].concat();
        assertions_agree(alphabet, &rules, &claims, &ceiling)
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

macro_rules! agreement {
    ($($alphabet:ident: $cases:literal),*) => {$(
        mod $alphabet {
            #[test]
            fn conflicts() {
                super::check_conflicts(&super::alphabets::$alphabet(), $cases);
            }

            #[test]
            fn assertions() {
                super::check_assertions(&super::alphabets::$alphabet(), $cases);
            }
        }
    )*};
}

agreement!(paths: 20, hosts: 12, arguments: 20, queries: 16, histories: 30);

#[test]
fn assertions_on_what_a_tool_does() {
    check_assertions(&alphabets::deeds(), 16);
}
