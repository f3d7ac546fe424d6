//! `unbounded-rule`: a condition whose cost in the monitor grows with the length of the session.

use polc_monitor::unbounded_statements;
use polc_solver::Formula;

use super::checker::Checker;
use super::facts::UnboundedRule;
use super::finding::Finding;

pub fn run(checker: &Checker) {
    let policy = checker.policy;
    let rules = policy.rules.iter().map(|rule| (&rule.origin, rule.block, &rule.selector));
    let statements = rules.chain(policy.labels.iter().map(|label| (&label.origin, label.block, &label.selector)));
    for ((origin, block, selector), unbounded) in statements.zip(unbounded_statements(policy)) {
        let Some(unbounded) = unbounded.filter(|_| checker.is_own(origin)) else { continue };
        let finding = Finding::new(origin.span, UnboundedRule(unbounded));
        let about = selector
            .verbs
            .iter()
            .map(|verb| (*verb, checker.model.block(block).and(&Formula::of(selector.region(*verb)))));
        checker.report(finding, &about.collect::<Vec<_>>());
    }
}
