//! `dead-allow`: a grant that restrictions deny entirely.

use polc_core::policy::{Effect, Verb};
use polc_solver::{Formula, Part, View};

use super::checker::{Checker, Votes};
use super::facts::DeadAllow;
use super::finding::{Finding, Role};
use crate::rule_pattern::RulePattern;

pub fn run(checker: &Checker) {
    let is_switched_on = |part: &Part| {
        let condition = part.rule(checker.policy).and_then(|rule| rule.condition.as_ref());
        part.holds == part.matches && condition.is_some_and(|condition| checker.reads_a_param(condition))
    };
    let mut votes = Votes::new();
    for grant in checker.grants() {
        for verb in grant.verbs() {
            let verbs = if verb == Verb::Connect { &[Verb::Http, verb][..] } else { &[verb] };
            let is_all_denied = |verb: &Verb| {
                checker.neighbours(grant, *verb).next().is_some()
                    && is_dead(checker, grant, &checker.model.view_of(*verb, grant.pattern).without(is_switched_on))
            };
            if verbs.iter().all(is_all_denied) {
                report(checker, &mut votes, grant, verb);
            }
        }
    }
}

fn granted<'a>(checker: &Checker<'a>, grant: RulePattern<'a>, verb: Verb) -> Formula {
    checker.part(grant, verb).holds.and(&checker.model.fits(verb, grant.near()))
}

/// Whether the view denies all that the grant applies to. A grant that never applies is left to other checks.
pub fn is_dead<'a>(checker: &Checker<'a>, grant: RulePattern<'a>, view: &View) -> bool {
    let (verb, denied) = (view.verb, view.denied());
    if denied == Formula::FALSE {
        return false;
    }
    let granted = granted(checker, grant, verb);
    checker.is_impossible(grant, &granted.without(&denied))
        && (verb == Verb::Connect || checker.is_possible(grant, &granted))
}

fn report<'a>(checker: &Checker<'a>, votes: &mut Votes<DeadAllow>, grant: RulePattern<'a>, verb: Verb) {
    let granted = granted(checker, grant, verb);
    let view = checker.view(grant, verb);
    let facts = DeadAllow { verb, pattern: grant.written() };
    let finding = Finding::new(grant.span(), facts.clone());
    let restrictions = view.parts.iter().filter(|part| part.effect == Effect::Deny || part.fails != Formula::FALSE);
    let finding = checker.involving(finding, restrictions, &granted, Role::Denies);
    let witness = checker.witness(verb, &granted, |answer| answer == Effect::Deny);
    checker.report_if_unanimous(votes, grant, facts, finding.shown_by(witness));
}
