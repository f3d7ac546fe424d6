//! Name resolution: from syntax trees to the IR. Each step reports what is wrong and carries on, so that one run shows
//! every mistake.

mod claims;
mod condition;
mod errnos;
mod error;
mod exceptions;
mod load;
mod names;
mod outline;
mod params;
mod possible_grants;
mod relations;
mod resolver;
mod rules;
mod template;
mod value_type;

mod selector;
mod settings;
mod tools;
mod types;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::{FileId, Sources};

pub use self::condition::names::is_variable;
pub use self::error::{OpenError, ResolveError};
pub use self::exceptions::exception_line;
use self::load::Files;
pub use self::load::load;
pub use self::names::BUILT_IN_PARAMS;
pub use self::outline::Outline;
use self::resolver::{Resolver, ToolIndex, every};
pub use self::settings::{APPROVAL_KEYS, CREDENTIAL_KEYS, SANDBOX_KEYS};
pub use self::tools::owner_of;
use crate::document::{Loader, Location};
use crate::policy::{IdVec, Policy};

pub struct Resolution {
    pub sources: Sources,
    /// Sorted by span.
    pub diagnostics: Vec<Diagnostic>,
    /// `None` if any diagnostic is an error.
    pub policy: Option<Policy>,
    /// The names of the files that are a part of the policy. A ceiling is not.
    pub imported: Vec<String>,
}

/// Reads a policy and all that it imports. `settings` override params. Mistakes in a file become diagnostics; the error
/// is for a root that cannot be read, or a setting that fits no param.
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
        workspace_params: BTreeSet::from(["workspace".to_owned()]),
        lets: BTreeMap::new(),
        unresolved: BTreeSet::new(),
        mentioned: BTreeSet::new(),
        tools: IdVec::new(),
        tool_index: ToolIndex::default(),
        relations: IdVec::new(),
        relation_ids: HashMap::new(),
        column_types: IdVec::new(),
        room_for_patterns: polc_syntax::limits::PATTERNS,
    };
    resolver.bind_params(settings);
    resolver.bind_lets();
    resolver.declare_tools();
    resolver.define_relations();
    resolver.resolve_does();
    let rules = resolver.rules();
    let (rules, exceptions) = resolver.apply_exceptions(rules, &files.sources);
    let policy = Policy {
        serial: crate::policy::next_serial(),
        limits: resolver.limits(),
        labels: resolver.labels(),
        approvals: resolver.approvals(),
        credentials: resolver.credentials(),
        sandbox: resolver.sandbox(),
        caches: resolver.caches(),
        assertions: resolver.assertions(files, root, settings)?,
        tests: resolver.tests(),
        waivers: resolver.waivers(),
        unused_names: resolver.unread(),
        rules,
        exceptions,
        tasks: outline.tasks.iter().map(|name| name.value.clone()).collect(),
        unmodelled: outline.files.iter().flat_map(|file| files.unmodelled[file.index()].clone()).collect(),
        modelled: outline.files.iter().flat_map(|file| files.modelled[file.index()].clone()).collect(),
        possible_grants: resolver.possible_grants(files),
        anchors: resolver.anchors,
        params: resolver.params,
        workspace_params: resolver.workspace_params,
        tools: resolver.tools,
        relations: resolver.relations,
    };
    Ok((policy, outline.files.clone()))
}

/// Resolves a policy that is in no file. It can import only from `std`.
pub fn resolve_text(name: &str, text: &str, params: &BTreeMap<String, String>) -> Result<Resolution, ResolveError> {
    let root = Location { name: name.to_owned(), identity: name.to_owned() };
    resolve(&mut BTreeMap::from([(name.to_owned(), text.to_owned())]), &root, params)
}
