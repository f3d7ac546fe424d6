//! A user's text as code in Markdown, where it makes no markup, link or mention.

/// A fence of at least `least` backticks that is longer than any run of backticks in the text.
pub fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(least))
}

/// A code span, for one line of text.
pub fn code(text: &str) -> String {
    // A parser takes a space off each end if both have one, unless there is nothing else.
    let would_lose_spaces = text.starts_with(' ') && text.ends_with(' ') && text.contains(|c| c != ' ');
    let pad = if text.is_empty() || text.contains('`') || would_lose_spaces { " " } else { "" };
    format!("{0}{pad}{text}{pad}{0}", fence(text, 1))
}
