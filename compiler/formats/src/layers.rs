//! The input of a reader: one file, or several that their tool merges.

use polc_core::pattern::path::Anchors;

use crate::format::Format;
use crate::reader::Reader;

/// A file that is ready for its reader.
pub struct File {
    /// The file's path. It starts with `~/` if the file is in one of the user's own dot directories, such as
    /// `~/.claude`.
    pub path: String,
    pub text: String,
    pub format: Format,
    /// The workspace and the home, which tell whether one path is within another.
    pub anchors: Anchors,
}

/// One of the files that a reader is given, lowest precedence first. An entry's translation goes to the `reader` of its
/// own layer, and the tool's defaults go to that of the last layer. A diagnostic cannot point into another layer.
pub struct Layer<'s> {
    pub file: &'s File,
    pub reader: Reader<'s>,
}
