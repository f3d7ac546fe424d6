//! Text in HTML, SVG and Markdown.

/// Safe in an element's content and in a quoted attribute.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// One more backtick than any run of them in the text.
pub fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(least))
}

/// A code span, in which one line of text makes no markup, link or mention.
pub fn code(text: &str) -> String {
    let pad = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{0}{pad}{text}{pad}{0}", fence(text, 1))
}
