//! The compilers that can be judged without the `polc` program or a kernel, and so quickly enough for mutation testing.

#![allow(clippy::unwrap_used)]

mod interpreter;
mod seccomp;
