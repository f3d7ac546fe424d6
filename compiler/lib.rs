//! polc: a compiler and verifier for the sandbox policies of AI agents.

pub mod formats;
