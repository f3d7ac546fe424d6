//! Finds the targets that may overlap another, by the literal text that all their matches share.

use std::collections::BTreeMap;

use crate::pattern::host::Hosts;
use crate::pattern::path;
use crate::policy::{Endpoint, Reading, Target, Things};
use crate::ranges::Ranges;
use crate::region::Field;

/// Two targets overlap only if a key of one starts with a key of the other.
pub struct Index<T>(BTreeMap<Vec<u8>, Vec<T>>);

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy + Ord> Index<T> {
    pub fn insert(&mut self, target: &Target, item: T) {
        keys(target, false).into_iter().for_each(|key| self.0.entry(key).or_default().push(item));
    }

    /// For a target that also stands for all connections to its hosts.
    pub fn insert_whole(&mut self, target: &Target, item: T) {
        keys(target, true).into_iter().for_each(|key| self.0.entry(key).or_default().push(item));
    }

    /// In order. Without a target, that is all of them.
    pub fn near(&self, target: Option<&Target>, is_whole: bool) -> Vec<T> {
        let mut found = Vec::new();
        for key in target.map_or_else(|| vec![Vec::new()], |target| keys(target, is_whole)) {
            let shorter = (0..key.len()).filter_map(|length| self.0.get(&key[..length]));
            let longer = self.0.range(key.clone()..).take_while(|(other, _)| other.starts_with(&key));
            found.extend(shorter.chain(longer.map(|(_, items)| items)).flatten());
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

fn keys(target: &Target, is_whole: bool) -> Vec<Vec<u8>> {
    match &target.things {
        Things::Paths(globs) => globs.iter().map(|glob| format!("{}/", path::subject(glob.base())).into()).collect(),
        Things::Endpoint(endpoint) => endpoint_keys(endpoint, is_whole),
        Things::Numbers(_, numbers) if numbers.iter().count() <= 4 => range_keys(numbers),
        Things::Texts(Field::Name, names) if names.as_literal().is_some() => {
            vec![(names.literal_prefix() + "\0").into()]
        }
        // A restriction on commands sees past wrappers, so it has no prefix and is near every grant, as it must be.
        Things::Texts(_, texts) => vec![texts.literal_prefix().into()],
        Things::Numbers(..) => vec![Vec::new()],
    }
}

fn endpoint_keys(endpoint: &Endpoint, is_whole: bool) -> Vec<Vec<u8>> {
    const NAMED: u8 = b'n';
    match &endpoint.hosts {
        Hosts::Any | Hosts::Localhost => vec![Vec::new()],
        Hosts::Names(names) => {
            let mut key: Vec<u8> = [NAMED].into_iter().chain(names.literal_suffix().bytes().rev()).collect();
            if names.as_literal().is_some() {
                key.push(0);
                key.extend(
                    endpoint.paths.iter().filter(|_| !is_whole).flat_map(|paths| paths.literal_prefix().into_bytes()),
                );
            }
            vec![key]
        }
        // Unless it is a grant, a range covers the names that resolve into it.
        Hosts::Addresses(addresses) => {
            range_keys(addresses).into_iter().chain((endpoint.reading != Reading::Grant).then(|| vec![NAMED])).collect()
        }
    }
}

/// The leading hex digits that each range's numbers share.
fn range_keys(numbers: &Ranges) -> Vec<Vec<u8>> {
    let key =
        |(first, last): (u128, u128)| format!("#{first:032x}")[..=(first ^ last).leading_zeros() as usize / 4].into();
    numbers.iter().map(key).collect()
}
