//! `unsatisfiable`: a condition that can never hold.

use polc_core::policy::{Claim, Condition, Selector};
use polc_solver::Formula;
use polc_syntax::source::Span;

use super::checker::Checker;
use super::facts::Unsatisfiable;
use super::finding::Finding;

pub fn run(checker: &Checker) {
    let policy = checker.policy;
    let rules = policy.rules.iter().map(|rule| (&rule.origin, Some(&rule.selector), rule.condition.as_ref()));
    let labels = policy.labels.iter().map(|label| (&label.origin, Some(&label.selector), label.condition.as_ref()));
    let assertions = policy.assertions.iter().map(|assertion| {
        let selector = match &assertion.claim {
            Claim::Answer { selector, .. } | Claim::Possible { selector, .. } => Some(&**selector),
            Claim::Invariant(_) | Claim::NoFlow { .. } | Claim::Within(_) => None,
        };
        (&assertion.origin, selector, assertion.claim.condition())
    });
    for (origin, selector, condition) in rules.chain(labels).chain(assertions) {
        if let Some(condition) = condition.filter(|_| checker.is_own(origin)) {
            examine(checker, condition, selector);
        }
    }
    for clause in policy.relations.iter().flat_map(|relation| &relation.clauses) {
        examine(checker, &clause.body, None);
    }
}

fn examine(checker: &Checker, condition: &Condition, selector: Option<&Selector>) {
    let model = checker.model;
    let spans = || condition.literals.iter().map(|literal| literal.span);
    let Some(whole) = spans().min().map(|first| spans().fold(first, Span::to)) else { return };
    let mut context = Formula::TRUE;
    let mut never_holds = false;
    let may_be_off = checker.reads_a_param(condition);
    if let Some(selector) = selector {
        let verb = selector.verbs[0];
        let requests = selector
            .patterns
            .iter()
            .map(|pattern| Formula::of(&pattern.region()).and(&model.fits(verb, Some(pattern))));
        context = Formula::any(requests);
        let holds = context.and(&model.guard(selector, Some(condition), verb, false).yes);
        never_holds = !(may_be_off && holds == Formula::FALSE)
            && checker.decided(whole, model.is_possible(&holds, selector.patterns.first())) == Some(false);
    }
    let parts = if never_holds {
        Some(vec![None])
    } else {
        checker.decided(whole, model.contradictions(condition, &context, may_be_off, selector.is_none()))
    };
    for part in parts.into_iter().flatten().filter(|_| !checker.sources.file(whole.file).is_std) {
        let facts = if part.is_some() { Unsatisfiable::Literals } else { Unsatisfiable::Condition };
        checker.report(Finding::new(part.unwrap_or(whole), facts), &[]);
    }
}
