//! Puts a process under the artifacts that polc builds. This is the only crate with `unsafe` code.
//!
//! This crate is a part of the `polc` program and has no stable API of its own.
