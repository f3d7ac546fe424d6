//! Shorthands for the expressions and literals that a corrected guard is made of.

use polc_core::pattern::Language;
use polc_core::policy::{
    Aggregate, Arithmetic, Builtin, Condition, Expr, Literal, LiteralKind, RelationRef, TextPattern, Uses, Variable,
};
use polc_syntax::source::Span;
use polc_syntax::value::Value;

/// A literal that nobody wrote.
pub fn literal(kind: LiteralKind) -> Literal {
    Literal::new(Span::default(), kind)
}

pub fn binary(left: Expr, operator: Arithmetic, right: Expr) -> Expr {
    Expr::Binary(Box::new(left), operator, Box::new(right))
}

pub fn field(base: Expr, path: &[&str]) -> Expr {
    path.iter().fold(base, |base, name| Expr::Index(Box::new(base), Box::new(Expr::Constant(Value::text(name)))))
}

pub fn total(aggregate: Aggregate) -> Literal {
    literal(LiteralKind::Aggregate(Box::new(aggregate)))
}

pub fn is_named(tool: Expr, names: &Language) -> Literal {
    literal(LiteralKind::Text(tool, TextPattern::Like(names.clone())))
}

/// A row of `called`, `returned` or `failed`, for these tools or for any. Its columns are the variables from `first` on.
pub fn event(relation: Builtin, names: Option<&Language>, first: Variable) -> Vec<Literal> {
    let width = if relation == Builtin::Called { 3 } else { 4 };
    let mut columns: Vec<Expr> = (first..first + width).map(Expr::Variable).collect();
    let mut literals = Vec::new();
    match names.map(|names| (names, names.as_literal())) {
        Some((_, Some(name))) => columns[1] = Expr::Constant(Value::text(&name)),
        Some((names, None)) => literals.push(is_named(columns[1].clone(), names)),
        None => {}
    }
    literals.push(literal(LiteralKind::Relation(RelationRef::Builtin(relation), columns)));
    literals
}

/// A condition that reads nothing of the request.
pub fn on_history(literals: Vec<Literal>) -> Condition {
    let variable_count = literals.iter().flat_map(Literal::variables).max().map_or(0, |last| last + 1);
    Condition { literals, variable_count, uses: Uses { reads_history: true, can_fail: true, ..Uses::default() } }
}
