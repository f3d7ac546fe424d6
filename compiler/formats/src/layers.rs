//! Files that their tool merges before it acts on any. Each is translated with the others in view.

use std::collections::BTreeMap;

use polc_core::document::{Document, Location};
use polc_core::pattern::path::Anchors;
use polc_syntax::source::FileId;

use super::Format;
use super::reader::Reader;

/// A file that is ready for its reader.
pub struct File {
    /// Its path, from `~/` if it lies in one of the user's own dot directories, such as `~/.claude`.
    pub place: String,
    pub text: String,
    pub format: Format,
    /// For telling which of two paths lies within the other.
    pub anchors: Anchors,
}

/// The workspace and the home that `--set` makes.
pub fn anchors(settings: &BTreeMap<String, String>) -> Result<Anchors, String> {
    let mut settings = settings.clone();
    settings.retain(|name, _| name == "workspace" || name == "home");
    let root = Location { name: String::new(), identity: String::new() };
    let empty = polc_core::resolve(&mut BTreeMap::from([(String::new(), String::new())]), &root, &settings)?;
    empty.policy.map(|policy| policy.anchors).ok_or_else(|| "the workspace or the home is not a path".to_owned())
}

/// One of the files that a reader is given, lowest precedence first. What an entry means goes to the `reader` of the layer
/// in which it stands, and the tool's defaults go to the last one's. A diagnostic cannot point into another layer.
pub struct Layer<'s> {
    pub file: &'s File,
    pub reader: Reader<'s>,
}

/// What `files[own]` means among them. They are all of one [`Format::tool`], or there is only one.
pub fn read(files: &[&File], own: usize, id: FileId) -> Document {
    let mut layers: Vec<Layer> = files.iter().map(|file| Layer { file, reader: Reader::new(&file.text, id) }).collect();
    super::translate(files[own].format, &mut layers);
    Document { text: files[own].text.clone(), ..layers.swap_remove(own).reader.finish() }
}
