//! Typed indexes into the lists of a [`Policy`](super::Policy). One kind cannot be used for another's list.

use std::sync::atomic::{AtomicU64, Ordering};

/// A list that only the id `I` can index.
pub type IdVec<I, T> = typed_index_collections::TiVec<I, T>;
/// A borrowed [`IdVec`].
pub(crate) type IdSlice<I, T> = typed_index_collections::TiSlice<I, T>;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(usize);

        impl $name {
            /// Its position in the list, from 0.
            pub fn index(self) -> usize {
                self.0
            }
        }

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    )+};
}

ids! {
    /// An `allow`, `ask` or `deny` statement.
    RuleId,
    /// A `limit` statement.
    LimitId,
    /// A `label` statement.
    LabelId,
    /// A `tool` declaration.
    ToolId,
    /// A `task` block.
    TaskId,
    /// A relation that `rule` and `fact` statements define.
    RelationId,
    /// An `approval` block.
    ApprovalId,
}

/// A number that no earlier call in this process has returned.
pub(crate) fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
