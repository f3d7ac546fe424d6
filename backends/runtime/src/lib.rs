//! Puts a process under the artifacts that polc builds. This is the only crate with `unsafe` code.
//!
//! This crate is a part of the `polc` program and has no stable API of its own.

#[cfg(target_os = "linux")]
mod kernel;
#[cfg(target_os = "linux")]
mod launch;
#[cfg(target_os = "linux")]
mod ruleset;

#[cfg(target_os = "linux")]
pub use launch::{Confinement, LaunchError, launch};
