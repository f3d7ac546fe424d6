//! The few rows that stand for all that a view has found for one key. A reader gets the same from either.

use std::cmp::Ordering;

use polc_core::eval::aggregate::add;
use polc_core::eval::table::Row;
use polc_core::policy::Comparison;
use polc_syntax::source::Span;
use polc_syntax::value::{Number, Value};

use super::MOST_EVIDENCE;
use super::program::Keep;

/// A payload, and the events behind it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Kept {
    pub row: Row,
    pub events: Vec<usize>,
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Summary(pub Vec<Kept>);

impl Summary {
    /// Whether that changed it.
    pub fn absorb(&mut self, keep: Keep, new: Kept) -> bool {
        match keep {
            Keep::One => {
                let is_news = self.0.first().is_none_or(|old| old.row.error.is_some() && new.row.error.is_none());
                if is_news {
                    self.0 = vec![new];
                }
                is_news
            }
            Keep::Best(direction) => self.compete(direction, new),
            Keep::Total | Keep::DistinctTotal | Keep::Window(_) => self.add(new),
        }
    }

    /// Ranks that cannot be compared make an error, and so does a tie. So the best of each kind stays, and one rival.
    fn compete(&mut self, direction: Ordering, new: Kept) -> bool {
        let class = |kept: &Kept| {
            let rank = kept.row.values[1].as_ref();
            (kept.row.error.is_some(), rank.map(Value::kind), rank == Some(&Value::Number(Number::ZERO)))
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

    /// One error spoils a total for good.
    fn add(&mut self, mut new: Kept) -> bool {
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
            Some(Err(message)) => new.row.fail(Span::default(), &message),
            Some(Ok(_)) | None => new.row.fail(Span::default(), "a value here could not be computed"),
        }
        self.0 = vec![new];
        true
    }
}

/// Amounts in the order of their times or events, so that the sum on either side of one is a subtraction.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Window {
    numbers: Vec<Step>,
    /// Durations and errors, which are rare.
    others: Vec<Kept>,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Step {
    position: Option<Value>,
    /// Of this one and all before it.
    sum: Number,
    event: usize,
}

impl Window {
    pub fn absorb(&mut self, new: Kept) {
        let position = &new.row.values[1];
        // Only a clock that goes back makes this any place but the end.
        let place = self.numbers.partition_point(|step| step.position <= *position);
        let sums = |amount: &Number| {
            let later = self.numbers[place..].iter().map(|step| step.sum.clone());
            [self.sum_before(place)]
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
                    .insert(place, Step { position: position.clone(), sum: Number::ZERO, event: new.events[0] });
                self.numbers[place..].iter_mut().zip(sums).for_each(|(step, sum)| step.sum = sum);
            }
            _ => self.others.insert(self.others.partition_point(|old| old.row.values[1] <= *position), new),
        }
    }

    fn sum_before(&self, place: usize) -> Number {
        place.checked_sub(1).map_or(Number::ZERO, |last| self.numbers[last].sum.clone())
    }

    /// Rows that add up to the amounts whose position compares so with the limit.
    pub fn read(&self, comparison: Comparison, limit: &Option<Value>) -> Vec<Kept> {
        let kept = |amount: Option<Number>, events| {
            let mut row = Row { values: vec![amount.map(Value::Number), limit.clone()], error: None };
            if row.values[0].is_none() {
                row.fail(Span::default(), "what falls within this limit cannot be computed");
            }
            Kept { row, events }
        };
        let last = self.numbers.last().map(|step| &step.position).or(self.others.last().map(|old| &old.row.values[1]));
        if limit.is_none() || last.is_some_and(|last| last.as_ref().map(Value::kind) != limit.as_ref().map(Value::kind))
        {
            return vec![kept(None, Vec::new())];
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
            if !rest.add(Kept { row, events: other.events.clone() }) {
                break;
            }
        }
        (!events.is_empty()).then(|| kept(sum, events)).into_iter().chain(rest.0).collect()
    }
}
