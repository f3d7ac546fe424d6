//! Which tool a file of a resolved policy belongs to.

use polc_syntax::source::{Authorship, SourceFile};

use crate::detection;
use crate::format::Format;

/// The format of another tool's file. `None` for a file in one of polc's own. Where only `--from` told the tool, this is
/// the format that the file looks like.
pub fn tool_format(file: &SourceFile) -> Option<Format> {
    let has = |authorship| file.statements.iter().any(|statement| statement.authorship == authorship);
    if has(Authorship::Written) {
        return None;
    }
    let format = detection::detect(&format!("/{}", file.name), &file.text);
    (has(Authorship::Implied) || !matches!(format, Format::Pol | Format::Native)).then_some(format)
}
