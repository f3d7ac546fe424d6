//! `polc fmt` and `polc lsp`.

mod files;
mod neovim;
mod protocol;
mod style;

use std::fs;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// The code blocks of a page that are in this language.
fn blocks(page: &std::path::Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let events: Vec<Event> = pulldown_cmark::TextMergeStream::new(Parser::new(&text)).collect();
    let block = |pair: &[Event]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))), Event::Text(code)] if &**name == language => {
            Some(code.to_string())
        }
        _ => None,
    };
    events.windows(2).filter_map(block).collect()
}
