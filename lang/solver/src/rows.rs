//! Symbolic rows.

use std::hash::Hash;
use std::rc::Rc;

use polc_core::policy::{Expr, RelationId, Variable};
use polc_syntax::value::Value;

use crate::ordering::equal;
use crate::predicate::Truth;
use crate::term::{Binder, Kinds, Map, Term};

/// One row for each choice of members of its binders' domains for which it is present.
#[derive(Clone)]
pub(crate) struct Row {
    /// The domain of each may depend on those before it.
    pub binders: Vec<Binder>,
    /// No literal is false.
    pub is_present: Term,
    /// No literal is false or an error.
    pub is_true: Term,
    pub values: Vec<Option<Term>>,
}

/// A relation, the values that its caller gives, and which of the other columns the caller reads.
pub(crate) type Call = (RelationId, Vec<Option<Term>>, Vec<bool>);
/// The rows of the helper rules that have been called, and how many rows it took to make them. A call of one that reads
/// the request comes with the terms that stand for the request.
pub(crate) type Calls = Map<(Call, Option<[Term; 3]>), (Rc<[Row]>, usize)>;

impl Row {
    pub fn of(values: Vec<Option<Term>>) -> Self {
        Self { binders: Vec::new(), is_present: Term::truth(true), is_true: Term::truth(true), values }
    }

    pub fn over(binders: impl IntoIterator<Item = Binder>, values: impl IntoIterator<Item = Term>) -> Self {
        Self { binders: binders.into_iter().collect(), ..Self::of(values.into_iter().map(Some).collect()) }
    }

    pub fn with(mut self, variable: Variable, value: Term) -> Self {
        self.values[variable] = Some(value);
        self
    }

    pub fn only_if(self, condition: &Term) -> Self {
        self.tested(&Truth { yes: condition.clone(), no: condition.not() })
    }

    pub fn tested(self, truth: &Truth<Term>) -> Self {
        Self { is_present: self.is_present.without(&truth.no), is_true: self.is_true.and(&truth.yes), ..self }
    }

    pub fn failed(self) -> Self {
        Self { is_true: Term::truth(false), ..self }
    }

    /// That a formula holds for some choice of members.
    pub fn closed(&self, formula: &Term) -> Term {
        self.binders.iter().rev().fold(formula.clone(), |body, binder| binder.exists(&body))
    }

    /// Without the values of the other variables, and without the binders on which no value then depends.
    pub fn projected(mut self, is_kept: impl Fn(Variable) -> bool) -> Self {
        for (_, value) in self.values.iter_mut().enumerate().filter(|(variable, _)| !is_kept(*variable)) {
            *value = None;
        }
        for index in (0..self.binders.len()).rev() {
            let mut users = self.values.iter().flatten().chain(self.binders[index + 1..].iter().map(|it| &it.of));
            if !users.any(|term| term.mentions(&self.binders[index].variable)) {
                let (binder, is_total) = (self.binders.remove(index), self.is_present == self.is_true);
                self.is_present = binder.exists(&self.is_present);
                self.is_true = if is_total { self.is_present.clone() } else { binder.exists(&self.is_true) };
            }
        }
        self
    }

    /// The one-point rule: a column for which the caller has an event ranges over no others. `known` are the caller's
    /// binders.
    pub fn at_events(mut self, wanted: &[Option<Term>], known: &[Binder]) -> Self {
        for (column, event) in wanted.iter().enumerate() {
            let Some(event) = event.as_ref().filter(|it| it.kinds() == Kinds::EVENT) else { continue };
            let Some(index) = self.binders.iter().position(|it| Some(&it.variable) == self.values[column].as_ref())
            else {
                continue;
            };
            let binder = self.binders.remove(index);
            let of_binders = self.binders.iter_mut().map(|it| &mut it.of);
            for term in
                of_binders.chain([&mut self.is_present, &mut self.is_true]).chain(self.values.iter_mut().flatten())
            {
                *term = term.replaced(&binder.variable, event);
            }
            if !known.contains(&Binder { variable: event.clone(), ..binder.clone() }) {
                self = self.only_if(&binder.contains(event));
            }
        }
        self
    }

    /// The same rows, with variables that no other row has.
    pub fn renamed(&self) -> Self {
        renamed(std::slice::from_ref(self)).swap_remove(0)
    }

    /// The value of a variable or a constant.
    pub fn value_of(&self, expr: &Expr) -> Option<Term> {
        match expr {
            Expr::Constant(value) => Some(Term::constant(value.clone())),
            _ => self.values[expr.as_variable()?].clone(),
        }
    }

    /// With these variables and constants for its columns.
    pub fn with_columns(self, columns: &[Expr]) -> Self {
        Self { values: columns.iter().map(|column| self.value_of(column)).collect(), ..self }
    }

    /// Unifies these variables and constants with the columns of another row.
    pub fn unified(&self, arguments: &[Expr], found: &Row) -> Self {
        let mut row = self.clone().tested(&Truth { yes: found.is_true.clone(), no: found.is_present.not() });
        row.binders.extend_from_slice(&found.binders);
        for (argument, value) in arguments.iter().zip(&found.values) {
            let Some(value) = value else { continue };
            row = match (row.value_of(argument), argument) {
                (_, Expr::Constant(Value::Null)) => row.only_if(&value.is(Kinds::NULL)),
                (Some(known), _) => row.tested(&equal(&known, value)),
                (None, Expr::Variable(variable)) => row.with(*variable, value.clone()),
                (None, _) => row,
            };
        }
        row
    }
}

/// The same rows with new variables. Those that shared a variable share the new one.
pub(crate) fn renamed(rows: &[Row]) -> Vec<Row> {
    let mut done = Map::default();
    for binder in rows.iter().flat_map(|row| &row.binders) {
        done.entry(binder.variable.clone()).or_insert_with(|| Term::fresh(binder.domain.sort()));
    }
    let (variables, mut rows) = (Vec::from_iter(done.keys().cloned()), rows.to_vec());
    let mut unchanged = |term: &Term| (!variables.iter().any(|it| term.mentions(it))).then(|| term.clone());
    for row in &mut rows {
        let of_binders = row.binders.iter_mut().flat_map(|binder| [&mut binder.of, &mut binder.variable]);
        for term in of_binders.chain([&mut row.is_present, &mut row.is_true]).chain(row.values.iter_mut().flatten()) {
            *term = term.rewritten_with(&mut done, &mut unchanged);
        }
    }
    rows
}

/// Rows with the same key, binders and values become one, in the order in which they first appear.
pub(crate) fn merged<K: Clone + Eq + Hash>(rows: Vec<(K, Row)>) -> Vec<(K, Row)> {
    if rows.len() < 2 {
        return rows;
    }
    let (mut groups, mut indexes) = (Vec::new(), Map::default());
    for (key, row) in rows {
        let index = *indexes.entry((key.clone(), row.binders.clone(), row.values.clone())).or_insert(groups.len());
        if index == groups.len() {
            groups.push((key, row.clone(), Vec::new(), Vec::new()));
        }
        groups[index].2.push(row.is_present);
        groups[index].3.push(row.is_true);
    }
    let joined = |(key, row, present, truths): (K, Row, Vec<Term>, Vec<Term>)| {
        (key, Row { is_present: Term::any_factored(&present), is_true: Term::any_factored(&truths), ..row })
    };
    groups.into_iter().map(joined).collect()
}

pub(crate) fn merged_rows(rows: Vec<Row>) -> Vec<Row> {
    let present = rows.into_iter().filter(|row| !row.is_present.is_false());
    merged(present.map(|row| ((), row)).collect()).into_iter().map(|((), row)| row).collect()
}
