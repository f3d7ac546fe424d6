//! polc: a compiler and verifier for the sandbox policies of AI agents.
//!
//! The library offers the [`monitor`], for hosts that embed it.

mod arguments;
mod checking;
mod commands;
mod disk;
mod enforcement;
mod error;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod layering;
mod learning;
mod loading;
mod lsp;
pub mod monitor;
mod project;
mod report;
mod review;
#[cfg(target_os = "linux")]
mod staged;
mod state;
mod traces;

use std::process::ExitCode;

/// The `polc` program, with this process's arguments.
pub fn main() -> ExitCode {
    match polc_runtime::system::spawn(commands::dispatch).map(std::thread::JoinHandle::join) {
        Ok(Ok(code)) => ExitCode::from(code),
        // An agent blocks the call only on this exit code, and not on that of a panic.
        Ok(Err(_)) if commands::is_named("hook") => ExitCode::from(commands::exit::FAILURE),
        Ok(Err(panic)) => std::panic::resume_unwind(panic),
        Err(error) => {
            report::error(&format!("cannot start a thread: {error}"));
            ExitCode::from(commands::exit::FAILURE)
        }
    }
}
