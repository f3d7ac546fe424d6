//! A unification store (union-find): values that are only partly decided, some of which must be equal.

use std::collections::BTreeMap;

use polc_syntax::value::{Kind, Value};

/// An index into a [`UnificationStore`].
pub type Cell = usize;

/// Joining can tie a value to a part of itself.
const DEEPEST: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct UnificationStore(Vec<Content>);

#[derive(Clone)]
enum Content {
    Same(Cell),
    /// Anything, or anything of the kind of this value, which stands until another is chosen.
    Open(Option<Value>),
    Chosen(Value),
    Object(BTreeMap<String, Cell>),
    List(Vec<Cell>),
}

impl UnificationStore {
    fn add(&mut self, content: Content) -> Cell {
        self.0.push(content);
        self.0.len() - 1
    }

    pub fn blank(&mut self) -> Cell {
        self.add(Content::Open(None))
    }

    pub fn of(&mut self, value: &Value) -> Cell {
        self.add(Content::Chosen(value.clone()))
    }

    /// A value whose parts may be changed, other than those that `is_fixed` picks by their path.
    pub fn loose(&mut self, value: &Value, path: &mut Vec<String>, is_fixed: &impl Fn(&[String]) -> bool) -> Cell {
        let content = match value {
            Value::Object(fields) => {
                let mut field = |(name, value): (&String, &Value)| {
                    path.push(name.clone());
                    let cell = self.loose(value, path, is_fixed);
                    path.pop();
                    (name.clone(), cell)
                };
                Content::Object(fields.iter().map(&mut field).collect())
            }
            _ if is_fixed(path) => Content::Chosen(value.clone()),
            _ => Content::Open(Some(value.clone())),
        };
        self.add(content)
    }

    pub fn root(&self, mut cell: Cell) -> Cell {
        while let Content::Same(other) = self.0[cell] {
            cell = other;
        }
        cell
    }

    pub fn is_open(&self, cell: Cell) -> bool {
        matches!(self.0[self.root(cell)], Content::Open(_))
    }

    /// Its value so far, if it has one that is not made of cells.
    pub fn leaf(&self, cell: Cell) -> Option<Value> {
        match &self.0[self.root(cell)] {
            Content::Open(value) => value.clone(),
            Content::Chosen(value) => Some(value.clone()),
            _ => None,
        }
    }

    pub fn set(&mut self, cell: Cell, value: Value) {
        let root = self.root(cell);
        self.0[root] = Content::Chosen(value);
    }

    /// The kind that an open cell has to keep.
    pub fn kind(&self, cell: Cell) -> Option<Kind> {
        self.leaf(cell).map(|value| value.kind())
    }

    /// Whether no two corresponding cells have different values chosen.
    pub fn agree(&self, these: &[Cell], those: &[Cell]) -> bool {
        let chosen = |cell: &Cell| self.leaf(*cell).filter(|_| !self.is_open(*cell));
        these
            .iter()
            .zip(those)
            .all(|(this, that)| chosen(this).zip(chosen(that)).is_none_or(|(this, that)| this == that))
    }

    /// Unifies two cells. If they conflict, the first wins, and the replay tells whether the result is usable.
    pub fn join(&mut self, one: Cell, other: Cell) {
        let (one, other) = (self.root(one), self.root(other));
        let rank = |cell: Cell| match &self.0[cell] {
            Content::Open(value) => usize::from(value.is_some()),
            _ => 2,
        };
        let (kept, dropped) = if rank(one) >= rank(other) { (one, other) } else { (other, one) };
        if kept == dropped {
            return;
        }
        match std::mem::replace(&mut self.0[dropped], Content::Same(kept)) {
            Content::Object(fields) => fields.into_iter().for_each(|(name, cell)| {
                let own = self.part(kept, &Value::text(&name));
                self.join(own, cell);
            }),
            Content::List(items) => items.into_iter().for_each(|item| self.push(kept, item)),
            _ => {}
        }
    }

    /// A field, or an item. Every index means the first.
    pub fn part(&mut self, whole: Cell, key: &Value) -> Cell {
        let (whole, new) = (self.root(whole), self.blank());
        match (&mut self.0[whole], key) {
            (Content::Object(fields), Value::Text(name)) => return *fields.entry(name.to_string()).or_insert(new),
            (Content::List(items), Value::Number(_)) => return items[0],
            (Content::Chosen(value), _) => {
                let part = polc_core::eval::operations::index(value, key).ok();
                return part.map_or(new, |part| self.of(&part));
            }
            (open @ Content::Open(_), Value::Text(name)) => {
                *open = Content::Object(BTreeMap::from([(name.to_string(), new)]))
            }
            _ => self.push(whole, new),
        }
        new
    }

    pub fn push(&mut self, list: Cell, item: Cell) {
        let list = self.root(list);
        match &mut self.0[list] {
            Content::List(items) => items.push(item),
            open @ Content::Open(_) => *open = Content::List(vec![item]),
            _ => {}
        }
    }

    pub fn value(&self, cell: Cell) -> Value {
        self.value_within(cell, DEEPEST, "a")
    }

    fn value_within(&self, cell: Cell, depth: usize, usual: &str) -> Value {
        match &self.0[self.root(cell)] {
            Content::Object(fields) if depth > 0 => {
                let field = |(name, cell): (&String, &Cell)| (name.clone(), self.value_within(*cell, depth - 1, usual));
                Value::Object(fields.iter().map(field).collect::<BTreeMap<_, _>>().into())
            }
            Content::List(items) if depth > 0 => {
                let item = |(index, cell): (usize, &Cell)| self.value_within(*cell, depth - 1, &format!("a{index}"));
                Value::List(items.iter().enumerate().map(item).collect())
            }
            _ => self.leaf(cell).unwrap_or_else(|| Value::text(usual)),
        }
    }
}
