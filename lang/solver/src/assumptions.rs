//! History assumptions: simplifies a formula, given something known about the history.

use std::collections::BTreeSet;

use polc_core::policy::{Builtin, Condition, Expr, Literal, LiteralKind, RelationRef};
use polc_syntax::source::Span;
use polc_syntax::value::Value;

use super::model::Model;
use super::predicate::{Formula, Predicate, Quantified};
use super::reads::awaited_tool;
use super::term::{Attribute, Domain, Features, Map, Op, Term};

#[derive(Clone, Copy)]
pub enum HistoryAssumption<'a> {
    /// Nothing has happened, and the requester has no role.
    Empty,
    /// These tools have never been called.
    Without(&'a BTreeSet<String>),
    /// The request depends on events with these labels.
    Tainted(&'a [&'a str]),
}

/// What a term says when nothing has happened and the requester has no role. `None` leaves it to its operands.
pub(crate) fn at_the_start(term: &Term) -> Option<Term> {
    match term.op {
        _ if !term.has_feature(Features::HISTORY | Features::REQUESTER) => Some(term.clone()),
        Op::Exists(Domain::Earlier) => Some(Term::truth(false)),
        Op::Before if term.args[1] == Term::this() => Some(Term::truth(false)),
        Op::Sum(Domain::Earlier) => Some(Term::zero()),
        Op::Length if matches!(&term.args[0].op, Op::Unknown(name, _) if name.starts_with("parts ")) => {
            Some(Term::zero())
        }
        Op::Attribute(Attribute::Roles) => Some(Term::constant(Value::empty_object())),
        _ => None,
    }
}

impl Model<'_> {
    /// The formula for the histories that satisfy the assumption. What the assumption does not settle remains.
    pub fn assuming(&self, formula: &Formula, past: HistoryAssumption) -> Formula {
        let unchanged = |term: &Term, features| (!term.has_feature(features)).then(|| term.clone());
        match past {
            HistoryAssumption::Empty => formula.with_terms(at_the_start),
            HistoryAssumption::Without(_) if !formula.terms().any(|it| it.has_feature(Features::HISTORY)) => {
                formula.clone()
            }
            HistoryAssumption::Without(never) => formula
                .with_terms(|term| awaited_tool(term).filter(|it| never.contains(*it)).map(|_| Term::truth(false))),
            HistoryAssumption::Tainted(_) if !self.reads_labels(formula) => formula.clone(),
            HistoryAssumption::Tainted(labels) => {
                let known: Vec<Term> = labels.iter().flat_map(|label| self.signs_of_taint(label)).collect();
                formula.with_terms(|term| match known.contains(term) {
                    true => Some(Term::truth(true)),
                    false => unchanged(term, Features::LABELS),
                })
            }
        }
    }

    /// The terms of `tainted(label)` and `labeled(_, label)`, and of their not being false.
    fn signs_of_taint(&self, label: &str) -> Vec<Term> {
        let label = Expr::Constant(Value::text(label));
        let literals = [(Builtin::Tainted, vec![label.clone()]), (Builtin::Labeled, vec![Expr::Variable(0), label])];
        let truths = literals.map(|(builtin, arguments)| {
            let literal =
                Literal::new(Span::default(), LiteralKind::Relation(RelationRef::Builtin(builtin), arguments));
            self.on_history(&Condition { literals: vec![literal], variable_count: 1, ..Condition::default() })
        });
        truths.into_iter().flat_map(|truth| [truth.yes, truth.no.not()]).collect()
    }

    /// An over-approximation: holds wherever some history, requester and time would make the formula hold.
    pub fn forgetting(&self, formula: &Formula) -> Formula {
        fn loosened(formula: &Formula, is_positive: bool) -> Formula {
            match formula {
                Formula::Atom(Predicate::Condition(term, suspects)) => {
                    loosened_term(term, is_positive, &mut Map::default()).with_suspects(suspects)
                }
                Formula::Not(inner) => loosened(inner, !is_positive).negated(),
                Formula::All(parts) => Formula::all(parts.iter().map(|part| loosened(part, is_positive))),
                Formula::Any(parts) => Formula::any(parts.iter().map(|part| loosened(part, is_positive))),
                Formula::Atom(_) | Formula::Const(_) => formula.clone(),
            }
        }
        loosened(formula, true)
    }
}

fn loosened_term(term: &Term, is_positive: bool, done: &mut Map<(Term, bool), Term>) -> Term {
    if let Some(known) = done.get(&(term.clone(), is_positive)) {
        return known.clone();
    }
    let loosened = match (&term.op, term.opened()) {
        _ if !term.has_feature(Features::HISTORY | Features::CLOCK | Features::REQUESTER) => term.clone(),
        (Op::Not, _) => loosened_term(&term.args[0], !is_positive, done).not(),
        (Op::And, _) => Term::all(term.args.iter().map(|part| loosened_term(part, is_positive, done))),
        // As for each operand of a declared effect.
        (Op::Exists(Domain::Positions), Some((binder, body))) if !binder.of.has_feature(Features::HISTORY) => {
            binder.exists(&loosened_term(&body[0], is_positive, done))
        }
        _ => Term::truth(is_positive),
    };
    done.insert((term.clone(), is_positive), loosened.clone());
    loosened
}
