//! The files of a policy, and spans in them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct FileId(pub u32);

impl FileId {
    /// The file that the command was given.
    pub const ROOT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A run of bytes in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Span {
    pub file: FileId,
    start: u32,
    end: u32,
}

impl Span {
    /// Offsets fit, since a file is at most [`crate::limits::FILE_BYTES`] long.
    pub fn new(file: FileId, range: Range<usize>) -> Self {
        Self { file, start: range.start as u32, end: range.end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn contains(self, other: Span) -> bool {
        self.file == other.file && self.start <= other.start && other.end <= self.end
    }

    pub fn to(self, last: Span) -> Span {
        Span { end: last.end.max(self.end), ..self }
    }
}

/// Where a statement stands and what it says. For YAML, the text is its translation.
#[derive(Clone, Debug)]
pub struct Origin {
    pub span: Span,
    pub text: Arc<str>,
    pub authorship: Authorship,
}

impl Origin {
    /// The statement on one line, safe to print.
    pub fn summary(&self) -> String {
        crate::text::visible(&crate::scan::on_one_line(&self.text))
    }
}

/// Who wrote a statement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Authorship {
    #[default]
    Written,
    /// A reader of another format. Its statements may put `from` on a restriction or an `except`, which other tools
    /// can say and the language cannot.
    Translated,
    /// The same reader, for what its tool does by default. No check reports such a statement.
    Implied,
}

pub struct SourceFile {
    pub name: String,
    pub text: String,
    pub is_std: bool,
    /// The top-level statements other than tests.
    pub statements: Vec<Origin>,
    /// The file behind each path that an `import` or `assert within` here names.
    pub references: BTreeMap<String, FileId>,
    line_starts: Vec<usize>,
}

impl SourceFile {
    pub fn new(name: String, text: String) -> Self {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { name, text, is_std: false, statements: Vec::new(), references: BTreeMap::new(), line_starts }
    }

    /// The bytes of a line, counted from 1, without its line break.
    pub fn line_range(&self, line: usize) -> Range<usize> {
        self.line_starts[line - 1]..self.line_starts.get(line).map_or(self.text.len(), |next| next - 1)
    }
}

#[derive(Default)]
pub struct Sources {
    pub files: Vec<SourceFile>,
}

impl Sources {
    pub fn file(&self, id: FileId) -> &SourceFile {
        &self.files[id.index()]
    }

    pub fn ids(&self) -> impl Iterator<Item = FileId> + use<> {
        (0..self.files.len() as u32).map(FileId)
    }

    /// Counted from 1.
    pub fn line(&self, span: Span) -> usize {
        self.file(span.file).line_starts.partition_point(|start| *start <= span.range().start)
    }

    /// In characters, counted from 1.
    pub fn column(&self, span: Span) -> usize {
        let file = self.file(span.file);
        let before = file.line_range(self.line(span)).start..span.range().start;
        file.text.get(before).map_or(1, |text| text.chars().count() + 1)
    }

    /// `policy.pol:3`, safe to print.
    pub fn location(&self, span: Span) -> String {
        format!("{}:{}", crate::text::visible(&self.file(span.file).name), self.line(span))
    }

    /// A file's name as seen from the root file's directory, so that artifacts do not depend on where it is kept.
    pub fn portable_name(&self, id: FileId) -> &str {
        let root = &self.file(FileId::ROOT).name;
        let directory = &root[..root.rfind('/').map_or(0, |slash| slash + 1)];
        let file = self.file(id);
        file.name.strip_prefix(directory).filter(|_| !file.is_std).unwrap_or(&file.name)
    }
}
