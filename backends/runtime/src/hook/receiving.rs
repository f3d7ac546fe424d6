//! Reads the hook's input, and notes the event in it as lost before anything else is done. So a result or a prompt counts
//! as lost whatever then stops the hook: its input, its policy, the disk, a crash or a timeout.

use std::io::{ErrorKind, Read};
use std::path::Path;

use polc_syntax::limits;

use crate::monitor::{Loss, LossNote, Members, Salvage, StateDirectory, Subject};
use crate::system::sha256;

/// More than an event may have, since a call must enter history even if its result is too long to.
const MOST_INPUT_BYTES: usize = 16 * limits::EVENT_BYTES;

/// The input, and the note that must be cancelled once its event is recorded.
pub fn receive(mut input: impl Read, state: &Path) -> (Result<Vec<u8>, String>, Option<LossNote>) {
    let (mut bytes, mut salvage, mut piece) = (Vec::new(), Salvage::default(), vec![0; 64 << 10]);
    // The host may never close the input, so the note does not wait for that.
    let is_whole = |salvage: &Salvage| salvage.objects().first().is_some_and(|object| object.is_complete);
    let note_for = |salvage: &Salvage| note(salvage.objects().first()?, state);
    let mut noted = None;
    let outcome = loop {
        let length = match input.read(&mut piece) {
            Ok(0) if bytes.len() > MOST_INPUT_BYTES => {
                break Err(format!("the hook's input is longer than the limit of {} MiB", MOST_INPUT_BYTES >> 20));
            }
            Ok(0) => break Ok(bytes),
            Ok(length) => length,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => break Err(format!("cannot read the hook's input: {error}")),
        };
        if bytes.len() <= MOST_INPUT_BYTES {
            bytes.extend_from_slice(&piece[..length]);
        }
        if noted.is_none() {
            salvage.feed(&piece[..length]);
            noted = is_whole(&salvage).then(|| note_for(&salvage));
        }
    };
    (outcome, noted.unwrap_or_else(|| note_for(&salvage)))
}

fn note(input: &Members, state: &Path) -> Option<LossNote> {
    let (subject, name) = match &*input.text("hook_event_name")? {
        "PostToolUse" | "PostToolUseFailure" => (Subject::Call, input.text("tool_use_id")),
        "UserPromptSubmit" => (Subject::User, input.text("prompt")),
        _ => return None,
    };
    let loss = Loss { subject, key: name.map(sha256), has_labels: false };
    LossNote::new(&StateDirectory::new(state), &input.text("session_id")?, &loss)
}
