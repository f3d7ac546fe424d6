//! Quoting for POSIX shell scripts, and the lines that every script starts with.

use std::borrow::Cow;

use polc_syntax::text::is_invisible;

/// A line that sets `$here` to the script's own directory.
pub const HERE: &str = r#"here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)"#;

const PRINTED: [&str; 2] = ["$(printf '", "')"];

/// Any text as one word of a command line.
pub fn quoted(text: &str) -> Cow<'_, str> {
    // Quoting fails only on a NUL, which no path, name or argument can hold.
    shlex::try_quote(text).unwrap_or_default()
}

/// Any text as one word of a script, which a person may review. The shell has no escape for an invisible character, so
/// `printf` makes a word that has one.
pub fn word(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) && !text.starts_with(PRINTED[0]) {
        return quoted(text);
    }
    // A substitution drops the line breaks at its end.
    let (printed, breaks) = text.split_at(text.trim_end_matches('\n').len());
    let spelt = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'/' | b'.' | b'_' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}{}{}{breaks}\"", PRINTED[0], printed.bytes().map(spelt).collect::<String>(), PRINTED[1]).into()
}

/// The text of a [`word`] that `printf` makes, once its quotes are off.
pub(super) fn printed(word: &str) -> Option<String> {
    let (format, breaks) = word.strip_prefix(PRINTED[0])?.split_once(PRINTED[1])?;
    let mut pieces = format.split('\\');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (digits, plain) = piece.split_at_checked(3)?;
        bytes.push(u8::from_str_radix(digits, 8).ok()?);
        bytes.extend(plain.bytes());
    }
    Some(String::from_utf8(bytes).ok()? + breaks)
}

pub fn header(usage: &str) -> String {
    format!("#!/bin/sh\n# Usage: sh run.sh {usage}\n# Written by polc. `polc verify` rejects any edit.\nset -eu\n")
}
