//! Lists of strings in messages.

use polc_syntax::text::quote;

/// Each string in quotes, with commas between them.
pub fn quoted(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    texts.into_iter().map(|text| quote(text.as_ref())).collect::<Vec<_>>().join(", ")
}
