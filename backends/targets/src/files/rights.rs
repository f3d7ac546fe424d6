//! Sets of file verbs.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use polc_core::policy::Verb;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Rights(u8);

impl Rights {
    pub const NONE: Self = Self(0);
    pub const READABLE: Self = Self(0b1);
    /// Reading, writing and deleting.
    pub const WRITABLE: Self = Self(0b111);

    pub fn has(self, verb: Verb) -> bool {
        self.meets(verb.into())
    }

    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn verbs(self) -> impl Iterator<Item = Verb> {
        Verb::FILES.into_iter().filter(move |verb| self.has(*verb))
    }
}

/// A verb that is not about files makes the empty set.
impl From<Verb> for Rights {
    fn from(verb: Verb) -> Self {
        Self(Verb::FILES.iter().position(|file_verb| *file_verb == verb).map_or(0, |index| 1 << index))
    }
}

impl FromIterator<Verb> for Rights {
    fn from_iter<I: IntoIterator<Item = Verb>>(verbs: I) -> Self {
        verbs.into_iter().fold(Self::NONE, |rights, verb| rights | verb.into())
    }
}

impl BitOr for Rights {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Rights {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Rights {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Rights {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl fmt::Debug for Rights {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.verbs()).finish()
    }
}
