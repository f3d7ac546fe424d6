//! A dependency analysis: which events a literal or a relation reads.

use std::collections::BTreeSet;

use polc_core::policy::{
    Builtin, Clause, Expr, IdVec, Literal, LiteralKind, Relation, RelationId, RelationRef, Relations, Variable,
};
use polc_syntax::value::Value;

use super::Variables;
use crate::program::Trigger;

#[derive(Clone, Debug, PartialEq)]
pub enum Dependency {
    Nothing,
    /// The request, but no history.
    Request,
    /// The events that these variables stand for, and the events from which edges lead to them. The value is fixed once
    /// they have arrived.
    Events(Variables),
    /// Each row comes from one event that no variable names.
    SomeEvent,
    Anything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RelationDependency {
    Nothing,
    Request,
    /// The event in this column. If the relation is anchored, each row needs a fact of that event; otherwise the
    /// relation may only test the event.
    Event {
        column: usize,
        is_anchored: bool,
    },
    SomeEvent,
    Anything,
}

pub(crate) struct DependencyAnalysis<'p> {
    relations: &'p Relations,
    known: IdVec<RelationId, Option<RelationDependency>>,
    triggers: IdVec<RelationId, Option<Vec<Trigger>>>,
}

impl Dependency {
    pub fn reads_history(&self) -> bool {
        !matches!(self, Self::Nothing | Self::Request)
    }

    pub(crate) fn is_event(&self, variable: Option<Variable>) -> bool {
        matches!(self, Self::Events(events) if events.iter().copied().eq(variable))
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, other) | (other, Self::Nothing) => other,
            (Self::Request, Self::Request) => Self::Request,
            (Self::Events(some), Self::Events(others)) => Self::Events(&some | &others),
            _ => Self::Anything,
        }
    }

    /// The dependency of a nested part, which ranges over all the values of the variables that it does not share.
    fn confined_to(self, shared: &[Variable]) -> Self {
        match self {
            Self::Events(events) if !events.iter().all(|event| shared.contains(event)) => Self::Anything,
            Self::SomeEvent => Self::Anything,
            other => other,
        }
    }
}

impl RelationDependency {
    fn is_per_event(self) -> bool {
        matches!(self, Self::SomeEvent | Self::Event { is_anchored: true, .. })
    }

    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Event { column, is_anchored }, Self::Event { column: same, is_anchored: too }) if column == same => {
                Self::Event { column, is_anchored: is_anchored && too }
            }
            _ if self.is_per_event() && other.is_per_event() => Self::SomeEvent,
            (Self::Nothing, Self::Nothing) => Self::Nothing,
            (Self::Nothing | Self::Request, Self::Nothing | Self::Request) => Self::Request,
            _ => Self::Anything,
        }
    }
}

impl<'p> DependencyAnalysis<'p> {
    pub fn new(relations: &'p Relations) -> Self {
        let mut dependencies =
            Self { relations, known: vec![None; relations.len()].into(), triggers: vec![None; relations.len()].into() };
        for relation in relations.keys() {
            dependencies.settle(relation);
        }
        dependencies
    }

    fn settle(&mut self, relation: RelationId) {
        if self.known[relation].is_some() {
            return;
        }
        let relations = self.relations;
        let cycle = &relations[relation].cycle;
        let members = if cycle.is_empty() { vec![relation] } else { cycle.clone() };
        let assume =
            |this: &mut Self, dependency| members.iter().for_each(|member| this.known[*member] = Some(dependency));
        assume(self, RelationDependency::Nothing);
        let clauses = || members.iter().flat_map(|member| &relations[*member].clauses);
        let mut pending: Vec<&Literal> = clauses().flat_map(|clause| &clause.body.literals).collect();
        while let Some(literal) = pending.pop() {
            pending.extend(literal.parts().into_iter().flatten());
            if let LiteralKind::Relation(RelationRef::Defined(callee), _) = literal.kind {
                self.settle(callee);
            }
        }

        let derived = |this: &Self| {
            members
                .iter()
                .map(|member| this.of_clauses(*member))
                .reduce(RelationDependency::or)
                .unwrap_or(RelationDependency::Nothing)
        };
        let mut dependency = derived(self);
        if !cycle.is_empty() && !matches!(dependency, RelationDependency::Nothing | RelationDependency::Request) {
            // Recursion can be followed event by event if one column of every member names the event.
            let arity = clauses().map(|clause| clause.head.len()).min().unwrap_or(0);
            let mut guesses = (0..arity).map(|column| RelationDependency::Event { column, is_anchored: true });
            let holds = |guess: &RelationDependency| {
                assume(self, *guess);
                derived(self) == *guess
            };
            dependency = guesses.find(holds).unwrap_or(RelationDependency::Anything);
        }
        assume(self, dependency);
        if dependency.is_per_event() {
            let of_clause = |clause: &Clause| self.triggers(&clause.body.literals, self.anchor_of(clause));
            let triggers = relations[relation].clauses.iter().map(of_clause).collect::<Option<Vec<_>>>();
            self.triggers[relation] = triggers.map(|all| Vec::from_iter(BTreeSet::from_iter(all.concat())));
        }
    }

    fn of_clauses(&self, relation: RelationId) -> RelationDependency {
        let Relation { clauses, facts, modes, .. } = &self.relations[relation];
        let each = clauses.iter().map(|Clause { head, body }| match self.of_all(&body.literals) {
            Dependency::Nothing => RelationDependency::Nothing,
            Dependency::Request => RelationDependency::Request,
            Dependency::SomeEvent => RelationDependency::SomeEvent,
            Dependency::Events(events) if let [event] = Vec::from_iter(events.iter().copied())[..] => {
                let is_anchored = body.literals.iter().any(|literal| self.anchors(literal, event));
                match head.iter().position(|column| column.as_variable() == Some(event)) {
                    Some(column) => RelationDependency::Event { column, is_anchored },
                    None if is_anchored => RelationDependency::SomeEvent,
                    None => RelationDependency::Anything,
                }
            }
            Dependency::Events(_) | Dependency::Anything => RelationDependency::Anything,
        });
        match each.chain(facts.first().map(|_| RelationDependency::Nothing)).reduce(RelationDependency::or) {
            Some(RelationDependency::SomeEvent) if !modes.contains(&Vec::new()) => RelationDependency::Anything,
            dependency => dependency.unwrap_or(RelationDependency::Nothing),
        }
    }

    /// The variable for the one event that a clause is about.
    pub(crate) fn anchor_of(&self, clause: &Clause) -> Option<Variable> {
        if let Dependency::Events(events) = self.of_all(&clause.body.literals) { events.first().copied() } else { None }
    }

    pub(crate) fn of_relation(&self, relation: RelationRef) -> RelationDependency {
        match relation {
            RelationRef::Defined(relation) => self.known[relation].unwrap_or(RelationDependency::Anything),
            RelationRef::Builtin(Builtin::Role) => RelationDependency::Request,
            RelationRef::Builtin(Builtin::Parent | Builtin::Ancestor | Builtin::Tainted) => {
                RelationDependency::Anything
            }
            RelationRef::Builtin(builtin) => {
                RelationDependency::Event { column: usize::from(builtin == Builtin::Edge), is_anchored: true }
            }
        }
    }

    /// Whether all the relation's rows can be listed, each when its event arrives.
    pub(crate) fn is_listable(&self, relation: RelationRef) -> bool {
        let needs_nothing = match relation {
            RelationRef::Defined(relation) => self.relations[relation].modes.contains(&Vec::new()),
            RelationRef::Builtin(_) => true,
        };
        needs_nothing && self.of_relation(relation).is_per_event()
    }

    pub fn of(&self, literal: &Literal) -> Dependency {
        match &literal.kind {
            LiteralKind::Relation(relation, arguments) => match self.of_relation(*relation) {
                RelationDependency::Nothing => Dependency::Nothing,
                RelationDependency::Request => Dependency::Request,
                RelationDependency::Event { column, .. } if let Some(event) = arguments[column].as_variable() => {
                    Dependency::Events([event].into())
                }
                _ if self.is_listable(*relation) => Dependency::SomeEvent,
                _ => Dependency::Anything,
            },
            LiteralKind::Not { literals, shared } => self.of_all(literals).confined_to(shared),
            LiteralKind::Any { alternatives, variables } => {
                let each = alternatives.iter().map(|alternative| self.of_all(alternative).confined_to(variables));
                each.fold(Dependency::Nothing, Dependency::and)
            }
            LiteralKind::Aggregate(aggregate) => self.of_all(&aggregate.body).confined_to(&aggregate.groups),
            _ if literal.expressions().into_iter().any(Expr::reads_request) => Dependency::Request,
            _ => Dependency::Nothing,
        }
    }

    fn of_all(&self, literals: &[Literal]) -> Dependency {
        let dependency = literals.iter().map(|literal| self.of(literal)).fold(Dependency::Nothing, Dependency::and);
        let Dependency::Events(events) = dependency else { return dependency };
        let edge = |literal: &Literal| match &literal.kind {
            LiteralKind::Relation(RelationRef::Builtin(Builtin::Edge), ends) => {
                ends[0].as_variable().zip(ends[1].as_variable())
            }
            _ => None,
        };
        let edges: Vec<(Variable, Variable)> = literals.iter().filter_map(edge).collect();
        let last: Variables =
            events.iter().copied().filter(|event| edges.iter().all(|(from, _)| from != event)).collect();
        let mut earlier = last.clone();
        while let Some((from, _)) = edges.iter().find(|(from, to)| earlier.contains(to) && !earlier.contains(from)) {
            earlier.insert(*from);
        }
        if earlier.is_superset(&events) { Dependency::Events(last) } else { Dependency::Anything }
    }

    /// Whether the literal holds only if the variable is an event that has arrived.
    fn anchors(&self, literal: &Literal, event: Variable) -> bool {
        match &literal.kind {
            LiteralKind::Relation(relation, _) => {
                self.of_relation(*relation).is_per_event() && self.of(literal).is_event(Some(event))
            }
            LiteralKind::Any { alternatives, .. } => {
                alternatives.iter().all(|alternative| alternative.iter().any(|inner| self.anchors(inner, event)))
            }
            _ => false,
        }
    }

    /// What an event must have for a conjunction about it to give a row.
    pub(crate) fn triggers(&self, literals: &[Literal], anchor: Option<Variable>) -> Option<Vec<Trigger>> {
        let of_literal = |literal: &Literal| {
            let LiteralKind::Relation(relation, arguments) = &literal.kind else { return None };
            let dependency = self.of(literal);
            match relation {
                _ if !dependency.is_event(anchor) && dependency != Dependency::SomeEvent => None,
                RelationRef::Defined(relation) => self.triggers[*relation].clone(),
                RelationRef::Builtin(Builtin::Author | Builtin::Happened | Builtin::Edge) => None,
                RelationRef::Builtin(Builtin::Refused) => Some(vec![(Builtin::Refused, None)]),
                RelationRef::Builtin(builtin) => Some(vec![(*builtin, written_text(&arguments[1]))]),
            }
        };
        literals.iter().filter_map(of_literal).min_by_key(|triggers| triggers.iter().any(|(_, text)| text.is_none()))
    }
}

pub(crate) fn written_text(expr: &Expr) -> Option<String> {
    if let Expr::Constant(Value::Text(text)) = expr { Some(text.to_string()) } else { None }
}
