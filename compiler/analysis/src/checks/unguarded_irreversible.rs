//! `unguarded-irreversible`: an `irreversible` action that is allowed with no approval.

use polc_core::policy::{Block, Effect, Verb};
use polc_syntax::diagnostic::Code;

use super::checker::Checker;
use super::facts::{SimpleSelector, UnguardedIrreversible};
use super::finding::{Finding, Role};
use crate::rule_pattern::span_in;

pub fn run(checker: &Checker) {
    for label in checker.policy.labels.iter().filter(|label| label.name == "irreversible") {
        for pattern in &label.selector.patterns {
            let mut reported = Vec::new();
            for verb in
                label.selector.verbs.iter().copied().chain(label.selector.concerns(Verb::Http).then_some(Verb::Http))
            {
                for grant in checker.grants_near(verb, pattern) {
                    let block = if matches!(label.block, Block::Tool(_)) { label.block } else { grant.rule.block };
                    let labelled = checker.model.labelled(label, pattern, verb, false).and(&checker.unattended(block));
                    let requests = labelled.and(&checker.allowed_by(grant, verb));
                    let finding = |_: &_| {
                        let selector =
                            SimpleSelector::new(if verb.is_file() { verb } else { label.selector.verbs[0] }, pattern);
                        Finding::new(grant.span(), UnguardedIrreversible { selector })
                            .related(span_in(&label.origin, pattern), Role::Labels)
                    };
                    let about = (verb, &requests, Effect::Allow);
                    if !reported.contains(&grant.span())
                        && checker.report_requests(Code::UnguardedIrreversible, grant, about, finding)
                    {
                        reported.push(grant.span());
                    }
                }
            }
        }
    }
}
