//! What people and programs are shown. Results go to stdout, and everything else to stderr.

pub mod answer;
pub mod build;
pub mod diff;
mod excerpt;
pub mod github;
pub mod graph;
pub mod human;
pub mod import;
pub mod json;
#[cfg(test)]
mod manual;
mod markup;
mod nearest_grant;
pub mod progress;
#[cfg(target_os = "linux")]
pub mod promotion;
pub mod prompt;
pub mod replay;
pub mod sarif;
pub mod signoff;
pub mod verify;

use std::io::{self, ErrorKind, IsTerminal, Write};

use polc_syntax::text;

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
    #[cfg(test)]
    File,
}

impl Stream {
    fn has_colour(self) -> bool {
        let is_terminal = match self {
            Self::Stdout => io::stdout().is_terminal(),
            #[cfg(test)]
            Self::File => false,
            Self::Stderr => io::stderr().is_terminal(),
        };
        is_terminal && understands_escapes() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
    }
}

fn understands_escapes() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// Whether anyone is still reading. A closed pipe is no error, and does not change the exit code.
pub fn result(text: &str) -> Result<bool, String> {
    let _paused = progress::pause();
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(format!("cannot write the result: {}", crate::disk::reason(&error))),
    }
}

pub fn note(text: &str) {
    let _paused = progress::pause();
    // There is nowhere left to report a failure.
    _ = io::stderr().write_all(text.as_bytes());
}

pub fn error(message: &str) {
    note(&format!("polc: {}\n", visible_lines(message)));
}

fn visible_lines(text: &str) -> String {
    text.lines().map(text::visible).collect::<Vec<_>>().join("\n")
}
