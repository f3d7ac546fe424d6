//! Pieces of the sentences in warnings and reasons.

use polc_lang::text;
pub use polc_lang::text::some_of;

pub fn some_paths(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    some_of(paths.into_iter().map(|path| text::quote(path.as_ref())), "path")
}
