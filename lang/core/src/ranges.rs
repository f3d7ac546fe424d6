//! Sets of numbers: ports, addresses, characters, syscalls.

/// Inclusive ranges, kept sorted, disjoint and non-adjacent, so that equal sets compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Ranges(Vec<(u128, u128)>);

impl Ranges {
    pub fn between(first: u128, last: u128) -> Self {
        Self(if first <= last { vec![(first, last)] } else { Vec::new() })
    }

    pub fn one(number: u128) -> Self {
        Self::between(number, number)
    }

    pub fn all() -> Self {
        Self::between(0, u128::MAX)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u128, u128)> + '_ {
        self.0.iter().copied()
    }

    pub fn numbers(&self) -> impl Iterator<Item = u128> + '_ {
        self.iter().flat_map(|(first, last)| first..=last)
    }

    pub fn contains(&self, number: u128) -> bool {
        self.covers(number, number) == Some(true)
    }

    /// Whether the set holds all of `first..=last` or none of it; `None` if it holds a part.
    pub fn covers(&self, first: u128, last: u128) -> Option<bool> {
        match self.0.get(self.0.partition_point(|(_, end)| *end < first)) {
            Some(&(start, end)) if start <= first && last <= end => Some(true),
            Some(&(start, _)) if start <= last => None,
            _ => Some(false),
        }
    }

    /// The numbers at which membership changes.
    pub fn boundaries(&self) -> impl Iterator<Item = u128> + '_ {
        self.iter().flat_map(|(first, last)| [Some(first), last.checked_add(1)]).flatten()
    }

    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.without(&other.complement())
    }

    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        self.complement().union(other).complement()
    }

    #[must_use]
    pub fn complement(&self) -> Self {
        let mut gaps = Vec::new();
        let mut next = Some(0);
        for (first, last) in self.iter() {
            gaps.extend(next.filter(|next| *next < first).map(|next| (next, first - 1)));
            next = last.checked_add(1);
        }
        gaps.extend(next.map(|next| (next, u128::MAX)));
        Self(gaps)
    }
}

impl FromIterator<(u128, u128)> for Ranges {
    fn from_iter<I: IntoIterator<Item = (u128, u128)>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|(first, last)| first <= last).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self(ranges)
    }
}

impl FromIterator<Ranges> for Ranges {
    fn from_iter<I: IntoIterator<Item = Ranges>>(sets: I) -> Self {
        sets.into_iter().flat_map(|set| set.0).collect()
    }
}

/// Cuts `first..=last` at the given boundaries.
pub fn cut(first: u128, last: u128, boundaries: impl IntoIterator<Item = u128>) -> Vec<(u128, u128)> {
    let mut starts: Vec<u128> =
        boundaries.into_iter().filter(|at| (first..=last).contains(at)).chain([first]).collect();
    starts.sort_unstable();
    starts.dedup();
    let ends = starts.iter().skip(1).map(|next| next - 1).chain([last]);
    starts.iter().copied().zip(ends).collect()
}
