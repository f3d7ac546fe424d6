//! `unsatisfiable`: a condition that can never hold.

use std::collections::HashSet;

use polc_core::policy::{ArgumentType, Claim, Condition, LiteralKind, Selector, TextPattern};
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

/// Whether each literal is a bound on a number or a glob on a string, each of an argument of its own. Most guards in a
/// large policy are like that, and need no search.
fn plainly_holds(checker: &Checker, condition: &Condition, selector: &Selector) -> bool {
    let is_any_text = |name: &str| {
        let tools = selector.patterns.iter().flat_map(|pattern| checker.model.declarations(Some(pattern)));
        let mut parameters = tools.filter_map(|tool| checker.policy.tools[tool].parameter(name));
        parameters.all(|parameter| matches!(parameter.argument_type, ArgumentType::String))
    };
    let mut tested = HashSet::new();
    condition.uses.typed_tests.len() == condition.literals.len()
        && condition.literals.iter().all(|literal| match (&literal.kind, literal.tested_argument()) {
            (LiteralKind::Compare(_, comparison, _), Some(name)) => !comparison.is_equality() && tested.insert(name),
            (LiteralKind::Text(_, TextPattern::Like(texts)), Some(name)) => {
                tested.insert(name) && is_any_text(name) && texts.matches(&texts.example('a'))
            }
            _ => false,
        })
}

fn examine(checker: &Checker, condition: &Condition, selector: Option<&Selector>) {
    if selector.is_some_and(|selector| plainly_holds(checker, condition, selector)) {
        return;
    }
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
