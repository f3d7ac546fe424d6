//! A concrete session with its request, and the values of terms in it.

use polc_core::eval::operations;
use polc_core::region::{OverBudget, Point};
use polc_syntax::value::{Decimal, Number, Value};

use super::budget::Budget;
use crate::term::{Attribute, Domain, Features, Kinds, Map, Op, Relation, Sort, Term};

/// Events are numbered in order. Those after the request are no part of the session.
#[derive(Default)]
pub(crate) struct Interpretation {
    /// The values of applications that their operands do not settle.
    pub(super) chosen: Map<(Op, Vec<Value>), Value>,
    pub(super) members: Map<(Relation, Value), Vec<Value>>,
    /// For each event, the fields of its request.
    pub points: Vec<Point>,
}

impl Interpretation {
    /// The number of the request, which is also how many events come before it.
    pub fn this(&self) -> usize {
        if let Some(Value::Event(number)) = self.chosen.get(&(Op::This, Vec::new())) { *number } else { 0 }
    }

    pub fn task(&self) -> Value {
        self.application(&Term::task(), Vec::new())
    }

    /// `None` if nothing depends on it.
    pub fn stated(&self, event: usize, attribute: Attribute) -> Option<&Value> {
        self.chosen.get(&(Op::Attribute(attribute), vec![Value::Event(event)]))
    }

    pub fn attribute(&self, event: usize, attribute: Attribute) -> Value {
        self.stated(event, attribute).cloned().unwrap_or_else(|| match attribute {
            Attribute::Type => Value::text("message"),
            Attribute::Role => Value::text("user"),
            Attribute::Agent => Value::text("agent"),
            Attribute::Runner => Value::text(""),
            Attribute::Name | Attribute::Approval | Attribute::Text => Value::text("a"),
            Attribute::Refusal => Value::text("call a {}"),
            Attribute::Time => (0..event)
                .rev()
                .find_map(|it| self.stated(it, attribute).cloned())
                .unwrap_or(Value::Time(Decimal::ZERO)),
            Attribute::Call | Attribute::Answer => Value::Event(event),
            Attribute::Arguments | Attribute::Result | Attribute::Roles | Attribute::Labels | Attribute::Query => {
                Value::empty_object()
            }
        })
    }

    pub fn members(&self, relation: Relation, owner: &Value) -> &[Value] {
        self.members.get(&(relation, owner.clone())).map_or(&[], Vec::as_slice)
    }

    pub fn holds(&self, formula: &Term, budget: &Budget) -> Result<bool, OverBudget> {
        Evaluator::new(self, Map::default(), budget).holds(formula)
    }

    /// `None` where the operands do not settle it.
    pub(super) fn computed(&self, op: &Op, operands: &[Value]) -> Option<Value> {
        match (op, operands) {
            (Op::In(region), [Value::Event(event)]) => Some(Value::Bool(region.contains(&self.points[*event]))),
            _ => op.evaluate(operands),
        }
    }

    fn application(&self, term: &Term, operands: Vec<Value>) -> Value {
        if let (Op::Attribute(attribute), [Value::Event(event)]) = (&term.op, &operands[..]) {
            return self.attribute(*event, *attribute);
        }
        let is_never_chosen = matches!(term.op, Op::Field | Op::Item | Op::Magnitude | Op::Length | Op::In(_));
        let computed = self.computed(&term.op, &operands);
        let chosen = || if is_never_chosen { None } else { self.chosen.get(&(term.op.clone(), operands)).cloned() };
        computed.or_else(chosen).unwrap_or_else(|| any_value(term))
    }
}

/// Some value of a term's sort.
fn any_value(term: &Term) -> Value {
    match term.sort {
        Sort::Bool => Value::Bool(false),
        Sort::Value(Kinds::TEXT) => Value::text(""),
        Sort::Value(Kinds::LIST) => Value::List([].into()),
        Sort::Value(Kinds::OBJECT) => Value::empty_object(),
        Sort::Value(Kinds::EVENT) => Value::Event(0),
        Sort::Value(_) => Value::Null,
        Sort::Real | Sort::Integer => Value::Number(Number::ZERO),
    }
}

/// A formula evaluates to a bool, and a real to a number.
pub(super) struct Evaluator<'i> {
    interpretation: &'i Interpretation,
    /// The values of terms without bound variables.
    known: Map<Term, Value>,
    /// For each enclosing binder, its member and the values of the terms in its scope.
    scopes: Vec<(Value, Map<Term, Value>)>,
    budget: &'i Budget,
}

impl<'i> Evaluator<'i> {
    /// The terms in `known` are taken to have those values.
    pub fn new(interpretation: &'i Interpretation, known: Map<Term, Value>, budget: &'i Budget) -> Self {
        Self { interpretation, known, scopes: Vec::new(), budget }
    }

    pub fn holds(&mut self, formula: &Term) -> Result<bool, OverBudget> {
        Ok(self.value(formula)? == Value::Bool(true))
    }

    pub fn value(&mut self, term: &Term) -> Result<Value, OverBudget> {
        match &term.op {
            Op::Not => return Ok(Value::Bool(!self.holds(&term.args[0])?)),
            Op::Constant(value) => return Ok(value.clone()),
            Op::Variable(index, _) => return Ok(self.scopes[self.scopes.len() - 1 - *index as usize].0.clone()),
            _ => {}
        }
        self.budget.spend(2)?;
        if let Some(known) = self.memo(term).get(term) {
            return Ok(known.clone());
        }
        let value = self.compute(term)?;
        self.memo(term).insert(term.clone(), value.clone());
        Ok(value)
    }

    fn memo(&mut self, term: &Term) -> &mut Map<Term, Value> {
        self.scopes.last_mut().filter(|_| term.loose > 0).map_or(&mut self.known, |(_, known)| known)
    }

    fn compute(&mut self, term: &Term) -> Result<Value, OverBudget> {
        Ok(match (&term.op, &term.args[..]) {
            (Op::And, parts) => {
                for part in parts {
                    if !self.holds(part)? {
                        return Ok(Value::Bool(false));
                    }
                }
                Value::Bool(true)
            }
            (Op::If, [choice, then, otherwise]) => {
                let branch = if self.holds(choice)? { then } else { otherwise };
                self.value(branch)?
            }
            (Op::Exists(_), _) => Value::Bool(!self.witnesses(term, 1)?.is_empty()),
            (Op::Sum(_), _) => {
                Value::Number(self.weights(term)?.iter().fold(Number::ZERO, |sum, (_, weight)| &sum + weight))
            }
            (Op::Best { is_greatest, is_key }, [table]) => {
                let mut rows = Vec::new();
                self.rows(table, true, &mut rows)?;
                let wanted = if *is_greatest { std::cmp::Ordering::Greater } else { std::cmp::Ordering::Less };
                let is_better = |row: &[Value; 2], best: &[Value; 2]| {
                    operations::order(&row[0], &best[0]).is_ok_and(|it| it == wanted)
                };
                let best = rows.into_iter().reduce(|best, row| if is_better(&row, &best) { row } else { best });
                best.map_or_else(|| any_value(term), |[key, value]| if *is_key { key } else { value })
            }
            (_, operands) => {
                let operands = operands.iter().map(|operand| self.value(operand)).collect::<Result<_, _>>()?;
                self.interpretation.application(term, operands)
            }
        })
    }

    /// The members of the domain of a quantifier or a sum.
    pub fn domain(&mut self, binder: &Term) -> Result<Vec<Value>, OverBudget> {
        Ok(match (binder.op.domain(), self.value(&binder.args[0])?) {
            (Some(Domain::Earlier), Value::Event(number)) => (0..number).map(Value::Event).collect(),
            (Some(Domain::Positions), Value::List(items)) => {
                (0..items.len()).map(|at| Value::Number(at.into())).collect()
            }
            (Some(Domain::Keys), Value::Object(fields)) => fields.keys().map(|key| Value::text(key)).collect(),
            (Some(Domain::Related(relation)), owner) => self.interpretation.members(relation, &owner).to_vec(),
            _ => Vec::new(),
        })
    }

    fn within<T>(&mut self, member: &Value, work: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push((member.clone(), Map::default()));
        let result = work(self);
        self.scopes.pop();
        result
    }

    /// The first members for which the body of a quantifier holds.
    pub fn witnesses(&mut self, quantifier: &Term, most: usize) -> Result<Vec<Value>, OverBudget> {
        let mut found = Vec::new();
        for member in self.domain(quantifier)? {
            if found.len() < most && self.is_witness(quantifier, &member)? {
                found.push(member);
            }
        }
        Ok(found)
    }

    pub fn is_witness(&mut self, quantifier: &Term, member: &Value) -> Result<bool, OverBudget> {
        self.within(member, |this| this.holds(&quantifier.args[1]))
    }

    /// The members that a sum counts, with their weights.
    pub fn weights(&mut self, sum: &Term) -> Result<Vec<(Value, Number)>, OverBudget> {
        let mut found = Vec::new();
        for member in self.domain(sum)? {
            let weight =
                self.within(&member, |it| it.holds(&sum.args[1])?.then(|| it.value(&sum.args[2])).transpose())?;
            if let Some(Value::Number(weight)) = weight {
                found.push((member, weight));
            }
        }
        Ok(found)
    }

    /// Collects the rows of a table, which is the formula if `is_positive` and otherwise its negation.
    fn rows(&mut self, formula: &Term, is_positive: bool, found: &mut Vec<[Value; 2]>) -> Result<(), OverBudget> {
        match (&formula.op, &formula.args[..]) {
            _ if !formula.has_feature(Features::ROW) => {}
            (Op::Row, [key, value]) => found.push([self.value(key)?, self.value(value)?]),
            (Op::Not, [inner]) => self.rows(inner, !is_positive, found)?,
            (Op::Exists(_), [_, body]) => {
                for member in self.domain(formula)? {
                    self.within(&member, |this| this.rows(body, is_positive, found))?;
                }
            }
            (_, parts) => {
                for condition in parts.iter().filter(|part| is_positive && !part.has_feature(Features::ROW)) {
                    if !self.holds(condition)? {
                        return Ok(());
                    }
                }
                parts.iter().try_for_each(|part| self.rows(part, is_positive, found))?;
            }
        }
        Ok(())
    }
}
