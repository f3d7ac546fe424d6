//! Findings on random policies, compared with the evaluator's answer to every request, in every scope and history.

use polc_analysis::checks::facts::Redundant;
use polc_analysis::checks::{self, Finding, FindingKind};
use polc_core::policy::Effect;
use polc_syntax::diagnostic::{Code, Severity};
use proptest::prelude::*;

use crate::alphabets::{self, Alphabet, Statement, written};
use crate::support::{self, resolve, seeded};

/// For each test.
const CASES: u32 = 400;

/// The findings on the first of these files, each with its line.
fn findings(files: &[(&str, &str)]) -> Vec<(usize, Finding)> {
    let (policy, sources) = resolve(files);
    let findings = checks::run(&policy, &sources, Vec::new(), Severity::Warning);
    findings.into_iter().map(|finding| (sources.line(finding.span), finding)).collect()
}

fn listed(findings: &[(usize, Finding)]) -> String {
    let witness = |finding: &Finding| finding.witness.as_ref().map(|it| it.request.to_string()).unwrap_or_default();
    findings.iter().map(|(line, finding)| format!("line {line}: {} {}\n", finding.code(), witness(finding))).collect()
}

fn replay(policy: &str, finding: &Finding) -> Effect {
    support::replay(policy, finding.witness.as_ref().expect("the finding has a witness"))
}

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

    /// The indices of the answers that a statement applies to.
    fn applies(&self, statement: &Statement) -> Vec<usize> {
        let (probe, effect) = self.probe(statement);
        (0..).zip(self.answers(&probe)).filter(|(_, answer)| *answer == effect).map(|(index, _)| index).collect()
    }

    fn never_holds(&self, statement: &Statement) -> bool {
        let whole = Statement { block: 0, except: None, ..statement.as_a("allow") };
        !statement.literals.is_empty() && self.applies(&whole).is_empty()
    }
}

fn conflicts_agree(alphabet: &Alphabet, rules: &[Statement]) -> Result<(), TestCaseError> {
    let (policy, lines) = written(alphabet.declarations, rules);
    let found = findings(&[("policy.pol", &policy)]);
    let has = |index: usize, code: Code, is_on_except: bool| {
        found.iter().any(|(line, finding)| {
            let is_exception = matches!(finding.kind, FindingKind::Redundant(Redundant::Exception { .. }));
            *line == lines[index] && finding.code() == code && is_exception == is_on_except
        })
    };
    let context = format!("\n{policy}\n{}", listed(&found));
    prop_assert!(found.iter().all(|(_, finding)| finding.code() != Code::Unproved), "{}", context);
    for (_, finding) in found.iter().filter(|(_, finding)| matches!(finding.code(), Code::DeadAllow | Code::DeadAsk)) {
        prop_assert_eq!(replay(&policy, finding), Effect::Deny, "{}", context);
    }

    let answers = alphabet.answers(&policy);
    let restricted = alphabet.answers_under(alphabet.everything, rules);
    let grants: Vec<_> = rules.iter().filter(|rule| rule.keyword == "allow").map(Statement::unguarded).collect();
    let granted = alphabet.answers_under("", &grants);
    let without = |is_dropped: &dyn Fn(usize) -> bool| {
        let kept = rules.iter().enumerate().filter(|(index, _)| !is_dropped(*index));
        alphabet.answers_under("", &kept.map(|(_, rule)| rule.clone()).collect::<Vec<_>>())
    };
    let is_redundant = |index| has(index, Code::Redundant, false);
    prop_assert!(without(&is_redundant) == answers, "a grant that matters is called redundant{}", context);

    for (index, rule) in rules.iter().enumerate() {
        let all_denied = |rule: &Statement, answers: &[Effect]| {
            let requests = alphabet.applies(rule);
            (!requests.is_empty()).then(|| requests.iter().all(|request| answers[*request] == Effect::Deny))
        };
        let is_dead = if rule.keyword == "allow" { all_denied(rule, &restricted) } else { None };
        prop_assert_eq!(has(index, Code::DeadAllow, false), is_dead == Some(true), "dead-allow {:?}{}", rule, context);

        let is_dead_ask =
            rule.keyword == "ask" && !grants.is_empty() && all_denied(&rule.unguarded(), &granted) == Some(true);
        prop_assert_eq!(has(index, Code::DeadAsk, false), is_dead_ask, "dead-ask {:?}{}", rule, context);

        let has_unsatisfiable_group =
            rule.literals.len() > 1 && alphabet.never_holds(&Statement { is_unless: false, ..rule.clone() });
        let is_unsatisfiable = has_unsatisfiable_group || alphabet.never_holds(rule);
        prop_assert_eq!(
            has(index, Code::Unsatisfiable, false),
            is_unsatisfiable,
            "unsatisfiable {:?}{}",
            rule,
            context
        );

        if is_redundant(index) || has(index, Code::ApprovalBypass, false) {
            continue;
        }
        let is_needless = || without(&|other| other == index || is_redundant(other)) == answers;
        // Beneath an `ask`, a plain grant decides who else must approve, which the effects do not show.
        let spares_an_approver = !rule.with_approval
            && rules.iter().any(|other| other.with_approval)
            && rules.iter().any(|other| other.keyword == "ask");
        prop_assert!(is_dead != Some(false) || spares_an_approver || !is_needless(), "redundant {:?}{}", rule, context);
        if rule.except.is_some() && !grants.is_empty() {
            let mut wider = rules.to_vec();
            wider[index].except = None;
            let is_needless = alphabet.answers_under("", &wider) == answers;
            prop_assert_eq!(has(index, Code::Redundant, true), is_needless, "except {:?}{}", rule, context);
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
    let found = findings(&[("policy.pol", &policy), ("ceiling.pol", &ceiling)]);
    let context = format!("\n{policy}\n--- ceiling\n{ceiling}\n{}", listed(&found));
    prop_assert!(found.iter().all(|(_, finding)| finding.code() != Code::Unproved), "{}", context);
    let failures = |at: usize| -> Vec<&Finding> {
        let failed = found.iter().filter(|(line, finding)| finding.code() == Code::AssertionFailed && *line == at);
        failed.map(|(_, finding)| finding).collect()
    };

    let answers = alphabet.answers(&plain);
    for (claim, at) in claims.iter().zip(lines) {
        let refutes = |answer: Effect| match claim.keyword {
            "assert never" => answer != Effect::Deny,
            "assert gated" => answer == Effect::Allow,
            _ => answer != Effect::Allow,
        };
        let is_meant = |index: &usize| claim.keyword != "assert always" || index / (answers.len() / 4) == claim.block;
        let is_refuted = alphabet.applies(claim).into_iter().filter(is_meant).any(|index| refutes(answers[index]));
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

fn check_conflicts(alphabet: &Alphabet) {
    let result = seeded(CASES).run(&alphabet.rules(), |rules| conflicts_agree(alphabet, &rules));
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

fn check_assertions(alphabet: &Alphabet) {
    let claims = proptest::collection::vec(alphabet.statement(&["assert never", "assert gated", "assert always"]), 3);
    let strategy = (alphabet.rules(), claims, alphabet.rules(), 0..3_usize);
    let result = seeded(CASES).run(&strategy, |(rules, claims, others, dropped)| {
        // A ceiling that shares most of the rules holds about as often as it fails.
        let ceiling = [&rules[dropped.min(rules.len())..], &others[..others.len().min(2)]].concat();
        assertions_agree(alphabet, &rules, &claims, &ceiling)
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

macro_rules! agreement {
    ($($alphabet:ident),*) => {$(
        mod $alphabet {
            #[test]
            fn conflicts() {
                super::check_conflicts(&super::alphabets::$alphabet());
            }

            #[test]
            fn assertions() {
                super::check_assertions(&super::alphabets::$alphabet());
            }
        }
    )*};
}

agreement!(paths, hosts, arguments, queries, histories);

#[test]
fn assertions_on_declared_effects() {
    check_assertions(&alphabets::declared_effects());
}
