//! The statements that bear on some requests, and the answers that they make together.

use std::rc::Rc;

use polc_core::policy::{Effect, LimitId, Pattern, Policy, Rule, RuleId, Verb};
use polc_syntax::source::Origin;

use super::predicate::Formula;

/// A rule or a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Rule(RuleId),
    Limit(LimitId),
}

/// What one pattern of a rule or a limit does to the requests of one verb.
#[derive(Clone)]
pub struct Part<'a> {
    pub source: Source,
    pub origin: &'a Origin,
    pub target: &'a Pattern,
    pub effect: Effect,
    /// Whether it is a grant `with approval`.
    pub needs_approval: bool,
    /// It is in scope, and its selector matches.
    pub matches: Formula,
    /// It matches, and its guard holds.
    pub holds: Formula,
    /// It matches, and its guard is an error.
    pub fails: Formula,
}

/// The parts that decide the requests of one verb near some pattern. Its formulas say nothing of other requests.
#[derive(Clone)]
pub struct View<'a> {
    pub verb: Verb,
    pub parts: Vec<Rc<Part<'a>>>,
}

impl<'a> View<'a> {
    fn any(&self, formula: impl Fn(&Part) -> Option<Formula>) -> Formula {
        Formula::any(self.parts.iter().filter_map(|part| formula(part)))
    }

    /// Some grant applies.
    pub fn granted(&self) -> Formula {
        self.any(|part| (part.effect == Effect::Allow).then(|| part.holds.clone()))
    }

    /// A denial, a limit or an error refuses it, whatever is granted.
    pub fn denied(&self) -> Formula {
        self.any(|part| Some(if part.effect == Effect::Deny { part.holds.or(&part.fails) } else { part.fails.clone() }))
    }

    pub fn asked(&self) -> Formula {
        self.any(|part| (part.effect == Effect::Ask).then(|| part.holds.clone()))
    }

    /// The rules give this answer or a looser one. For a call, see also [`super::Model::at_most`].
    pub fn at_most(&self, effect: Effect) -> Formula {
        let plain = |part: &Part| (part.effect == Effect::Allow && !part.needs_approval).then(|| part.holds.clone());
        match effect {
            Effect::Allow => self.any(plain).without(&self.denied()).without(&self.asked()),
            Effect::Ask => self.granted().without(&self.denied()),
            Effect::Deny => Formula::TRUE,
        }
    }

    /// The same with fewer grants. The others can still deny, by an error.
    #[must_use]
    pub fn granting(&self, is_kept: impl Fn(&Part) -> bool) -> Self {
        let kept = |part: &Rc<Part<'a>>| match part.effect != Effect::Allow || is_kept(part) {
            true => Some(part.clone()),
            false => {
                (part.fails != Formula::FALSE).then(|| Rc::new(Part { holds: Formula::FALSE, ..Part::clone(part) }))
            }
        };
        Self { verb: self.verb, parts: self.parts.iter().filter_map(kept).collect() }
    }

    /// Without the limits that count. Those that are left always deny.
    #[must_use]
    pub fn uncounted(&self) -> Self {
        self.without(|part| matches!(part.source, Source::Limit(_)) && part.holds != part.matches)
    }

    #[must_use]
    pub fn without(&self, is_dropped: impl Fn(&Part) -> bool) -> Self {
        Self { verb: self.verb, parts: self.parts.iter().filter(|part| !is_dropped(part)).cloned().collect() }
    }
}

impl Part<'_> {
    pub fn rule<'p>(&self, policy: &'p Policy) -> Option<&'p Rule> {
        if let Source::Rule(rule) = self.source { Some(&policy.rules[rule]) } else { None }
    }

    /// Two parts with one signature do the same to every request.
    pub fn signature(&self) -> (Effect, bool, &Formula, &Formula) {
        (self.effect, self.needs_approval, &self.holds, &self.fails)
    }

    pub fn is_of(&self, pattern: &Pattern) -> bool {
        self.target.id() == pattern.id()
    }
}
