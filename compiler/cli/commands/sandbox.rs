//! What `run` and `mcp` share in planning a sandbox and in reporting how its command ended.

use std::path::PathBuf;
use std::sync::Arc;

use polc_runtime::monitor::RuntimePolicy;
use polc_runtime::sandbox::{Init, RunReport, Sandbox, SandboxOptions, Termination};
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::text::{self, quote};

use crate::disk;
use crate::error::Result;
use crate::report::{self, Stream, human};
use crate::state::StateOptions;

#[derive(Debug, thiserror::Error)]
#[error("nothing was started, because of {}", text::count(*count, noun))]
pub struct NotStarted {
    count: usize,
    noun: &'static str,
}

#[derive(Debug, thiserror::Error)]
enum RunError {
    #[error("the sandbox's supervisor was killed, and the command with it; nothing was let through after that")]
    SupervisorKilled,
    /// The sandbox's first process could not set it up, and sent this message over a pipe.
    #[error("{message}")]
    NotConfined { message: String },
}

/// The exit code of timeout(1).
const TIMED_OUT: u8 = 124;

/// Shows the findings and fails, if there are any. `noun` says what one finding is.
pub fn refuse_findings(findings: &[Diagnostic], noun: &'static str, loaded: &RuntimePolicy) -> Result<(), NotStarted> {
    if findings.is_empty() {
        return Ok(());
    }
    report::note(&human::diagnostics(findings, &loaded.sources, Stream::Stderr));
    Err(NotStarted { count: findings.len(), noun })
}

/// Makes polc itself read-only in the sandbox, and hides its state.
pub fn with_own_files(mut options: SandboxOptions, state: &StateOptions) -> SandboxOptions {
    options.read_only.extend(std::env::current_exe().ok());
    options.hidden.extend(state.paths());
    options
}

pub fn plan<'a>(
    loaded: &'a Arc<RuntimePolicy>,
    options: SandboxOptions,
    state: &StateOptions,
    init: &Init,
) -> Result<Sandbox<'a>> {
    Ok(Sandbox::plan(loaded, &with_own_files(options, state), init)?)
}

/// Where a program really is, which is what a rule must name.
fn file_of(program: &str) -> Option<PathBuf> {
    let directories = if program.contains('/') { ".".into() } else { std::env::var_os("PATH")? };
    std::env::split_paths(&directories).find_map(|directory| directory.join(program).canonicalize().ok())
}

/// Says why a command could not be started, and gives the code that a shell would.
pub fn not_started(program: &str, error: &std::io::Error) -> u8 {
    let is_missing = error.kind() == std::io::ErrorKind::NotFound;
    let hint = if is_missing {
        String::new()
    } else {
        let file = file_of(program).map_or("it".to_owned(), |file| quote(&file.to_string_lossy()));
        format!(
            "; the policy must grant read and exec on {file} and its loader, and the syscalls to start. \
             `polc learn` shows what a command needs"
        )
    };
    report::error(&format!("cannot start {}: {}{hint}", quote(program), disk::reason(error)));
    if is_missing { 127 } else { 126 }
}

/// The exit code for the way in which a sandbox ended. A code that is not the command's own comes with a message.
pub fn exit_code(RunReport { termination, .. }: &RunReport, program: &str) -> Result<u8> {
    match termination {
        Termination::Code(code) => Ok(*code as u8),
        Termination::Signal(signal) => Ok(128 + *signal as u8),
        Termination::TimedOut => {
            report::error("the command was killed at the policy's `timeout`");
            Ok(TIMED_OUT)
        }
        Termination::NotStarted(errno) => Ok(not_started(program, &std::io::Error::from_raw_os_error(*errno))),
        Termination::SupervisorDied => Err(RunError::SupervisorKilled.into()),
        Termination::NotConfined(message) => Err(RunError::NotConfined { message: message.clone() }.into()),
    }
}
