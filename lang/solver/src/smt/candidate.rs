//! Concrete values for the classes of an assignment.

use std::collections::BTreeMap;

use polc_core::region::{OverBudget, Point, Region};
use polc_syntax::value::{Number, Value};

use super::arithmetic::Numbers;
use super::congruence::{Class, Classes};
use super::relevancy::Assignment;
use super::solver::Solver;
use crate::term::{Kinds, Map, Op, Set, Term};

/// No list, object or text is built that is longer than this.
pub(super) const LONGEST: usize = 100_000;

pub(super) struct Values<'r> {
    pub assignment: &'r Assignment,
    pub classes: &'r Classes,
    pub kinds: Vec<Kinds>,
    pub numbers: Numbers,
    /// For each class, the literals that have a member for an operand.
    pub literals: Vec<Vec<(&'r Term, bool)>>,
    /// For each class, the other applications that have a member for their first operand.
    pub uses: Vec<Vec<&'r Term>>,
    values: Vec<Option<Value>>,
    /// The class of each event, in order, and its request.
    pub events: Vec<Class>,
    pub points: Vec<Point>,
    /// The constants, and the values that have been made up.
    pub taken: Set<Value>,
    pub names: usize,
}

impl<'r> Values<'r> {
    pub fn new(
        assignment: &'r Assignment,
        classes: &'r Classes,
        kinds: Vec<Kinds>,
        order: &[Class],
        numbers: Numbers,
    ) -> Self {
        let count = classes.members.len();
        let (mut literals, mut uses, mut values) =
            (vec![Vec::new(); count], vec![Vec::new(); count], vec![None; count]);
        for (atom, value) in &assignment.literals {
            atom.free_operands()
                .iter()
                .filter_map(|it| classes.class(it))
                .for_each(|it| literals[it].push((atom, *value)));
        }
        for term in &assignment.terms {
            term.free_operands()
                .first()
                .and_then(|it| classes.class(it))
                .into_iter()
                .for_each(|it| uses[it].push(term));
        }
        let events: Vec<Class> = order.iter().copied().filter(|class| kinds[*class] == Kinds::EVENT).collect();
        events.iter().enumerate().for_each(|(number, class)| values[*class] = Some(Value::Event(number)));
        let reals =
            assignment.terms.iter().filter(|it| it.op == Op::Magnitude).map(|it| Value::Number(numbers.value(it)));
        let taken = assignment.terms.iter().filter_map(Term::as_value).chain(reals).collect();
        Self {
            assignment,
            classes,
            kinds,
            numbers,
            literals,
            uses,
            values,
            events,
            points: Vec::new(),
            taken,
            names: 0,
        }
    }

    /// Gives each class a value. Where there is none, it adds a conflict.
    pub fn complete(&mut self, order: &[Class], solver: &mut Solver) -> Result<(), OverBudget> {
        for class in self.events.clone() {
            let regions = self.literals[class].iter().filter_map(|(atom, value)| match &atom.op {
                Op::In(region) => Some((region.clone(), *atom, *value)),
                _ => None,
            });
            let point = self.intersect(class, &Vec::from_iter(regions), solver)?;
            self.points.push(point.unwrap_or_default());
        }
        // Made-up texts ascend, so those that must be in order come first.
        let is_ordered = |class: &&Class| self.literals[**class].iter().any(|(atom, _)| matches!(atom.op, Op::Before));
        let ordered: Vec<Class> = order.iter().filter(is_ordered).copied().collect();
        ordered.into_iter().chain(0..self.values.len()).try_for_each(|class| self.build(class, solver).map(drop))
    }

    /// A point that satisfies some literals on a class, each of which says that it is in a region or is not.
    pub fn intersect(
        &self,
        class: Class,
        literals: &[(Region, &Term, bool)],
        solver: &mut Solver,
    ) -> Result<Option<Point>, OverBudget> {
        if literals.is_empty() {
            return Ok(Some(Point::default()));
        }
        let regions =
            Vec::from_iter(literals.iter().map(|(it, _, value)| if *value { it.clone() } else { it.negated() }));
        let core = match solver.regions.intersect(&regions, solver.budget)? {
            Ok(point) => return Ok(Some(point)),
            Err(core) => core,
        };
        let reason = self.reason(class, None, core.into_iter().map(|at| (literals[at].1, literals[at].2)), solver);
        solver.clauses.conflict([reason]);
        Ok(None)
    }

    /// That some literals hold, and that the members of a class in them are equal to one another and to `member`.
    pub fn reason<'t>(
        &self,
        class: Class,
        mut member: Option<&'t Term>,
        literals: impl Iterator<Item = (&'t Term, bool)>,
        solver: &mut Solver,
    ) -> Term {
        Term::all(literals.map(|(atom, value)| {
            let own = atom.args.iter().find(|arg| self.classes.class(arg) == Some(class)).unwrap_or(&atom.args[0]);
            atom.signed(value).and(&self.classes.explain(member.get_or_insert(own), own, &mut solver.clauses))
        }))
    }

    /// The value of a relevant term that is no formula, once its class has one.
    pub fn value(&self, term: &Term) -> Value {
        match (self.classes.class(term), &term.op) {
            (Some(class), _) => self.value_of_class(class).cloned(),
            (_, Op::Constant(_) | Op::Quantity(_) | Op::List) => term.op.evaluate(&self.operands(term)),
            _ => Some(Value::Number(self.numbers.value(term))),
        }
        .unwrap_or(Value::Null)
    }

    /// The plainest term for an event.
    pub fn name_of(&self, event: usize) -> Option<&'r Term> {
        self.classes.members[self.events[event]].iter().min_by_key(|it| (it.generation, it.size))
    }

    pub fn value_of_class(&self, class: Class) -> Option<&Value> {
        self.values[class].as_ref()
    }

    pub fn operands(&self, term: &Term) -> Vec<Value> {
        term.args.iter().map(|operand| self.value(operand)).collect()
    }

    /// Each relevant term and atom, with its value.
    pub fn known(&self) -> Map<Term, Value> {
        let literals = self.assignment.literals.iter().map(|(atom, value)| (atom.clone(), Value::Bool(*value)));
        self.assignment.terms.iter().map(|term| (term.clone(), self.value(term))).chain(literals).collect()
    }

    /// The value of a relevant term, which is built first if need be.
    pub fn built(&mut self, term: &Term, solver: &mut Solver) -> Result<Value, OverBudget> {
        match self.classes.class(term) {
            Some(class) => self.build(class, solver),
            None if term.op == Op::List => {
                Ok(Value::List(term.args.iter().map(|it| self.built(it, solver)).collect::<Result<_, _>>()?))
            }
            None => Ok(self.value(term)),
        }
    }

    /// An application of an operator without other operands to a member of a class.
    pub fn use_of(&self, class: Class, op: &Op) -> Option<&'r Term> {
        self.uses[class].iter().copied().find(|term| term.op == *op)
    }

    pub fn length(&self, class: Class) -> Option<usize> {
        self.use_of(class, &Op::Length).map(|it| self.numbers.value(it).whole().unwrap_or(usize::MAX))
    }

    fn build(&mut self, class: Class, solver: &mut Solver) -> Result<Value, OverBudget> {
        if let Some(known) = &self.values[class] {
            return Ok(known.clone());
        }
        // What a value that is a part of itself sees.
        self.values[class] = Some(Value::Null);
        let value = match self.kinds[class] {
            Kinds::TEXT => Value::text(&self.text(class, solver)?),
            Kinds::LIST => self.list(class, solver)?,
            Kinds::OBJECT => self.object(class, solver)?,
            Kinds::FALSE | Kinds::TRUE => Value::Bool(self.kinds[class] == Kinds::TRUE),
            kind if kind.meets(Kinds::QUANTITY) => {
                let number = match self.use_of(class, &Op::Magnitude) {
                    Some(magnitude) => self.numbers.value(magnitude),
                    None => (1usize..)
                        .map(Number::from)
                        .find(|it| self.taken.insert(Value::Number(it.clone())))
                        .unwrap_or(Number::ONE),
                };
                Op::Quantity(kind).evaluate(&[Value::Number(number)]).unwrap_or(Value::Null)
            }
            _ => Value::Null,
        };
        self.values[class] = Some(value.clone());
        Ok(value)
    }

    /// An item that no term names is a copy of one that does, so that what holds of all items holds of it.
    fn list(&mut self, class: Class, solver: &mut Solver) -> Result<Value, OverBudget> {
        let length = self.length(class).unwrap_or(0).min(LONGEST);
        solver.budget.spend(length)?;
        let mut named = BTreeMap::new();
        for item in self.uses[class].clone().into_iter().filter(|term| term.op == Op::Item) {
            if let Some(position) = self.numbers.value(&item.args[1]).whole().filter(|at: &usize| *at < length) {
                named.entry(position).or_insert(self.built(item, solver)?);
            }
        }
        let filler = named.values().next().cloned().unwrap_or_else(Value::empty_object);
        Ok(Value::List((0..length).map(|position| named.get(&position).unwrap_or(&filler).clone()).collect()))
    }

    fn object(&mut self, class: Class, solver: &mut Solver) -> Result<Value, OverBudget> {
        let (mut values, mut fields, mut absent) = (Map::default(), BTreeMap::new(), Set::default());
        for field in self.uses[class].clone().into_iter().filter(|term| term.op == Op::Field) {
            values.entry(self.built(&field.args[1], solver)?).or_insert(field);
        }
        for (atom, has) in self.literals[class].clone() {
            if !matches!(atom.op, Op::Has) || self.classes.class(&atom.args[0]) != Some(class) {
                continue;
            }
            match (self.built(&atom.args[1], solver)?, has) {
                (ref key @ Value::Text(ref name), true) => {
                    let value = values.get(key).map_or(Ok(Value::text("a")), |field| self.built(field, solver))?;
                    fields.insert(name.to_string(), value);
                }
                (key, _) => _ = absent.insert(key),
            }
        }
        let missing = self.length(class).unwrap_or(0).min(LONGEST).saturating_sub(fields.len());
        solver.budget.spend(4 * missing)?;
        let filler = fields.values().next().cloned().unwrap_or_else(|| Value::text("a"));
        let names = (1..)
            .map(|number| format!("key{number}"))
            .filter(|it| !fields.contains_key(it) && !absent.contains(&Value::text(it)));
        fields.extend(Vec::from_iter(names.take(missing).map(|name| (name, filler.clone()))));
        Ok(Value::Object(fields.into()))
    }
}
