//! One pattern of one rule, which is the unit that most analyses look at.

use polc_core::policy::{Effect, Pattern, Policy, Rule, RuleId, Verb};
use polc_solver::{Part, Source};
use polc_syntax::source::{Origin, Span};
use polc_syntax::text::Word;

#[derive(Clone, Copy)]
pub(crate) struct RulePattern<'a> {
    pub rule_id: RuleId,
    pub rule: &'a Rule,
    pub pattern: &'a Pattern,
}

impl<'a> RulePattern<'a> {
    /// The patterns of the rules that `is_wanted` picks, without those of any `except`.
    pub fn all(policy: &'a Policy, is_wanted: impl Fn(&Rule) -> bool) -> impl DoubleEndedIterator<Item = Self> {
        let rules = policy.rules.iter_enumerated().filter(move |(_, rule)| is_wanted(rule));
        rules.flat_map(|(rule_id, rule)| {
            rule.selector.patterns.iter().map(move |pattern| Self { rule_id, rule, pattern })
        })
    }

    /// The pattern that a part of the solver's model was made from. `None` for a part of a limit.
    pub(crate) fn of_part(policy: &'a Policy, part: &Part<'a>) -> Option<Self> {
        let Source::Rule(rule_id) = part.source else { return None };
        Some(Self { rule_id, rule: &policy.rules[rule_id], pattern: part.target })
    }

    /// The patterns of the rule's `except`.
    pub(crate) fn exceptions(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        self.rule.selector.except.iter().map(move |pattern| Self { pattern, ..self })
    }

    pub fn span(self) -> Span {
        span_in(&self.rule.origin, self.pattern)
    }

    /// For the solver's `near` arguments, which leave out the rules that cannot overlap a pattern.
    pub fn near(self) -> Option<&'a Pattern> {
        Some(self.pattern)
    }

    pub fn written(self) -> String {
        self.pattern.written.clone()
    }

    /// The verbs that the author wrote, without the `delete` that `write` includes.
    pub fn verbs(self) -> impl Iterator<Item = Verb> {
        let verbs = &self.rule.selector.verbs;
        verbs.iter().copied().filter(|verb| *verb != Verb::Delete || !verbs.contains(&Verb::Write))
    }

    /// Every verb whose requests the rule can match.
    pub(crate) fn concerned(self) -> impl Iterator<Item = Verb> {
        Verb::ALL.iter().copied().filter(move |verb| self.rule.selector.concerns(*verb))
    }

    /// The strictest answer that a request can get if it escapes this restriction.
    pub(crate) fn next_looser(self) -> Effect {
        match self.rule.effect {
            Effect::Deny => Effect::Ask,
            Effect::Ask | Effect::Allow => Effect::Allow,
        }
    }

    pub fn has(self, verb: Verb) -> bool {
        self.rule.selector.verbs.contains(&verb)
    }
}

/// The span of a pattern within its statement. A pattern from a `let` is elsewhere, and gets the statement's span.
pub(crate) fn span_in(origin: &Origin, pattern: &Pattern) -> Span {
    if origin.span.contains(pattern.span) { pattern.span } else { origin.span }
}
