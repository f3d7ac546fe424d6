//! The `landlock` target.

use crate::job::{Emitted, Job};

pub fn emit(_job: &Job) -> Result<Emitted, String> {
    Err("the landlock target is not written yet".into())
}
