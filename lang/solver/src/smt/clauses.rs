//! The propositional part: the Tseitin transformation, lemmas and soft constraints, on a CDCL solver.

use std::collections::BTreeMap;

use batsat::{Callbacks, ClauseKind, Lit, SolverInterface, SolverOpts, lbool};
use polc_core::region::OverBudget;
use polc_syntax::value::Number;

use super::axioms;
use super::budget::Budget;
use crate::term::{Domain, Kinds, Map, Op, Set, Term};

/// What a conflict costs of a query's budget.
const STEPS_OF_CONFLICT: u64 = 200;

/// A lemma or a soft constraint. It has to be justified once all of its triggers are relevant.
pub(super) struct Lemma {
    pub formula: Term,
    pub triggers: usize,
    pub is_dropped: bool,
}

#[derive(Default)]
struct ConflictLimit {
    left: u64,
}

impl Callbacks for ConflictLimit {
    fn on_new_clause(&mut self, _: &[Lit], kind: ClauseKind) {
        self.left = self.left.saturating_sub(u64::from(kind == ClauseKind::Learnt));
    }

    fn stop(&self) -> bool {
        self.left == 0
    }
}

pub(super) struct Clauses {
    sat: batsat::Solver<ConflictLimit>,
    literals: Map<Term, Lit>,
    pub roots: Vec<Term>,
    pub lemmas: Vec<Lemma>,
    pub by_trigger: Map<Term, Vec<usize>>,
    /// The Skolem constants in the scope of each binder.
    pub captured: Map<Term, Vec<Term>>,
    /// With its triggers, and whether it is soft.
    known: Set<(Term, Vec<Term>, bool)>,
    /// The soft constraints that are still assumed, each as a literal and an index among the lemmas.
    assumed: Vec<(Lit, usize)>,
    /// The terms whose axioms have been added, and those for which that remains to be done.
    seen: Set<Term>,
    unseen: Vec<Term>,
    /// For each linear form, its bounds in the order in which each implies the next.
    bounds: Map<Term, BTreeMap<(Number, bool), Lit>>,
    kind_tests: Map<Term, Vec<(Kinds, Lit)>>,
    /// For each term, that it equals one of the constants with which it has been compared so far.
    is_constant: Map<Term, Lit>,
    spent: u64,
}

impl Clauses {
    pub fn new() -> Self {
        Self {
            sat: batsat::Solver::new(SolverOpts::default(), ConflictLimit::default()),
            literals: Map::default(),
            roots: Vec::new(),
            lemmas: Vec::new(),
            by_trigger: Map::default(),
            captured: Map::default(),
            known: Set::default(),
            assumed: Vec::new(),
            seen: Set::default(),
            unseen: Vec::new(),
            bounds: Map::default(),
            kind_tests: Map::default(),
            is_constant: Map::default(),
            spent: 0,
        }
    }

    /// Grows with each formula that is new.
    pub fn count(&self) -> usize {
        self.known.len()
    }

    /// Whether it is new.
    pub fn assert(&mut self, formula: &Term) -> bool {
        let is_new = self.require(&[], formula);
        self.roots.extend(is_new.then(|| formula.clone()));
        is_new
    }

    /// Adds a valid formula that says more of its triggers than the theories know.
    pub fn lemma(&mut self, triggers: &[&Term], formula: &Term) {
        if self.require(triggers, formula) {
            self.attach(triggers, formula);
        }
    }

    /// Adds that some literals are never all true. It needs no justification, since the theories know it.
    pub fn conflict(&mut self, literals: impl IntoIterator<Item = Term>) {
        self.require(&[], &Term::all(literals).not());
    }

    /// Adds a soft constraint, unless it has been added before. Whether it is new.
    pub fn prefer(&mut self, triggers: &[&Term], formula: &Term) -> bool {
        let is_new = formula.as_bool().is_none() && self.known.insert((formula.clone(), Vec::new(), true));
        if is_new {
            let literal = self.literal(formula);
            self.assumed.push((literal, self.lemmas.len()));
            self.attach(triggers, formula);
        }
        is_new
    }

    /// Has the theories look at a formula, whatever its value is.
    pub fn watch(&mut self, trigger: &Term, formula: &Term) {
        if self.known.insert((formula.clone(), vec![trigger.clone()], true)) {
            self.literal(formula);
            self.attach(&[trigger], formula);
        }
    }

    fn require(&mut self, triggers: &[&Term], formula: &Term) -> bool {
        let key = (formula.clone(), triggers.iter().copied().cloned().collect(), false);
        let is_new = !formula.is_true() && self.known.insert(key);
        for conjunct in formula.conjuncts().iter().filter(|_| is_new) {
            let clause = match conjunct.negand() {
                Some(refuted) => refuted.conjuncts().iter().map(|part| !self.literal(part)).collect(),
                None => vec![self.literal(conjunct)],
            };
            self.add(clause);
        }
        is_new
    }

    fn attach(&mut self, triggers: &[&Term], formula: &Term) {
        let this = Term::this();
        let triggers = if triggers.is_empty() { &[&this] } else { triggers };
        for trigger in triggers {
            self.by_trigger.entry(Term::clone(trigger)).or_default().push(self.lemmas.len());
        }
        self.lemmas.push(Lemma { formula: formula.clone(), triggers: triggers.len(), is_dropped: false });
    }

    fn add(&mut self, mut clause: Vec<Lit>) {
        self.spent += 4 + clause.len() as u64;
        self.sat.add_clause_reuse(&mut clause);
    }

    fn variable(&mut self) -> Lit {
        Lit::new(self.sat.new_var_default(), true)
    }

    fn literal(&mut self, formula: &Term) -> Lit {
        if let Some(inner) = formula.negand() {
            return !self.literal(inner);
        }
        if let Some(known) = self.literals.get(formula) {
            return *known;
        }
        let literal = self.variable();
        self.literals.insert(formula.clone(), literal);
        if matches!(formula.op, Op::And) {
            let parts: Vec<Lit> = formula.args.iter().map(|part| self.literal(part)).collect();
            parts.iter().for_each(|part| self.add(vec![!literal, *part]));
            self.add(parts.into_iter().map(|part| !part).chain([literal]).collect());
        } else {
            self.relate(formula, literal);
            self.unseen.push(formula.clone());
        }
        literal
    }

    /// Adds the implications between an atom and the other atoms on the same term, which spare the theories most rounds.
    fn relate(&mut self, atom: &Term, literal: Lit) {
        let mut clauses = Vec::new();
        match (&atom.op, &atom.args[..]) {
            (Op::Bound { limit, is_strict }, [form]) => {
                let (bounds, key) = (self.bounds.entry(form.clone()).or_default(), (limit.clone(), !is_strict));
                clauses.extend(bounds.range(..&key).next_back().map(|(_, tighter)| vec![!*tighter, literal]));
                clauses.extend(bounds.range(&key..).next().map(|(_, looser)| vec![!literal, *looser]));
                bounds.insert(key, literal);
            }
            (Op::Is(kinds), [value]) => {
                let tests = self.kind_tests.entry(value.clone()).or_default();
                for (others, other) in tests.iter().copied() {
                    let sides = [(*kinds, literal), (!*kinds, !literal)];
                    let pairs = sides.into_iter().flat_map(|one| [(one, (others, other)), (one, (!others, !other))]);
                    clauses.extend(pairs.filter(|(a, b)| !value.may_be(a.0 & b.0)).map(|(a, b)| vec![!a.1, !b.1]));
                }
                tests.push((*kinds, literal));
            }
            // At most one constant, by the sequential encoding.
            (Op::Equal, [constant, other] | [other, constant]) if constant.as_text().is_some() => {
                let next = if self.is_constant.contains_key(other) { self.variable() } else { literal };
                if let Some(earlier) = self.is_constant.insert(other.clone(), next) {
                    clauses.extend([vec![!earlier, !literal], vec![!earlier, next], vec![!literal, next]]);
                }
            }
            _ => {}
        }
        clauses.into_iter().for_each(|clause| self.add(clause));
    }

    fn add_axioms(&mut self, budget: &Budget) -> Result<(), OverBudget> {
        while let Some(term) = self.unseen.pop() {
            if self.seen.insert(term.clone()) {
                self.unseen.extend_from_slice(term.free_operands());
                axioms::of(&term).iter().for_each(|axiom| self.lemma(&[&term], axiom));
                budget.spend(8)?;
            }
        }
        budget.spend(4 * std::mem::take(&mut self.spent) as usize)
    }

    /// Whether there is an assignment. Soft constraints that stand in its way are dropped.
    pub fn solve(&mut self, budget: &Budget) -> Result<bool, OverBudget> {
        self.add_axioms(budget)?;
        loop {
            let (conflicts, propagations) = (self.sat.num_conflicts(), self.sat.num_propagations());
            self.sat.cb_mut().left = 1 + budget.left() / STEPS_OF_CONFLICT;
            let answer = self.sat.solve_limited(&Vec::from_iter(self.assumed.iter().map(|(literal, _)| *literal)));
            let conflicts = (self.sat.num_conflicts() - conflicts) * STEPS_OF_CONFLICT;
            budget.spend((conflicts + self.sat.num_propagations() - propagations) as usize)?;
            if answer != lbool::FALSE {
                return if answer == lbool::TRUE { Ok(true) } else { Err(OverBudget) };
            }
            // The newest gives way, since those before it have shaped the search so far. One against what no test can state
            // does so last.
            let core = (0..self.assumed.len())
                .filter(|at| self.sat.is_ok() && self.sat.unsat_core_contains_var(self.assumed[*at].0.var()));
            let Some(newest) =
                core.max_by_key(|at| (!is_against_unstated(&self.lemmas[self.assumed[*at].1].formula), *at))
            else {
                return Ok(false);
            };
            let (_, lemma) = self.assumed.remove(newest);
            self.lemmas[lemma].is_dropped = true;
        }
    }

    /// The value of a formula in the last assignment.
    pub fn value(&self, formula: &Term) -> bool {
        match (formula.negand(), self.literals.get(formula)) {
            (Some(inner), _) => !self.value(inner),
            (_, Some(literal)) => self.sat.value_lit(*literal) == lbool::TRUE,
            // One that was required, and so needed no variable of its own.
            _ => formula.args.iter().all(|part| self.value(part)),
        }
    }
}

fn is_against_unstated(preference: &Term) -> bool {
    preference.negand().is_some_and(
        |it| matches!(it.op, Op::Related(relation) | Op::Exists(Domain::Related(relation)) if relation.is_unstated()),
    )
}

impl Term {
    /// The operands whose values its own value is computed from directly: none that is in the scope of a binder, and
    /// none of a term that an axiom defines.
    pub(super) fn free_operands(&self) -> &[Term] {
        match self.op {
            Op::If | Op::Best { .. } => &[],
            Op::Exists(_) | Op::Sum(_) => &self.args[..1],
            _ => &self.args,
        }
    }
}
