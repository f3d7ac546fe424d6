//! Converts spans and paths to the protocol's forms. The protocol counts lines from 0 and characters in UTF-16 units,
//! and names a file by its URI.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use polc_syntax::source::{FileId, Sources, Span};
use serde::{Deserialize, Serialize};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Position {
    pub line: usize,
    character: usize,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Range {
    pub start: Position,
    pub end: Position,
}

impl Position {
    /// Where a text that starts here ends.
    pub fn after(self, text: &str) -> Self {
        match text.rsplit_once('\n') {
            Some((_, last)) => Self { line: self.line + text.matches('\n').count(), character: 0 }.after(last),
            None => Self { character: self.character + text.encode_utf16().count(), ..self },
        }
    }

    /// The position as an empty span. A position past the end of its line means that end, and a position within a
    /// character means the character's start.
    pub fn cursor(self, sources: &Sources, file: FileId) -> Span {
        let text = &sources.file(file).text;
        let start: usize = text.split_inclusive('\n').take(self.line).map(str::len).sum();
        let mut units = 0;
        let is_reached = |c: char| {
            units += c.len_utf16();
            c == '\n' || units > self.character
        };
        let offset = text[start..].find(is_reached).map_or(text.len(), |length| start + length);
        Span::new(file, offset..offset)
    }
}

impl Range {
    pub fn of(span: Span, sources: &Sources) -> Self {
        let (file, line) = (sources.file(span.file), sources.line(span));
        let text = |range| file.text.get(range).unwrap_or_default();
        let before = text(file.line_range(line).start..span.range().start);
        let start = Position { line: line - 1, character: 0 }.after(before);
        Self { start, end: start.after(text(span.range())) }
    }
}

pub fn uri_of(path: &Path) -> String {
    format!("file://{}", utf8_percent_encode(&path.to_string_lossy(), ESCAPED))
}

/// `None` for a buffer that is no file of this machine.
pub fn path_of(uri: &str) -> Option<String> {
    let rest = uri.strip_prefix("file:")?;
    let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
    Some(percent_decode_str(path).decode_utf8().ok()?.into_owned()).filter(|path| path.starts_with('/'))
}
