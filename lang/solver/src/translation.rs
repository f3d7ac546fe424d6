//! From a formula to one term. Each part that only tests the request's fields stays one atom, for the region search.

use polc_core::logic::Logic;
use polc_core::region::{Atom, Field, Region, Set};

use crate::predicate::{Formula, Predicate};
use crate::term::{Attribute, Domain, Features, Op, Reading, Relation, Term};

/// The request of which a formula speaks.
pub(crate) enum Subject<'t> {
    /// The one that is being decided.
    This,
    /// One that the call which is being decided makes, given its operand. The call's own name is then in
    /// [`Predicate::Launched`], and the method may be computed too.
    Operand { reading: Reading, text: &'t Term, method: Option<&'t Term> },
}

pub(crate) fn term_of(formula: &Formula) -> Term {
    Subject::This.term_of(formula)
}

/// The formula as a region, if it has only atoms that `as_atom` takes.
fn as_region(formula: &Formula, as_atom: &impl Fn(&Predicate) -> Option<Atom>) -> Option<Region> {
    let each = |parts: &[Formula]| parts.iter().map(|part| as_region(part, as_atom)).collect::<Option<Vec<_>>>();
    match formula {
        Logic::Const(value) => Some(Region::Const(*value)),
        Logic::Atom(atom) => as_atom(atom).map(Region::Atom),
        Logic::Not(inner) => as_region(inner, as_atom).map(|inner| inner.negated()),
        Logic::All(parts) => each(parts).map(Region::all),
        Logic::Any(parts) => each(parts).map(Region::any),
    }
}

fn text_in(text: &Term, atom: &Atom) -> Term {
    if let Set::Texts(language) = &atom.set { text.in_language(language) } else { Term::truth(false) }
}

impl Subject<'_> {
    pub fn term_of(&self, formula: &Formula) -> Term {
        let own_field = |predicate: &Predicate| match (predicate, self) {
            (Predicate::Field(atom), Self::This) if atom.field != Field::Name => Some(atom.clone()),
            (Predicate::Field(atom), Self::Operand { .. }) if atom.field != Field::Method => Some(atom.clone()),
            _ => None,
        };
        match (as_region(formula, &own_field), formula) {
            (Some(region), _) => self.within(&region),
            (_, Logic::Const(value)) => Term::truth(*value),
            (_, Logic::Atom(predicate)) => self.of_predicate(predicate),
            (_, Logic::Not(inner)) => self.term_of(inner).not(),
            (_, Logic::All(parts) | Logic::Any(parts)) => {
                let (mut regions, mut terms) = (Vec::new(), Vec::new());
                for part in parts.iter() {
                    match as_region(part, &own_field) {
                        Some(region) => regions.push(region),
                        None => terms.push(self.term_of(part)),
                    }
                }
                match formula {
                    Logic::All(_) => Term::all(terms).and(&self.within(&Region::all(regions))),
                    _ => Term::any(terms).or(&self.within(&Region::any(regions))),
                }
            }
        }
    }

    fn within(&self, region: &Region) -> Term {
        match self {
            Self::This => Term::this().in_region(region),
            Self::Operand { reading, text, .. } => text.operand_in(reading, region),
        }
    }

    fn of_predicate(&self, predicate: &Predicate) -> Term {
        let owner = if let Self::Operand { text, .. } = self { Term::clone(text) } else { Term::this() };
        match (predicate, self) {
            (Predicate::Field(atom), Self::Operand { method, .. }) => text_in(method.unwrap_or(&Term::text("")), atom),
            (Predicate::Field(atom) | Predicate::Launched(atom), _) => {
                text_in(&Term::this().attribute(Attribute::Name), atom)
            }
            (Predicate::Task(task), _) => Term::task().equals(&Term::text(task.as_deref().unwrap_or_default())),
            (Predicate::Runner(names), _) => {
                let runner = Term::this().attribute(Attribute::Runner);
                runner.in_language(names).without(&runner.equals(&Term::text("")))
            }
            (Predicate::Exists(inner), _) => {
                let launched =
                    |it: &Predicate| if let Predicate::Launched(atom) = it { Some(atom.clone()) } else { None };
                let commands = as_region(inner, &launched).unwrap_or(Region::TRUE);
                Term::some(Domain::Related(Relation::Launched), &owner, |command| command.in_region(&commands))
            }
            (Predicate::Condition(term, _), Self::This) => term.clone(),
            // The context and the history are the call's. Only the query is the operand's own.
            (Predicate::Condition(term, _), _) => term.rewritten_in_scopes(&mut |part| match &part.op {
                _ if !part.has_feature(Features::THIS) => Some(part.clone()),
                Op::Attribute(Attribute::Query) if part.args[0] == Term::this() => {
                    Some(owner.attribute(Attribute::Query))
                }
                Op::Exists(Domain::Related(Relation::Query)) if part.args[0] == Term::this() => {
                    let (mut choice, body) = part.opened()?;
                    choice.of = owner.clone();
                    Some(choice.exists(&self.of_predicate(&Predicate::Condition(body[0].clone(), Default::default()))))
                }
                // What is uninterpreted may differ from one request to the next.
                Op::Unknown(name, sort) if part.args.get(1) == Some(&Term::this()) => {
                    let others = part.args[2..].iter().cloned();
                    Some(Term::unknown(name, *sort, [Term::this(), owner.clone()].into_iter().chain(others)))
                }
                _ => None,
            }),
        }
    }
}
