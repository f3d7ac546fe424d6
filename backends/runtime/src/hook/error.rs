//! The errors of the hook.

use std::io;

use polc_core::pattern::PatternError;
use polc_syntax::limits;
use polc_syntax::text::{quote, shorten};

use crate::monitor::{EventError, MonitorError};
use crate::paths::{LinkError, PathError};

#[derive(Debug, thiserror::Error)]
pub enum HookError {
    #[error(transparent)]
    Monitor(#[from] MonitorError),
    #[error(transparent)]
    Event(#[from] EventError),
    #[error("cannot read the hook's input: {0}")]
    Read(io::Error),
    #[error("cannot read the hook's input: {0}")]
    Malformed(serde_json::Error),
    #[error("the hook's input is longer than the limit of {} MiB", .limit >> 20)]
    InputTooLong { limit: usize },
    #[error("polc has no answer to the hook {}", quote(&shorten(.0, 100)))]
    UnknownHook(String),
    #[error("the hook's input lacks `tool_use_id`, `tool_name` or `tool_input`")]
    IncompleteCall,
    #[error("the call is longer than the limit of {} MiB", limits::EVENT_BYTES >> 20)]
    CallTooLong,
}

/// Why a call is denied whatever the rules say: the files that it would touch cannot be told, or are polc's own.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UnsafeCall {
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Anchor(#[from] PatternError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("the path {} has a control character, which Codex would drop", quote(.0))]
    ControlCharacter(String),
    #[error("a patch must be the whole command: `apply_patch <<'END'`, the patch and `END`, with nothing around them")]
    PatchNotAlone,
    #[error("the patch must be a string under `command`")]
    PatchMissing,
    #[error("a patch must name a file, and at most {}", limits::PARTS_OF_REQUEST / 2)]
    PatchFileCount,
    #[error("the path has a blank at an end, which the tool would drop")]
    BlankInPath,
    #[error("the pattern goes up after a wildcard; give the directory as `path`")]
    ParentAfterWildcard,
}
