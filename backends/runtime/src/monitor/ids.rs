//! The ids that a host gave the events of a session. They are most of what a long session holds, so they lie end to end.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Ids {
    /// How many events came before those in `ends`.
    skipped: usize,
    /// Those of the skipped events that can still be named.
    carried: BTreeMap<String, usize>,
    #[serde(skip)]
    text: String,
    #[serde(skip)]
    ends: Vec<usize>,
    /// Places in `ends`.
    #[serde(skip)]
    places: HashTable<usize>,
    #[serde(skip)]
    hasher: RandomState,
}

fn id_at<'a>(text: &'a str, ends: &[usize], place: usize) -> &'a str {
    &text[place.checked_sub(1).map_or(0, |before| ends[before])..ends[place]]
}

impl Ids {
    /// Ids the next event.
    pub fn push(&mut self, id: Option<&str>) {
        let Self { text, ends, places, hasher, .. } = self;
        text.push_str(id.unwrap_or_default());
        ends.push(text.len());
        if let Some(id) = id {
            let hash = |place: &usize| hasher.hash_one(id_at(text, ends, *place));
            places.entry(hasher.hash_one(id), |place| id_at(text, ends, *place) == id, hash).insert(ends.len() - 1);
        }
    }

    pub fn number(&self, id: &str) -> Option<usize> {
        let place = self.places.find(self.hasher.hash_one(id), |place| id_at(&self.text, &self.ends, *place) == id);
        place.map(|place| self.skipped + place).or_else(|| self.carried.get(id).copied())
    }

    /// An event without an id is named by its place in the session, from 1.
    pub fn name(&self, number: usize) -> String {
        let id = number.checked_sub(self.skipped).map(|place| id_at(&self.text, &self.ends, place));
        let carried = || self.carried.iter().find(|(_, its)| **its == number).map(|(id, _)| &**id);
        id.or_else(carried).filter(|id| !id.is_empty()).map_or_else(|| format!("#{}", number + 1), str::to_owned)
    }

    /// Forgets the ids of all events but some.
    pub fn forget(&mut self, is_kept: impl Fn(usize) -> bool) {
        let (next, mut carried) = (self.skipped + self.ends.len(), std::mem::take(&mut self.carried));
        carried.retain(|_, number| is_kept(*number));
        carried
            .extend((self.skipped..next).filter(|number| is_kept(*number)).map(|number| (self.name(number), number)));
        *self = Self { skipped: next, carried, ..Self::default() };
    }
}
