//! Recognises views that hold the same rows, so that their readers can share one.

use polc_core::policy::{Expr, Literal, LiteralKind, RelationRef, Variable};

use crate::program::Layout;

/// A view's definition, with its variables renumbered in the order of their first occurrence.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ViewKey {
    layout: Layout,
    has_anchor: bool,
    body: Vec<(RelationRef, Vec<Expr>)>,
    columns: Vec<Expr>,
}

impl ViewKey {
    /// `None` unless the body is made of relations alone. Other views are not worth comparing.
    pub fn of(anchor: Option<Variable>, literals: &[Literal], columns: &[Expr], layout: Layout) -> Option<Self> {
        let mut seen = Vec::from_iter(anchor);
        let mut renumbered = |term: &Expr| {
            let Expr::Variable(variable) = term else { return term.clone() };
            Expr::Variable(seen.iter().position(|other| other == variable).unwrap_or_else(|| {
                seen.push(*variable);
                seen.len() - 1
            }))
        };
        let mut body = Vec::new();
        for literal in literals {
            let LiteralKind::Relation(relation, arguments) = &literal.kind else { return None };
            body.push((*relation, arguments.iter().map(&mut renumbered).collect()));
        }
        Some(Self { layout, has_anchor: anchor.is_some(), body, columns: columns.iter().map(renumbered).collect() })
    }
}
