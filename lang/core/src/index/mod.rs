//! A prefix index on patterns. It finds the patterns that may overlap another, by the literal text that all their
//! matches share.

mod arguments;
mod trie;

pub use self::arguments::ArgumentIndex;
use self::trie::Trie;
use crate::pattern::host::Hosts;
use crate::pattern::path;
use crate::policy::{Endpoint, Interpretation, Pattern, PatternKind, Verb};
use crate::ranges::Ranges;
use crate::region::{Field, Point};

/// Two patterns overlap only if a key of one starts with a key of the other.
pub struct Index<T>(Trie<T>);

const NAMED: u8 = b'n';

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(Trie::default())
    }
}

impl<T: Copy + Ord> Index<T> {
    /// Stores an item under the pattern's keys for the requests of this verb.
    pub fn insert(&mut self, pattern: &Pattern, verb: Verb, item: T) {
        for key in keys(pattern, verb).iter() {
            self.add(key, item);
        }
    }

    pub fn add(&mut self, key: &[u8], item: T) {
        self.0.insert(key, item);
    }

    /// Adds the items whose key is a prefix of this key, in no order.
    pub fn before(&self, key: &[u8], found: &mut Vec<T>) {
        self.0.collect(key, false, found);
    }

    /// Adds a superset of the items whose patterns match a request, in no order.
    pub fn at(&self, point: &Point, found: &mut Vec<T>) {
        if self.0.is_empty() {
            return;
        }
        let text = |field, end: &str| point.text(field).map(|text| [text, end].concat().into_bytes());
        let path = point.text(Field::UrlPath).unwrap_or_default().bytes();
        let host = point
            .text(Field::Host)
            .map(|host| [NAMED].into_iter().chain(host.bytes().rev()).chain([0]).chain(path).collect());
        let numbers = [Field::Address, Field::Port, Field::Syscall, Field::Capability].into_iter();
        let number =
            numbers.filter_map(|field| point.number(field)).map(|number| format!("#{number:032x}").into()).next();
        for key in
            [text(Field::Path, "/"), text(Field::Name, "\0"), text(Field::Command, ""), host, number].iter().flatten()
        {
            self.before(key, found);
        }
    }

    /// Every item, in order.
    pub fn all(&self) -> Vec<T> {
        self.near_keys(&[Vec::new()])
    }

    /// The items that may overlap the pattern, in order. Without a pattern, every item.
    pub fn near(&self, pattern: Option<&Pattern>, verb: Verb) -> Vec<T> {
        pattern.map_or_else(|| self.all(), |pattern| self.near_keys(&keys(pattern, verb)))
    }

    pub fn near_keys(&self, keys: &[Vec<u8>]) -> Vec<T> {
        let mut found = Vec::new();
        for key in keys.iter() {
            self.0.collect(key, true, &mut found);
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

pub fn keys(pattern: &Pattern, verb: Verb) -> Vec<Vec<u8>> {
    match &pattern.kind {
        PatternKind::Paths(globs) => {
            globs.iter().map(|glob| [path::subject(glob.base()), "/"].concat().into()).collect()
        }
        PatternKind::Endpoint(endpoint) => endpoint_keys(endpoint, verb),
        PatternKind::Numbers(_, numbers) if numbers.iter().count() <= 4 => range_keys(numbers),
        PatternKind::Texts(Field::Name, names) if names.is_literal() => {
            vec![(names.literal_prefix() + "\0").into()]
        }
        // A restriction on commands sees past wrappers, so it has no prefix and is near every grant, as it must be.
        PatternKind::Texts(_, texts) => vec![texts.literal_prefix().into()],
        PatternKind::Numbers(..) => vec![Vec::new()],
    }
}

fn endpoint_keys(endpoint: &Endpoint, verb: Verb) -> Vec<Vec<u8>> {
    match &endpoint.hosts {
        Hosts::Any | Hosts::Localhost => vec![Vec::new()],
        Hosts::Names(names) => {
            let mut key: Vec<u8> = [NAMED].into_iter().chain(names.literal_suffix().bytes().rev()).collect();
            if names.is_literal() {
                key.push(0);
                // A raw connection could carry a request for any path.
                let paths = endpoint.paths.iter().filter(|_| verb == Verb::Http);
                let mut prefix = paths.map(|paths| paths.literal_prefix()).collect::<String>().into_bytes();
                if let Some(separators) = &endpoint.separators {
                    let other = separators.readings.literal_prefix();
                    prefix.truncate(prefix.iter().zip(other.as_bytes()).take_while(|(a, b)| a == b).count());
                }
                key.extend(prefix);
            }
            vec![key]
        }
        // Unless it is a grant, a range covers the names that resolve into it.
        Hosts::Addresses(addresses) => range_keys(addresses)
            .into_iter()
            .chain((endpoint.interpretation != Interpretation::Grant).then(|| vec![NAMED]))
            .collect(),
    }
}

/// The leading hex digits that each range's numbers share.
fn range_keys(numbers: &Ranges) -> Vec<Vec<u8>> {
    let key =
        |(first, last): (u128, u128)| format!("#{first:032x}")[..=(first ^ last).leading_zeros() as usize / 4].into();
    numbers.iter().map(key).collect()
}
