//! Tells the secrets that are written into a settings file from placeholders and the names of variables.

use std::collections::BTreeSet;
use std::ops::Range;

use polc_syntax::source::SourceFile;

use crate::secret_keys::names_secret;
use crate::secrets::is_settings;
use crate::tokens::tokens;

/// What only a made-up value has, in lower case.
#[rustfmt::skip]
const PLACEHOLDERS: &[&str] = &[
    "${", "<", "{{", "...", "000000", "123456", "abcdef", "changeme", "dummy", "example", "placeholder", "redacted",
    "replace", "sample", "xxxx", "your",
];
/// What the name or the start of a key has that is meant to be published.
const PUBLIC: &[&str] = &["anon_", "dsn", "pk_live_", "pk_test_", "phc_", "public", "publishable"];
/// How far before a value its name is looked for, in bytes.
const NAME_REACH: usize = 80;

pub struct InlineSecret {
    /// Within what a diagnostic and a review redact.
    pub range: Range<usize>,
    /// The key, the variable or the option that has this value.
    pub name: Option<String>,
}

/// The values in another tool's settings that look like real credentials, in the order of the file.
pub fn inline_secrets(file: &SourceFile) -> Vec<InlineSecret> {
    let text = &file.text;
    let mut ranges = tokens(text);
    ranges.retain(|range| text.get(range.clone()).is_some_and(looks_random));
    if ranges.is_empty() || !is_settings(file) {
        return Vec::new();
    }
    ranges.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    ranges.dedup_by(|later, earlier| later.start < earlier.end);
    let secret = |range: Range<usize>| {
        let before = &text[text.ceil_char_boundary(range.start.saturating_sub(NAME_REACH))..range.start];
        let words = before.rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
        let mut near = words.filter(|word| !word.is_empty()).take(2);
        let context = format!("{} {}", near.clone().next().unwrap_or_default(), &text[range.clone()]).to_lowercase();
        let name = near.find(|word| names_secret(&word.to_ascii_lowercase()) && !looks_random(word));
        let is_public = PUBLIC.iter().any(|sign| context.contains(sign));
        (!is_public).then(|| InlineSecret { range, name: name.map(str::to_owned) })
    };
    ranges.into_iter().filter_map(secret).collect()
}

/// Whether a value has a long run of varied letters and digits, or is a UUID, and has no sign of a placeholder.
fn looks_random(value: &str) -> bool {
    let lowered = value.to_ascii_lowercase();
    let is_varied = |run: &str| {
        let is_digit = |byte: &u8| byte.is_ascii_digit();
        let changes = run.as_bytes().windows(2).filter(|pair| is_digit(&pair[0]) != is_digit(&pair[1])).count();
        run.len() >= 12 && changes >= 2 && run.bytes().collect::<BTreeSet<_>>().len() >= 8
    };
    let is_uuid = value.len() == 36 && value.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    let is_random = value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_varied) || is_uuid && is_varied(value);
    is_random && !PLACEHOLDERS.iter().any(|sign| lowered.contains(sign))
}
