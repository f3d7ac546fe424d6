//! Reads the hook's input, and notes its event as lost before anything else is done. So a result or a prompt counts as
//! lost whatever then stops the hook: its input, its policy, the disk, a crash or a timeout.

use std::io::{ErrorKind, Read};
use std::path::Path;

use polc_syntax::limits;

use super::error::HookError;
use crate::monitor::{LenientScanner, Loss, LossNote, ScannedObject, StateDirectory, Subject};
use crate::system::sha256;

/// More than an event may have, since a call must enter history even if its result is too long to be recorded.
const MAX_INPUT_BYTES: usize = 16 * limits::EVENT_BYTES;

/// The input, and the note that must be cancelled once its event is recorded.
pub fn receive(input: impl Read, state: &Path) -> (Result<Vec<u8>, HookError>, Option<LossNote>) {
    read(input, |event| LossNote::new(&StateDirectory::new(state), &event.text("session_id")?, &loss_of(event)?))
}

/// The input, and what `note` makes of its event as soon as that is there.
pub(crate) fn read<T>(
    mut input: impl Read,
    note: impl Fn(&ScannedObject) -> Option<T>,
) -> (Result<Vec<u8>, HookError>, Option<T>) {
    let (mut bytes, mut scanner, mut piece) = (Vec::new(), LenientScanner::default(), vec![0; 64 << 10]);
    // The host may never close the input, so the note does not wait for that.
    let is_whole = |scanner: &LenientScanner| scanner.objects().first().is_some_and(|object| object.is_complete);
    let note_for = |scanner: &LenientScanner| note(scanner.objects().first()?);
    let mut noted = None;
    let result = loop {
        let length = match input.read(&mut piece) {
            Ok(0) if bytes.len() > MAX_INPUT_BYTES => {
                break Err(HookError::InputTooLong { limit: MAX_INPUT_BYTES });
            }
            Ok(0) => break Ok(bytes),
            Ok(length) => length,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => break Err(HookError::Read(error)),
        };
        if bytes.len() <= MAX_INPUT_BYTES {
            bytes.extend_from_slice(&piece[..length]);
        }
        if noted.is_none() {
            scanner.feed(&piece[..length]);
            noted = is_whole(&scanner).then(|| note_for(&scanner));
        }
    };
    (result, noted.unwrap_or_else(|| note_for(&scanner)))
}

/// What history would lack without this event.
pub(crate) fn loss_of(input: &ScannedObject) -> Option<Loss> {
    let (subject, name) = match &*input.text("hook_event_name")? {
        "PostToolUse" | "PostToolUseFailure" => (Subject::Call, input.text("tool_use_id")),
        "UserPromptSubmit" => (Subject::User, input.text("prompt")),
        _ => return None,
    };
    Some(Loss { subject, key: name.map(sha256), has_labels: false })
}
