//! `monitor.json`: the whole policy in one file, with its imports, `std` and the values of its params fixed.
//!
//! It holds statements of the language, not compiled patterns, so it means what the policy means in every release.

use std::collections::BTreeMap;

use polc_core::document::{Document, Loader, LoaderError, Location, Piece};
use polc_core::policy::{Loss, Unmodelled, Verb};
use polc_syntax::source::{Authorship, FileId, Span};
use polc_syntax::{limits, text};
use serde::{Deserialize, Serialize};

use crate::job::Job;

pub const FILE_NAME: &str = "monitor.json";

const VERSION: u32 = 1;

pub const ASSUMPTIONS: [&str; 3] = [
    "the host submits every call, command and HTTP request before it acts, and obeys the answer",
    "a tool does what its declaration says, and a command what its words say",
    "paths are names: whatever opens a file resolves symbolic links before it asks",
];

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    /// The version of this format. The key also tells the file apart from other JSON.
    polc_monitor: u32,
    /// The scope that the build named, which holds unless a command names another.
    pub task: Option<String>,
    pub tool: Option<String>,
    pub params: BTreeMap<String, String>,
    /// The root file comes first.
    files: Vec<File>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    std: bool,
    /// For each path that the file imports, an index into `files`.
    imports: BTreeMap<String, usize>,
    statements: Vec<Statement>,
    unmodelled: Vec<LeftOut>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement {
    line: usize,
    text: String,
    wording: Authorship,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LeftOut {
    line: usize,
    verb: Verb,
    what: String,
    loss: Loss,
}

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("this polc reads version {VERSION} of monitor.json, not version {0}")]
    Version(u32),
    #[error("a file is missing from it")]
    MissingFile,
    #[error("{FILE_NAME} does not hold it")]
    MissingImport,
    #[error("no file has a line {0}")]
    InvalidLine(usize),
}

/// The text of `monitor.json`.
pub fn bundle(job: &Job) -> String {
    text::json(&bundle_of(job, &[]), true)
}

/// The job's policy, with `implied` statements added at the end of its root file.
pub fn bundle_of(job: &Job, implied: &[String]) -> Bundle {
    let Job { policy, sources, options, .. } = *job;
    let file = |id: FileId| File {
        name: sources.portable_name(id).to_owned(),
        std: sources.file(id).is_std,
        imports: sources.file(id).references.iter().map(|(path, file)| (path.clone(), file.index())).collect(),
        statements: (sources.file(id).statements.iter())
            .map(|origin| Statement {
                line: sources.line(origin.span),
                text: origin.text.to_string(),
                wording: origin.authorship,
            })
            .collect(),
        unmodelled: (policy.unmodelled.iter().filter(|entry| entry.span.file == id))
            .map(|entry| LeftOut {
                line: sources.line(entry.span),
                verb: entry.verb,
                what: entry.what.clone(),
                loss: entry.loss,
            })
            .collect(),
    };
    let mut bundle = Bundle {
        polc_monitor: VERSION,
        task: options.task.clone(),
        tool: options.tool.clone(),
        params: policy.params.clone(),
        files: sources.ids().map(file).collect(),
    };
    let implied = implied.iter().map(|text| Statement { line: 1, text: text.clone(), wording: Authorship::Implied });
    bundle.files[FileId::ROOT.index()].statements.extend(implied);
    bundle
}

impl Bundle {
    /// `None` if the text is not a `monitor.json` of any version.
    pub fn parse(text: &str) -> Option<Result<Self, BundleError>> {
        #[derive(Deserialize)]
        struct Versioned {
            polc_monitor: u32,
        }
        let Versioned { polc_monitor: version } = serde_json::from_str(text).ok()?;
        if version != VERSION {
            return Some(Err(BundleError::Version(version)));
        }
        Some(serde_json::from_str(text).map_err(BundleError::Json))
    }

    pub fn location(&self, index: usize) -> Result<Location, BundleError> {
        let file = self.files.get(index).ok_or(BundleError::MissingFile)?;
        Ok(Location { name: file.name.clone(), identity: file.identity(index) })
    }
}

impl File {
    /// The [`Location::identity`] of the file at `index`.
    fn identity(&self, index: usize) -> String {
        format!("{}/{index}", if self.std { "std" } else { "bundled" })
    }
}

impl Loader for Bundle {
    fn locate(&mut self, _importer: &Location, _path: &str) -> Result<Location, LoaderError> {
        Err(BundleError::MissingImport.into())
    }

    /// Rebuilds a file, with each statement on its original line.
    fn read(&mut self, location: &Location, id: FileId) -> Result<Document, LoaderError> {
        let found = self.files.iter().enumerate().find(|(index, file)| file.identity(*index) == location.identity);
        let (_, file) = found.ok_or(BundleError::MissingFile)?;
        let mut document = Document { pinned_params: self.params.clone(), ..Document::default() };
        for (path, index) in &file.imports {
            document.pinned_references.insert(path.clone(), self.location(*index)?);
        }
        let mut source = SourceText { text: String::new(), line_starts: vec![0] };
        for Statement { line, text, wording } in &file.statements {
            let origin = source.start_of(*line)?;
            document.pieces.push(match wording {
                Authorship::Written if *line == source.line_starts.len() => Piece::Written(source.write(text)),
                Authorship::Written => Piece::Quoted { statements: text.clone(), origin },
                Authorship::Implied => Piece::Implied { statements: text.clone(), origin },
                Authorship::Translated => Piece::Translated { statements: text.clone(), origin },
            });
        }
        for LeftOut { line, verb, what, loss } in &file.unmodelled {
            document.unmodelled.push(Unmodelled {
                span: Span::new(id, source.start_of(*line)?),
                verb: *verb,
                what: what.clone(),
                loss: *loss,
                // The format does not keep this field, so a diff reports any change to the entry as unproved.
                meaning: None,
                parts: None,
            });
        }
        Ok(Document { text: source.text, ..document })
    }
}

struct SourceText {
    text: String,
    line_starts: Vec<usize>,
}

impl SourceText {
    fn write(&mut self, text: &str) -> std::ops::Range<usize> {
        let start = self.text.len();
        self.line_starts.extend(text.match_indices('\n').map(|(at, _)| start + at + 1));
        self.text.push_str(text);
        start..self.text.len()
    }

    fn start_of(&mut self, line: usize) -> Result<std::ops::Range<usize>, BundleError> {
        if !(1..=limits::FILE_BYTES).contains(&line) {
            return Err(BundleError::InvalidLine(line));
        }
        self.write(&"\n".repeat(line.saturating_sub(self.line_starts.len())));
        Ok(self.line_starts[line - 1]..self.line_starts[line - 1])
    }
}
