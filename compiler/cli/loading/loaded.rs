//! A policy that has been read and resolved, and its conversions for the later stages.

use std::path::{Path, PathBuf};

use polc_core::policy::ScopeNames;
use polc_core::{Resolution, ScopedPolicy};
use polc_runtime::monitor::RuntimePolicy;
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::limits;
use polc_syntax::source::FileId;

use super::error::{LoadError, PlainErrors};
use crate::error::PolicyErrors;

/// The resolution may have errors, and then has no IR.
pub struct LoadedPolicy {
    pub resolution: Resolution,
    /// The path of the `monitor.json` that the policy was read from, if it was.
    pub bundle: Option<String>,
    /// The scope that the `monitor.json` was built for.
    pub(super) built_for: ScopeNames,
    pub content: Content,
}

/// What the root file holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    /// Nothing but blanks.
    Blank,
    Text,
    /// It is too large or not UTF-8, so the sources lack some of it.
    Undecoded,
}

impl Content {
    pub(super) fn of(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes).ok().filter(|text| text.len() <= limits::FILE_BYTES) {
            Some(text) if text.trim_start_matches('\u{feff}').trim_ascii().is_empty() => Self::Blank,
            Some(_) => Self::Text,
            None => Self::Undecoded,
        }
    }
}

impl From<Resolution> for LoadedPolicy {
    fn from(resolution: Resolution) -> Self {
        Self { resolution, bundle: None, built_for: ScopeNames::default(), content: Content::Text }
    }
}

impl LoadedPolicy {
    pub fn resolves(&self) -> bool {
        self.resolution.policy.is_some()
    }

    /// Makes the files' names relative to a directory, which is given with its last slash.
    pub fn relative_to(mut self, directory: &str) -> Self {
        let names = self.resolution.sources.files.iter_mut().map(|file| &mut file.name);
        for name in names.chain(&mut self.resolution.imported).filter(|name| name.starts_with(directory)) {
            name.drain(..directory.len());
        }
        self
    }

    /// Fails if any diagnostic is an error.
    pub fn without_errors(self) -> Result<Self, PlainErrors> {
        if !self.resolution.diagnostics.iter().any(Diagnostic::is_error) {
            return Ok(self);
        }
        let Resolution { sources, diagnostics, .. } = self.resolution;
        Err(PlainErrors(PolicyErrors { errors: only_errors(diagnostics), sources }))
    }

    /// Selects the task and the tool. Where `names` has none, that of the `monitor.json` applies.
    pub fn into_scoped(self, names: &ScopeNames) -> Result<ScopedPolicy, LoadError> {
        let Resolution { sources, diagnostics, policy, .. } = self.resolution;
        let Some(policy) = policy else {
            let name = sources.file(FileId::ROOT).name.clone();
            return Err(LoadError::Invalid {
                name,
                errors: PolicyErrors { errors: only_errors(diagnostics), sources },
            });
        };
        let names = ScopeNames {
            task: names.task.clone().or(self.built_for.task),
            tool: names.tool.clone().or(self.built_for.tool),
        };
        let scope = policy.scope(names.task.as_deref(), names.tool.as_deref())?;
        Ok(ScopedPolicy { policy, sources, warnings: diagnostics, scope, names })
    }

    /// Compiles the policy for a monitor, and lists the files that the agent must not change.
    pub fn compile(self, names: &ScopeNames) -> Result<RuntimePolicy, LoadError> {
        let bundle = self.bundle.clone();
        let ScopedPolicy { policy, sources, scope, .. } = self.into_scoped(names)?;
        // An import is found from the root file's real path and named from its given path, so both paths are listed.
        let root = Path::new(&sources.file(FileId::ROOT).name).canonicalize().unwrap_or_default();
        let own = sources.ids().filter(|file| !sources.file(*file).is_std);
        let files = own.flat_map(|file| {
            [PathBuf::from(&sources.file(file).name), root.with_file_name(sources.portable_name(file))]
        });
        let files = bundle.map_or_else(|| files.collect(), |path| vec![path.into()]);
        Ok(RuntimePolicy::new(policy, sources, scope, files))
    }
}

fn only_errors(diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    diagnostics.into_iter().filter(Diagnostic::is_error).collect()
}
