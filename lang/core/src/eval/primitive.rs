//! Primitive requests: the parts of a request that rules are matched against.

use std::collections::BTreeMap;

use polc_syntax::value::Value;

use super::event::HistoryEvent;
use super::inputs::Inputs;
use super::shell::Uncertainty;
use crate::policy::{Policy, Scope, Selector, Verb, without_absent};
use crate::region::{Point, Region};
use crate::request::Request;

/// One part of a request that rules are matched against.
pub struct PrimitiveRequest {
    /// For a command or a path that the shell computes, this is only for display.
    pub request: Request,
    /// For a path from a tool's arguments or a redirection: how it may be spelt, with any `..`.
    pub spellings: Vec<String>,
    pub scope: Scope,
    /// Each way of reading the request. All must be allowed.
    pub interpretations: Vec<Extent>,
    /// The other forms that restrictions, and the `except` of a grant, also take the request for.
    pub aliases: Vec<Extent>,
    /// For a command: whether it may run any number of times, and the same for each of its aliases.
    pub repetition: (bool, Vec<bool>),
    /// Why the request is taken for more than one command or path.
    pub uncertainty: Option<Uncertainty>,
    pub inputs: Inputs,
    pub query: BTreeMap<String, Vec<Value>>,
}

pub enum Extent {
    One(Point),
    /// Whatever a computed word could become.
    AnyOf(Region),
}

impl Extent {
    /// Whether the extent intersects the region. True if the search runs out of budget.
    pub fn meets(&self, region: &Region) -> bool {
        match self {
            Self::One(point) => region.contains(point),
            Self::AnyOf(possible) => possible.and(region).find() != Ok(None),
        }
    }
}

impl PrimitiveRequest {
    pub fn verb(&self) -> Verb {
        self.request.verb()
    }

    /// Whether a restriction, a limit or a label with this selector may match the request.
    pub fn may_match(&self, selector: &Selector) -> bool {
        let verb = self.verb();
        selector.concerns(verb)
            && (self.interpretations.iter().any(|extent| extent.meets(selector.region(verb)))
                || self.aliases.iter().any(|extent| extent.meets(selector.alias_region(verb))))
    }

    /// Whether such a selector matches the request whatever the shell computes.
    pub fn must_match(&self, selector: &Selector) -> bool {
        let is_within = |extents: &[Extent], region: &Region| {
            let outside = region.negated();
            extents.iter().any(|extent| !extent.meets(&outside))
        };
        is_within(&self.interpretations, selector.region(self.verb()))
            || is_within(&self.aliases, selector.alias_region(self.verb()))
    }

    /// How many times a limit with this selector counts the request. `None` if there is no bound.
    pub fn times(&self, selector: &Selector) -> Option<usize> {
        let ((is_repeated, of_aliases), region) = (&self.repetition, selector.alias_region(self.verb()));
        let launched = self.aliases.iter().zip(of_aliases).filter(|(extent, _)| extent.meets(region));
        let launched: Vec<bool> = launched.map(|(_, is_repeated)| *is_repeated).collect();
        (!is_repeated && !launched.contains(&true)).then_some(launched.len().max(1))
    }
}

/// An event as history shows it: a call lacks the arguments for which `null` means absent. `copy` holds a changed call.
pub fn as_declared<'h>(
    policy: &Policy,
    history_event: HistoryEvent<'h>,
    copy: &'h mut Option<Request>,
) -> HistoryEvent<'h> {
    if let HistoryEvent::Request(Request::Call(tool, arguments), approvals) = history_event
        && let Some(present) = without_absent(arguments, policy.declarations_of(tool))
    {
        return HistoryEvent::Request(copy.insert(Request::Call(tool.clone(), present)), approvals);
    }
    history_event
}
