//! Tables of three-valued rows. A row is true or an error; a row that is false is absent.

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

impl EvalError {
    pub fn new(span: Span, error: impl std::fmt::Display) -> Self {
        Self { span, message: error.to_string().into() }
    }
}

/// The columns of a relation, or the variables of a condition.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Row {
    /// In a row with an error, `None` may be any value.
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
    row_indexes: HashMap<Vec<Option<Value>>, usize>,
    columns: Vec<Column>,
}

const FEW: usize = 8;

/// A hash index on one column: the indexes of rows, by the kind of their value and then by that value.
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

    /// Adds a row, and returns whether the table changed. Of two derivations of one row, the true one counts.
    pub fn insert(&mut self, row: Row) -> bool {
        let index = if self.row_indexes.is_empty() {
            self.rows.iter().position(|known| known.values == row.values)
        } else {
            self.row_indexes.get(&row.values).copied()
        };
        if let Some(index) = index {
            return row.error.is_none() && self.rows[index].error.take().is_some();
        }
        self.rows.push(row);
        if self.rows.len() > FEW {
            for index in self.row_indexes.len()..self.rows.len() {
                self.index(index);
            }
        }
        true
    }

    fn index(&mut self, index: usize) {
        let values = &self.rows[index].values;
        self.columns.resize_with(values.len(), BTreeMap::new);
        for (column, value) in self.columns.iter_mut().zip(values) {
            column.entry(value.as_ref().map(Value::kind)).or_default().entry(value.clone()).or_default().push(index);
        }
        self.row_indexes.insert(values.clone(), index);
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// A superset of the rows that are not false for these values. A value of another kind is an error, not a mismatch.
    pub fn candidates(&self, wanted: &[Option<Value>]) -> Vec<&Row> {
        let fitting = self.columns.iter().zip(wanted).filter(|(_, value)| value.is_some()).map(|(column, value)| {
            let kind = value.as_ref().map(Value::kind);
            let others = column.iter().filter(|(other, _)| **other != kind).flat_map(|(_, rows)| rows.values());
            others.chain(column.get(&kind).and_then(|rows| rows.get(value))).collect::<Vec<_>>()
        });
        let Some(fewest) = fitting.min_by_key(|groups| groups.iter().map(|rows| rows.len()).sum::<usize>()) else {
            return self.rows.iter().collect();
        };
        let mut row_indexes: Vec<usize> = fewest.into_iter().flatten().copied().collect();
        row_indexes.sort_unstable();
        row_indexes.into_iter().map(|index| &self.rows[index]).collect()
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
