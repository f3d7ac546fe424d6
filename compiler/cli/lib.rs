//! polc: a compiler and verifier for the sandbox policies of AI agents.
//!
//! The library offers the [`monitor`], for hosts that embed it.

mod arguments;
mod commands;
mod disk;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod keeping;
mod layering;
mod learning;
mod loading;
mod lsp;
pub mod monitor;
mod report;
mod review;
#[cfg(target_os = "linux")]
mod scanning;
mod traces;

use std::process::ExitCode;

/// The `polc` program, with this process's arguments.
pub fn main() -> ExitCode {
    match polc_runtime::system::spawn(commands::dispatch).map(std::thread::JoinHandle::join) {
        Ok(Ok(code)) => ExitCode::from(code),
        Ok(Err(_)) if commands::is("hook") => ExitCode::from(commands::COULD_NOT),
        Ok(Err(panic)) => std::panic::resume_unwind(panic),
        Err(error) => {
            report::error(&format!("cannot start a thread: {error}"));
            ExitCode::from(commands::COULD_NOT)
        }
    }
}
