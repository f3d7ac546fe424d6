//! The targets that polc compiles a policy for. Each is one module, which turns a [`job::Job`] into an
//! [`emitted::Emitted`]: artifacts as plain data, and a coverage entry for every statement. Nothing here touches a file
//! or the kernel.
//!
//! [`catalogue`] lists the targets, and [`build`] runs them. Most start from the policy's static under-approximation in
//! [`approximation`], and those for files from a [`files::Layout`]. Each target keeps its file format in files apart
//! from its lowering, since the verifier shares the formats and nothing else.
//!
//! This crate is a part of the `polc` program and has no stable API of its own.

pub mod account;
pub mod approximation;
pub mod ascent;
pub mod build;
pub mod catalogue;
pub mod container_launcher;
pub mod coverage;
mod emitted;
pub mod enforcement;
pub mod export;
pub mod files;
mod gap_cause;
pub mod gate;
pub mod gvisor;
pub mod job;
mod json;
pub mod landlock;
pub mod launcher;
pub mod links;
pub mod monitor;
pub mod nftables;
pub mod oci;
mod open_gaps;
pub mod path_map;
pub mod seccomp;
mod shell;
mod statement;
pub mod subject;
pub mod tree;
pub mod waivers;
pub mod warning;
