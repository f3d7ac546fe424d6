//! A fixed order for a conjunction, for a target that cannot choose one as it goes.

use super::{Binder, Literal, LiteralKind, Relations};

/// Each literal with the variables that are bound before it. Tests come as early as they can.
pub fn evaluation_order<'l>(
    literals: &'l [Literal],
    mut bound: Vec<bool>,
    relations: &Relations,
) -> Vec<(&'l Literal, Vec<bool>)> {
    let (mut waiting, mut order): (Vec<&Literal>, _) = (literals.iter().collect(), Vec::new());
    loop {
        let rank = |literal: &Literal| {
            let unbound = literal.variables().into_iter().filter(|variable| !bound[*variable]).count();
            let is_possible = || Binder::new(relations).check(std::slice::from_ref(literal), bound.clone()).is_ok();
            match literal.kind {
                _ if !literal.is_ready(&|variable| bound[variable], relations) => 4 - u8::from(is_possible()),
                LiteralKind::Relation(..) | LiteralKind::Aggregate(_) if unbound == literal.variables().len() => 2,
                LiteralKind::Relation(..) | LiteralKind::Aggregate(_) | LiteralKind::In(..) => u8::from(unbound > 0),
                _ => 0,
            }
        };
        let Some(index) = (0..waiting.len()).min_by_key(|index| rank(waiting[*index])) else { return order };
        let literal = waiting.remove(index);
        order.push((literal, bound.clone()));
        bound = Binder::new(relations).closure(std::slice::from_ref(literal), bound);
    }
}
