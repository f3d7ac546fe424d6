//! Inlines helper rules, so that a budget looks the same however it is split among them.

use std::collections::HashMap;

use polc_core::policy::{Clause, Condition, Expr, Literal, LiteralKind, RelationId, RelationRef, Relations, Variable};
use polc_syntax::source::Span;

use super::rewrite::{rename, replaced};

/// One guard takes in at most this many clauses. Further calls stay as they are.
const MOST_CLAUSES: usize = 64;

pub struct Inliner<'a> {
    relations: &'a Relations,
    /// Whether each relation has a literal that could be part of a budget.
    compares: HashMap<RelationId, bool>,
    variable_count: usize,
    clauses_left: usize,
}

impl<'a> Inliner<'a> {
    pub fn new(relations: &'a Relations) -> Self {
        Self { relations, compares: HashMap::new(), variable_count: 0, clauses_left: 0 }
    }

    /// The condition with its helper rules inlined. `None` if it has no total, and compares only fields with constants.
    pub fn if_it_compares(&mut self, condition: &Condition) -> Option<Condition> {
        self.compares(&condition.literals).then(|| {
            (self.variable_count, self.clauses_left) = (condition.variable_count, MOST_CLAUSES);
            let literals = self.inlined(&condition.literals);
            Condition { literals, variable_count: self.variable_count, uses: condition.uses.clone() }
        })
    }

    fn compares(&mut self, literals: &[Literal]) -> bool {
        literals.iter().any(|literal| match &literal.kind {
            LiteralKind::Compare(Expr::Index(..), _, Expr::Constant(_)) => false,
            LiteralKind::Compare(..) => true,
            LiteralKind::Aggregate(aggregate) => aggregate.aggregator.is_total(),
            LiteralKind::Relation(RelationRef::Defined(id), _) => self.compares.get(id).copied().unwrap_or_else(|| {
                let relation = &self.relations[*id];
                let found =
                    relation.cycle.is_empty() && relation.clauses.iter().any(|it| self.compares(&it.body.literals));
                self.compares.insert(*id, found);
                found
            }),
            _ => literal.parts().into_iter().any(|part| self.compares(part)),
        })
    }

    fn inlined(&mut self, literals: &[Literal]) -> Vec<Literal> {
        replaced(literals, &mut |literal| {
            let LiteralKind::Relation(RelationRef::Defined(id), arguments) = &literal.kind else { return None };
            let relation = Some(&self.relations[*id]).filter(|it| it.cycle.is_empty() && it.facts.is_empty())?;
            self.clauses_left = self.clauses_left.checked_sub(relation.clauses.len())?;
            let mut alternatives: Vec<_> =
                relation.clauses.iter().map(|clause| self.instance(clause, arguments, literal.span)).collect();
            if alternatives.len() == 1 {
                return alternatives.pop();
            }
            Some(vec![Literal::new(literal.span, LiteralKind::Any { alternatives, variables: literal.variables() })])
        })
    }

    /// A clause's body with fresh variables, and with the caller's arguments for its head.
    fn instance(&mut self, clause: &Clause, arguments: &[Expr], span: Span) -> Vec<Literal> {
        let first = self.variable_count;
        self.variable_count += clause.body.variable_count;
        let mut names: Vec<Variable> = (first..self.variable_count).collect();
        let mut bindings = Vec::new();
        for (column, argument) in clause.head.iter().zip(arguments) {
            match (column.as_variable(), argument.as_variable()) {
                (Some(own), Some(callers)) if names[own] >= first => names[own] = callers,
                (own, _) => {
                    let column = own.map_or_else(|| column.clone(), |own| Expr::Variable(names[own]));
                    bindings.push(Literal::new(span, LiteralKind::Bind(column, argument.clone())));
                }
            }
        }
        let mut body = clause.body.literals.clone();
        body.iter_mut().for_each(|literal| rename(literal, &names));
        [bindings, self.inlined(&body)].concat()
    }
}
