//! The targets that polc compiles a policy for. Each is one module, which turns a [`Job`] into plain data and says what
//! became of every rule. Nothing here touches a file or the kernel.
//!
//! This crate is a part of the `polc` program and has no stable API of its own.

mod ascent;
pub mod build;
pub mod catalogue;
pub mod coverage;
pub mod export;
pub mod files;
mod gaps;
mod gvisor;
pub mod job;
pub mod landlock;
pub mod launcher;
pub mod ledger;
pub mod monitor;
mod nftables;
pub mod oci;
mod phrase;
pub mod seccomp;
mod standing;
pub mod tree;
pub mod verify;
mod waivers;
