//! Pieces of the sentences in warnings and reasons.

use polc_lang::text;

const MOST_NAMED: usize = 3;

/// "a, b, c and 2 other paths". `None` if there are no items.
pub fn some_of(items: impl IntoIterator<Item = String>, noun: &str) -> Option<String> {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(MOST_NAMED).collect();
    let others = items.count();
    shown.extend((others > 0).then(|| text::count(others, &format!("other {noun}"))));
    (!shown.is_empty()).then(|| text::list(shown, "and"))
}

pub fn some_paths(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    some_of(paths.into_iter().map(|path| text::quote(path.as_ref())), "path")
}
