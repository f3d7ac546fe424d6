//! Formatting, as one edit for each run of blanks that changes. The cursor and the editor's marks thus stay in place.

use serde_json::{Value, json};

use super::positions::{Position, Range};
use super::request::{HandlerResult, RequestContext};

const SPACES: &[char] = &[' ', '\t'];
const BLANKS: &[char] = &[' ', '\t', '\n'];

/// A text that does not parse is left alone. Its diagnostics say why.
pub fn edits(request: &RequestContext) -> HandlerResult {
    let buffer = request.buffer_to_edit()?;
    let formatted = buffer.is_in_the_language().then(|| polc_syntax::format(&buffer.text).ok()).flatten();
    let Some(formatted) = formatted else { return Ok(Value::Null) };
    let (mut old, mut new, mut start, mut edits) = (&*buffer.text, &*formatted, Position::default(), Vec::new());
    loop {
        let (new_blanks, new_rest) =
            split(new, if old.trim_start_matches(SPACES).is_empty() { BLANKS } else { SPACES });
        // A line break that stays is left alone, since the editor may have CRLF there.
        let (old_blanks, old_rest) = split(old, if new_rest.starts_with('\n') { SPACES } else { BLANKS });
        // Neovim takes a last line break for one more line, unless the edit that adds it reaches past the text's end.
        let end = start.after(old_blanks).after(if new_blanks.contains('\n') { "\n" } else { "" });
        if old_blanks != new_blanks {
            edits.push(json!({"range": Range { start, end }, "newText": new_blanks}));
        }
        // The texts differ in blanks only.
        let Some(c) = old_rest.chars().next() else { return Ok(edits.into()) };
        let (same, rest) = old_rest.split_at(c.len_utf8());
        (old, new, start) = (rest, &new_rest[same.len()..], end.after(same));
    }
}

fn split<'t>(text: &'t str, leading: &[char]) -> (&'t str, &'t str) {
    text.split_at(text.len() - text.trim_start_matches(leading).len())
}
