//! The stated limits on input. `docs/language.md` lists them.

pub const FILE_BYTES: usize = 16 << 20;
pub const FILES: usize = 1_000;
pub const STATEMENTS: usize = 200_000;
/// Patterns in a whole policy, after `let` lists and braces are expanded.
pub const PATTERNS: usize = 1_000_000;
/// Brackets within brackets, and names or helper rules defined through one another.
pub const NESTING: usize = 64;
pub const PATTERN_CHARACTERS: usize = 4_096;
/// What the braces of one pattern may expand to.
pub const ALTERNATIVES: usize = 1_024;
/// Literals and operands in one condition.
pub const CONDITION_TERMS: usize = 10_000;
pub const VARIABLES: usize = 256;
pub const COLUMNS: usize = 32;
pub const REQUEST_BYTES: usize = 1 << 20;
/// A path is kept once for each way in which a server may read it.
pub const URL_PATH_BYTES: usize = 64 << 10;
/// One line to the monitor, one message through the MCP proxy, or one input of a hook.
pub const EVENT_BYTES: usize = 16 << 20;
/// An event's id, or the name of a session or an agent.
pub const NAME_BYTES: usize = 1_024;
/// Items, fields and runs of 16 bytes in one computed value.
pub const VALUE_PARTS: usize = 1 << 20;
/// The digits of a number written without an exponent, or of each term of a fraction. Python writes no longer integer.
pub const NUMBER_DIGITS: u64 = 4_300;
pub const SEARCH_STEPS: u64 = 20_000_000;
pub const EVALUATION_STEPS: u64 = 10_000_000;
/// Combinations of the values of repeated query names that one condition reads.
pub const QUERY_COMBINATIONS: usize = 1_024;
/// Commands and redirections in one `run` request, and requests in one call's `does`.
pub const PARTS_OF_REQUEST: usize = 4_096;
