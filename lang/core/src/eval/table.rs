//! Rows that are true or an error. A row that is false is simply absent.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use polc_syntax::source::Span;
use polc_syntax::value::{Kind, Value};

/// Why something could not be computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct EvalError {
    pub span: Span,
    pub message: Arc<str>,
}

/// The columns of a relation, or the variables of a condition.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Row {
    /// In a row with a fault, `None` may be any value.
    pub values: Vec<Option<Value>>,
    pub error: Option<EvalError>,
}

impl Row {
    pub fn of(values: impl IntoIterator<Item = Value>) -> Self {
        Self { values: values.into_iter().map(Some).collect(), error: None }
    }

    pub fn fail(&mut self, span: Span, error: impl std::fmt::Display) {
        self.error.get_or_insert_with(|| EvalError::new(span, error));
    }
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    rows: Vec<Row>,
    /// These two stay empty while there are few rows: hashing a large value costs more than comparing it.
    places: HashMap<Vec<Option<Value>>, usize>,
    columns: Vec<Column>,
}

const FEW: usize = 8;

/// The places of rows, by the kind of their value in one column and then by that value.
type Column = BTreeMap<Option<Kind>, HashMap<Option<Value>, Vec<usize>>>;

impl Table {
    /// Rows that are read once, and may repeat.
    pub fn unindexed(rows: Vec<Row>) -> Self {
        Self { rows, ..Self::default() }
    }

    /// A relation of one column.
    pub fn of_values(values: impl IntoIterator<Item = Value>) -> Arc<Self> {
        Arc::new(values.into_iter().map(|value| Row::of([value])).collect())
    }

    /// Whether that is news. Of two derivations of one row, the true one counts.
    pub fn insert(&mut self, row: Row) -> bool {
        let place = if self.places.is_empty() {
            self.rows.iter().position(|known| known.values == row.values)
        } else {
            self.places.get(&row.values).copied()
        };
        if let Some(place) = place {
            return row.error.is_none() && self.rows[place].error.take().is_some();
        }
        self.rows.push(row);
        if self.rows.len() > FEW {
            (self.places.len()..self.rows.len()).for_each(|place| self.index(place));
        }
        true
    }

    fn index(&mut self, place: usize) {
        let values = &self.rows[place].values;
        self.columns.resize_with(values.len(), BTreeMap::new);
        for (column, value) in self.columns.iter_mut().zip(values) {
            column.entry(value.as_ref().map(Value::kind)).or_default().entry(value.clone()).or_default().push(place);
        }
        self.places.insert(values.clone(), place);
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// At least the rows that are not false for these values: a value of another kind is an error, not a mismatch.
    pub fn candidates(&self, wanted: &[Option<Value>]) -> Vec<&Row> {
        let fitting = self.columns.iter().zip(wanted).filter(|(_, value)| value.is_some()).map(|(column, value)| {
            let kind = value.as_ref().map(Value::kind);
            let others = column.iter().filter(|(other, _)| **other != kind).flat_map(|(_, rows)| rows.values());
            others.chain(column.get(&kind).and_then(|rows| rows.get(value))).collect::<Vec<_>>()
        });
        let Some(fewest) = fitting.min_by_key(|groups| groups.iter().map(|rows| rows.len()).sum::<usize>()) else {
            return self.rows.iter().collect();
        };
        let mut places: Vec<usize> = fewest.into_iter().flatten().copied().collect();
        places.sort_unstable();
        places.into_iter().map(|place| &self.rows[place]).collect()
    }
}

impl FromIterator<Row> for Table {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let mut table = Self::default();
        for row in rows {
            table.insert(row);
        }
        table
    }
}

impl EvalError {
    pub fn new(span: Span, error: impl std::fmt::Display) -> Self {
        Self { span, message: error.to_string().into() }
    }
}
