use polc_core::policy::{Effect, Verb};
use polc_solver::{Formula, Part, View};
use polc_syntax::diagnostic::Code;

use super::Check;
use super::checker::{Checker, Item};
use crate::finding::ShownBy;

pub const CHECK: Check = Check {
    code: Code::DeadAllow,
    finds: "a grant that restrictions deny entirely",
    about:
        "A `deny` always wins, so an `allow` cannot make an exception to it. The check takes each verb and target of a \
grant, in every scope where the grant applies, and counts all restrictions together. A `connect` grant is alive while \
some HTTP request gets through it. A denial that a param switches on does not count.

To make an exception, give the restriction an `except`. Otherwise remove the grant.",
    examples: [
        r#"deny run "aws **"
allow run "aws s3 ls **""#,
        r#"deny run "aws **" except "aws s3 ls **"
allow run "aws s3 ls **""#,
    ],
    run,
};

fn run(checker: &Checker) {
    let is_switched_on = |part: &Part| {
        let condition = part.rule(checker.policy).and_then(|rule| rule.condition.as_ref());
        part.holds == part.matches && condition.is_some_and(|condition| checker.reads_a_param(condition))
    };
    for grant in checker.grants() {
        for verb in grant.verbs() {
            let verbs = if verb == Verb::Connect { &[Verb::Http, verb][..] } else { &[verb] };
            let is_all_denied = |verb: &Verb| {
                checker.neighbours(grant, *verb).next().is_some()
                    && is_dead(checker, grant, &checker.model.view_of(*verb, grant.target).without(is_switched_on))
            };
            if verbs.iter().all(is_all_denied) {
                report(checker, grant, verb);
            }
        }
    }
}

fn granted<'a>(checker: &Checker<'a>, grant: Item<'a>, verb: Verb) -> Formula {
    checker.part(grant, verb).holds.and(&checker.model.fits(verb, grant.near()))
}

/// A grant that never applies at all is for other checks.
pub fn is_dead<'a>(checker: &Checker<'a>, grant: Item<'a>, view: &View) -> bool {
    let (verb, denied) = (view.verb, view.denied());
    if denied == Formula::FALSE {
        return false;
    }
    let granted = granted(checker, grant, verb);
    checker.is_impossible(grant, &granted.without(&denied))
        && (verb == Verb::Connect || checker.is_possible(grant, &granted))
}

fn report<'a>(checker: &Checker<'a>, grant: Item<'a>, verb: Verb) {
    let granted = granted(checker, grant, verb);
    let view = checker.view(grant, verb);
    let finding =
        grant.finding(Code::DeadAllow, format!("this grants nothing: every `{verb}` of {} is denied", grant.quoted()));
    let restrictions = view.parts.iter().filter(|part| part.effect == Effect::Deny || part.fails != Formula::FALSE);
    let finding = checker.involving(finding, restrictions, &granted, "denied here");
    let is_std = finding.related.iter().any(|(span, _)| checker.sources.file(span.file).is_std);
    let help = match is_std {
        true => {
            "a denial always wins; remove the grant, or import only the parts of `std/protect` that you want".to_owned()
        }
        false => format!("a denial always wins; add `except {}` to it, or remove the grant", grant.quoted()),
    };
    let witness = checker.witness(verb, &granted, |answer| answer == Effect::Deny);
    checker.report_on(grant, finding.help(help).shown_by(witness.as_ref()));
}
