//! Why a part of a command line is taken for more than it may turn out to be, in words for whoever wrote the line.

use polc_syntax::text::{self, shorten, visible};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Uncertainty {
    /// The words as they are written.
    #[error(
        "the shell computes {}, so polc assumes the worst value; write the value out, or set the variable earlier in the same command",
        text::list(.0.iter().map(|word| excerpt(word)), "and")
    )]
    Words(Vec<String>),
    #[error(
        "polc cannot tell what the shell computes or runs for {}, so it could be any command; write it with literal words, or set its variables earlier in the same command",
        excerpt(.0)
    )]
    Code(String),
    #[error(
        "the command that this starts is computed or read from input, so it could be any command; write it out, and pass data as arguments, as in `sh -c 'cat \"$1\"' _ FILE`"
    )]
    Launch,
    #[error("the arguments are computed from input or from file names, so polc assumes the worst; write them out")]
    Arguments,
    #[error(
        "this path, or the directory that it starts in, is computed, so it could be any path; write it out in full"
    )]
    Path,
}

fn excerpt(written: &str) -> String {
    format!("`{}`", visible(&shorten(written, 60)))
}
