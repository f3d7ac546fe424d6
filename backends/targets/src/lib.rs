//! The targets that polc compiles a policy for. Each is one module, which turns a [`Job`] into plain data and says what
//! became of every rule. Nothing here touches a file or the kernel.
//!
//! This crate is a part of the `polc` program and has no stable API of its own.

pub mod ascent;
pub mod build;
pub mod catalogue;
pub mod coverage;
pub mod export;
pub mod files;
pub mod gaps;
pub mod gvisor;
pub mod job;
pub mod landlock;
pub mod launcher;
pub mod ledger;
pub mod monitor;
pub mod nftables;
pub mod oci;
pub mod phrase;
pub mod seccomp;
pub mod standing;
pub mod tree;
pub mod waivers;
