//! The kind of each class.

use petgraph::unionfind::UnionFind;

use super::clauses::Clauses;
use super::congruence::Classes;
use super::relevancy::Assignment;
use crate::term::{Kinds, Op, Term};

/// What narrows a class: a member, the kinds that it can have, and the literal that says so.
type Reason<'t> = (&'t Term, Kinds, Option<(&'t Term, bool)>);

/// One kind for each class, or a conflict. Atoms that compare two kinds are honoured where a greedy choice can.
pub(super) fn choose(assignment: &Assignment, classes: &Classes, clauses: &mut Clauses) -> Vec<Kinds> {
    let count = classes.members.len();
    let mut reasons: Vec<Vec<Reason>> = vec![Vec::new(); count];
    let mut possible = vec![Kinds::ALL; count];
    let tests = assignment.literals.iter().filter_map(|(atom, value)| match atom.op {
        Op::Is(kinds) => Some((&atom.args[0], if *value { kinds } else { !kinds }, Some((atom, *value)))),
        _ => None,
    });
    for reason in classes.members.iter().flatten().map(|member| (member, member.kinds(), None)).chain(tests) {
        if let Some(class) = classes.class(reason.0).filter(|class| !possible[*class].is_within(reason.1)) {
            possible[class] = possible[class] & reason.1;
            reasons[class].push(reason);
        }
    }
    for (_, reasons) in reasons.iter_mut().enumerate().filter(|(class, _)| possible[*class] == Kinds::NONE) {
        for index in (0..reasons.len()).rev() {
            let others = reasons.iter().enumerate().filter(|(other, _)| *other != index);
            if others.fold(Kinds::ALL, |kinds, (_, it)| kinds & it.1 & it.0.kinds()) == Kinds::NONE {
                reasons.remove(index);
            }
        }
        let equalities = Vec::from_iter(reasons[1..].iter().map(|(it, ..)| classes.explain(reasons[0].0, it, clauses)));
        clauses
            .conflict(reasons.iter().filter_map(|it| it.2).map(|(atom, value)| atom.signed(value)).chain(equalities));
    }

    let compared = assignment.literals.iter().filter(|(atom, _)| matches!(atom.op, Op::SameKind));
    let compared = compared
        .filter_map(|(atom, value)| Some((classes.class(&atom.args[0])?, classes.class(&atom.args[1])?, *value)));
    let (alike, unlike): (Vec<_>, Vec<_>) = compared.partition(|(.., is_same)| *is_same);
    let mut groups = UnionFind::new(count);
    alike.into_iter().for_each(|(a, b, _)| _ = groups.union(a, b));
    let (groups, mut of_group) = (groups.into_labeling(), vec![Kinds::ALL; count]);
    (0..count).for_each(|class| narrow(&mut of_group[groups[class]], possible[class].widened()));
    for term in assignment.terms.iter().filter(|term| matches!(term.op, Op::Magnitude)) {
        classes
            .class(&term.args[0])
            .into_iter()
            .for_each(|class| narrow(&mut of_group[groups[class]], Kinds::QUANTITY));
    }
    for (a, b, _) in unlike {
        let mut pair = [groups[a], groups[b]];
        pair.sort_by_key(|group| of_group[*group].each().count());
        of_group[pair[0]] = first(of_group[pair[0]]).widened();
        let taken = of_group[pair[0]];
        narrow(&mut of_group[pair[1]], !taken);
    }
    (0..count).for_each(|class| narrow(&mut possible[class], first(of_group[groups[class]]).widened()));
    possible.into_iter().map(first).collect()
}

/// Unless that would leave none.
fn narrow(kinds: &mut Kinds, to: Kinds) {
    if kinds.meets(to) {
        *kinds = *kinds & to;
    }
}

fn first(kinds: Kinds) -> Kinds {
    kinds.each().next().unwrap_or(Kinds::NULL)
}
