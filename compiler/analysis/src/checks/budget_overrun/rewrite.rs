//! Copies of literals, with some of them replaced or with their variables renamed.

use polc_core::policy::{Expr, Literal, LiteralKind, TextPattern, Variable};

/// The conjunctions nested in a literal.
pub fn parts_mut(literal: &mut Literal) -> Vec<&mut Vec<Literal>> {
    match &mut literal.kind {
        LiteralKind::Not { literals, .. } => vec![literals],
        LiteralKind::Any { alternatives, .. } => alternatives.iter_mut().collect(),
        LiteralKind::Aggregate(aggregate) => vec![&mut aggregate.body],
        _ => Vec::new(),
    }
}

/// A copy in which each literal, at any depth, gives way to what `replace` has for it.
pub fn replaced(literals: &[Literal], replace: &mut impl FnMut(&Literal) -> Option<Vec<Literal>>) -> Vec<Literal> {
    let mut copies = Vec::new();
    for literal in literals {
        if let Some(replacement) = replace(literal) {
            copies.extend(replacement);
            continue;
        }
        let mut copy = literal.clone();
        for (part, original) in parts_mut(&mut copy).into_iter().zip(literal.parts()) {
            *part = replaced(original, replace);
        }
        copies.push(copy);
    }
    copies
}

/// `names` has the new name of each variable.
pub fn rename(literal: &mut Literal, names: &[Variable]) {
    let (exprs, lists): (Vec<&mut Expr>, Vec<&mut Vec<Variable>>) = match &mut literal.kind {
        LiteralKind::Relation(_, arguments) => (arguments.iter_mut().collect(), Vec::new()),
        LiteralKind::Not { shared: variables, .. } | LiteralKind::Any { variables, .. } => {
            (Vec::new(), vec![variables])
        }
        LiteralKind::Compare(left, _, right)
        | LiteralKind::Bind(left, right)
        | LiteralKind::In(left, right)
        | LiteralKind::Text(left, TextPattern::Computed(_, right)) => (vec![left, right], Vec::new()),
        LiteralKind::Text(subject, _) => (vec![subject], Vec::new()),
        LiteralKind::Has(subject, keys) => (std::iter::once(subject).chain(keys).collect(), Vec::new()),
        LiteralKind::Aggregate(aggregate) => {
            let it = &mut **aggregate;
            it.result = names[it.result];
            (
                it.value.iter_mut().chain(&mut it.by).collect(),
                vec![&mut it.groups, &mut it.needs, &mut it.own, &mut it.hidden],
            )
        }
    };
    exprs.into_iter().for_each(|expr| rename_in(expr, names));
    lists.into_iter().flatten().for_each(|variable| *variable = names[*variable]);
    parts_mut(literal).into_iter().flatten().for_each(|inner| rename(inner, names));
}

fn rename_in(expr: &mut Expr, names: &[Variable]) {
    match expr {
        Expr::Variable(variable) => *variable = names[*variable],
        Expr::Constant(_) | Expr::Input(_) => {}
        Expr::List(items) | Expr::Call(_, items) => items.iter_mut().for_each(|item| rename_in(item, names)),
        Expr::Index(left, right) | Expr::Binary(left, _, right) => {
            rename_in(left, names);
            rename_in(right, names);
        }
        Expr::Negate(inner) | Expr::Convert(_, inner) => rename_in(inner, names),
    }
}
