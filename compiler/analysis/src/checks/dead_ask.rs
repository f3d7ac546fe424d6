use polc_core::policy::Effect;
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;

use super::Check;
use super::checker::{Checker, quoted, selector};
use super::near_miss;
use crate::finding::ShownBy;

pub const CHECK: Check = Check {
    code: Code::DeadAsk,
    finds: "an `ask` on something that nothing grants",
    about:
        "`ask` only restricts what an `allow` grants. Without a grant the answer is deny, and nobody is ever asked. A \
file that grants nothing, itself or by an import, is taken for a library of restrictions and is not reported.

Write `allow … with approval`, or add the grant.",
    examples: [
        "allow call search
ask call deploy",
        "allow call search
allow call deploy with approval",
    ],
    run,
};

fn run(checker: &Checker) {
    let grants = checker.files_that_grant();
    let mut names = None;
    for ask in checker.items(&[Effect::Ask]).filter(|ask| grants[ask.rule.origin.span.file.index()]) {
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
        let help = match names.get_or_insert_with(|| near_miss::Names::of(checker)).slip(ask) {
            Some((_, meant)) => format!("did you mean {}?", quoted(meant)),
            None => format!("`ask` grants nothing; write `allow {} with approval`", selector(verb, ask.target)),
        };
        let finding =
            ask.finding(Code::DeadAsk, format!("nobody will be asked: nothing grants `{verb}` of {}", ask.quoted()));
        let witness =
            checker.witness(verb, &matches.and(&checker.model.fits(verb, ask.near())), |answer| answer == Effect::Deny);
        checker.report_on(ask, finding.help(help).shown_by(witness.as_ref()));
    }
}
