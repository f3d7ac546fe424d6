//! A map from values, in which a key of another kind is an error and not a miss. So keys are partitioned by their
//! kinds.

use indexmap::IndexMap;
use polc_syntax::value::{Kind, Value};

/// `None` stands for a value that could not be computed, and might be any.
pub type Key = [Option<Value>];

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct TypedIndex<T>(Vec<Partition<T>>);

#[derive(serde::Serialize, serde::Deserialize)]
struct Partition<T> {
    kinds: Vec<Option<Kind>>,
    cells: IndexMap<Box<Key>, T>,
}

impl<T> Default for TypedIndex<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> TypedIndex<T> {
    pub fn cell(&mut self, key: &Key, new: impl FnOnce() -> T) -> &mut T {
        let kinds = || key.iter().map(|value| value.as_ref().map(Value::kind));
        let index =
            self.0.iter().position(|partition| partition.kinds.iter().copied().eq(kinds())).unwrap_or_else(|| {
                self.0.reserve_exact(1);
                self.0.push(Partition { kinds: kinds().collect(), cells: IndexMap::new() });
                self.0.len() - 1
            });
        self.0[index].cells.entry(key.into()).or_insert_with(new)
    }

    /// Visits the cells whose keys may equal `wanted`, scanning at most `most` keys of each partition. Returns whether
    /// it saw them all.
    pub fn visit(&self, wanted: &Key, most: usize, mut visit: impl FnMut(&Key, &T)) -> bool {
        let mut is_complete = true;
        for Partition { kinds, cells } in &self.0 {
            // For each column, the value that the key must have, or `None` if several values fit.
            let pattern = || {
                kinds.iter().zip(wanted).map(|(kind, value)| match (kind, value) {
                    (None, _) => Some(None),
                    (Some(kind), Some(value)) if value.kind() == *kind => Some(Some(value.clone())),
                    (Some(_), _) => None,
                })
            };
            if let Some(key) = pattern().collect::<Option<Box<Key>>>() {
                if let Some((key, cell)) = cells.get_key_value(&key) {
                    visit(key, cell);
                }
                continue;
            }
            let fits =
                |key: &Key| pattern().zip(key).all(|(wanted, found)| wanted.is_none_or(|wanted| wanted == *found));
            for (key, cell) in cells.iter().take(most).filter(|(key, _)| fits(key)) {
                visit(key, cell);
            }
            is_complete &= cells.len() <= most;
        }
        is_complete
    }
}
