//! Which names in a condition are variables, and where they stand.

use polc_syntax::ast::{Expr, ExprKind, Literal, LiteralKind};
use polc_syntax::source::Span;

use crate::linux;

/// Capitals with an underscore, an errno or a signal. A slip of one letter in an errno or a signal counts too, since
/// `arg1 = SIGKIL` would otherwise bind a variable and always hold.
pub fn is_constant(name: &str) -> bool {
    let is_capitals = name.starts_with(|c: char| c.is_ascii_uppercase()) && !name.contains(char::is_lowercase);
    let is_slip = || {
        name.len() > 4
            && linux::constants().keys().any(|known| !known.contains('_') && strsim::osa_distance(name, known) <= 1)
    };
    is_capitals && (name.contains('_') || linux::constants().contains_key(name) || is_slip())
}

pub fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_uppercase()) && !is_constant(name)
}

/// The variables that stand in a literal directly: not inside a negated group or an aggregate.
pub(crate) fn in_literal(literal: &Literal) -> Vec<(&str, Span)> {
    match &literal.value {
        LiteralKind::All(literals) | LiteralKind::Any(literals) => literals.iter().flat_map(in_literal).collect(),
        LiteralKind::NotGroup(_) => Vec::new(),
        LiteralKind::Not(inner) => in_literal(inner),
        LiteralKind::Relation(_, arguments) => arguments.iter().flat_map(in_expression).collect(),
        LiteralKind::Has(subject) => in_expression(subject),
        LiteralKind::Test(left, _, right) => [in_expression(left), in_expression(right)].concat(),
    }
}

pub(crate) fn in_expression(expr: &Expr) -> Vec<(&str, Span)> {
    match &expr.value {
        ExprKind::Name(name) if is_variable(name) => vec![(name, expr.span)],
        ExprKind::Name(_) | ExprKind::String(_) | ExprKind::Quantity(_) | ExprKind::Aggregate(_) => Vec::new(),
        ExprKind::List(items) | ExprKind::Call(_, items) => items.iter().flat_map(in_expression).collect(),
        ExprKind::Field(inner, _) | ExprKind::Negate(inner) => in_expression(inner),
        ExprKind::Index(left, right) | ExprKind::Binary(left, _, right) => {
            [in_expression(left), in_expression(right)].concat()
        }
    }
}
