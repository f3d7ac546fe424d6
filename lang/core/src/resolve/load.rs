//! Reads and parses a file and every file that it refers to, each once.

use std::collections::{BTreeMap, HashMap, VecDeque};

use petgraph::graphmap::DiGraphMap;
use polc_syntax::Placement;
use polc_syntax::ast::{self, Claim, Statement, StatementKind, Text};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{Authorship, FileId, SourceFile, Sources, Span};
use polc_syntax::{limits, text};

use super::error::{OpenError, ResolveError};
use super::names;
use crate::document::{Document, Loader, Location, Piece};
use crate::pattern::path::Anchors;
use crate::policy::{PossibleGrant, Unmodelled};
use crate::stdlib;

#[derive(Default)]
pub struct Files {
    pub sources: Sources,
    /// This list and the next three are indexed by file.
    pub statements: Vec<Vec<Statement>>,
    pub unmodelled: Vec<Vec<Unmodelled>>,
    pub modelled: Vec<Vec<String>>,
    pub possible_grants: Vec<Vec<PossibleGrant<ast::Selector>>>,
    pub pinned_params: BTreeMap<String, String>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Files {
    /// The file that an `import` or `assert within` names, unless it could not be read.
    pub(crate) fn referenced(&self, path: &Text) -> Option<FileId> {
        self.sources.file(path.span.file).references.get(&path.value).copied()
    }
}

impl Anchors {
    /// The workspace and the home that the values of `--set` give.
    pub fn from_settings(settings: &BTreeMap<String, String>) -> Result<Self, ResolveError> {
        names::anchors(settings)
    }
}

impl Default for Anchors {
    fn default() -> Self {
        Self::from_settings(&BTreeMap::new()).expect("the defaults are absolute paths")
    }
}

/// The state of a breadth-first traversal of the files.
struct Loading<'l> {
    loader: &'l mut dyn Loader,
    files: Files,
    known: HashMap<String, FileId>,
    /// Files whose references are still to be followed.
    pending: VecDeque<(FileId, Location, BTreeMap<String, Location>)>,
    room_for_statements: usize,
}

pub fn load(loader: &mut dyn Loader, root: &Location) -> Result<Files, ResolveError> {
    let mut loading = Loading {
        loader,
        files: Files::default(),
        known: HashMap::new(),
        pending: VecDeque::new(),
        room_for_statements: limits::STATEMENTS,
    };
    loading.open(root, None).map_err(|source| ResolveError::UnreadableRoot { name: root.name.clone(), source })?;

    let mut imports = DiGraphMap::<FileId, Span>::new();
    while let Some((file, location, pinned)) = loading.pending.pop_front() {
        let mut references = Vec::new();
        collect_references(&loading.files.statements[file.index()], &mut references);
        for (path, is_import) in references {
            match loading.follow(&location, &path, pinned.get(&path.value)) {
                Ok(referenced) => {
                    loading.files.sources.files[file.index()].references.insert(path.value, referenced);
                    if is_import {
                        imports.add_edge(file, referenced, path.span);
                    }
                }
                Err(diagnostic) => loading.files.diagnostics.push(*diagnostic),
            }
        }
    }
    report_cycles(&imports, &mut loading.files);
    Ok(loading.files)
}

impl Loading<'_> {
    fn follow(
        &mut self,
        importer: &Location,
        path: &Text,
        pinned: Option<&Location>,
    ) -> Result<FileId, Box<Diagnostic>> {
        let opened = match pinned {
            Some(location) => self.open(location, None),
            None if path.value.starts_with("std/") => {
                let unknown = || {
                    Diagnostic::unknown(
                        "standard policy",
                        &path.value,
                        path.span,
                        stdlib::FILES.iter().map(|(name, _)| *name),
                    )
                };
                let (name, text) = stdlib::FILES.iter().find(|(name, _)| *name == path.value).ok_or_else(unknown)?;
                self.open(&Location { name: (*name).to_owned(), identity: (*name).to_owned() }, Some(text))
            }
            None => self
                .loader
                .locate(importer, &path.value)
                .map_err(OpenError::Loader)
                .and_then(|location| self.open(&location, None)),
        };
        opened.map_err(|reason| {
            Box::new(Diagnostic::new(
                Code::Import,
                path.span,
                format!("cannot read {}: {reason}", text::quote(&path.value)),
            ))
        })
    }

    fn open(&mut self, location: &Location, built_in: Option<&str>) -> Result<FileId, OpenError> {
        if let Some(file) = self.known.get(&location.identity) {
            return Ok(*file);
        }
        if self.known.len() == limits::FILES {
            return Err(OpenError::TooManyFiles);
        }
        let file = FileId(self.known.len() as u32);
        let mut document =
            built_in.map_or_else(|| self.loader.read(location, file), |text| Ok(Document::policy(text.to_owned())))?;
        let statements = self.statements(std::mem::take(&mut document.pieces), &document.text, file);

        let mut source = SourceFile::new(location.name.clone(), document.text);
        source.is_std = location.identity.starts_with("std/");
        let is_kept =
            |statement: &&Statement| !matches!(statement.kind, StatementKind::Test { .. } | StatementKind::Version(_));
        source.statements = statements.iter().filter(is_kept).map(|statement| statement.origin.clone()).collect();
        self.files.sources.files.push(source);
        self.files.statements.push(statements);
        self.files.unmodelled.push(document.unmodelled);
        self.files.modelled.push(document.modelled);
        self.files.possible_grants.push(document.possible_grants);
        self.files.diagnostics.extend(document.diagnostics);
        if file == FileId::ROOT {
            self.files.pinned_params = document.pinned_params;
        }
        self.known.insert(location.identity.clone(), file);
        self.pending.push_back((file, location.clone(), document.pinned_references));
        Ok(file)
    }

    fn statements(&mut self, pieces: Vec<Piece>, text: &str, file: FileId) -> Vec<Statement> {
        let mut statements = Vec::new();
        let within = |origin| Placement::Within(Span::new(file, origin));
        for piece in pieces {
            statements.extend(match piece {
                Piece::Written(range) => {
                    self.parse(&text[range.clone()], Placement::At(file, range.start), Authorship::Written)
                }
                Piece::Quoted { statements, origin } => self.parse(&statements, within(origin), Authorship::Written),
                Piece::Translated { statements, origin } => {
                    self.parse(&statements, within(origin), Authorship::Translated)
                }
                Piece::Implied { statements, origin } => self.parse(&statements, within(origin), Authorship::Implied),
                Piece::Generated { statement, origin, authorship } => {
                    let placed = statement.place(Span::new(file, origin), authorship, &mut self.room_for_statements);
                    Vec::from_iter(placed.map_err(|error| self.files.diagnostics.push(*error)))
                }
            });
            if self.room_for_statements == 0
                && self.files.diagnostics.last().is_some_and(|last| last.code == Code::TooLarge)
            {
                break;
            }
        }
        statements
    }

    fn parse(&mut self, text: &str, placement: Placement, authorship: Authorship) -> Vec<Statement> {
        let diagnostics = &mut self.files.diagnostics;
        let parsed =
            polc_syntax::parse_statements(text, placement, authorship, &mut self.room_for_statements, diagnostics);
        diagnostics.extend(parsed.iter().enumerate().filter_map(|(index, statement)| version_error(index, statement)));
        parsed
    }
}

fn version_error(index: usize, statement: &Statement) -> Option<Diagnostic> {
    let StatementKind::Version(version) = &statement.kind else { return None };
    if version.value != "1" {
        let error = Diagnostic::new(
            Code::InvalidValue,
            version.span,
            format!("this polc reads version 1, not version {}", version.value),
        );
        return Some(error.help("a newer polc may read it"));
    }
    (index > 0)
        .then(|| Diagnostic::new(Code::Misplaced, statement.origin.span, "`version` must be the first statement"))
}

/// Collects each path that an `import` or `assert within` names, and whether it is an import.
fn collect_references(statements: &[Statement], references: &mut Vec<(Text, bool)>) {
    for statement in statements {
        match &statement.kind {
            StatementKind::Import(path) => references.push((path.clone(), true)),
            StatementKind::Assertion { claim, .. } => {
                if let Claim::Within(path) = &**claim {
                    references.push((path.clone(), false));
                }
            }
            StatementKind::Task { body, .. } => collect_references(body, references),
            StatementKind::Tool(tool) => collect_references(tool.body.as_deref().unwrap_or_default(), references),
            _ => {}
        }
    }
}

/// Reports each strongly connected component of the import graph that has an edge.
fn report_cycles(imports: &DiGraphMap<FileId, Span>, files: &mut Files) {
    for mut members in petgraph::algo::kosaraju_scc(imports) {
        members.sort();
        let edges = members.iter().flat_map(|file| imports.edges(*file));
        let mut spans =
            edges.filter(|(_, imported, _)| members.binary_search(imported).is_ok()).map(|(.., span)| *span);
        let Some(first) = spans.next() else { continue };
        let message = format!("this import leads back to {}", text::quote(&files.sources.file(first.file).name));
        let cycle = Diagnostic::new(Code::Import, first, message)
            .help("move what the files share into one that imports neither");
        files.diagnostics.push(spans.take(8).fold(cycle, |cycle, span| cycle.related(span, "the cycle goes on here")));
    }
}
