//! Tests of `landlock`.
