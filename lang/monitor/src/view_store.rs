//! The stored rows of one materialised view.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use polc_core::eval::table::{EvalError, Row};
use polc_syntax::source::Span;
use polc_syntax::value::Value;

use super::ancestry::{Chain, GraphPosition};
use super::program::{Layout, Reduction};
use super::summary::{StoredRow, Summary, Window};
use super::typed_index::{Key, TypedIndex};

/// A key that is an error, or of another kind than the stored keys, is compared with this many keys before the lookup
/// gives up.
const MOST_SCANNED: usize = 256;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct ViewStore {
    cells: TypedIndex<Cell>,
    /// Set once an event could not be evaluated, and so might have given any row.
    poison: Option<(EvalError, usize)>,
}

#[derive(serde::Serialize, serde::Deserialize)]
enum Cell {
    Listed(TypedIndex<Cell>),
    Whole(Summary),
    /// For each agent, the summary of its events as it stood after each one that changed it.
    Chains(BTreeMap<Chain, Vec<(usize, Summary)>>),
    Distinct(Box<Distinct>),
    Window(Box<Window>),
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Distinct {
    counted: HashSet<Box<Key>>,
    total: Summary,
    /// Rows that are errors. A later event may still show one of them to be true.
    uncertain: IndexMap<Box<Key>, StoredRow>,
}

impl Cell {
    fn new(layout: Layout) -> Self {
        match layout.reduction {
            _ if layout.listed > 0 => Self::Listed(TypedIndex::default()),
            _ if layout.is_inherited => Self::Chains(BTreeMap::new()),
            Reduction::One | Reduction::Best(_) | Reduction::Total => Self::Whole(Summary::default()),
            Reduction::DistinctTotal => Self::Distinct(Box::default()),
            Reduction::Window(_) => Self::Window(Box::default()),
        }
    }

    /// Adds a row. `values` are the columns after the keys that lead to this cell.
    fn insert(&mut self, layout: Layout, values: &Key, error: Option<EvalError>, (event, chain): (usize, Chain)) {
        let stored_row = |error| StoredRow {
            row: Row { values: values[..layout.reduction.payload()].to_vec(), error },
            events: vec![event],
        };
        match self {
            Self::Listed(cells) => {
                let ((listed, rest), layout) = (values.split_at(layout.listed), Layout { listed: 0, ..layout });
                cells.cell(listed, || Self::new(layout)).insert(layout, rest, error, (event, chain));
            }
            Self::Whole(summary) => _ = summary.insert(layout.reduction, stored_row(error)),
            Self::Chains(chains) => {
                let versions = chains.entry(chain).or_default();
                let mut summary = versions.last().map(|(_, summary)| summary.clone()).unwrap_or_default();
                if summary.insert(layout.reduction, stored_row(error)) {
                    versions.pop_if(|(last, _)| *last == event);
                    versions.push((event, summary));
                }
            }
            Self::Distinct(distinct) if distinct.counted.contains(values) => {}
            Self::Distinct(distinct) if error.is_some() => {
                _ = distinct.uncertain.insert(values.into(), stored_row(error))
            }
            Self::Distinct(distinct) => {
                distinct.uncertain.swap_remove(values);
                distinct.counted.insert(values.into());
                distinct.total.insert(layout.reduction, stored_row(None));
            }
            Self::Window(window) => window.insert(stored_row(error)),
        }
    }

    fn read(&self, layout: Layout, wanted: &Key, from: &GraphPosition, found: &mut dyn FnMut(&Key, &StoredRow)) {
        match (self, layout.reduction) {
            (Self::Listed(cells), _) => {
                let (listed, rest) = wanted.split_at(layout.listed);
                cells.visit(listed, usize::MAX, |key, cell| {
                    cell.read(layout, rest, from, &mut |_, stored_row| found(key, stored_row))
                });
            }
            (Self::Whole(summary), _) => summary.0.iter().for_each(|stored_row| found(&[], stored_row)),
            (Self::Chains(chains), _) => {
                for (chain, versions) in chains {
                    let seen = versions.partition_point(|(event, _)| from.descends_from(*chain, *event));
                    let summary = versions[..seen].last().map_or(&[][..], |(_, summary)| &summary.0);
                    for stored_row in summary.iter() {
                        found(&[], stored_row);
                    }
                    if layout.reduction == Reduction::One
                        && summary.iter().any(|stored_row| stored_row.row.error.is_none())
                    {
                        break;
                    }
                }
            }
            (Self::Distinct(distinct), _) => {
                distinct
                    .total
                    .0
                    .iter()
                    .chain(distinct.uncertain.values().take(1))
                    .for_each(|stored_row| found(&[], stored_row));
            }
            (Self::Window(window), Reduction::Window(comparison)) => {
                for stored_row in window.read(comparison, &wanted[1]).iter() {
                    found(&[], stored_row);
                }
            }
            (Self::Window(_), _) => unreachable!("a cell is made for its layout"),
        }
    }
}

impl ViewStore {
    pub fn insert(&mut self, layout: Layout, row: Row, event: usize, chain: Chain) {
        let (key, rest) = row.values.split_at(layout.keys);
        self.cells.cell(key, || Cell::new(layout)).insert(layout, rest, row.error, (event, chain));
    }

    pub(crate) fn poison(&mut self, error: EvalError, event: usize) {
        self.poison.get_or_insert((error, event));
    }

    /// The rows for a reader's arguments. The events behind them are added to `evidence`.
    pub fn read(
        &self,
        layout: Layout,
        wanted: &Key,
        from: &GraphPosition,
        evidence: &mut impl FnMut(usize),
    ) -> Vec<Row> {
        let (mut rows, (key, rest)) = (Vec::new(), wanted.split_at(layout.keys));
        let is_complete = self.cells.visit(key, MOST_SCANNED, |key, cell| {
            cell.read(layout, rest, from, &mut |listed, StoredRow { row, events }| {
                let serial = [Some(Value::Number(rows.len().into()))];
                rows.push(Row { values: [key, listed, &row.values, &serial].concat(), error: row.error.clone() });
                events.iter().copied().for_each(&mut *evidence);
            });
        });
        let mut anything = Row { values: vec![None; layout.width() + 1], error: None };
        if let Some((error, event)) = &self.poison {
            anything.error = Some(error.clone());
            evidence(*event);
        }
        if !is_complete {
            anything.fail(
                Span::default(),
                "this is looked up by a value that is an error, or of another kind than those recorded",
            );
        }
        rows.extend(anything.error.is_some().then_some(anything));
        rows
    }
}
