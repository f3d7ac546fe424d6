//! When the guard of a statement holds, for the requests of one verb.

use std::collections::HashMap;

use polc_core::linux;
use polc_core::policy::{Condition, Input, Literal, LiteralKind, Selector, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, OverBudget, Point, Region};
use polc_syntax::source::Span;
use polc_syntax::value::Value;

use super::lower::Lowering;
use super::model::Model;
use super::predicate::Quantified;
use super::predicate::{Formula, Truth};
use super::term::{Head, Term};

impl Model<'_> {
    /// `permits` is whether the statement loosens, as a grant does: it then needs every value of a repeated query name
    /// to fit, where a restriction needs one.
    pub fn guard(&self, selector: &Selector, condition: Option<&Condition>, verb: Verb, permits: bool) -> Truth {
        let Some(condition) = condition else { return Truth::TRUE };
        let term = self.term_builder.conjunction(&condition.literals);
        let lowering = || Lowering::new(&self.term_builder, condition.uses.can_fail);
        let reads = |input| condition.uses.inputs.contains_key(&input);
        if condition.uses.inputs.keys().any(|input| input.syscall_argument().is_some()) {
            return of_syscalls(selector, condition, || lowering().unknown(term.parts()));
        }
        let mut truth = lowering().conjunction(term.parts());
        if reads(Input::Args) {
            truth = self.truth_as_sent(&truth, Some(&selector.patterns));
            let declared = self.declared(selector);
            if declared != Formula::TRUE {
                // Reading the arguments of a tool that is not declared is an error. A helper rule may hide the read.
                let marked = Term::node(Head::Set, [term, Term::Constant(Value::Null)]);
                let no = Lowering::new(&self.term_builder, true).unknown(&[marked]);
                let is_one_test =
                    matches!(&condition.literals[..], [only] if only.parts().is_empty() && !is_relation(only));
                return truth.or_else(&declared, if is_one_test { &Truth::ERROR } else { &no });
            }
        }
        match (reads(Input::Query), verb, permits) {
            (false, ..) => truth,
            (_, Verb::Http, true) => Truth { yes: truth.yes.negated().exists().negated(), no: truth.no.exists() },
            (_, Verb::Http, false) => Truth { yes: truth.yes.exists(), no: truth.no.negated().exists().negated() },
            // A raw connection could carry any query.
            (.., true) => Truth::FALSE,
            (.., false) => Truth::TRUE,
        }
    }

    /// The parts of a condition that no request within `context` and no history can make true: all of it, or a group of
    /// literals under a `not` or an `unless`. With `may_be_off`, a part that is false by its constants alone is left out.
    pub fn contradictions(
        &self,
        condition: &Condition,
        context: &Formula,
        may_be_off: bool,
        is_unasked: bool,
    ) -> Result<Vec<Option<Span>>, OverBudget> {
        let can_hold = |literals| match self.loosely(literals) {
            Formula::Const(false) => Ok(may_be_off),
            holds => self.is_possible(&context.and(&holds), None),
        };
        // With no variable, this asks what the caller has asked of the guard.
        if (is_unasked || condition.variable_count > 0) && !can_hold(&condition.literals)? {
            return Ok(vec![None]);
        }
        let mut found = Vec::new();
        for literal in &condition.literals {
            if let LiteralKind::Not { literals, .. } = &literal.kind
                && literals.len() > 1
                && !can_hold(literals)?
            {
                found.push(Some(literal.span));
            }
        }
        Ok(found)
    }

    /// Holds at least whenever the literals do. Each variable becomes a value of its own, so that tests on it can clash.
    fn loosely(&self, literals: &[Literal]) -> Formula {
        let free: HashMap<usize, Term> =
            literals.iter().flat_map(Literal::variables).map(|variable| (variable, Term::Free(variable))).collect();
        let term = self.term_builder.conjunction(literals);
        let [tied, loose] = [term.clone(), term.with_variables(&free)]
            .map(|term| Lowering::new(&self.term_builder, true).conjunction(term.parts()).yes);
        if free.is_empty() { tied } else { tied.and(&loose) }
    }

    /// Whether a condition tests the result of a call that its request names, or a field of some result.
    pub fn reads_a_lookup(&self, condition: &Condition) -> bool {
        let mut is_lookup = |term: &Term| {
            let is_used = |variable: usize| term.variables().filter(|other| *other == variable).count() > 1;
            let results = term.descendants().filter_map(|part| match (part.head()?, part.parts()) {
                (Head::Builtin(polc_core::policy::Builtin::Returned), [.., result @ Term::Variable(variable)]) => {
                    Some((result, *variable))
                }
                _ => None,
            });
            let has_field = |result: &Term| {
                term.descendants().any(|part| part.head() == Some(&Head::Index) && part.parts()[0] == *result)
            };
            matches!(term.head(), Some(Head::Clause | Head::All))
                && results.collect::<Vec<_>>().into_iter().any(|(result, variable)| {
                    has_field(result) || is_used(variable) && condition.uses.inputs.contains_key(&Input::Args)
                })
        };
        self.vocabulary.reaches(&self.term_builder.conjunction(&condition.literals), &mut is_lookup)
    }
}

fn is_relation(literal: &Literal) -> bool {
    matches!(literal.kind, LiteralKind::Relation(..))
}

/// Arguments have the width that each syscall gives them, so a condition on them is taken call by call.
fn of_syscalls(selector: &Selector, condition: &Condition, rest: impl Fn() -> Truth) -> Truth {
    let mut groups: Vec<(Region, Region, Vec<Ranges>)> = Vec::new();
    for syscall in linux::syscalls() {
        if selector.region(Verb::Syscall).contains(&Point::default().with_number(Field::Syscall, syscall.index)) {
            let bounds = condition.bounds(syscall);
            match groups
                .iter_mut()
                .find(|(surely, possibly, _)| (surely, possibly) == (&bounds.surely, &bounds.possibly))
            {
                Some((.., members)) => members.push(Ranges::one(syscall.index)),
                None => groups.push((bounds.surely, bounds.possibly, vec![Ranges::one(syscall.index)])),
            }
        }
    }
    let is_exact = groups.iter().all(|(surely, possibly, _)| surely == possibly);
    let (surely, possibly): (Vec<_>, Vec<_>) = (groups.into_iter())
        .map(|(surely, possibly, members)| {
            let these = Region::numbers(Field::Syscall, members.into_iter().collect());
            (Formula::of(&these.and(&surely)), Formula::of(&these.and(&possibly)))
        })
        .unzip();
    let (surely, possibly) = (Formula::any(surely), Formula::any(possibly));
    if is_exact {
        return Truth { no: surely.negated(), yes: surely };
    }
    let rest = rest();
    Truth { yes: surely.or(&possibly.and(&rest.yes)), no: possibly.negated().or(&rest.no.without(&surely)) }
}
