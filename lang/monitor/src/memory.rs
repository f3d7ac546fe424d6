//! What a session keeps for one view.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use polc_core::eval::table::{EvalError, Row};
use polc_syntax::source::Span;
use polc_syntax::value::Value;

use super::ancestry::{Chain, Standpoint};
use super::program::{Keep, Layout};
use super::summary::{Kept, Summary, Window};
use super::typed_index::{Key, TypedIndex};

/// A key that is an error, or of another kind than those stored, is held against this many before the lookup gives up.
const MOST_SCANNED: usize = 256;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Memory {
    cells: TypedIndex<Cell>,
    /// Set once an event could not be evaluated, and so might have given any row.
    doubt: Option<(EvalError, usize)>,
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
    /// A later event may still show one of these to be true.
    doubtful: IndexMap<Box<Key>, Kept>,
}

impl Cell {
    fn new(layout: Layout) -> Self {
        match layout.keep {
            _ if layout.listed > 0 => Self::Listed(TypedIndex::default()),
            _ if layout.is_inherited => Self::Chains(BTreeMap::new()),
            Keep::One | Keep::Best(_) | Keep::Total => Self::Whole(Summary::default()),
            Keep::DistinctTotal => Self::Distinct(Box::default()),
            Keep::Window(_) => Self::Window(Box::default()),
        }
    }

    /// `values` are what follows the keys that lead here.
    fn absorb(&mut self, layout: Layout, values: &Key, fault: Option<EvalError>, (event, chain): (usize, Chain)) {
        let kept = |fault| Kept {
            row: Row { values: values[..layout.keep.payload()].to_vec(), error: fault },
            events: vec![event],
        };
        match self {
            Self::Listed(cells) => {
                let ((listed, rest), layout) = (values.split_at(layout.listed), Layout { listed: 0, ..layout });
                cells.cell(listed, || Self::new(layout)).absorb(layout, rest, fault, (event, chain));
            }
            Self::Whole(summary) => _ = summary.absorb(layout.keep, kept(fault)),
            Self::Chains(chains) => {
                let versions = chains.entry(chain).or_default();
                let mut summary = versions.last().map(|(_, summary)| summary.clone()).unwrap_or_default();
                if summary.absorb(layout.keep, kept(fault)) {
                    versions.pop_if(|(last, _)| *last == event);
                    versions.push((event, summary));
                }
            }
            Self::Distinct(distinct) if distinct.counted.contains(values) => {}
            Self::Distinct(distinct) if fault.is_some() => _ = distinct.doubtful.insert(values.into(), kept(fault)),
            Self::Distinct(distinct) => {
                distinct.doubtful.swap_remove(values);
                distinct.counted.insert(values.into());
                distinct.total.absorb(layout.keep, kept(None));
            }
            Self::Window(window) => window.absorb(kept(fault)),
        }
    }

    fn read(&self, layout: Layout, wanted: &Key, from: &Standpoint, found: &mut dyn FnMut(&Key, &Kept)) {
        match (self, layout.keep) {
            (Self::Listed(cells), _) => {
                let (listed, rest) = wanted.split_at(layout.listed);
                cells.visit(listed, usize::MAX, |key, cell| {
                    cell.read(layout, rest, from, &mut |_, kept| found(key, kept))
                });
            }
            (Self::Whole(summary), _) => summary.0.iter().for_each(|kept| found(&[], kept)),
            (Self::Chains(chains), _) => {
                for (chain, versions) in chains {
                    let seen = versions.partition_point(|(event, _)| from.descends_from(*chain, *event));
                    let summary = versions[..seen].last().map_or(&[][..], |(_, summary)| &summary.0);
                    summary.iter().for_each(|kept| found(&[], kept));
                    if layout.keep == Keep::One && summary.iter().any(|kept| kept.row.error.is_none()) {
                        break;
                    }
                }
            }
            (Self::Distinct(distinct), _) => {
                distinct.total.0.iter().chain(distinct.doubtful.values().take(1)).for_each(|kept| found(&[], kept));
            }
            (Self::Window(window), Keep::Window(comparison)) => {
                window.read(comparison, &wanted[1]).iter().for_each(|kept| found(&[], kept));
            }
            (Self::Window(_), _) => unreachable!("a cell is made for its layout"),
        }
    }
}

impl Memory {
    pub fn absorb(&mut self, layout: Layout, row: Row, event: usize, chain: Chain) {
        let (key, rest) = row.values.split_at(layout.keys);
        self.cells.cell(key, || Cell::new(layout)).absorb(layout, rest, row.error, (event, chain));
    }

    pub fn doubt(&mut self, fault: EvalError, event: usize) {
        self.doubt.get_or_insert((fault, event));
    }

    /// The rows for a reader's arguments. The events behind them are added to `evidence`.
    pub fn read(&self, layout: Layout, wanted: &Key, from: &Standpoint, evidence: &mut impl FnMut(usize)) -> Vec<Row> {
        let (mut rows, (key, rest)) = (Vec::new(), wanted.split_at(layout.keys));
        let is_complete = self.cells.visit(key, MOST_SCANNED, |key, cell| {
            cell.read(layout, rest, from, &mut |listed, Kept { row, events }| {
                let serial = [Some(Value::Number(rows.len().into()))];
                rows.push(Row { values: [key, listed, &row.values, &serial].concat(), error: row.error.clone() });
                events.iter().copied().for_each(&mut *evidence);
            });
        });
        let mut anything = Row { values: vec![None; layout.width() + 1], error: None };
        if let Some((fault, event)) = &self.doubt {
            anything.error = Some(fault.clone());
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
