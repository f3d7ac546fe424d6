//! The `seccomp` target.

use crate::job::{Emitted, Job};

pub fn emit(_job: &Job) -> Result<Emitted, String> {
    Err("the seccomp target is not written yet".into())
}
