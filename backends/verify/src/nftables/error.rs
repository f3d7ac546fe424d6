//! Why a ruleset cannot be read.

use polc_syntax::text::quote;

/// The kernel's `NFT_JUMP_STACK_SIZE`.
pub(crate) const MAX_JUMPS: usize = 16;

/// A statement that polc does not read, by its line and its first words.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: polc does not read `{}`", .words.join(" "))]
pub(crate) struct UnknownStatement {
    pub line: usize,
    pub words: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RulesetError {
    #[error(transparent)]
    Unknown(#[from] UnknownStatement),
    #[error("{statement}; it reads only the table `inet {table}`")]
    OutsideTable { statement: UnknownStatement, table: String },
    #[error("it does not delete the table `inet {table}` first, so earlier rules would stay")]
    TableNotDeleted { table: String },
    #[error("there is no chain `{0}` to jump to")]
    NoSuchChain(String),
    #[error("its chains loop, or jump more than {MAX_JUMPS} deep")]
    TooManyJumps,
    #[error("line {line}: the braces do not match")]
    UnmatchedBrace { line: usize },
    #[error("line {line}: a list holds a semicolon")]
    SemicolonInList { line: usize },
    #[error("line {line}: a string has an escape, or does not end")]
    BadString { line: usize },
    #[error("line {line} ends in a carriage return, which nft does not read")]
    CarriageReturn { line: usize },
    #[error("line {line}: polc does not read {} here", quote(&String::from_iter(*.character)))]
    BadCharacter { line: usize, character: Option<char> },
}
