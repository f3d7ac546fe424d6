//! Parts of statements, as the readers write them.

use polc_syntax::text::quote;

/// A list of strings.
pub fn quoted(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    texts.into_iter().map(|text| quote(text.as_ref())).collect::<Vec<_>>().join(", ")
}

/// An `except` clause with a space before it, or nothing.
pub fn except(targets: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Some(quoted(targets)).filter(|list| !list.is_empty()).map(|list| format!(" except {list}")).unwrap_or_default()
}

/// A `because` clause with a space before it, or nothing. Another tool's text names no variable.
pub fn because(reason: Option<&str>) -> String {
    reason.map(|reason| format!(" because {}", quote(&reason.replace("${", "$ {")))).unwrap_or_default()
}
