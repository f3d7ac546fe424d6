//! Readers of the formats that a policy may come in. Each translates its file into statements of the language.

mod native;
mod openshell;
mod reader;
mod yaml;

use polc_lang::document::Document;
use polc_lang::source::FileId;
use polc_lang::text;

use self::reader::Reader;
use self::yaml::{Node, Value};

polc_lang::words! {
    /// What `--from` names.
    pub enum Format { Pol = "pol", Native = "native", OpenShell = "openshell" }
}

/// `text` has no byte-order mark and no CRLF. Without a `format`, the file's `name` and keys tell.
pub fn read(name: &str, text: String, format: Option<Format>, file: FileId) -> Document {
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    let is_yaml = matches!(extension.as_deref(), Some("yaml" | "yml" | "json"));
    if format.map_or(!is_yaml, |format| format == Format::Pol) {
        return Document::policy(text);
    }
    let mut reader = Reader::new(&text, file);
    match yaml::parse(&text, file) {
        Ok(root) if format.unwrap_or_else(|| by_keys(&root)) == Format::Native => native::read(&mut reader, &root),
        Ok(root) => openshell::read(&mut reader, &root),
        Err(error) => reader.report(*error),
    }
    let document = reader.finish();
    Document { text, ..document }
}

/// The format that most keys belong to, or nearly do, so that a misspelt key is reported in the right format's terms.
fn by_keys(root: &Node) -> Format {
    let Value::Map(entries) = &root.value else { return Format::Native };
    let keys: Vec<&str> = entries.iter().filter_map(|(key, _)| key.as_text()).collect();
    let votes = |known: &[&str]| {
        keys.iter().filter(|key| known.contains(key) || text::nearest(key, known.iter().copied()).is_some()).count()
    };
    if keys == ["version"] || votes(openshell::KEYS) > votes(native::KEYS) { Format::OpenShell } else { Format::Native }
}
