//! From syntax trees to a policy. Each step reports what is wrong and carries on, so that one run shows every mistake.

mod claims;
mod condition;
mod errnos;
mod error;
mod load;
mod names;
mod outline;
mod possible_grants;
mod relations;
mod rules;

mod selector;
mod settings;
mod tools;
mod types;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_syntax::ast::Text;
use polc_syntax::diagnostic::{Code, Diagnostic, known_word};
use polc_syntax::source::{FileId, Sources, Span};
use polc_syntax::text::Word;

pub use self::condition::names::is_variable;
pub use self::error::{OpenError, ResolveError};
use self::load::Files;
pub use self::load::load;
pub use self::names::BUILT_IN_PARAMS;
use self::names::Let;
pub use self::outline::Outline;
pub use self::settings::{APPROVAL_KEYS, CREDENTIAL_KEYS, SANDBOX_KEYS};
pub use self::tools::owner_of;
use self::types::Type;
use crate::document::{Loader, Location};
use crate::pattern::path::Anchors;
use crate::policy::{IdVec, Policy, Relation, RelationId, Tool, ToolId};

pub struct Resolution {
    pub sources: Sources,
    /// In the order of their places.
    pub diagnostics: Vec<Diagnostic>,
    /// `None` if any diagnostic is an error.
    pub policy: Option<Policy>,
    /// The names of the files that are a part of the policy. A ceiling is not.
    pub imported: Vec<String>,
}

/// Reads a policy and all that it imports. `settings` override params. The error is for what has no place in a file:
/// a root that cannot be read, or a setting that fits no param.
pub fn resolve(
    loader: &mut dyn Loader,
    root: &Location,
    settings: &BTreeMap<String, String>,
) -> Result<Resolution, ResolveError> {
    let mut files = load(loader, root)?;
    let mut diagnostics = std::mem::take(&mut files.diagnostics);
    let mut values = std::mem::take(&mut files.pinned_params);
    values.extend(settings.clone());
    let (policy, parts) = resolve_file(&files, FileId::ROOT, &values, &mut diagnostics)?;
    let imported = parts
        .into_iter()
        .filter(|file| *file != FileId::ROOT)
        .map(|file| files.sources.file(file).name.clone())
        .collect();

    diagnostics.sort();
    diagnostics.dedup();
    let policy = Some(policy).filter(|_| !diagnostics.iter().any(Diagnostic::is_error));
    if let Some(known) = policy.as_ref().map(|policy| &policy.params)
        && let Some(stray) = settings.keys().find(|name| !known.contains_key(*name))
    {
        return Err(ResolveError::UnknownParam { name: stray.clone(), known: known.keys().cloned().collect() });
    }
    Ok(Resolution { sources: files.sources, diagnostics, policy, imported })
}

fn resolve_file(
    files: &Files,
    root: FileId,
    settings: &BTreeMap<String, String>,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<(Policy, BTreeSet<FileId>), ResolveError> {
    let outline = Outline::of(files, root, diagnostics);
    let mut resolver = Resolver {
        diagnostics,
        outline: &outline,
        anchors: names::anchors(settings)?,
        params: BTreeMap::new(),
        lets: BTreeMap::new(),
        unresolved: BTreeSet::new(),
        mentioned: BTreeSet::new(),
        tools: IdVec::new(),
        tool_index: tools::Index::default(),
        relations: IdVec::new(),
        relation_ids: HashMap::new(),
        column_types: IdVec::new(),
        room_for_targets: polc_syntax::limits::PATTERNS,
    };
    resolver.bind_params(settings);
    resolver.bind_lets();
    resolver.declare_tools();
    resolver.define_relations();
    resolver.resolve_does();
    let rules = resolver.rules();
    let policy = Policy {
        limits: resolver.limits(),
        labels: resolver.labels(),
        approvals: resolver.approvals(),
        credentials: resolver.credentials(),
        sandbox: resolver.sandbox(),
        assertions: resolver.assertions(files, root, settings)?,
        tests: resolver.tests(),
        waivers: resolver.waivers(),
        unused_names: resolver.unread(),
        rules,
        tasks: outline.tasks.iter().map(|name| name.value.clone()).collect(),
        unmodelled: outline.files.iter().flat_map(|file| files.unmodelled[file.index()].clone()).collect(),
        modelled: outline.files.iter().flat_map(|file| files.modelled[file.index()].clone()).collect(),
        possible_grants: resolver.possible_grants(files),
        anchors: resolver.anchors,
        params: resolver.params,
        tools: resolver.tools,
        relations: resolver.relations,
    };
    Ok((policy, outline.files.clone()))
}

/// What is known so far. A method that returns `None` has reported why.
struct Resolver<'a> {
    diagnostics: &'a mut Vec<Diagnostic>,
    outline: &'a Outline<'a>,
    anchors: Anchors,
    params: BTreeMap<String, String>,
    lets: BTreeMap<&'a str, Let>,
    /// Params and lets whose own definition is wrong.
    unresolved: BTreeSet<&'a str>,
    /// The params, lets and relations that something has read.
    mentioned: BTreeSet<String>,
    tools: IdVec<ToolId, Tool>,
    tool_index: tools::Index,
    relations: IdVec<RelationId, Relation>,
    relation_ids: HashMap<&'a str, RelationId>,
    column_types: IdVec<RelationId, Vec<Type>>,
    room_for_targets: usize,
}

impl Resolver<'_> {
    fn mention(&mut self, name: &str) {
        if !self.mentioned.contains(name) {
            self.mentioned.insert(name.to_owned());
        }
    }

    fn unread(&self) -> Vec<(String, Span)> {
        let params = self.outline.params.values().map(|(name, _)| *name);
        let relations = self.outline.clauses.iter().map(|clause| &clause.name);
        let mut seen = BTreeSet::new();
        let names = params.chain(self.outline.let_names.iter().copied()).chain(relations);
        let unread = names.filter(|name| !self.mentioned.contains(&name.value) && seen.insert(&name.value));
        unread.map(|name| (name.value.clone(), name.span)).collect()
    }

    fn report<T>(&mut self, diagnostic: Diagnostic) -> Option<T> {
        self.diagnostics.push(diagnostic);
        None
    }

    fn error<T>(&mut self, code: Code, span: Span, message: impl Into<String>) -> Option<T> {
        self.report(Diagnostic::new(code, span, message))
    }

    /// The value, or `None` after reporting the error at this span.
    fn check<T>(&mut self, code: Code, span: Span, result: Result<T, impl std::error::Error>) -> Option<T> {
        result.map_or_else(|error| self.error(code, span, error.to_string()), Some)
    }

    fn word<W: Word>(&mut self, what: &str, text: &Text) -> Option<W> {
        known_word(what, &text.value, text.span).map_or_else(|unknown| self.report(*unknown), Some)
    }

    /// Reports an unknown name, unless its definition may be in something that is already reported as broken.
    fn unknown<T>(&mut self, name: &str, diagnostic: Diagnostic) -> Option<T> {
        if self.outline.may_lack(name) || self.unresolved.contains(name) { None } else { self.report(diagnostic) }
    }
}

/// Like collecting into an `Option`, but goes on after a `None`, so that each item reports its own mistake.
fn every<T>(items: impl IntoIterator<Item = Option<T>>) -> Option<Vec<T>> {
    let (items, mut is_whole) = (items.into_iter(), true);
    // Most lists have one item, and a policy keeps hundreds of thousands.
    let mut kept = Vec::with_capacity(items.size_hint().0);
    items.for_each(|item| item.map_or_else(|| is_whole = false, |item| kept.push(item)));
    is_whole.then_some(kept)
}

/// Resolves a policy that is in no file. It can import only from `std`.
pub fn resolve_text(name: &str, text: &str, params: &BTreeMap<String, String>) -> Result<Resolution, ResolveError> {
    let root = Location { name: name.to_owned(), identity: name.to_owned() };
    resolve(&mut BTreeMap::from([(name.to_owned(), text.to_owned())]), &root, params)
}
