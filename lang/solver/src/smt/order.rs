//! The theory of a strict total order, by a topological sort.

use super::clauses::Clauses;
use super::congruence::{Class, Classes};
use super::relevancy::Assignment;
use super::arithmetic::Numbers;
use crate::term::{Attribute, Op, Set, Term};

/// The classes in an order that agrees with the true atoms, or a conflict for each cycle. Nothing comes before the request
/// unless it must, and what does is in the order of its times if it can be.
pub(super) fn sort(assignment: &Assignment, classes: &Classes, numbers: &Numbers, clauses: &mut Clauses) -> Vec<Class> {
    let sorted = sort_from(Vec::new(), assignment, classes, clauses);
    let this = classes.class(&Term::this());
    let history = Set::from_iter(sorted.iter().copied().take_while(|class| Some(*class) != this));
    let is_time = |term: &&Term| term.op == Op::Magnitude && term.args[0].op == Op::Attribute(Attribute::Time);
    let timed = assignment.terms.iter().filter(is_time).filter_map(|it| Some((numbers.value(it), classes.class(&it.args[0].args[0])?)));
    let mut timed = Vec::from_iter(timed.filter(|(_, class)| history.contains(class)));
    timed.sort();
    if timed.len() < 2 { sorted } else { sort_from(timed.into_iter().map(|(_, class)| class).collect(), assignment, classes, clauses) }
}

/// A depth-first search from these classes, then from the request, and then from the others.
fn sort_from(first: Vec<Class>, assignment: &Assignment, classes: &Classes, clauses: &mut Clauses) -> Vec<Class> {
    let mut earlier: Vec<Vec<(Class, &Term)>> = vec![Vec::new(); classes.members.len()];
    for (atom, _) in assignment.literals.iter().filter(|(atom, value)| *value && matches!(atom.op, Op::Before)) {
        if let (Some(a), Some(b)) = (classes.class(&atom.args[0]), classes.class(&atom.args[1])) {
            earlier[b].push((a, atom));
        }
    }
    let (mut sorted, mut is_entered) = (Vec::new(), vec![false; earlier.len()]);
    for start in first.into_iter().chain(classes.class(&Term::this())).chain(0..earlier.len()) {
        if std::mem::replace(&mut is_entered[start], true) {
            continue;
        }
        // Each class on the path, and how many of its edges have been taken.
        let mut path = vec![(start, 0)];
        while let Some((class, taken)) = path.last_mut() {
            *taken += 1;
            let Some((next, _)) = earlier[*class].get(*taken - 1) else {
                sorted.push(*class);
                path.pop();
                continue;
            };
            if !std::mem::replace(&mut is_entered[*next], true) {
                path.push((*next, 0));
            } else if let Some(from) = path.iter().position(|(class, _)| class == next) {
                let cycle: Vec<&Term> =
                    path[from..].iter().map(|(class, taken)| earlier[*class][taken - 1].1).collect();
                let joints = cycle.iter().zip(cycle.iter().cycle().skip(1));
                let joints = Vec::from_iter(joints.map(|(a, b)| classes.explain(&a.args[0], &b.args[1], clauses)));
                clauses.conflict(cycle.into_iter().cloned().chain(joints));
            }
        }
    }
    sorted
}
