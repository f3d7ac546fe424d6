//! Congruence closure. Each step of an explanation becomes a lemma of its own, which is dynamic Ackermannisation.

use std::collections::VecDeque;

use petgraph::unionfind::UnionFind;

use super::clauses::Clauses;
use super::relevancy::Assignment;
use crate::term::{Map, Op, Sort, Term};

pub(super) type Class = usize;

/// The relevant values, apart from those that are built from their parts, by which are equal.
pub(super) struct Classes {
    nodes: Vec<Term>,
    indexes: Map<Term, usize>,
    sets: UnionFind<usize>,
    /// A spanning forest. An edge has the true atom for which it stands, or none if the two nodes are congruent.
    edges: Vec<Vec<(usize, Option<Term>)>>,
    /// For each node, its class. Classes are numbered in the order of their first members.
    classes: Vec<Class>,
    pub members: Vec<Vec<Term>>,
}

/// An operand, as far as congruence can tell.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Class(usize),
    Other(Term),
}

fn is_node(term: &Term) -> bool {
    match term.op {
        Op::Constant(_) => term.as_text().is_some(),
        Op::Quantity(_) | Op::List => false,
        _ => matches!(term.sort, Sort::Value(_)),
    }
}

/// Whether equal operands are all that congruence needs.
fn is_application(term: &Term) -> bool {
    let is_other =
        matches!(term.op, Op::Equal | Op::Is(_) | Op::Bound { .. } | Op::Linear(..) | Op::Quantity(_) | Op::List);
    !is_other && !term.args.is_empty() && term.free_operands().len() == term.args.len()
}

impl Classes {
    pub fn of(assignment: &Assignment) -> Self {
        let nodes: Vec<Term> = assignment.terms.iter().filter(|term| is_node(term)).cloned().collect();
        let indexes = nodes.iter().cloned().zip(0..).collect();
        let (sets, edges) = (UnionFind::new(nodes.len()), vec![Vec::new(); nodes.len()]);
        let mut this = Self { nodes, indexes, sets, edges, classes: Vec::new(), members: Vec::new() };
        for (atom, _) in assignment.literals.iter().filter(|(atom, value)| *value && matches!(atom.op, Op::Equal)) {
            if let [Some(a), Some(b)] = [0, 1].map(|side| this.indexes.get(&atom.args[side]).copied()) {
                this.merge(a, b, Some(atom.clone()));
            }
        }
        let applications: Vec<(usize, Term)> =
            this.nodes.iter().cloned().enumerate().filter(|(_, it)| is_application(it)).collect();
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            let mut signatures = Map::default();
            for (node, term) in &applications {
                let first = *signatures.entry(this.signature(term)).or_insert(*node);
                has_changed |= this.merge(first, *node, None);
            }
        }
        let mut numbers = Map::default();
        for (node, term) in this.nodes.iter().enumerate() {
            let class = *numbers.entry(this.sets.find_mut(node)).or_insert(this.members.len());
            this.members.resize_with(this.members.len().max(class + 1), Vec::new);
            this.members[class].push(term.clone());
            this.classes.push(class);
        }
        this
    }

    fn merge(&mut self, a: usize, b: usize, atom: Option<Term>) -> bool {
        let is_new = self.sets.union(a, b);
        if is_new {
            self.edges[a].push((b, atom.clone()));
            self.edges[b].push((a, atom));
        }
        is_new
    }

    /// Equal for two applications that are congruent.
    pub fn signature<'t>(&self, term: &'t Term) -> (&'t Op, Vec<Operand>) {
        let operand = |arg: &Term| match self.indexes.get(arg) {
            Some(node) => Operand::Class(self.sets.find(*node)),
            None => Operand::Other(arg.clone()),
        };
        (&term.op, term.args.iter().map(operand).collect())
    }

    pub fn class(&self, term: &Term) -> Option<Class> {
        self.indexes.get(term).map(|node| self.classes[*node])
    }

    pub fn constant(&self, class: Class) -> Option<&Term> {
        self.members[class].iter().find(|member| member.as_text().is_some())
    }

    /// The equality of two members of a class, after adding the lemmas by which it follows from the assignment.
    pub fn explain(&self, a: &Term, b: &Term, clauses: &mut Clauses) -> Term {
        let is_equal = a.same_as(b);
        let (Some(start), Some(end)) = (self.indexes.get(a), self.indexes.get(b)) else { return is_equal };
        let (mut came_from, mut pending) = (Map::default(), VecDeque::from([*start]));
        while let Some(node) = pending.pop_front().filter(|node| node != end) {
            for (next, atom) in self.edges[node].iter().filter(|(next, _)| next != start) {
                came_from.entry(*next).or_insert_with(|| {
                    pending.push_back(*next);
                    (node, atom)
                });
            }
        }
        let (mut steps, mut node) = (Vec::new(), *end);
        while let Some((previous, atom)) = came_from.get(&node) {
            steps.push(Option::clone(atom).unwrap_or_else(|| {
                let (one, other) = (&self.nodes[*previous], &self.nodes[node]);
                let operands = self.explain_operands(one, other, clauses);
                clauses.conflict([operands, one.equals(other).not()]);
                one.equals(other)
            }));
            node = *previous;
        }
        clauses.conflict(steps.into_iter().chain([is_equal.not()]));
        is_equal
    }

    /// The same for the operands of two congruent applications.
    pub fn explain_operands(&self, one: &Term, other: &Term, clauses: &mut Clauses) -> Term {
        Term::all(one.args.iter().zip(&other.args).filter(|(a, b)| a != b).map(|(a, b)| self.explain(a, b, clauses)))
    }

    /// Adds a conflict for two constants in a class, for a disequality within one, and for congruent atoms that differ.
    pub fn check(&self, assignment: &Assignment, clauses: &mut Clauses) {
        for members in self.members.iter().filter(|members| members.len() > 1) {
            let mut constants = members.iter().filter(|member| member.as_text().is_some());
            if let (Some(one), Some(other)) = (constants.next(), constants.next()) {
                self.explain(one, other, clauses);
            }
        }
        let mut first: Map<_, (&Term, bool)> = Map::default();
        for (atom, value) in &assignment.literals {
            match (&atom.op, &atom.args[..]) {
                (Op::Equal | Op::SameKind, [a, b])
                    if !value && self.class(a).is_some() && self.class(a) == self.class(b) =>
                {
                    let is_equal = self.explain(a, b, clauses);
                    clauses.conflict([is_equal, atom.not()]);
                }
                // Hashing a region costs more than finding it empty.
                (Op::In(_) | Op::OperandIn(..), _) => {}
                _ if is_application(atom) => {
                    let (other, its_value) = *first.entry(self.signature(atom)).or_insert((atom, *value));
                    if its_value != *value {
                        let operands = self.explain_operands(atom, other, clauses);
                        clauses.conflict([operands, atom.signed(*value), other.signed(its_value)]);
                    }
                }
                _ => {}
            }
        }
    }
}
