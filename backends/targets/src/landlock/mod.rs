//! The `landlock` target.

mod config;

pub use config::{Config, FsRight, NetPort, NetRight, PathBeneath, Ruleset, Scoped};

use crate::job::{Emitted, Job};

pub fn emit(_job: &Job) -> Result<Emitted, String> {
    Err("the landlock target is not written yet".into())
}
