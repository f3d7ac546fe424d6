//! When the guard of a statement holds, and when a limit is reached, for the requests of one verb.

use polc_core::linux;
use polc_core::policy::{Amount, Condition, Input, Limit, Literal, LiteralKind, Selector, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, OverBudget, Point, Region};
use polc_syntax::source::Span;
use polc_syntax::value::Number;

use super::blame::Suspects;
use super::encode::Encoder;
use super::model::Model;
use super::predicate::{Formula, Truth};
use super::term::{Attribute, Binder, Domain, EventType, Relation, Sort, Term};
use super::translation::term_of;

impl<'a> Model<'a> {
    /// `permits` is whether the statement loosens, as a grant does: it then needs every value of a repeated query name
    /// to fit, where a restriction needs one.
    pub fn guard(&self, selector: &Selector, condition: Option<&Condition>, verb: Verb, permits: bool) -> Truth {
        let Some(condition) = condition else { return Truth::TRUE };
        let reads = |input| condition.uses.inputs.contains_key(&input);
        let encoded = |query: &Term| {
            let (optionals, is_declared) = match reads(Input::Args) {
                true => (self.optionals_near(&selector.patterns), term_of(&self.declared(selector))),
                false => ([].into(), Term::truth(true)),
            };
            Encoder::new(self, &optionals, is_declared, query.clone()).condition(condition)
        };
        let as_formulas = |truth: Truth<Term>| {
            let suspects = Suspects::of(self.policy, condition);
            truth.map(|term| term.with_suspects(&suspects))
        };
        if condition.uses.inputs.keys().any(|input| input.syscall_argument().is_some()) {
            return of_syscalls(selector, condition, || as_formulas(encoded(&Term::this())));
        }
        match (reads(Input::Query), verb, permits) {
            (false, ..) => as_formulas(encoded(&Term::this())),
            (_, Verb::Http, true) => as_formulas(for_some_query(|it| encoded(it).negated()).negated()),
            (_, Verb::Http, false) => as_formulas(for_some_query(encoded)),
            // A raw connection could carry any query.
            (.., true) => Truth::FALSE,
            (.., false) => Truth::TRUE,
        }
    }

    /// A condition that reads nothing of a request but its time.
    pub(crate) fn on_history(&self, condition: &Condition) -> Truth<Term> {
        Encoder::new(self, &[].into(), Term::truth(false), Term::this()).condition(condition)
    }

    pub(crate) fn is_past(&self, limit: &Limit, verb: Verb) -> Truth {
        let is_past = match limit.amount {
            _ if limit.selector.is_raw(verb) => Formula::TRUE,
            Amount::Bytes(_) => Formula::FALSE,
            Amount::Requests(most) => Term::real(most).at_most(&self.counted(limit)).as_formula(),
        };
        Truth { no: is_past.negated(), yes: is_past }
    }

    /// How many requests a limit has counted within its period.
    fn counted(&self, limit: &Limit) -> Term {
        let (selector, block) = (&limit.selector, self.block(limit.block));
        let is_matched = |verb: &Verb| {
            Term::this()
                .has_type(EventType::Request(*verb))
                .and(&term_of(&block.and(&Formula::of(selector.region(*verb)))))
        };
        let event = Binder::new(Domain::Earlier, &Term::this());
        let age = Term::this().time().minus(&event.variable.time());
        let is_recent = limit.period.seconds().map_or(Term::truth(true), |seconds| age.below(&Term::real(seconds)));
        let is_counted = Term::any(selector.verbs.iter().map(is_matched)).at(&event.variable).and(&is_recent);
        let events = event.sum(&is_counted, &Term::real(Number::ONE));
        if selector.verbs == [Verb::Call] {
            return events;
        }
        // Any other request may also be a part of a call or of a command line.
        let name = format!("parts {:?}", (&block, &selector.verbs, selector.region(selector.verbs[0]), limit.period));
        events.plus(&Term::unknown(&name.into(), Sort::Value(crate::term::Kinds::LIST), [Term::this()]).length())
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
        let can_hold = |literals: &[Literal]| {
            let mut encoder = Encoder::new(self, &[].into(), Term::truth(true), Term::this());
            match encoder.for_some_values(literals, condition.variable_count).as_formula() {
                Formula::Const(false) => Ok(may_be_off),
                holds => self.is_possible(&context.and(&holds), None),
            }
        };
        if is_unasked && !can_hold(&condition.literals)? {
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
}

/// True if a condition is true for some choice of one value for each name of the query, and false if it is for all.
fn for_some_query(truth: impl Fn(&Term) -> Truth<Term>) -> Truth<Term> {
    let choice = Binder::new(Domain::Related(Relation::Query), &Term::this());
    let [own, chosen] = [&Term::this(), &choice.variable].map(|it| it.attribute(Attribute::Query));
    let has_further = |one: &Term, other: &Term| Term::some(Domain::Keys, one, |name| other.has(name).not());
    let has_same_names = has_further(&own, &chosen).or(&has_further(&chosen, &own)).not();
    let (first, other) = (truth(&Term::this()), truth(&choice.variable));
    Truth {
        yes: first.yes.or(&choice.exists(&has_same_names.and(&other.yes))),
        no: first.no.and(&choice.for_all(&has_same_names.implies(&other.no))),
    }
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
