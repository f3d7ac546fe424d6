//! Names for findings that stay the same when lines move, a file is laid out anew or a message is reworded.

use std::collections::HashMap;
use std::ops::Range;

use polc_formats::remote_code;
use polc_formats::secrets::{self, Redaction};
use polc_runtime::system::sha256;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Sources;
use serde_json::json;

use super::baseline::KnownFinding;

/// In hexadecimal digits.
const LENGTH: usize = 32;

/// One for each diagnostic. A fingerprint is a hash of the code, the file, the marked text and what the message quotes,
/// all without secrets. Findings that agree in those are numbered, so each excuses only one.
///
/// `name_of` gives the name of a file that is the same on every machine.
pub fn all(diagnostics: &[Diagnostic], sources: &Sources, name_of: impl Fn(&str) -> String) -> Vec<KnownFinding> {
    if diagnostics.is_empty() {
        return Vec::new();
    }
    let redaction = Redaction::of(sources);
    let mut counts: HashMap<String, usize> = HashMap::new();
    let identify = |diagnostic: &Diagnostic| {
        let Diagnostic { code, span, message, .. } = redaction.diagnostic(diagnostic);
        let source = sources.file(span.file);
        let file = if source.is_std { source.name.clone() } else { name_of(&source.name) };
        let marked =
            (code != Code::InlineSecret).then(|| marked_text(&source.text, span.range(), redaction.secrets(span.file)));
        let mut quoted = quotations(&message);
        // The marked text may be only the program, and what it downloads may be among its arguments.
        if code == Code::PipedDownload {
            quoted.extend(remote_code::command_at(source, &span.range()));
        }
        let key = json!([code, file, marked, quoted]).to_string();
        let count = counts.entry(key.clone()).or_default();
        *count += 1;
        let fingerprint = sha256(format!("{key}{count}"))[..LENGTH].to_owned();
        KnownFinding { file, code: code.to_string(), fingerprint }
    };
    diagnostics.iter().map(identify).collect()
}

/// Without blanks and secrets.
fn marked_text(text: &str, range: Range<usize>, hidden: &[Range<usize>]) -> String {
    let hidden: Vec<_> = hidden.iter().filter(|it| it.start < range.end && range.start < it.end).collect();
    let characters = text.get(range.clone()).unwrap_or_default().char_indices();
    let shown = characters.filter(|(at, _)| !hidden.iter().any(|secret| secret.contains(&(range.start + at))));
    secrets::redacted(&shown.map(|(_, c)| c).collect::<String>()).split_whitespace().collect()
}

/// What a message has in double quotes or in backticks.
fn quotations(message: &str) -> Vec<String> {
    let (mut quotations, mut characters) = (Vec::new(), message.chars());
    while let Some(mark) = characters.find(|c| matches!(c, '"' | '`')) {
        let mut quotation = String::new();
        while let Some(c) = characters.next().filter(|c| *c != mark) {
            quotation.extend(if c == '\\' && mark == '"' { characters.next() } else { Some(c) });
        }
        quotations.push(quotation);
    }
    quotations
}
