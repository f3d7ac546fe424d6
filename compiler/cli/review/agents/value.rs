//! JSON, YAML and TOML as values that keep their types, their positions and the order of their keys.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Range;

use polc_formats::tree::{self, Node};

/// Values are compared without their positions.
#[derive(Clone)]
pub struct Value {
    pub data: Data,
    /// A scalar's bytes in the file. For a list or a map, bytes that start on its first line.
    pub range: Range<usize>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Data {
    /// Null, a boolean, a number or a time, as it is spelt, since parsers differ in what they make of a spelling.
    Literal(String),
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

impl Data {
    pub fn at(self, range: Range<usize>) -> Value {
        Value { data: self, range }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.data == other.data
    }
}

impl Eq for Value {}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        self.data.cmp(&other.data)
    }
}

impl Value {
    /// A map without entries.
    pub fn empty() -> Self {
        Data::Map(Vec::new()).at(0..0)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The entries of a map. Any other value has none.
    pub fn entries(&self) -> &[(String, Self)] {
        if let Data::Map(entries) = &self.data { entries } else { &[] }
    }

    /// The items of a list. Any other value has none.
    pub fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    /// The items of a list, or else the value itself.
    pub fn one_or_more(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { std::slice::from_ref(self) }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Data::Text(text) = &self.data { Some(text) } else { None }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Data::Literal(text) = &self.data { text.parse().ok() } else { None }
    }

    /// The value itself if it is a string, or the strings in a list.
    pub fn texts(&self) -> Vec<&str> {
        self.one_or_more().iter().filter_map(Self::as_text).collect()
    }

    pub fn is_map(&self) -> bool {
        matches!(self.data, Data::Map(_))
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.data, Data::Literal(_) | Data::Text(_))
    }

    /// Whether this is a list or a map with nothing in it.
    pub fn is_empty(&self) -> bool {
        !self.is_scalar() && self.entries().is_empty() && self.items().is_empty()
    }

    /// A map's entries for which `is_kept` holds.
    pub fn filtered(&self, is_kept: impl Fn(&str, &Self) -> bool) -> Self {
        let kept = self.entries().iter().filter(|(key, value)| is_kept(key, value));
        Data::Map(kept.cloned().collect()).at(self.range.clone())
    }

    /// Offers the value at a path of keys to `take`, which may edit it. It is removed if `take` says so, and then so is
    /// each map on the way that is left empty.
    pub fn take(&mut self, path: &[&str], take: &mut dyn FnMut(&mut Self) -> bool) -> bool {
        let Some((first, rest)) = path.split_first() else { return take(self) };
        let Data::Map(entries) = &mut self.data else { return false };
        let count = entries.len();
        entries.retain_mut(|(key, value)| key != first || !value.take(rest, take));
        count > 0 && entries.is_empty()
    }

    /// Removes each entry of a map for which `take` holds, and says whether the map is then empty.
    pub fn take_entries(&mut self, mut take: impl FnMut(&str, &mut Self) -> bool) -> bool {
        let Data::Map(entries) = &mut self.data else { return false };
        entries.retain_mut(|(key, value)| !take(key, value));
        entries.is_empty()
    }

    /// The same for the items of a list.
    pub fn take_items(&mut self, mut take: impl FnMut(&mut Self) -> bool) -> bool {
        let Data::List(items) = &mut self.data else { return false };
        items.retain_mut(|item| !take(item));
        items.is_empty()
    }

    fn for_each(&mut self, edit: &dyn Fn(&mut Self)) {
        edit(self);
        match &mut self.data {
            Data::List(items) => items.iter_mut().for_each(|item| item.for_each(edit)),
            Data::Map(entries) => entries.iter_mut().for_each(|(_, value)| value.for_each(edit)),
            Data::Literal(_) | Data::Text(_) => {}
        }
    }

    pub fn relocate(&mut self, moved: &dyn Fn(usize) -> usize) {
        self.for_each(&|value| value.range = moved(value.range.start)..moved(value.range.end));
    }

    /// The same value with the keys of each map in order.
    pub fn sorted(mut self) -> Self {
        self.for_each(&|value| {
            if let Data::Map(entries) = &mut value.data {
                entries.sort_by(|one, other| one.0.cmp(&other.0));
            }
        });
        self
    }

    /// The keys that lead to the first difference, and its bytes in each value that has it.
    pub fn first_difference<'v>(&'v self, new: &'v Self) -> (Vec<&'v str>, [Option<Range<usize>>; 2]) {
        let children = |value: &'v Self| -> BTreeMap<(usize, Option<&'v str>), &'v Self> {
            let entries = value.entries().iter().map(|(key, child)| ((0, Some(key.as_str())), child));
            entries.chain(value.items().iter().enumerate().map(|(index, item)| ((index, None), item))).collect()
        };
        let (before, after) = (children(self), children(new));
        let Some(key) = after.keys().chain(before.keys()).find(|key| before.get(*key) != after.get(*key)) else {
            return (Vec::new(), [self, new].map(|value| Some(value.range.clone())));
        };
        let (path, ranges) = match [before.get(key).copied(), after.get(key).copied()] {
            [Some(before), Some(after)] => before.first_difference(after),
            sides => (Vec::new(), sides.map(|side| side.map(|value| value.range.clone()))),
        };
        (key.1.into_iter().chain(path).collect(), ranges)
    }

    /// The tree that [`polc_formats::programs`] reads.
    pub fn to_node(&self) -> Node {
        let node = |value| Node { range: self.range.clone(), value };
        node(match &self.data {
            Data::Literal(text) if text == "null" => tree::Value::Null,
            Data::Literal(text) | Data::Text(text) => tree::Value::Text(text.clone()),
            Data::List(items) => tree::Value::List(items.iter().map(Self::to_node).collect()),
            Data::Map(entries) => {
                let entry = |(key, value): &(String, Self)| (node(tree::Value::Text(key.clone())), value.to_node());
                tree::Value::Map(entries.iter().map(entry).collect())
            }
        })
    }
}
