//! What a polc policy means. Nothing here touches a file, the clock or the kernel.
//!
//! Text becomes a syntax tree, [`resolve()`] turns that into a [`policy::Policy`], and an [`eval::Session`] answers
//! requests with it; a [`monitor::Session`] gives the same answers in constant time. A [`region::Region`] is the set of requests that a rule matches; the decision and every analysis
//! use the same ones.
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
mod verb;

pub use resolve::{BUILT_IN_PARAMS, Resolution, ResolveError, resolve, resolve_text};
pub use scoped::ScopedPolicy;
