//! polc: a compiler and verifier for the sandbox policies of AI agents.

mod checks;
mod commands;
mod diff;
mod disk;
mod formats;
mod graph;
mod layering;
mod loading;
mod report;

use std::process::ExitCode;

/// Input is bounded in depth, but the bounds multiply. Untouched stack costs nothing.
const STACK_BYTES: usize = 256 << 20;

/// The `polc` program, with this process's arguments.
pub fn main() -> ExitCode {
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(commands::dispatch);
    match worker.map(std::thread::JoinHandle::join) {
        Ok(Ok(code)) => ExitCode::from(code),
        Ok(Err(panic)) => std::panic::resume_unwind(panic),
        Err(error) => {
            report::error(&format!("cannot start a thread: {error}"));
            ExitCode::from(commands::COULD_NOT)
        }
    }
}
