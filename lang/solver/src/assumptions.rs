//! History assumptions: simplifies the uninterpreted predicates of a formula, given something known about the history.

use std::collections::{BTreeSet, HashMap};

use polc_core::policy::{Aggregator, Arithmetic, Builtin, Input};
use polc_syntax::value::Value;

use super::lower::Lowering;
use super::model::Model;
use super::predicate::Quantified;
use super::predicate::{Formula, Predicate, Root};
use super::term::{Head, Term};
use super::vocabulary::Vocabulary;

#[derive(Clone, Copy)]
pub enum HistoryAssumption<'a> {
    /// Nothing has happened, and the requester has no role.
    Empty,
    /// These tools have never been called.
    Without(&'a BTreeSet<String>),
    /// The request depends on events with these labels.
    Tainted(&'a [&'a str]),
}

impl Model<'_> {
    /// The formula for the histories that satisfy the assumption. Uninterpreted predicates that it does not decide
    /// remain.
    pub fn assuming(&self, formula: &Formula, past: HistoryAssumption) -> Formula {
        let mut settler = Settler { vocabulary: self.vocabulary, past, empty: HashMap::new() };
        let mut settled = HashMap::new();
        formula.rewritten(&mut |atom| match (atom, past) {
            (Predicate::Amount(slot, comparison, bound), HistoryAssumption::Empty)
                if matches!(slot.root, Root::Counter(_)) =>
            {
                Some(Formula::Const(comparison.holds(polc_syntax::value::Number::ZERO.cmp(bound))))
            }
            (Predicate::Unknown(unknown, truth), _) => {
                let simpler = settled.entry(*unknown).or_insert_with(|| {
                    let term = self.vocabulary.unknowns.get(*unknown);
                    match settler.conjunction(term.parts()) {
                        None => Some(super::Truth::FALSE),
                        Some(literals) if literals == term.parts() => None,
                        Some(literals) => {
                            // Putting helper rules in may bring up more that is settled.
                            let truth = Lowering::new(&self.term_builder, true).conjunction(&literals);
                            let truth = self.truth_as_sent(&truth, None);
                            Some(super::Truth {
                                yes: self.assuming(&truth.yes, past),
                                no: self.assuming(&truth.no, past),
                            })
                        }
                    }
                });
                simpler.as_ref().map(|simpler| if *truth { simpler.yes.clone() } else { simpler.no.clone() })
            }
            _ => None,
        })
    }

    /// An over-approximation: holds wherever some history, requester and time would make the formula hold.
    pub fn forgetting(&self, formula: &Formula) -> Formula {
        fn loosened(formula: &Formula, is_positive: bool) -> Formula {
            match formula {
                Formula::Atom(Predicate::Unknown(..)) => Formula::Const(is_positive),
                Formula::Atom(atom)
                    if atom.slot().is_some_and(|slot| matches!(slot.root, Root::Input(Input::Agent | Input::Now))) =>
                {
                    Formula::Const(is_positive)
                }
                Formula::Not(inner) => loosened(inner, !is_positive).negated(),
                Formula::All(parts) => Formula::all(parts.iter().map(|part| loosened(part, is_positive))),
                Formula::Any(parts) => Formula::any(parts.iter().map(|part| loosened(part, is_positive))),
                Formula::Atom(_) | Formula::Const(_) => formula.clone(),
            }
        }
        loosened(formula, true)
    }

    /// The tools whose calls the formula's unknowns look for by name.
    pub fn tools_awaited(&self, formula: &Formula) -> BTreeSet<String> {
        let mut tools = BTreeSet::new();
        let mut has_open_column = false;
        for term in self.unknowns_in(formula) {
            self.vocabulary.reaches(&term, &mut |part| {
                let names = part.parts().iter().filter_map(|literal| tools_of(literal, part.parts())).flatten();
                tools.extend(names);
                has_open_column |= tool_column(part).is_some_and(|tool| tool.as_text().is_none());
                false
            });
        }
        // A helper rule such as `did(Tool)` is given the name by its caller.
        for term in self.unknowns_in(formula).into_iter().filter(|_| has_open_column) {
            self.vocabulary.reaches(&term, &mut |part| {
                let given = part.parts().iter().filter(|_| matches!(part.head(), Some(Head::Defined(_))));
                tools.extend(given.filter_map(Term::as_text).map(str::to_owned));
                false
            });
        }
        tools
    }

    pub(super) fn unknowns_in(&self, formula: &Formula) -> Vec<std::rc::Rc<Term>> {
        let number = |atom: &Predicate| if let Predicate::Unknown(unknown, _) = atom { Some(*unknown) } else { None };
        let numbers: BTreeSet<usize> = formula.facts().into_iter().filter_map(number).collect();
        numbers.into_iter().map(|unknown| self.vocabulary.unknowns.get(unknown)).collect()
    }
}

fn tool_column(literal: &Term) -> Option<&Term> {
    matches!(literal.head()?, Head::Builtin(Builtin::Called | Builtin::Returned | Builtin::Failed))
        .then(|| &literal.parts()[1])
}

/// The tools that a literal on calls can be about, if it or the literals beside it name them.
pub(super) fn tools_of(literal: &Term, siblings: &[Term]) -> Option<Vec<String>> {
    let tool = tool_column(literal)?;
    let named = |sibling: &Term| match (sibling.head()?, sibling.parts()) {
        (Head::In, [item, Term::Constant(Value::List(names))]) if item == tool => {
            names.iter().map(|name| Term::Constant(name.clone()).as_text().map(str::to_owned)).collect()
        }
        (Head::Bind | Head::Compare(polc_core::policy::Comparison::Equal), [one, other])
            if one == tool || other == tool =>
        {
            Some(vec![one.as_text().or(other.as_text())?.to_owned()])
        }
        _ => None,
    };
    tool.as_text().map(|name| vec![name.to_owned()]).or_else(|| siblings.iter().find_map(named))
}

struct Settler<'a> {
    vocabulary: &'a Vocabulary,
    past: HistoryAssumption<'a>,
    /// Whether a helper rule has no rows for these arguments.
    empty: HashMap<(usize, Vec<Option<Term>>), bool>,
}

impl Settler<'_> {
    /// The literals that are left, or `None` if one of them is false.
    fn conjunction(&mut self, literals: &[Term]) -> Option<Vec<Term>> {
        let (mut left, mut zeros) = (Vec::new(), HashMap::new());
        for literal in literals {
            match (literal.head()?, literal.parts(), self.past) {
                (Head::Builtin(_) | Head::Labelled(..), _, HistoryAssumption::Empty) => return None,
                (Head::Builtin(_), _, HistoryAssumption::Without(never)) => {
                    if tools_of(literal, literals).is_some_and(|tools| tools.iter().all(|tool| never.contains(tool))) {
                        return None;
                    }
                    left.push(literal.clone());
                }
                (Head::Labelled(builtin, _), [.., label], HistoryAssumption::Tainted(labels))
                    if label.as_text().is_some_and(|label| labels.contains(&label))
                        && (*builtin == Builtin::Tainted || is_only_an_ancestor(&literal.parts()[0], literals)) =>
                {
                    if *builtin == Builtin::Labeled {
                        zeros.insert(usize::MAX, literal.parts()[0].clone());
                    }
                }
                (Head::Defined(definition), arguments, _) if self.has_no_rows(*definition, arguments) => return None,
                (Head::Not, [body], _) => {
                    left.extend(
                        self.conjunction(body.parts()).map(|body| Term::node(Head::Not, [Term::node(Head::All, body)])),
                    );
                }
                (Head::Any, bodies, _) => {
                    let kept: Vec<_> = bodies.iter().filter_map(|body| self.conjunction(body.parts())).collect();
                    kept.first()?;
                    left.push(Term::node(Head::Any, kept.into_iter().map(|body| Term::node(Head::All, body))));
                }
                (Head::Aggregate(aggregator), [result, _, _, body, ..], _)
                    if self.conjunction(body.parts()).is_none() =>
                {
                    match (aggregator, result) {
                        (Aggregator::Count | Aggregator::Sum, Term::Variable(result)) => {
                            _ = zeros.insert(*result, zero())
                        }
                        (Aggregator::Count | Aggregator::Sum, _) => left.push(literal.clone()),
                        _ => return None,
                    }
                }
                _ => left.push(literal.clone()),
            }
        }
        if let Some(event) = zeros.remove(&usize::MAX) {
            left.retain(|literal| *literal != Term::node(Head::Builtin(Builtin::Ancestor), [event.clone()]));
        }
        Some(if zeros.is_empty() {
            left
        } else {
            left.iter().map(|literal| without_zeros(&literal.with_variables(&zeros))).collect()
        })
    }

    fn has_no_rows(&mut self, number: usize, arguments: &[Term]) -> bool {
        let given: Vec<Option<Term>> =
            arguments.iter().map(|argument| argument.as_text().map(|_| argument.clone())).collect();
        if let Some(is_empty) = self.empty.get(&(number, given.clone())) {
            return *is_empty;
        }
        let definition = self.vocabulary.definitions.get(number);
        let of_cycle = definition.cycle.iter().flat_map(|(.., clauses)| clauses).map(|clause| (clause, &[][..]));
        let is_empty = definition.facts.is_empty()
            && definition.cycle.iter().all(|(_, facts, _)| facts.is_empty())
            && definition.clauses.iter().map(|clause| (clause, &given[..])).chain(of_cycle).all(|(clause, given)| {
                let columns = clause.parts()[0].parts().iter().zip(given);
                let variable =
                    |column: &Term| if let Term::Variable(variable) = column { Some(*variable) } else { None };
                let values = columns.filter_map(|(column, value)| variable(column).zip(value.clone())).collect();
                let body = clause.parts()[1].with_variables(&values);
                // If no clause starts a cycle off, its recursive clauses derive nothing either.
                let is_recursive = |literal: &Term| matches!(literal.head(), Some(Head::Recursive(_)));
                !definition.cycle.is_empty() && body.parts().iter().any(is_recursive)
                    || self.conjunction(body.parts()).is_none()
            });
        self.empty.insert((number, given), is_empty);
        is_empty
    }
}

/// Whether an event stands in `labeled(E, …)`, perhaps in `ancestor(E)`, and nowhere else. That is `tainted` spelt out.
fn is_only_an_ancestor(event: &Term, literals: &[Term]) -> bool {
    let is_ancestry = |literal: &&Term| literal.head() == Some(&Head::Builtin(Builtin::Ancestor));
    let mut others = literals.iter().filter(|literal| !is_ancestry(literal)).flat_map(Term::descendants);
    let mut uses = others.by_ref().filter(|part| *part == event);
    matches!(event, Term::Variable(_)) && uses.next().is_some() && uses.next().is_none() && literals.len() <= 2
}

fn zero() -> Term {
    Term::Constant(Value::Number(0.into()))
}

/// So that `args.amount + sum … > 500` is a comparison of one value again.
fn without_zeros(whole_term: &Term) -> Term {
    whole_term.rewritten(&mut |part| match (part.head()?, part.parts()) {
        (Head::Binary(Arithmetic::Add | Arithmetic::Subtract), [rest, term])
        | (Head::Binary(Arithmetic::Add), [term, rest])
            if *term == zero() =>
        {
            Some(without_zeros(rest))
        }
        _ => None,
    })
}
