//! A data-flow analysis of who chooses the value of each variable in a condition.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::{Builtin, Conversion, Expr, Literal, LiteralKind, RelationRef, Variable};

/// The order is that of the lattice: a value with both origins is the agent's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    /// A tool's result with the arguments that it answers, a helper rule's row, or an item of the policy's own list.
    Lookup,
    /// The arguments of this request or of an earlier call.
    Agent,
}

#[derive(Clone, Default)]
pub(crate) struct Origins {
    variables: BTreeMap<Variable, Origin>,
    /// The variables that get their value from an `=`.
    computed: BTreeSet<Variable>,
}

/// The literals of a conjunction, with those of its alternatives in the place of each `or`.
pub(crate) fn conjuncts(literals: &[Literal]) -> Vec<&Literal> {
    let mut found = Vec::new();
    for literal in literals {
        match &literal.kind {
            LiteralKind::Any { alternatives, .. } => found.extend(alternatives.iter().flat_map(|it| conjuncts(it))),
            _ => found.push(literal),
        }
    }
    found
}

impl Origins {
    pub(crate) fn of_head(head: &[Expr], given: &[Option<Origin>]) -> Self {
        let known = head.iter().zip(given).filter_map(|(column, origin)| column.as_variable().zip(*origin));
        Self { variables: known.collect(), computed: BTreeSet::new() }
    }

    pub fn of(&self, expr: &Expr) -> Option<Origin> {
        let of_variables = expr.variables().into_iter().filter_map(|variable| self.variables.get(&variable).copied());
        of_variables.chain(expr.reads_request().then_some(Origin::Agent)).max()
    }

    pub(crate) fn is_computed(&self, expr: &Expr) -> bool {
        expr.as_variable().is_none_or(|variable| self.computed.contains(&variable))
    }

    /// For the inside of an aggregate, where a row from outside is a single value.
    pub(crate) fn without_lookups(&self) -> Self {
        let mut inner = self.clone();
        inner.variables.retain(|_, origin| *origin == Origin::Agent);
        inner
    }

    /// With the variables that these literals bind. `outputs` are what is read of them elsewhere.
    pub fn extended(mut self, literals: &[&Literal], outputs: &[&Expr]) -> Self {
        let mut mentions: Vec<Variable> = literals.iter().flat_map(|literal| literal.variables()).collect();
        mentions.extend(outputs.iter().flat_map(|output| output.variables()));
        let is_read =
            |expr: &Expr| expr.as_variable().is_none_or(|own| mentions.iter().filter(|it| **it == own).count() > 1);
        for literal in literals {
            match &literal.kind {
                LiteralKind::Relation(RelationRef::Builtin(builtin), arguments) => match (builtin, &arguments[..]) {
                    (Builtin::Returned, [_, _, asked, value]) if is_read(value) => {
                        self.raise(asked, Some(Origin::Lookup));
                        self.raise(value, Some(Origin::Lookup));
                    }
                    (Builtin::Called | Builtin::Returned | Builtin::Failed, [_, _, asked, ..]) => {
                        self.raise(asked, Some(Origin::Agent));
                    }
                    _ => {}
                },
                LiteralKind::Relation(RelationRef::Defined(_), arguments) => {
                    for argument in arguments {
                        self.raise(argument, Some(Origin::Lookup));
                    }
                }
                LiteralKind::Aggregate(aggregate) => {
                    self.variables.entry(aggregate.result).or_insert(Origin::Lookup);
                }
                LiteralKind::Bind(left, right) => self.computed.extend(left.as_variable().or(right.as_variable())),
                _ => {}
            }
        }
        // A lookup's values spread first, so that a later `in` which only tests a value does not seem to bind it.
        for most in [Origin::Lookup, Origin::Agent] {
            loop {
                let before = self.variables.clone();
                for literal in literals {
                    self.pass_on(literal, most);
                }
                if self.variables == before {
                    break;
                }
            }
        }
        self
    }

    fn pass_on(&mut self, literal: &Literal, most: Origin) {
        let spreads = |origin: &Origin| *origin <= most;
        match &literal.kind {
            LiteralKind::Bind(left, right) => {
                self.raise(left, self.of(right).filter(spreads));
                self.raise(right, self.of(left).filter(spreads));
            }
            LiteralKind::In(item, Expr::Constant(_)) if self.of(item).is_none() => {
                self.raise(item, Some(Origin::Lookup))
            }
            LiteralKind::In(item, Expr::Convert(Conversion::Numbered, list)) => {
                self.raise(item, self.of(list).or(Some(Origin::Lookup)).filter(spreads));
            }
            LiteralKind::In(item, list) if self.of(item).is_none() => self.raise(item, self.of(list).filter(spreads)),
            _ => {}
        }
    }

    fn raise(&mut self, expr: &Expr, origin: Option<Origin>) {
        if let Some((variable, origin)) = expr.as_variable().zip(origin) {
            let known = self.variables.entry(variable).or_insert(origin);
            *known = origin.max(*known);
        }
    }
}
