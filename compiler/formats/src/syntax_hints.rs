//! Finds likely causes of syntax errors that a parser's message does not name: leftovers from a web page, a chat or a
//! merge.

pub(crate) const CURLY_QUOTES: [char; 4] = ['“', '”', '‘', '’'];
pub(crate) const NO_BREAK_SPACE: char = '\u{a0}';

/// The likely cause of a syntax error at this offset. All earlier lines are searched, since a parser often stops some
/// lines after the cause.
pub fn before(source: &str, offset: usize) -> Option<String> {
    let end = source[offset..].find('\n').map_or(source.len(), |length| offset + length);
    (1..).zip(source[..end].lines()).find_map(|(number, line)| Some(format!("line {number} {}", in_line(line)?)))
}

fn in_line(line: &str) -> Option<&'static str> {
    let start = line.trim_start_matches([' ', '\t']);
    // Within a string or a comment, any character may be meant.
    let code: String = start.split('"').step_by(2).collect();
    let code = code.split('#').next().unwrap_or_default();
    if start.starts_with("```") {
        Some("is the fence of a Markdown block; remove both fences")
    } else if line.starts_with("<<<<<<< ") {
        Some("starts a merge conflict; resolve it")
    } else if start.starts_with("//") || start.starts_with("/*") {
        Some("is a comment with `//` or `/*`; JSON has no comments, and the other formats start one with `#`")
    } else if code.contains(NO_BREAK_SPACE) {
        Some("has a no-break space; replace it with a plain one")
    } else if code.contains(&CURLY_QUOTES[..2]) {
        Some("has curly quotes; replace them with straight ones")
    } else {
        None
    }
}

/// Where a JSON parser stopped, and the likely cause.
pub fn in_json(source: &str, error: &serde_json::Error) -> (usize, Option<String>) {
    let line: usize = source.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let at = source.floor_char_boundary(line + error.column().saturating_sub(1));
    let (read, rest) = source.split_at(at);
    let cause = if read.trim_end().ends_with(',') && rest.starts_with([']', '}']) {
        Some("JSON has no comma after the last item".to_owned())
    } else if rest.starts_with(['/', '#']) {
        Some("JSON has no comments".to_owned())
    } else {
        before(source, at)
    };
    (at, cause)
}
