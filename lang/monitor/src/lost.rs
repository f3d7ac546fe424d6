//! Events that happened and could not be recorded. The rows that they might have given a view are errors. Those rows
//! are kept apart from the view's own, so that an event which arrives after all can replace them.

use std::collections::{BTreeMap, HashMap};

use polc_core::eval::table::{EvalError, Row};
use polc_core::policy::Limit;
use polc_syntax::source::Span;
use polc_syntax::value::{Decimal, Value};

use super::ancestry::GraphPosition;
use super::program::{Layout, View};
use super::view_store::ViewStore;

/// What is known of an event that was lost.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lost {
    /// The result of the call with this number.
    Result(usize),
    /// `key` recognises the message if it is sent again.
    Message { role: Option<String>, key: Option<String> },
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Losses {
    /// Each row with its view.
    rows: BTreeMap<Lost, Vec<(usize, Row)>>,
    /// The same rows by view, for lookup.
    stores: HashMap<usize, ViewStore>,
    /// The number that the last lost event would have had.
    pub last: Option<usize>,
    /// When a gap was last found: any number of missing events, of which nothing is known.
    pub gap: Option<Decimal>,
}

/// A lost event has no node in the graph, so it counts as an ancestor of every request.
fn outside_graph(layout: Layout) -> Layout {
    Layout { is_inherited: false, ..layout }
}

pub fn error(message: &str) -> EvalError {
    EvalError { span: Span::default(), message: message.into() }
}

impl Losses {
    pub fn add(&mut self, lost: Lost, rows: Vec<(usize, Row)>, views: &[View]) {
        if !rows.is_empty() {
            index(&mut self.stores, &rows, views);
            self.rows.entry(lost).or_default().extend(rows);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Removes the rows of an event that has arrived after all.
    pub fn remove(&mut self, lost: &Lost, views: &[View]) {
        if self.rows.remove(lost).is_some() {
            self.stores.clear();
            for rows in self.rows.values() {
                index(&mut self.stores, rows, views);
            }
        }
    }

    /// The rows that a reader of a view might have got.
    pub fn read(&self, view: usize, layout: Layout, wanted: &[Option<Value>], from: &GraphPosition) -> Vec<Row> {
        if self.gap.is_some() {
            let error = Some(error("a part of this session's history was lost"));
            return vec![Row { values: vec![None; layout.width() + 1], error }];
        }
        let Some(store) = self.stores.get(&view) else { return Vec::new() };
        let mut rows = store.read(outside_graph(layout), wanted, from, &mut |_| {});
        // With the serial number of a recorded row, this row could be mistaken for the recorded one.
        for serial in rows.iter_mut().filter_map(|row| row.values.last_mut()) {
            *serial = None;
        }
        rows
    }

    /// Whether the events that are missing may have used a limit up.
    pub(crate) fn may_have_spent(&self, limit: &Limit, now: Decimal) -> bool {
        self.gap.is_some_and(|found| limit.period.seconds().is_none_or(|seconds| now - found < seconds.into()))
    }
}

fn index(stores: &mut HashMap<usize, ViewStore>, rows: &[(usize, Row)], views: &[View]) {
    for (view, row) in rows {
        stores.entry(*view).or_default().insert(outside_graph(views[*view].layout), row.clone(), 0, 0);
    }
}
