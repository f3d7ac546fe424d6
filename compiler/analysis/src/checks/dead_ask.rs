//! `dead-ask`: an `ask` on something that nothing grants.

use polc_core::policy::Effect;
use polc_solver::Formula;

use super::checker::{Checker, Votes};
use super::facts::{DeadAsk, SimpleSelector};
use super::finding::Finding;
use super::near_miss;

pub fn run(checker: &Checker) {
    let grants = checker.files_that_grant();
    let (mut names, mut votes) = (None, Votes::new());
    for ask in checker.patterns(&[Effect::Ask]).filter(|ask| grants[ask.rule.origin.span.file.index()]) {
        let is_ungranted = |verb| {
            // Conditions are left aside: whether they can hold is for another check.
            let view = checker.view(ask, verb);
            let granted =
                view.parts.iter().filter(|part| part.effect == Effect::Allow).map(|part| part.matches.clone());
            checker.is_impossible(ask, &checker.part(ask, verb).matches.and(&Formula::any(granted)))
        };
        let verb = ask.rule.selector.verbs[0];
        let matches = checker.part(ask, verb).matches;
        if !ask.concerned().all(is_ungranted) || !checker.is_possible(ask, &matches) {
            continue;
        }
        let meant = names.get_or_insert_with(|| near_miss::Names::of(checker)).meant_by(ask);
        let facts = DeadAsk {
            selector: SimpleSelector::new(verb, ask.pattern),
            meant: meant.map(|(_, meant)| meant.written.clone()),
        };
        let witness =
            checker.witness(verb, &matches.and(&checker.model.fits(verb, ask.near())), |answer| answer == Effect::Deny);
        checker.report_if_unanimous(&mut votes, ask, facts.clone(), Finding::new(ask.span(), facts).shown_by(witness));
    }
}
