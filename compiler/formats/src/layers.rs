//! Files that their tool merges before it acts on any. Each is translated with the others in view.

use polc_core::pattern::path::Anchors;

use crate::format::Format;
use crate::reader::Reader;

/// A file that is ready for its reader.
pub struct File {
    /// Its path, from `~/` if it lies in one of the user's own dot directories, such as `~/.claude`.
    pub place: String,
    pub text: String,
    pub format: Format,
    /// For telling which of two paths lies within the other.
    pub anchors: Anchors,
}

/// One of the files that a reader is given, lowest precedence first. What an entry means goes to the `reader` of the layer
/// in which it stands, and the tool's defaults go to the last one's. A diagnostic cannot point into another layer.
pub struct Layer<'s> {
    pub file: &'s File,
    pub reader: Reader<'s>,
}
