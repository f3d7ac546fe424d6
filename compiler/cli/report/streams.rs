//! Writes results to stdout, and everything else to stderr.

use std::io::{self, ErrorKind, Write};

use super::progress;
use super::terminal::visible_lines;
use crate::disk;

#[derive(Debug, thiserror::Error)]
#[error("cannot write the result: {}", disk::reason(.0))]
pub struct StdoutError(#[source] io::Error);

/// Writes to stdout, and says whether anyone is still reading. A closed pipe is no error, and does not change the exit
/// code.
pub fn result(text: &str) -> Result<bool, StdoutError> {
    let _paused = progress::pause();
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(StdoutError(error)),
    }
}

/// Writes text to stderr as it is.
pub fn note(text: &str) {
    let _paused = progress::pause();
    // There is nowhere left to report a failure.
    _ = io::stderr().write_all(text.as_bytes());
}

/// Writes a message to stderr, after `polc: ` and with its control characters escaped.
pub fn error(message: &str) {
    note(&format!("polc: {}\n", visible_lines(message)));
}
