//! Reduces all the rows that a view has found for one key to a few rows that give every reader the same result.

use std::cmp::Ordering;

use polc_core::eval::ValueError;
use polc_core::eval::aggregate::add;
use polc_core::eval::table::Row;
use polc_core::policy::Comparison;
use polc_syntax::source::Span;
use polc_syntax::value::{Number, Value};

use super::MOST_EVIDENCE;
use super::program::Reduction;

/// A payload, and the events behind it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct StoredRow {
    pub row: Row,
    pub events: Vec<usize>,
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Summary(pub Vec<StoredRow>);

impl Summary {
    /// Adds a row, and returns whether the summary changed.
    pub fn insert(&mut self, reduction: Reduction, new: StoredRow) -> bool {
        match reduction {
            Reduction::One => {
                let is_new = self.0.first().is_none_or(|old| old.row.error.is_some() && new.row.error.is_none());
                if is_new {
                    self.0 = vec![new];
                }
                is_new
            }
            Reduction::Best(direction) => self.insert_best(direction, new),
            Reduction::Total | Reduction::DistinctTotal | Reduction::Window(_) => self.add(new),
        }
    }

    /// Ranks that cannot be compared make an error, and so does a tie. So the best row of each kind is kept, and one
    /// row that ties with it.
    fn insert_best(&mut self, direction: Ordering, new: StoredRow) -> bool {
        let class = |stored_row: &StoredRow| {
            let rank = stored_row.row.values[1].as_ref();
            (stored_row.row.error.is_some(), rank.map(Value::kind), rank == Some(&Value::Number(Number::ZERO)))
        };
        let mut rivals = self.0.iter().filter(|old| class(old) == class(&new));
        if let Some(best) = rivals.next() {
            match new.row.values[1].cmp(&best.row.values[1]) {
                Ordering::Equal if rivals.next().is_none() && new.row.values[0] != best.row.values[0] => {}
                order if order == direction => self.0.retain(|old| class(old) != class(&new)),
                _ => return false,
            }
        }
        self.0.reserve_exact(1);
        self.0.push(new);
        true
    }

    /// Adds to the total. After one error the total stays an error.
    fn add(&mut self, mut new: StoredRow) -> bool {
        let (sum, events) = match self.0.first() {
            Some(old) if old.row.error.is_some() => return false,
            Some(old) => (old.row.values[0].clone(), &old.events[old.events.len().saturating_sub(MOST_EVIDENCE - 1)..]),
            None => (Some(Value::Number(Number::ZERO)), &[][..]),
        };
        match sum.zip(new.row.values[0].as_ref()).map(|(sum, amount)| add(&sum, amount)) {
            Some(Ok(sum)) if new.row.error.is_none() => {
                new.row.values[0] = Some(sum);
                new.events = [events, &new.events].concat();
            }
            Some(Err(error)) => new.row.fail(Span::default(), error),
            Some(Ok(_)) | None => new.row.fail(Span::default(), ValueError::Unbound),
        }
        self.0 = vec![new];
        true
    }
}

/// Prefix sums of amounts in the order of their times or events, so that the sum on either side of a bound is a
/// subtraction.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Window {
    numbers: Vec<Step>,
    /// Durations and errors, which are rare.
    others: Vec<StoredRow>,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Step {
    position: Option<Value>,
    /// The sum of this amount and all before it.
    sum: Number,
    event: usize,
}

impl Window {
    pub fn insert(&mut self, new: StoredRow) {
        let position = &new.row.values[1];
        // This is the end of the list, unless the clock has gone back.
        let index = self.numbers.partition_point(|step| step.position <= *position);
        let sums = |amount: &Number| {
            let later = self.numbers[index..].iter().map(|step| step.sum.clone());
            [self.sum_before(index)]
                .into_iter()
                .chain(later)
                .map(|sum| (&sum + amount).within_limit())
                .collect::<Option<Vec<_>>>()
        };
        match &new.row.values[0] {
            Some(Value::Number(amount))
                if new.row.error.is_none()
                    && let Some(sums) = sums(amount) =>
            {
                self.numbers
                    .insert(index, Step { position: position.clone(), sum: Number::ZERO, event: new.events[0] });
                for (step, sum) in self.numbers[index..].iter_mut().zip(sums) {
                    step.sum = sum;
                }
            }
            _ => self.others.insert(self.others.partition_point(|old| old.row.values[1] <= *position), new),
        }
    }

    fn sum_before(&self, index: usize) -> Number {
        index.checked_sub(1).map_or(Number::ZERO, |last| self.numbers[last].sum.clone())
    }

    /// Rows that add up to the amounts whose position compares so with the limit.
    pub fn read(&self, comparison: Comparison, limit: &Option<Value>) -> Vec<StoredRow> {
        let stored_row = |amount: Option<Number>, events| {
            let mut row = Row { values: vec![amount.map(Value::Number), limit.clone()], error: None };
            if row.values[0].is_none() {
                row.fail(Span::default(), "what falls within this limit cannot be computed");
            }
            StoredRow { row, events }
        };
        let last = self.numbers.last().map(|step| &step.position).or(self.others.last().map(|old| &old.row.values[1]));
        if limit.is_none() || last.is_some_and(|last| last.as_ref().map(Value::kind) != limit.as_ref().map(Value::kind))
        {
            return vec![stored_row(None, Vec::new())];
        }
        let wants_earlier = matches!(comparison, Comparison::Less | Comparison::AtMost);
        let is_earlier = |position: &Option<Value>| comparison.holds(position.cmp(limit)) == wants_earlier;
        let side = |cut: usize, end: usize| if wants_earlier { 0..cut } else { cut..end };

        let within = side(self.numbers.partition_point(|step| is_earlier(&step.position)), self.numbers.len());
        let sum = (&self.sum_before(within.end) - &self.sum_before(within.start)).within_limit();
        let events: Vec<usize> = self.numbers[within].iter().rev().take(MOST_EVIDENCE).map(|step| step.event).collect();
        let mut rest = Summary::default();
        let others = side(self.others.partition_point(|old| is_earlier(&old.row.values[1])), self.others.len());
        for other in &self.others[others] {
            let row = Row { values: vec![other.row.values[0].clone(), limit.clone()], error: other.row.error.clone() };
            if !rest.add(StoredRow { row, events: other.events.clone() }) {
                break;
            }
        }
        (!events.is_empty()).then(|| stored_row(sum, events)).into_iter().chain(rest.0).collect()
    }
}
