//! The variable order of the BDDs for a filter.

use std::collections::BTreeSet;

use polc_core::region::{Field, Set};

use crate::bdd::BitVector;
use crate::static_rules::StaticRules;

/// Where `struct seccomp_data` is among a BDD's variables.
#[derive(Clone, Copy)]
pub enum Data {
    /// The arguments one after another, each at this position.
    ByArgument([u16; 6]),
    /// The bits of the arguments interleaved, which keeps the BDD small for conditions that pair two arguments.
    ByBit,
}

impl Data {
    pub const ARCH: BitVector = BitVector::new(0, 32);
    pub const NUMBER: BitVector = Self::ARCH.then(32);
    pub(crate) const ARGUMENTS: BitVector = Self::NUMBER.then(6 * 64);
    pub(crate) const POINTER: BitVector = Self::ARGUMENTS.then(64);

    /// An argument that is tested under many masks comes late, so that its flags need not be remembered.
    pub(crate) fn suited_to(rules: &StaticRules) -> Self {
        let mut masks: [BTreeSet<u64>; 6] = Default::default();
        for atom in rules.grants.iter().chain(&rules.restrictions).flat_map(|part| part.region.atoms()) {
            if let (Field::Argument(index), Set::Masked(mask, _)) = (atom.field, &atom.set) {
                masks[usize::from(index)].insert(*mask);
            }
        }
        let rank = |index: usize| (masks[index].len(), index);
        Self::ByArgument(std::array::from_fn(|own| (0..6).filter(|other| rank(*other) < rank(own)).count() as u16))
    }

    pub fn argument(self, index: u16) -> BitVector {
        match self {
            Self::ByArgument(order) => BitVector::new(Self::ARGUMENTS.first + 64 * order[usize::from(index)], 64),
            Self::ByBit => BitVector { first: Self::ARGUMENTS.first + index, width: 64, stride: 6 },
        }
    }

    /// Both architectures are little-endian.
    pub fn word(self, offset: u32) -> Option<BitVector> {
        let long = match offset {
            0 => return Some(Self::NUMBER),
            4 => return Some(Self::ARCH),
            8 | 12 => Self::POINTER,
            16..64 if offset.is_multiple_of(4) => self.argument((offset as u16 - 16) / 8),
            _ => return None,
        };
        let skipped = if offset.is_multiple_of(8) { 32 } else { 0 };
        Some(BitVector { first: long.first + skipped * long.stride, width: 32, ..long })
    }
}
