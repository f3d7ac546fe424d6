//! Keeps the commands of a line as they are written, for a caller that wants to expand their words.

use std::collections::BTreeSet;

/// Where the shell may be; `None` for anywhere.
pub(crate) type Directories = Option<BTreeSet<String>>;

/// What a recorded command consists of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Command,
    /// Words without a program: assignments, the list of a `for`, or the file of an input redirection.
    Values,
    /// Text that could not be parsed, as one word.
    Unparsed,
}

#[derive(Default)]
pub(crate) struct Recording {
    /// `None` unless the caller asked for the commands.
    pub commands: Option<Vec<WrittenCommand>>,
    /// How many command substitutions the reader is inside.
    pub substitutions: usize,
    /// Whether a function was defined, which may have the name of any program.
    pub has_function: bool,
    /// Whether the simple command that is about to be read follows a `|`.
    pub is_next_piped: bool,
}

pub(crate) struct WrittenCommand {
    pub form: Form,
    pub assignments: Vec<String>,
    pub words: Vec<String>,
    pub here_strings: Vec<String>,
    /// Each document, with whether the shell expands it.
    pub here_documents: Vec<(String, bool)>,
    /// The variables that certainly have these values.
    pub known: Vec<(String, String)>,
    pub directories: Directories,
    pub is_forwarded: bool,
    pub is_script_parsed: bool,
    pub is_piped: bool,
}
