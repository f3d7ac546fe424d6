//! The targets that polc compiles a policy for. Each is one module, which turns a [`Job`] into plain data and says what
//! became of every rule. Nothing here touches a file or the kernel.
//!
//! This crate is a part of the `polc` program and has no stable API of its own.

pub mod account;
pub mod approximation;
pub mod ascent;
pub mod build;
pub mod catalogue;
pub mod container_launcher;
pub mod coverage;
pub mod emitted;
pub mod enforcement;
pub mod export;
pub mod files;
pub mod gap_cause;
pub mod gate;
pub mod gvisor;
pub mod job;
pub mod json;
pub mod landlock;
pub mod launcher;
pub mod links;
pub mod monitor;
pub mod nftables;
pub mod oci;
pub mod open_gaps;
pub mod path_map;
pub mod seccomp;
pub mod shell;
pub mod statement;
pub mod subject;
pub mod tree;
pub mod waivers;
pub mod warning;
