//! A conjunction that is being planned.

use std::borrow::Cow;
use std::collections::HashMap;

use polc_core::policy::{Expr, Literal, LiteralKind, Variable};

use super::Variables;
use super::dependency::Dependency;

/// What is left of a conjunction, and what surrounds it.
pub struct Plan<'a> {
    pub waiting: Vec<PendingLiteral<'a>>,
    pub bound: Variables,
    /// How many literals mention each variable, those that are planned already included.
    pub mentions: HashMap<Variable, usize>,
    /// The variables that the reader of the conjunction's rows needs.
    pub needed: &'a Variables,
}

pub(crate) struct PendingLiteral<'a> {
    pub literal: Cow<'a, Literal>,
    pub dependency: Dependency,
    pub variables: Variables,
}

impl Plan<'_> {
    /// Whether a pending literal gives this variable its value. A relation that was asked first would list all its
    /// rows.
    pub(crate) fn will_compute(&self, variable: Variable) -> bool {
        let binds = |it: &PendingLiteral| matches!(it.literal.kind, LiteralKind::Bind(Expr::Variable(target), _) if target == variable);
        !self.bound.contains(&variable) && self.waiting.iter().any(binds)
    }

    /// Whether a variable is needed, or occurs in more than `within` literals.
    pub fn is_shared(&self, variable: Variable, within: usize) -> bool {
        self.needed.contains(&variable) || self.mentions.get(&variable).is_some_and(|count| *count > within)
    }
}
