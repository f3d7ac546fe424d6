//! The encoding and the solver on random conditions, judged by the reference evaluator on random sessions.

#![allow(clippy::unwrap_used, clippy::disallowed_methods)]

#[path = "../../../../tests/suite/random_expressions.rs"]
mod random_expressions;
#[path = "../../../../tests/suite/random_sessions.rs"]
mod random_sessions;
mod recording;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use polc_core::document::Location;
use polc_core::policy::{Effect, Policy, Verb};

use self::random_sessions::Dice;
use self::recording::{Moment, moments};
use super::{Budget, Solver};
use crate::model::Model;
use crate::term::{Features, Term};
use crate::translation::term_of;

/// Up to this many events, a recursive rule needs no more than its unfoldings.
const MOST_EVENTS_OF_RECURSION: usize = 2;

fn resolved(text: &str) -> Option<Policy> {
    let mut files = BTreeMap::from([("p.pol".to_owned(), text.to_owned())]);
    let root = Location { name: "p.pol".into(), identity: "p.pol".into() };
    polc_core::resolve(&mut files, &root, &BTreeMap::new()).unwrap().policy
}

/// Tests policies with this many random statements: the same every time, unless `POLC_SEED` and `POLC_CASES` ask for others.
fn for_random_policies(cases: u64, statements: usize, mut test: impl FnMut(&Policy, &mut Dice) -> Result<(), String>) {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let (seed, head) = (setting("POLC_SEED").unwrap_or(1), random_expressions::head());
    assert!(resolved(&head).is_some());
    let mut failures = Vec::new();
    for case in 0..setting("POLC_CASES").unwrap_or(cases) {
        let dice = &mut Dice(seed << 32 | case);
        let mut text = String::new();
        for number in 0..statements {
            let candidates = std::iter::repeat_with(|| match dice.below(3) {
                0 => random_sessions::statement(dice, number),
                _ => random_expressions::statement(dice),
            });
            text += &candidates.take(100).find(|it| resolved(&format!("{head}{it}")).is_some()).unwrap();
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| test(&resolved(&format!("{head}{text}")).unwrap(), dice)));
        let outcome = outcome.unwrap_or_else(|_| Err("it panics".to_owned()));
        failures.extend(outcome.err().map(|failure| format!("case {case}:\n{text}{failure}\n")));
    }
    failures.sort_by_key(String::len);
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures[..failures.len().min(30)].join("\n"));
}

/// A name, a term, and the evaluator's way to tell whether it holds.
type Question<'p> = (&'static str, Term, Box<dyn Fn(&Moment) -> bool + 'p>);

fn questions(policy: &Policy) -> Vec<Question<'_>> {
    let (model, mut found) = (Model::new(policy), Vec::<Question>::new());
    for (what, effect) in [("allowed", Effect::Allow), ("admitted", Effect::Ask)] {
        let term = term_of(&model.at_most(&model.view(Verb::Call, None), None, effect));
        found.push((what, term, Box::new(move |it: &Moment| it.session.decide(&it.request).effect <= effect)));
    }
    for rule in policy.rules.iter().filter(|rule| rule.condition.is_some()) {
        let truth = model.guard(&rule.selector, rule.condition.as_ref(), Verb::Call, false);
        for (what, formula, value) in [("true", truth.yes, true), ("false", truth.no, false)] {
            let holds = move |it: &Moment| {
                it.session.matches(&rule.selector, rule.condition.as_ref(), &it.request) == Some(value)
            };
            found.push((what, term_of(&formula), Box::new(holds)));
        }
    }
    found
}

#[test]
fn terms_have_the_values_that_the_evaluator_gives() {
    let mut seen: BTreeMap<(&str, bool), usize> = BTreeMap::new();
    for_random_policies(300, 1, |policy, dice| {
        let questions = questions(policy);
        for moment in [3, 8, 1_000].into_iter().flat_map(|rarity| moments(policy, dice, 7, rarity)) {
            for (what, term, holds) in &questions {
                if term.has_feature(Features::UNKNOWN) && moment.interpretation.this() > MOST_EVENTS_OF_RECURSION {
                    continue;
                }
                let expected = holds(&moment);
                if moment.interpretation.holds(term, &Budget::new(u64::MAX)) != Ok(expected) {
                    return Err(format!("`{what}` should be {expected} after\n{}", moment.written));
                }
                *seen.entry((*what, expected)).or_default() += 1;
            }
        }
        Ok(())
    });
    let count = |what, value| seen[&(what, value)];
    let errors = count("true", false) - count("false", true);
    assert!([count("true", true), count("false", true), errors].iter().all(|it| 10 * it > count("true", false)));
}

#[test]
fn what_a_session_satisfies_is_never_called_unsatisfiable() {
    for_random_policies(40, 4, |policy, dice| {
        let (questions, rarity) = (questions(policy), [4, 1_000][dice.below(2)]);
        for moment in moments(policy, dice, 6, rarity).into_iter().step_by(3) {
            let goal = Term::all(questions.iter().map(|(_, term, holds)| term.signed(holds(&moment))));
            let budget = Budget::new(1_000_000);
            let mut solver = Solver::new(&goal, &budget);
            loop {
                match solver.next_candidate() {
                    Ok(None) => return Err(format!("unsatisfiable, but it holds after\n{}", moment.written)),
                    Ok(Some(candidate)) if candidate.is_excluded => {}
                    _ => break,
                }
            }
        }
        Ok(())
    });
}
