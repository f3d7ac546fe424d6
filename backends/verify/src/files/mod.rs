//! Compares what an artifact allows on paths with the file statements.
//!
//! A pattern covers everything beneath what it matches, and so does a rule or a mount. Between the paths that either
//! side names, then, only a wildcard can change an answer. The named paths are the *nodes*, and are compared one by
//! one. With a tree, each match of a wildcard becomes a node; without one, what a wildcard can match beneath each node
//! is searched as a region. For rules that only add up it is searched with a tree as well, since such a rule holds for
//! files that are made later.

mod access;
mod comparison;
mod dfa;
mod expansion;
mod rules;
mod tree_view;
mod upper_bound;

pub use self::access::{FileAccess, Mechanism, PathRights};
pub use self::comparison::{compare, exactly, usual_alias};
pub use self::rules::Rules;
pub use self::tree_view::{FileKind, TreeView};
pub use self::upper_bound::{Baseline, OpenPaths, check_no_wider};
