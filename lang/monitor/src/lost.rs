//! Events that happened and could not be recorded. The rows that they might have given a view are errors. They are kept
//! apart from the view's own rows, so that an event which arrives after all can take their place.

use std::collections::{BTreeMap, HashMap};

use polc_core::eval::table::{EvalError, Row};
use polc_core::policy::Limit;
use polc_syntax::source::Span;
use polc_syntax::value::{Decimal, Value};

use super::ancestry::Standpoint;
use super::memory::Memory;
use super::program::{Layout, View};

/// What is known of an event that was lost.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lost {
    /// Of the call with this number.
    Result(usize),
    /// `key` recognises the message if it is sent again.
    Message { role: Option<String>, key: Option<String> },
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Losses {
    /// Each row with its view.
    rows: BTreeMap<Lost, Vec<(usize, Row)>>,
    /// The same rows by view, for lookup.
    memories: HashMap<usize, Memory>,
    /// The number that the last lost event would have had.
    pub last: Option<usize>,
    /// When it was last found that events of which nothing is known are missing.
    pub gap: Option<Decimal>,
}

/// A lost event has no place in the graph, so it counts as an ancestor of every request.
fn outside_graph(layout: Layout) -> Layout {
    Layout { is_inherited: false, ..layout }
}

pub fn fault(message: &str) -> EvalError {
    EvalError { span: Span::default(), message: message.into() }
}

impl Losses {
    pub fn add(&mut self, lost: Lost, rows: Vec<(usize, Row)>, views: &[View]) {
        if !rows.is_empty() {
            index(&mut self.memories, &rows, views);
            self.rows.entry(lost).or_default().extend(rows);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// For an event that has arrived after all.
    pub fn remove(&mut self, lost: &Lost, views: &[View]) {
        if self.rows.remove(lost).is_some() {
            self.memories.clear();
            for rows in self.rows.values() {
                index(&mut self.memories, rows, views);
            }
        }
    }

    /// The rows that a reader of a view might have got.
    pub fn read(&self, view: usize, layout: Layout, wanted: &[Option<Value>], from: &Standpoint) -> Vec<Row> {
        if self.gap.is_some() {
            let error = Some(fault("a part of this session's history was lost"));
            return vec![Row { values: vec![None; layout.width() + 1], error }];
        }
        let Some(memory) = self.memories.get(&view) else { return Vec::new() };
        let mut rows = memory.read(outside_graph(layout), wanted, from, &mut |_| {});
        // With the serial number of a recorded row, it could be taken for that one.
        for serial in rows.iter_mut().filter_map(|row| row.values.last_mut()) {
            *serial = None;
        }
        rows
    }

    /// Whether the events that are missing may have used a limit up.
    pub fn may_have_spent(&self, limit: &Limit, now: Decimal) -> bool {
        self.gap.is_some_and(|found| limit.period.seconds().is_none_or(|seconds| now - found < seconds.into()))
    }
}

fn index(memories: &mut HashMap<usize, Memory>, rows: &[(usize, Row)], views: &[View]) {
    for (view, row) in rows {
        memories.entry(*view).or_default().absorb(outside_graph(views[*view].layout), row.clone(), 0, 0);
    }
}
