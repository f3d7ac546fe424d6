//! Questions for the person at the terminal.

use std::io::{self, IsTerminal};

pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// `None` if there is no terminal, or its input has ended.
pub fn ask(question: &str) -> Option<String> {
    if !is_possible() {
        return None;
    }
    // What was typed before the question was shown is no answer to it.
    polc_runtime::system::discard_typeahead();
    super::streams::note(&format!("{} ", polc_syntax::text::visible(question)));
    Some(io::stdin().lines().next()?.ok()?.trim().to_owned())
}

pub fn agrees(question: &str) -> bool {
    matches!(ask(&format!("{question} [y/N]")).as_deref(), Some("y" | "yes"))
}
