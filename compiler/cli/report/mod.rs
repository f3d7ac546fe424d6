//! What people and programs are shown. Results go to stdout, and everything else to stderr.

pub mod answer;
pub mod build;
pub mod diff;
mod excerpt;
mod failure;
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
mod streams;
mod terminal;
pub mod verify;

pub use self::failure::{diagnostics_of, failure};
pub use self::streams::{StdoutError, error, note, result};
pub use self::terminal::Stream;
