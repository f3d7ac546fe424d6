//! The two sides of a comparison in one direction, and the weakenings that are found between them.

use polc_core::policy::{Block, Policy, Risk, Scope, ScopeNames};
use polc_core::region::OverBudget;
use polc_solver::{Formula, Model};
use polc_syntax::source::Origin;

use super::change::{ChangeKind, Support};
use crate::unproved::UnprovedReason;

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub model: &'a Model<'a>,
    pub policy: &'a Policy,
}

/// The question "where is `loose` weaker than `strict`?".
#[derive(Clone, Copy)]
pub(crate) struct Pair<'a> {
    pub loose: Side<'a>,
    pub strict: Side<'a>,
    /// The scopes that are compared.
    pub scopes: &'a Formula,
    /// Those scopes and the other tools' scopes in the same session, which share limits and history with them.
    pub sessions: &'a Formula,
    /// The strict side only bounds the loose one, and is not its predecessor.
    pub is_ceiling: bool,
}

/// A way in which the loose side is weaker.
pub(crate) struct Weakening {
    pub kind: ChangeKind,
    pub severity: u32,
    pub risk: Option<Risk>,
    pub support: Support,
    /// For a weakening without a witness, the block of its statement.
    pub block: ScopeNames,
    pub loose_origins: Vec<Origin>,
    pub strict_origins: Vec<Origin>,
}

impl<'a> Side<'a> {
    pub fn of(model: &'a Model<'a>) -> Self {
        Self { model, policy: model.policy }
    }
}

impl Weakening {
    pub fn new(kind: ChangeKind, severity: u32) -> Self {
        let (support, block) = (Support::Certain, ScopeNames::default());
        Self {
            risk: kind.risk(),
            kind,
            severity,
            support,
            block,
            loose_origins: Vec::new(),
            strict_origins: Vec::new(),
        }
    }

    pub fn loose(mut self, origin: &Origin) -> Self {
        self.loose_origins.push(origin.clone());
        self
    }

    pub fn strict(mut self, origin: &Origin) -> Self {
        self.strict_origins.push(origin.clone());
        self
    }

    pub fn within(self, policy: &Policy, block: Block) -> Self {
        let scope = Scope::from(block);
        let task = scope.task.map(|task| policy.tasks[task].clone());
        let tool = scope.tool.map(|tool| policy.tools[tool].written.clone());
        Self { block: ScopeNames { task, tool }, ..self }
    }

    pub fn unproved(self, reason: UnprovedReason) -> Self {
        Self { support: Support::Unproved(reason), ..self }
    }

    /// `None` if a search has ruled the weakening out. If the search ran out of budget, the weakening is unproved.
    pub(crate) fn unless_ruled_out(self, is_possible: Result<bool, OverBudget>) -> Option<Self> {
        match is_possible {
            Ok(is_possible) => is_possible.then_some(self),
            Err(OverBudget) => Some(self.unproved(UnprovedReason::OverBudget)),
        }
    }
}
