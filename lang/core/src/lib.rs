//! What a polc policy means. Nothing here touches a file, the clock or the kernel.
//!
//! The syntax tree goes through [`resolve()`] and becomes the IR, a [`policy::Policy`]. An [`eval::Session`] is the
//! reference evaluator, which answers requests with the IR; `polc-monitor` gives the same answers at a constant cost. A
//! [`region::Region`] is the set of requests that a rule matches; the decision and every analysis use the same regions.
//!
//! This crate is a part of the `polc` program and has no stable API of its own.

pub mod document;
pub mod editing;
pub mod eval;
pub mod index;
pub mod linux;
pub mod logic;
pub mod pattern;
pub mod policy;
pub mod ranges;
pub mod region;
pub mod request;
pub mod resolve;
mod scoped;
pub mod secrets;
mod stdlib;
pub mod table;
mod verb;

pub use resolve::{BUILT_IN_PARAMS, Resolution, ResolveError, resolve, resolve_text};
pub use scoped::ScopedPolicy;
