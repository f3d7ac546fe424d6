//! Relevancy: the part of an assignment that the truth of the formulas rests on. The theories see no more than that.

use super::clauses::Clauses;
use crate::term::{Map, Op, Set, Sort, Term};

#[derive(Default)]
pub(super) struct Assignment {
    /// Atoms, with their values.
    pub literals: Vec<(Term, bool)>,
    /// The terms of other sorts, each after its operands.
    pub terms: Vec<Term>,
    relevant: Set<Term>,
    /// How many of the literals justify the first formula.
    of_goal: usize,
}

struct Traversal<'c> {
    clauses: &'c mut Clauses,
    assignment: Assignment,
    /// For each lemma, how many of its triggers are relevant.
    triggered: Map<usize, usize>,
    pending: std::collections::VecDeque<Term>,
}

impl Assignment {
    pub fn of(clauses: &mut Clauses) -> Self {
        let pending = clauses.roots.iter().cloned().collect();
        let mut traversal = Traversal { clauses, assignment: Self::default(), triggered: Map::default(), pending };
        traversal.visit(&Term::this());
        if let Some(goal) = traversal.pending.pop_front() {
            traversal.visit(&goal);
            traversal.assignment.of_goal = traversal.assignment.literals.len();
        }
        while let Some(formula) = traversal.pending.pop_front() {
            traversal.visit(&formula);
        }
        traversal.assignment
    }

    pub fn size(&self) -> usize {
        self.relevant.len()
    }

    pub fn is_relevant(&self, term: &Term) -> bool {
        self.relevant.contains(term)
    }

    pub fn justification(&self) -> Vec<Term> {
        self.literals[..self.of_goal].iter().map(|(atom, value)| atom.signed(*value)).collect()
    }
}

impl Traversal<'_> {
    fn visit(&mut self, term: &Term) {
        if let Some(inner) = term.negand() {
            return self.visit(inner);
        }
        if !self.assignment.relevant.insert(term.clone()) {
            return;
        }
        if matches!(term.op, Op::And) {
            // One false conjunct is enough: one that is relevant already, or else the smallest.
            let mut reasons = term.args.iter().filter(|part| !self.clauses.value(part)).peekable();
            let smallest = reasons.peek().copied();
            let reason = reasons.find(|part| self.assignment.is_relevant(part.negand().unwrap_or(part))).or(smallest);
            return reason.map_or(&term.args[..], std::slice::from_ref).iter().for_each(|part| self.visit(part));
        }
        term.free_operands().iter().for_each(|operand| self.visit(operand));
        if term.generation > 0 && matches!(term.op, Op::Exists(_) | Op::Sum(_) | Op::Best { .. }) {
            let skolems = || {
                let all = term.subterms(|part| part.generation > 0);
                all.into_iter().filter(|part| matches!(part.op, Op::Skolem { .. })).collect()
            };
            self.clauses
                .captured
                .entry(term.clone())
                .or_insert_with(skolems)
                .clone()
                .iter()
                .for_each(|it| self.visit(it));
        }
        match term.sort {
            Sort::Bool => self.assignment.literals.push((term.clone(), self.clauses.value(term))),
            _ => self.assignment.terms.push(term.clone()),
        }
        for index in self.clauses.by_trigger.get(term).into_iter().flatten() {
            let (lemma, count) = (&self.clauses.lemmas[*index], self.triggered.entry(*index).or_default());
            *count += 1;
            self.pending.extend((*count == lemma.triggers && !lemma.is_dropped).then(|| lemma.formula.clone()));
        }
    }
}
