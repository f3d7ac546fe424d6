//! Tests of `seccomp`.
