//! `polc learn`: proposes the least policy that allows what a run or an audit log shows.
//!
//! `run` or `log` collects the [`Observations`]. `grants` turns them into statements, and `proposal` replays them
//! against those statements.

mod baseline;
mod error;
#[cfg(target_os = "linux")]
mod files;
mod generalization;
mod grants;
mod log;
mod observations;
mod proposal;
#[cfg(target_os = "linux")]
mod run;

pub use self::baseline::Baseline;
pub use self::log::from_log;
pub use self::observations::Observations;
pub use self::proposal::propose;
#[cfg(target_os = "linux")]
pub use self::run::from_run;
