//! Why a filter or a profile cannot be compared with the policy.

use polc_syntax::text::quote;

/// The kernel's `BPF_MAXINSNS`.
pub(crate) const MAX_INSTRUCTIONS: usize = 4096;
/// The most pairs of an instruction and a value of the accumulator that a program may reach.
pub(crate) const MAX_STATES: usize = 500_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FilterError {
    #[error("its {bytes} bytes are not 1 to {MAX_INSTRUCTIONS} instructions of 8")]
    Length { bytes: usize },
    #[error("instruction {at} leads past the end")]
    PastEnd { at: usize },
    #[error("instruction {at} loads from the offset {offset}")]
    BadLoad { at: usize, offset: u32 },
    #[error("instruction {at} has the code {code:#04x}, which polc does not read")]
    UnknownCode { at: usize, code: u16 },
    #[error("it has more than the limit of {MAX_STATES} states")]
    TooManyStates,
    #[error("runtimes differ on what a rule's comparison of argument {0} means")]
    AmbiguousComparison(u8),
    #[error("polc knows no syscall {}", quote(.0))]
    UnknownSyscall(String),
    #[error("rules for `{0}` overlap, and runtimes differ on which wins")]
    OverlappingRules(&'static str),
    #[error("it refuses `{0}`, which the launcher needs")]
    RefusesLauncher(&'static str),
}
