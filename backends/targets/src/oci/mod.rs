//! The `oci` target.

use crate::job::{Emitted, Job};

pub fn emit(_job: &Job) -> Result<Emitted, String> {
    Err("the oci target is not written yet".into())
}
