//! The exit codes of the commands.

pub const SUCCESS: u8 = 0;
pub const FINDINGS: u8 = 1;
/// The command could not do its job.
pub const FAILURE: u8 = 2;
/// The same for `run`, which leaves the low codes to the command that it runs.
pub const RUN_FAILURE: u8 = 125;
