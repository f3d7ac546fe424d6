//! Pieces of the sentences in warnings and reasons.

use polc_syntax::text;
pub use polc_syntax::text::some_of;

pub fn some_paths(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    some_of(paths.into_iter().map(|path| text::quote(path.as_ref())), "path")
}
