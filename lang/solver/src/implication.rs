//! Proves implications between uninterpreted predicates from their structure (conjunctive query containment), in the
//! order false, error, true.
//!
//! Condition A implies B if A contains all of B's literals: adding a literal or dropping a clause only takes bindings
//! away. Under a negation the direction is reversed.

use std::collections::{BTreeSet, HashMap};

use polc_core::policy::{Comparison, TRUSTED};
use polc_syntax::value::Value;

use super::term::{Head, Term};
use super::vocabulary::{Definition, Matched, Vocabulary};

/// A proof that needs more is not found.
const MOST_STEPS: usize = 20_000;
const DEEPEST: usize = 24;

type Binding = HashMap<usize, Term>;

impl Vocabulary {
    pub(super) fn implies(&self, one: usize, other: usize) -> bool {
        let known = self.implications.borrow().get(&(one, other)).copied();
        known.unwrap_or_else(|| {
            let mut prover = Prover { vocabulary: self, steps_left: MOST_STEPS, fresh: 1 << 20, depth: 0 };
            let [given, wanted] = [one, other].map(|unknown| prover.renamed(&self.unknowns.get(unknown)));
            let holds = given.head() == wanted.head() && prover.follows(given.parts(), wanted.parts());
            self.implications.borrow_mut().insert((one, other), holds);
            holds
        })
    }
}

struct Prover<'a> {
    vocabulary: &'a Vocabulary,
    steps_left: usize,
    fresh: usize,
    depth: usize,
}

impl Prover<'_> {
    fn step(&mut self) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        self.steps_left > 0
    }

    fn next(&mut self) -> usize {
        self.fresh += 1;
        self.fresh
    }

    fn renamed(&mut self, term: &Term) -> Term {
        let variables: BTreeSet<usize> = term.variables().collect();
        term.with_variables(&variables.into_iter().map(|variable| (variable, Term::Variable(self.next()))).collect())
    }

    /// Whether `wanted` has a binding at least as true as any of `given`.
    fn follows(&mut self, given: &[Term], wanted: &[Term]) -> bool {
        if self.depth == DEEPEST || !self.step() {
            return false;
        }
        // Whatever the given literals bind stands for one fixed value from here on.
        let bound: BTreeSet<usize> = given.iter().flat_map(outer_variables).collect();
        let fixed: Binding = bound.into_iter().map(|variable| (variable, Term::Free(self.next()))).collect();
        let given: Vec<Term> = given.iter().map(|literal| literal.with_variables(&fixed)).collect();
        self.depth += 1;
        let holds = self.finds(&given, wanted.to_vec(), &Binding::new()) || self.follows_by_cases(&given, wanted);
        self.depth -= 1;
        holds
    }

    fn follows_by_cases(&mut self, given: &[Term], wanted: &[Term]) -> bool {
        let Some((index, cases)) =
            given.iter().enumerate().find_map(|(index, literal)| Some((index, self.cases(literal, true)?)))
        else {
            return false;
        };
        cases.into_iter().all(|case| self.follows(&[&given[..index], &given[index + 1..], &case].concat(), wanted))
    }

    /// The conjunctions of which a literal is the disjunction. Facts have none, so with them it is not `whole`.
    fn cases(&mut self, literal: &Term, whole: bool) -> Option<Vec<Vec<Term>>> {
        match literal.head()? {
            Head::Any => Some(literal.parts().iter().map(|body| body.parts().to_vec()).collect()),
            Head::Defined(number) => {
                let definition = self.vocabulary.definitions.get(*number);
                let is_plain = definition.cycle.is_empty() && (!whole || definition.facts.is_empty());
                is_plain
                    .then(|| definition.clauses.iter().map(|clause| self.body_for(clause, literal.parts())).collect())
            }
            _ => None,
        }
    }

    fn body_for(&mut self, clause: &Term, arguments: &[Term]) -> Vec<Term> {
        let clause = self.renamed(clause);
        let (mut values, mut agreements) = (Binding::new(), Vec::new());
        for (column, argument) in clause.parts()[0].parts().iter().zip(arguments) {
            match column {
                Term::Variable(variable) if !values.contains_key(variable) => {
                    _ = values.insert(*variable, argument.clone())
                }
                _ => agreements.push(Term::node(Head::Bind, [column.with_variables(&values), argument.clone()])),
            }
        }
        [clause.parts()[1].with_variables(&values).parts(), &agreements].concat()
    }

    /// Extends the binding so that each wanted literal follows from a given one.
    fn finds(&mut self, given: &[Term], mut wanted: Vec<Term>, binding: &Binding) -> bool {
        // A negation comes after what binds its variables.
        wanted.sort_by_key(|literal| literal.head() != Some(&Head::Not));
        let Some(literal) = wanted.pop() else { return true };
        if !self.step() {
            return false;
        }
        let literal = literal.with_variables(binding);
        for candidate in given {
            for longer in self.covers(candidate, &literal, binding) {
                if self.finds(given, wanted.clone(), &longer) {
                    return true;
                }
            }
        }
        let cases = self.cases(&literal, false).filter(|_| wanted.len() < 64).unwrap_or_default();
        cases.into_iter().any(|case| self.finds(given, [&wanted[..], &case].concat(), binding))
    }

    /// The bindings under which the wanted literal is at least as true as the given one.
    fn covers(&mut self, given: &Term, wanted: &Term, binding: &Binding) -> Vec<Binding> {
        let (Term::Node(has, theirs), Term::Node(needs, ours)) = (given, wanted) else { return Vec::new() };
        let is_weaker = match (has, needs, &theirs[..], &ours[..]) {
            (Head::Not, Head::Not, [theirs], [ours]) => {
                let holds = self.follows(ours.parts(), theirs.parts());
                return Vec::from_iter(holds.then(|| binding.clone()));
            }
            (Head::Compare(has), Head::Compare(needs), [their_left, their_right], [our_left, our_right])
                if !has.is_equality() && !needs.is_equality() =>
            {
                let is_looser = |low: &Value, high: &Value| {
                    low.kind() == high.kind()
                        && (low < high || low == high && (*has == Comparison::Less || has == needs))
                };
                match (their_left, their_right, our_left, our_right) {
                    (_, Term::Constant(theirs), _, Term::Constant(ours)) if is_looser(theirs, ours) => {
                        return self.matches(their_left, our_left, binding);
                    }
                    (Term::Constant(theirs), _, Term::Constant(ours), _) if is_looser(ours, theirs) => {
                        return self.matches(their_right, our_right, binding);
                    }
                    _ => has == needs || *has == Comparison::Less,
                }
            }
            (
                Head::In,
                Head::In,
                [their_item, Term::Constant(Value::List(theirs))],
                [our_item, Term::Constant(Value::List(ours))],
            ) => {
                let is_subset = theirs.iter().all(|member| ours.contains(member));
                return if is_subset { self.matches(their_item, our_item, binding) } else { Vec::new() };
            }
            (Head::Defined(has), Head::Defined(needs), ..) if has != needs => {
                self.has_fewer_rows(&self.vocabulary.definitions.get(*has), &self.vocabulary.definitions.get(*needs))
            }
            (Head::Labelled(builtin, has), Head::Labelled(other, needs), ..) if has != needs => {
                builtin == other && self.labels_less(*has, *needs, ours.last().and_then(Term::as_text))
            }
            // An `or` may hold negations, so it is taken apart by cases.
            _ => has == needs && *has != Head::Any,
        };
        if is_weaker { self.matches(&Term::Node(needs.clone(), theirs.clone()), wanted, binding) } else { Vec::new() }
    }

    /// The bindings that make the wanted term the given one. No two variables get one value, so a variable of an
    /// aggregate's own can never stand for one of its groups.
    fn matches(&mut self, given: &Term, wanted: &Term, binding: &Binding) -> Vec<Binding> {
        match (given, wanted) {
            _ if !self.step() => Vec::new(),
            (_, Term::Variable(variable)) => match binding.get(variable) {
                Some(value) => Vec::from_iter((value == given).then(|| binding.clone())),
                None if given.head().is_some()
                    || binding.values().any(|value| value == given) && !matches!(given, Term::Constant(_)) =>
                {
                    Vec::new()
                }
                None => vec![binding.clone().into_iter().chain([(*variable, given.clone())]).collect()],
            },
            (Term::Node(has, theirs), Term::Node(needs, ours)) if has == needs && theirs.len() == ours.len() => {
                let is_ordered = !matches!(
                    has,
                    Head::All
                        | Head::Any
                        | Head::Set
                        | Head::Bind
                        | Head::Compare(Comparison::Equal | Comparison::NotEqual)
                );
                let mut found = self.matches_all(theirs, ours, is_ordered, binding);
                if let Head::Aggregate(_) = has {
                    // What is an aggregate's own on one side must be so on the other.
                    let outer: BTreeSet<usize> = outer_variables(wanted).collect();
                    let is_own = |variable: &usize| !outer.contains(variable) && !binding.contains_key(variable);
                    found.retain(|longer| {
                        longer.iter().all(|(variable, value)| {
                            is_own(variable) == matches!(value, Term::Variable(_)) || binding.contains_key(variable)
                        })
                    });
                }
                found
            }
            _ => Vec::from_iter((given == wanted).then(|| binding.clone())),
        }
    }

    fn matches_all(&mut self, given: &[Term], wanted: &[Term], is_ordered: bool, binding: &Binding) -> Vec<Binding> {
        let Some((first, rest)) = wanted.split_first() else { return vec![binding.clone()] };
        let mut found = Vec::new();
        for index in 0..if is_ordered { 1 } else { given.len() } {
            for longer in self.matches(&given[index], first, binding) {
                found.extend(self.matches_all(
                    &[&given[..index], &given[index + 1..]].concat(),
                    rest,
                    is_ordered,
                    &longer,
                ));
            }
        }
        found
    }

    /// In a cycle it is assumed of the relations within it, which is sound since none of them is negated.
    fn has_fewer_rows(&mut self, fewer: &Definition, more: &Definition) -> bool {
        let names =
            |definition: &Definition| definition.cycle.iter().map(|(name, ..)| name.clone()).collect::<Vec<_>>();
        let members = fewer
            .cycle
            .iter()
            .zip(&more.cycle)
            .map(|((_, facts, clauses), (_, all_facts, all_clauses))| (facts, clauses, all_facts, all_clauses));
        (fewer.cycle.is_empty() || names(fewer) == names(more))
            && members.chain([(&fewer.facts, &fewer.clauses, &more.facts, &more.clauses)]).all(
                |(facts, clauses, all_facts, all_clauses)| {
                    facts.iter().all(|atom| all_facts.binary_search(atom).is_ok())
                        && clauses.iter().all(|clause| {
                            let columns: Vec<Term> =
                                clause.parts()[0].parts().iter().map(|_| Term::Free(self.next())).collect();
                            let given = self.body_for(clause, &columns);
                            all_clauses.contains(clause)
                                || all_clauses.iter().any(|other| {
                                    let wanted = self.body_for(other, &columns);
                                    self.follows(&given, &wanted)
                                })
                        })
                },
            )
    }

    /// Whether every event that one set of `label` statements marks is marked by the other.
    fn labels_less(&mut self, fewer: usize, more: usize, name: Option<&str>) -> bool {
        let vocabulary = self.vocabulary;
        let [fewer, more] = [fewer, more].map(|labelling| vocabulary.labellings.get(labelling));
        let statements =
            |numbers: &BTreeSet<usize>| numbers.iter().map(|number| vocabulary.labels.get(*number)).collect::<Vec<_>>();
        let (only_fewer, only_more) = (statements(&(&*fewer - &*more)), statements(&(&*more - &*fewer)));
        let (fewer, more) = (statements(&fewer), statements(&more));
        let reads_labels =
            |guard: &Term| vocabulary.reaches(guard, &mut |term| matches!(term.head(), Some(Head::Recursive(_))));
        if name.is_none() || fewer.iter().chain(&more).any(|label| label.2.as_ref().is_some_and(reads_labels)) {
            return false;
        }
        // `trusted` takes the network's labels away, so there it is the other way round.
        let takes_away = |label: &str| label == TRUSTED && name != Some(TRUSTED);
        let lost = only_fewer.iter().filter(|label| !takes_away(&label.0)).map(|label| (label, &more));
        let gained = only_more.iter().filter(|label| takes_away(&label.0)).map(|label| (label, &fewer));
        lost.chain(gained).all(|(label, others)| {
            let (name, Matched { block, verbs, region }, guard) = &**label;
            let covering = others.iter().filter(|other| {
                let (other_name, matched, other_guard) = &***other;
                other_name == name
                    && (matched.block.is_none() || matched.block == *block)
                    && verbs.iter().all(|verb| matched.verbs.contains(verb))
                    && (other_guard.is_none() || other_guard == guard)
            });
            self.step()
                && region.without(&polc_core::region::Region::any(covering.map(|other| other.1.region.clone()))).find()
                    == Ok(None)
        })
    }
}

/// The variables that a literal shares with its conjunction, or could. Those of a negation are bound elsewhere.
fn outer_variables(literal: &Term) -> Box<dyn Iterator<Item = usize> + '_> {
    match (literal.head(), literal.parts()) {
        (Some(Head::Not), _) => Box::new(std::iter::empty()),
        (Some(Head::Aggregate(_)), [result, .., groups]) => Box::new(result.variables().chain(groups.variables())),
        (Some(Head::Any | Head::All), parts) => Box::new(parts.iter().flat_map(outer_variables)),
        _ => Box::new(literal.variables()),
    }
}
