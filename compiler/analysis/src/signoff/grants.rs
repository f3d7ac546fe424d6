//! What one target of a grant comes to in one scope, once the rest of the policy has had its say.

use std::collections::BTreeSet;

use polc_core::policy::{Block, Effect, Period, Policy, Rule, Scope, Verb};
use polc_solver::{Formula, Model, Part, Source, Witness};

use crate::checks::Item;

/// Restrictions that are held against one grant. Each takes a search.
const MOST_RESTRICTIONS: usize = 64;

polc_syntax::words! {
    pub enum Ability { Read = "read", Change = "change", Reach = "reach", Run = "run", Kernel = "kernel" }
}

polc_syntax::words! {
    /// The answer to the requests that get through.
    pub enum Passage {
        Allow = "allow",
        AskForSome = "ask-for-some",
        Ask = "ask",
        /// A search ran out of budget, so the grant is taken to be open.
        Undecided = "undecided",
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Opening {
    pub passage: Passage,
    /// The denials, asks and limits that meet it.
    pub restrictions: BTreeSet<Source>,
    /// Those near it that were not examined.
    pub unexamined: usize,
    /// Whether limits that add up cover all of it.
    pub is_limited: bool,
}

impl Ability {
    pub(super) fn of(verb: Verb) -> Self {
        match verb {
            Verb::Read | Verb::Env => Self::Read,
            Verb::Write | Verb::Delete => Self::Change,
            Verb::Connect | Verb::Http | Verb::Udp | Verb::Listen | Verb::Socket => Self::Reach,
            Verb::Exec | Verb::Run | Verb::Call => Self::Run,
            Verb::Syscall | Verb::Capability => Self::Kernel,
        }
    }
}

/// Unlike the checks, the report also counts what `std` grants and what another tool does by default.
pub(super) fn all(policy: &Policy) -> impl Iterator<Item = Item<'_>> {
    let rules = policy.rules.iter_enumerated().filter(|(_, rule)| rule.effect == Effect::Allow);
    rules.flat_map(|(place, rule)| rule.selector.patterns.iter().map(move |target| Item { place, rule, target }))
}

/// A `connect` grant also lets HTTP requests through, even where a restriction closes the raw connection.
pub(super) fn verbs(rule: &Rule) -> impl Iterator<Item = Verb> {
    let verbs = &rule.selector.verbs;
    verbs.iter().copied().chain((*verbs == [Verb::Connect]).then_some(Verb::Http))
}

pub(super) fn block_of(policy: &Policy, source: Source) -> Block {
    match source {
        Source::Rule(rule) => policy.rules[rule].block,
        Source::Limit(limit) => policy.limits[limit].block,
    }
}

/// The requests near a grant that count against some limit. A limit `per request` bounds no total.
pub(super) fn limited(model: &Model, grant: Item, verb: Verb) -> Formula {
    let adds_up = |part: &Part| match part.source {
        Source::Limit(limit) => model.policy.limits[limit].period != Period::Request,
        Source::Rule(_) => false,
    };
    Formula::any(model.view(verb, grant.near()).parts.iter().filter(|part| adds_up(part)).map(|it| it.matches.clone()))
}

/// `None` if it is proved that nothing gets through.
pub(super) fn opening<'a>(model: &Model<'a>, grant: Item<'a>, verb: Verb, scope: Scope) -> Option<Opening> {
    let is_possible = |formula: &Formula| model.is_possible(&model.in_scope(formula, scope), grant.near());
    let permitted = model.through(grant.target, verb, Effect::Ask);
    let is_open = is_possible(&permitted);
    if is_open == Ok(false) {
        return None;
    }
    let view = model.view(verb, grant.near());
    let allowed = model.at_most(&view, grant.near(), Effect::Allow);
    // The model admits more than can happen, so a person is said to be in the way only if a request shows it.
    let asks_for_some = || {
        let asked = permitted.without(&allowed);
        let is_asked = |witness: &Witness| witness.answer(model.policy).effect == Effect::Ask;
        is_possible(&asked) == Ok(true)
            && model.find_witness(verb, &asked.and(&model.scope(scope)), &is_asked).witness().is_some()
    };
    let passage = match (is_open, is_possible(&permitted.and(&allowed))) {
        (_, Ok(false)) => Passage::Ask,
        (Err(_), _) | (_, Err(_)) => Passage::Undecided,
        _ if asks_for_some() => Passage::AskForSome,
        _ => Passage::Allow,
    };

    let granted = model.part(Source::Rule(grant.place), grant.target, verb, &[]).holds;
    let meets = |part: &Part| {
        let bites = if let Source::Limit(_) = part.source { part.matches.clone() } else { part.holds.or(&part.fails) };
        // For all that the model knows any command may start a restricted one, which would list each against all.
        let named = if verb == Verb::Run { Formula::of(&part.target.region()) } else { Formula::TRUE };
        is_possible(&Formula::all([granted.clone(), bites, named])) == Ok(true)
    };
    let mut near = (view.parts.iter())
        .filter(|part| part.effect != Effect::Allow && scope.includes(block_of(model.policy, part.source)));
    let restrictions = near.by_ref().take(MOST_RESTRICTIONS).filter(|part| meets(part)).map(|it| it.source).collect();
    let limited = limited(model, grant, verb);
    let is_limited = limited != Formula::FALSE && is_possible(&permitted.without(&limited)) == Ok(false);
    Some(Opening { passage, restrictions, unexamined: near.count(), is_limited })
}
