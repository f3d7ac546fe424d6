//! What one pattern of a grant really allows in one scope, given the policy's restrictions and limits.

use std::collections::BTreeSet;

use polc_core::policy::{Block, Effect, Period, Policy, Rule, Scope, Verb};
use polc_solver::{Formula, Model, Part, Source, Witness};
use polc_syntax::source::Authorship;

use crate::rule_pattern::RulePattern;

/// One grant is compared with at most this many restrictions. Each takes a search.
const MOST_RESTRICTIONS: usize = 64;

polc_syntax::words! {
    pub enum Ability { Read = "read", Change = "change", Reach = "reach", Run = "run", Kernel = "kernel" }
}

polc_syntax::words! {
    /// The answer to the requests that get through.
    pub enum GrantAnswer {
        Allow = "allow",
        AskForSome = "ask-for-some",
        Ask = "ask",
        /// A search ran out of budget, so the grant is taken to be open.
        Undecided = "undecided",
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EffectiveGrant {
    pub answer: GrantAnswer,
    /// The denials, asks and limits that apply to some of its requests.
    pub restrictions: BTreeSet<Source>,
    /// How many restrictions near the grant were not examined.
    pub unexamined: usize,
    /// Whether limits that add up cover all of its requests.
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
pub(super) fn all(policy: &Policy) -> impl Iterator<Item = RulePattern<'_>> {
    RulePattern::all(policy, |rule| rule.effect == Effect::Allow)
}

/// Whether some of the policy was read from another tool's format.
pub(super) fn is_translated(policy: &Policy) -> bool {
    policy.rules.iter().any(|rule| rule.origin.authorship != Authorship::Written) || !policy.unmodelled.is_empty()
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
pub(super) fn limited(model: &Model, grant: RulePattern, verb: Verb) -> Formula {
    let adds_up = |part: &Part| match part.source {
        Source::Limit(limit) => model.policy.limits[limit].period != Period::Request,
        Source::Rule(_) => false,
    };
    Formula::any(model.view(verb, grant.near()).parts.iter().filter(|part| adds_up(part)).map(|it| it.matches.clone()))
}

/// `None` if it is proved that nothing gets through.
pub(super) fn effective<'a>(
    model: &Model<'a>,
    grant: RulePattern<'a>,
    verb: Verb,
    scope: Scope,
) -> Option<EffectiveGrant> {
    let is_possible = |formula: &Formula| model.is_possible(&model.in_scope(formula, scope), grant.near());
    let permitted = model.through(grant.pattern, verb, Effect::Ask);
    let is_open = is_possible(&permitted);
    if is_open == Ok(false) {
        return None;
    }
    let view = model.view(verb, grant.near());
    let allowed = model.at_most(&view, grant.near(), Effect::Allow);
    // The model over-approximates, so an approval is reported only if a witness needs it.
    let asks_for_some = || {
        let asked = permitted.without(&allowed);
        let is_asked = |witness: &Witness| witness.answer(model.policy).effect == Effect::Ask;
        is_possible(&asked) == Ok(true)
            && model.find_witness(verb, &asked.and(&model.scope(scope)), &is_asked).witness().is_some()
    };
    let answer = match (is_open, is_possible(&permitted.and(&allowed))) {
        (_, Ok(false)) => GrantAnswer::Ask,
        (Err(_), _) | (_, Err(_)) => GrantAnswer::Undecided,
        _ if asks_for_some() => GrantAnswer::AskForSome,
        _ => GrantAnswer::Allow,
    };

    let granted = model.part(Source::Rule(grant.rule_id), grant.pattern, verb, &[]).holds;
    let meets = |part: &Part| {
        let applies =
            if let Source::Limit(_) = part.source { part.matches.clone() } else { part.holds.or(&part.fails) };
        // In the model any command may start a restricted one, which would list every restriction under every grant.
        let named = if verb == Verb::Run { Formula::of(&part.target.region()) } else { Formula::TRUE };
        is_possible(&Formula::all([granted.clone(), applies, named])) == Ok(true)
    };
    let mut near = (view.parts.iter())
        .filter(|part| part.effect != Effect::Allow && scope.includes(block_of(model.policy, part.source)));
    let restrictions = near.by_ref().take(MOST_RESTRICTIONS).filter(|part| meets(part)).map(|it| it.source).collect();
    let limited = limited(model, grant, verb);
    let is_limited = limited != Formula::FALSE && is_possible(&permitted.without(&limited)) == Ok(false);
    Some(EffectiveGrant { answer, restrictions, unexamined: near.count(), is_limited })
}
