//! Escapes and frames text for HTML, SVG and Markdown.

pub use polc_targets::export::markdown::{code, fence};

/// Safe in an element's content and in a quoted attribute.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// A whole HTML file, which has no script and loads nothing. `body` is markup already.
pub fn page(title: &str, style: &str, body: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{}</title>\n<style>\n{style}</style>\n{body}</html>\n",
        escaped(title)
    )
}

/// Lines shown as they are, within an item of a Markdown list.
pub fn verbatim(lines: &[String]) -> String {
    code_block("text", lines)
}

/// The same, with the syntax highlighting of a language.
pub fn code_block(language: &str, lines: &[String]) -> String {
    let fence = fence(&lines.concat(), 3);
    let body: String = lines.iter().map(|line| format!("  {line}\n")).collect();
    if lines.is_empty() { body } else { format!("  {fence}{language}\n{body}  {fence}\n") }
}
