//! `budget-overrun`: a budget that a session can overspend.
//!
//! Each suspected fault gives a corrected guard. It is reported if the policy allows a call that passes the guard as it
//! is written, and that the corrected one would stop.

mod bounds;
mod build;
mod corrections;
mod inline;
mod names;
mod operands;
mod rewrite;

use polc_core::policy::{Condition, Effect, Verb};
use polc_core::region::{Field, Region};
use polc_core::request::Request;
use polc_solver::{Formula, Given, Witness};

use self::bounds::Guard;
use self::corrections::Correction;
use self::inline::Inliner;
use super::checker::Checker;
use super::finding::Finding;
use crate::rule_pattern::RulePattern;

pub fn run(checker: &Checker) {
    let mut inliner = Inliner::new(&checker.policy.relations);
    let mut guards = Vec::new();
    for (rule_id, rule) in checker.policy.rules.iter_enumerated() {
        let needs_approval = rule.effect == Effect::Allow && rule.approver.is_some();
        if let Some(condition) = rule.condition.as_ref().filter(|condition| condition.uses.reads_history)
            && rule.selector.verbs == [Verb::Call]
            && !needs_approval
            && checker.is_own(&rule.origin)
            && let Some(inlined) = inliner.if_it_compares(condition)
        {
            guards.push((rule_id, rule, inlined));
        }
    }
    let read: Vec<Guard> = guards.iter().map(|(_, rule, condition)| Guard::of(rule, condition)).collect();
    let balances = corrections::balances(&read);
    for ((rule_id, rule, _), guard) in guards.iter().zip(&read) {
        let mut reported = Vec::new();
        for pattern in &rule.selector.patterns {
            let item = RulePattern { rule_id: *rule_id, rule, pattern };
            for correction in corrections::of(guard, pattern, &balances) {
                let (fault, before) =
                    ((correction.span, std::mem::discriminant(&correction.facts)), checker.finding_count());
                if !reported.contains(&fault)
                    && let Some(witness) = overspending(checker, item, guard.condition, &correction)
                {
                    let calls = checker.model.block(rule.block).and(&Formula::of(&pattern.region()));
                    let finding = Finding::new(correction.span, correction.facts).shown_by(Some(witness));
                    checker.report(finding, &[(Verb::Call, calls)]);
                    reported.extend((checker.finding_count() > before).then_some(fault));
                }
            }
        }
    }
}

/// A session that overspends with nobody's approval. An undecided search gives none.
fn overspending<'a>(
    checker: &Checker<'a>,
    item: RulePattern<'a>,
    written: &Condition,
    correction: &Correction,
) -> Option<Witness> {
    let (model, policy, selector) = (checker.model, checker.policy, &item.rule.selector);
    let permits = item.rule.effect == Effect::Allow;
    let mut wanted = vec![(written, permits), (&correction.guard, !permits)];
    wanted.extend(correction.excluded.iter().map(|excluded| (excluded, false)));

    let spending = Region::any(correction.tools.iter().map(|names| Region::texts(Field::Name, names)));
    let conditions = wanted.iter().map(|(condition, holds)| {
        let truth = model.guard(selector, Some(condition), Verb::Call, permits);
        if *holds { truth.yes } else { truth.no }
    });
    let formula = Formula::all(conditions.chain([
        checker.part(item, Verb::Call).matches,
        model.at_most(&checker.view(item, Verb::Call), item.near(), Effect::Allow),
        model.none_needed_approval(&spending),
    ]));

    let can_ask = policy.rules.iter().any(|rule| rule.approver.is_some());
    let is_spending = |request: &Request| matches!(request, Request::Call(tool, _) if correction.tools.iter().any(|names| names.matches(tool)));
    let needed_approval = |witness: &Witness, index: usize| match &witness.given[index] {
        Given::Approved(request, _) => is_spending(request),
        Given::Request { request, tool, .. } if is_spending(request) => {
            let (task, given) = (witness.task.clone(), witness.given[..index].to_vec());
            Witness { request: request.clone(), task, tool: tool.clone(), given }.answer(policy).effect != Effect::Allow
        }
        _ => false,
    };
    let confirms = |witness: &Witness| {
        let session = witness.session(policy);
        wanted
            .iter()
            .all(|(condition, holds)| session.matches(selector, Some(condition), &witness.request) == Some(*holds))
            && session.decide(&witness.request).effect == Effect::Allow
            && !(can_ask && (0..witness.given.len()).any(|index| needed_approval(witness, index)))
    };
    model.find_witness(Verb::Call, &formula, &confirms).witness()
}
