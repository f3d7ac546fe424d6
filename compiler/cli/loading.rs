//! From a path on the command line to a resolved policy.

use std::collections::BTreeMap;
use std::path::Path;

use polc_core::Resolution;
pub use polc_core::ScopedPolicy;
use polc_core::policy::ScopeNames;
use polc_core::policy::{self, Does, Effect, Expr, Pattern, Policy};
use polc_formats::secrets::Redaction;
use polc_runtime::hook::Agent;
use polc_runtime::paths::{self, linked_repository};
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::FileId;
use polc_syntax::text::{self, quote};
use polc_targets::monitor::Bundle;

use crate::arguments::{DEFAULT_POLICY, Input};
use crate::disk::policies::{self, Disk};
use crate::{disk, layering, report};

pub struct Loaded {
    pub resolution: Resolution,
    /// The scope that a `monitor.json` was built for.
    built_for: ScopeNames,
    /// The path of that file.
    pub bundle: Option<String>,
}

pub fn load(path: &str, input: &Input) -> Result<Loaded, String> {
    load_with(path, input, Vec::new())
}

/// The parameters that name this machine's directories. One whose real path is unknown, or is not text, has no value.
pub fn directories_here(workspace: &str) -> [(&'static str, Option<String>); 2] {
    [("workspace", real_path(workspace.as_ref())), ("home", std::env::home_dir().as_deref().and_then(real_path))]
}

pub fn real_path(path: &Path) -> Option<String> {
    paths::real(&std::path::absolute(path).ok()?).ok()?.into_os_string().into_string().ok()
}

/// For requests about this machine's files: `home` is the real one, and `workspace` this directory or the current one.
pub fn load_here(path: &str, input: &Input, workspace: Option<&str>) -> Result<Loaded, String> {
    let known = |(name, directory): (&str, Option<String>)| {
        let unknown = || format!("cannot tell where the {name} is; give it with --set {name}=DIR");
        Ok((name.to_owned(), directory.ok_or_else(unknown)?))
    };
    let directories = directories_here(workspace.unwrap_or(".")).into_iter();
    let unset = directories.filter(|(name, _)| input.set.iter().all(|(set, _)| set != name));
    let defaults: Vec<(String, String)> = unset.map(known).collect::<Result<_, String>>()?;
    let loaded = load_with(path, input, defaults.clone())?;
    let is_in_root = defaults.iter().any(|(name, here)| name == "workspace" && here == "/");
    if is_in_root && loaded.resolution.policy.as_ref().is_some_and(grants_in_workspace) {
        return Err("the workspace would be `/`, the whole machine; say which is meant with --set workspace=DIR".into());
    }
    // Under another home, `deny read "~/.ssh"` would protect nothing here.
    let params = loaded.resolution.policy.as_ref().map(|policy| &policy.params).filter(|_| loaded.bundle.is_some());
    match params.and_then(|params| defaults.iter().find(|(name, here)| params.get(name) != Some(here))) {
        Some((name, here)) => Err(format!(
            "{} was built for another {name} than {}; say which is meant with --set {name}=DIR",
            quote(path),
            quote(here)
        )),
        None => Ok(loaded),
    }
}

fn grants_in_workspace(policy: &Policy) -> bool {
    let is_relative = |target: &Pattern| !target.paths().is_empty() && !target.written.starts_with(['/', '~']);
    let mut grants = policy.rules.iter().filter(|rule| rule.effect == Effect::Allow);
    grants.any(|rule| rule.selector.patterns.iter().any(is_relative) || rule.origin.text.contains("${workspace}"))
}

/// The same, and `std/git` is told where the repository of a linked work tree is.
pub fn load_for_sandbox(path: &str, input: &Input) -> Result<Loaded, String> {
    const PARAM: &str = "git_dir";
    let loaded = load_here(path, input, None)?;
    let is_unset = loaded.bundle.is_none() && input.set.iter().all(|(name, _)| name != PARAM);
    let has_preset = loaded.resolution.sources.files.iter().any(|file| file.is_std && file.name == "std/git");
    let policy = loaded.resolution.policy.as_ref().filter(|_| is_unset && has_preset);
    let Some(repository) = policy.and_then(|it| linked_repository(&it.anchors.workspace)) else { return Ok(loaded) };
    let set = input.set.iter().cloned().chain([(PARAM.to_owned(), repository)]).collect();
    load_here(path, &Input { set, ..input.clone() }, None)
}

/// A `monitor.json` has its params fixed, and takes no defaults.
fn load_with(path: &str, input: &Input, defaults: Vec<(String, String)>) -> Result<Loaded, String> {
    let cannot_read = |reason: String| disk::cannot_read(path, &reason);
    let mut settings: BTreeMap<String, String> = input.set.iter().cloned().collect();
    let is_yet_to_be_written = || path == DEFAULT_POLICY && std::fs::symlink_metadata(path).is_err();
    let bytes = policies::read_bytes(path)
        .map_err(|reason| cannot_read(reason) + if is_yet_to_be_written() { "; `polc init` writes one" } else { "" })?;
    if let Some(bundle) =
        policies::decode(&bytes).ok().filter(|_| input.from.is_none()).and_then(|text| Bundle::parse(&text))
    {
        if !input.layer.is_empty() {
            return Err(format!("{} is a whole policy already, and takes no --layer", quote(path)));
        }
        let mut bundle = bundle.map_err(cannot_read)?;
        let (root, built_for) = (
            bundle.location(0).map_err(cannot_read)?,
            ScopeNames { task: bundle.task.clone(), tool: bundle.tool.clone() },
        );
        return Ok(Loaded {
            resolution: polc_core::resolve(&mut bundle, &root, &settings)?,
            built_for,
            bundle: Some(path.to_owned()),
        });
    }
    settings.extend(defaults);
    let root = policies::root_location(path).map_err(cannot_read)?;
    let layer = |path: &String| {
        let read = || Ok((policies::root_location(path)?, policies::read_bytes(path)?));
        read().map_err(|reason: String| disk::cannot_read(path, &reason))
    };
    let files = input.layer.iter().map(layer).chain([Ok((root, bytes))]).collect::<Result<_, _>>()?;
    layering::resolve(&mut Disk::default(), files, input.from, &settings).map(Loaded::from)
}

/// The policy that grants nothing.
pub fn empty() -> Result<Loaded, String> {
    of_text("", &BTreeMap::new())
}

/// A policy that is in no file.
pub fn of_text(text: &str, params: &BTreeMap<String, String>) -> Result<Loaded, String> {
    polc_core::resolve_text("nothing", text, params).map(Loaded::from)
}

/// Whether two `does` clauses apply the same verb to the same argument.
fn is_same_use(one: &Does, other: &Does) -> bool {
    let argument = |does: &Does| match &does.target {
        Expr::Index(base, key) => match (&**base, &**key) {
            (Expr::Input(policy::Input::Args), Expr::Constant(name)) => Some(name.clone()),
            _ => None,
        },
        _ => None,
    };
    one.verb == other.verb && argument(one) == argument(other)
}

impl From<Resolution> for Loaded {
    fn from(resolution: Resolution) -> Self {
        Self { resolution, built_for: ScopeNames::default(), bundle: None }
    }
}

impl Loaded {
    /// With its files named as from a directory, given with its last slash.
    pub fn named_from(mut self, directory: &str) -> Self {
        let names = self.resolution.sources.files.iter_mut().map(|file| &mut file.name);
        for name in names.chain(&mut self.resolution.imported).filter(|name| name.starts_with(directory)) {
            name.drain(..directory.len());
        }
        self
    }

    /// Adds what `std/tools/AGENT` declares and the policy does not, so that the policy's file, network and command rules
    /// govern the agent's tools. Unlike an import, this leaves the policy free to declare a tool of the same name.
    pub fn with_tools_of(mut self, agent: Agent) -> Result<Self, String> {
        let Resolution { sources, policy: Some(policy), .. } = &mut self.resolution else { return Ok(self) };
        let name = format!("std/tools/{agent}");
        let mut standard = of_text(&format!("import {}", quote(&name)), &BTreeMap::new())?.resolution;
        let (Some(file), Some(implied)) = (standard.sources.files.pop(), standard.policy) else {
            return Err(format!("cannot read {name}"));
        };
        let is_imported = sources.files.iter().any(|file| file.is_std && file.name == name);
        let (mut tools, mut labels) = (implied.tools, implied.labels);
        for tool in &mut tools {
            let declared: Vec<&Does> = policy.declarations_of(&tool.written).flat_map(|own| &own.does).collect();
            tool.does.retain(|does| !declared.iter().any(|own| is_same_use(own, does)));
        }
        tools.retain(|tool| !tool.does.is_empty());
        if is_imported && tools.is_empty() {
            return Ok(self);
        }
        sources.files.push(file);
        let file = sources.ids().last().unwrap_or_default();
        let origins = tools.iter_mut().map(|tool| &mut tool.origin);
        for origin in origins.chain(labels.iter_mut().map(|label| &mut label.origin)) {
            origin.span.file = file;
        }
        for target in labels.iter_mut().flat_map(|label| &mut label.selector.patterns) {
            target.span.file = file;
        }
        policy.tools.append(&mut tools);
        policy.labels.append(&mut labels);
        Ok(self)
    }

    /// An error has the policy's own errors, a line each. Nothing is printed.
    pub fn without_errors(self) -> Result<Self, String> {
        let Resolution { sources, diagnostics, .. } = &self.resolution;
        let errors: Vec<&Diagnostic> = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).collect();
        if errors.is_empty() {
            return Ok(self);
        }
        let redaction = Redaction::of(sources);
        let line =
            |error: &Diagnostic| format!("{}: {}", sources.location(error.span), redaction.diagnostic(error).message);
        Err(errors.into_iter().map(line).collect::<Vec<_>>().join("\n"))
    }

    /// Shows the errors, if there are any.
    pub fn ready(self, names: &ScopeNames) -> Result<ScopedPolicy, String> {
        let Resolution { sources, diagnostics, policy, .. } = self.resolution;
        let Some(policy) = policy else {
            let errors: Vec<Diagnostic> = diagnostics.into_iter().filter(Diagnostic::is_error).collect();
            report::note(&report::human::diagnostics(&errors, &sources, report::Stream::Stderr));
            return Err(format!(
                "{} has {}",
                quote(&sources.file(FileId::ROOT).name),
                text::count(errors.len(), "error")
            ));
        };
        let names = ScopeNames {
            task: names.task.clone().or(self.built_for.task),
            tool: names.tool.clone().or(self.built_for.tool),
        };
        let scope = policy.scope(names.task.as_deref(), names.tool.as_deref())?;
        Ok(ScopedPolicy { policy, sources, warnings: diagnostics, scope, names })
    }
}
