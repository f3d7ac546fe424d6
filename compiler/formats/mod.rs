//! Readers of the formats that a policy may come in. Each translates its file into statements of the language.

use polc_lang::document::Document;
use polc_lang::source::FileId;

polc_lang::words! {
    /// What `--from` names.
    pub enum Format { Pol = "pol", Native = "native", OpenShell = "openshell" }
}

/// `text` has no byte-order mark and no CRLF. Without a `format`, the file's `name` and keys tell.
pub fn read(_name: &str, text: String, _format: Option<Format>, _file: FileId) -> Document {
    Document::policy(text)
}
