//! Reads and resolves the policy that a command line names. Nothing here prints.

mod agent_tools;
mod edited;
mod error;
mod loaded;

use std::collections::BTreeMap;
use std::path::Path;

use polc_core::document::{Document, Loader, LoaderError, Location, NoSuchFile, Piece};
use polc_core::policy::{Effect, Pattern, Policy, Rule, ScopeNames};
use polc_formats::Format;
use polc_runtime::paths::{self, linked_repository};
use polc_syntax::build::Generated;
use polc_syntax::source::{Authorship, FileId};
use polc_targets::monitor::Bundle;

pub use self::agent_tools::with_agent_tools;
use self::edited::Edited;
pub use self::error::{LoadError, PlainErrors};
pub use self::loaded::{Content, LoadedPolicy};
use crate::arguments::{DEFAULT_POLICY, LoadArgs};
use crate::disk::policies::{self, Disk};
use crate::disk::{DiskError, cannot_parse, cannot_read};
use crate::layering;

/// The name of a policy that is in no file.
const NO_FILE: &str = "nothing";

pub fn load(path: &str, args: &LoadArgs) -> Result<LoadedPolicy, LoadError> {
    load_with_defaults(path, args, Vec::new())
}

/// The params that name this machine's directories. A directory whose real path is unknown or not UTF-8 is `None`.
pub fn directories_here(workspace: &str) -> [(&'static str, Option<String>); 2] {
    [("workspace", real_path(workspace.as_ref())), ("home", std::env::home_dir().as_deref().and_then(real_path))]
}

pub fn real_path(path: &Path) -> Option<String> {
    paths::real(&std::path::absolute(path).ok()?).ok()?.into_os_string().into_string().ok()
}

/// Loads a policy for requests about this machine's files. Unless `--set` gives them, `home` is the real home
/// directory, and `workspace` is the given directory or else the current one.
pub fn load_here(path: &str, args: &LoadArgs, workspace: Option<&str>) -> Result<LoadedPolicy, LoadError> {
    let mut defaults = Vec::new();
    for (param, directory) in directories_here(workspace.unwrap_or(".")) {
        if !args.sets(param) {
            defaults.push((param.to_owned(), directory.ok_or(LoadError::UnknownDirectory { param })?));
        }
    }
    let loaded = load_with_defaults(path, args, defaults.clone())?;
    let Some(policy) = &loaded.resolution.policy else { return Ok(loaded) };
    let is_in_root = defaults.iter().any(|(param, here)| param == "workspace" && here == "/");
    if is_in_root && grants_in_workspace(policy) {
        return Err(LoadError::RootWorkspace);
    }
    // Under another home, `deny read "~/.ssh"` would protect nothing here.
    if loaded.bundle.is_some()
        && let Some((param, here)) = defaults.into_iter().find(|(param, here)| policy.params.get(param) != Some(here))
    {
        return Err(LoadError::BuiltElsewhere { path: path.to_owned(), param, here });
    }
    Ok(loaded)
}

/// Whether a grant has a relative path, or names the `workspace` param in its selector or condition.
fn grants_in_workspace(policy: &Policy) -> bool {
    let is_relative = |pattern: &Pattern| !pattern.paths().is_empty() && !pattern.written.starts_with(['/', '~']);
    let names_workspace = |rule: &Rule| {
        !rule.selector.params.is_disjoint(&policy.workspace_params)
            || rule
                .condition
                .as_ref()
                .is_some_and(|condition| !condition.uses.params.is_disjoint(&policy.workspace_params))
    };
    let mut grants = policy.rules.iter().filter(|rule| rule.effect == Effect::Allow);
    grants.any(|rule| rule.selector.patterns.iter().any(is_relative) || names_workspace(rule))
}

/// As [`load_here`], and in a linked work tree also tells `std/git` where the repository is.
pub fn load_for_sandbox(path: &str, args: &LoadArgs) -> Result<LoadedPolicy, LoadError> {
    const PARAM: &str = "git_dir";
    let loaded = load_here(path, args, None)?;
    let is_unset = loaded.bundle.is_none() && !args.sets(PARAM);
    let imports_git = loaded.resolution.sources.files.iter().any(|file| file.is_std && file.name == "std/git");
    let policy = loaded.resolution.policy.as_ref().filter(|_| is_unset && imports_git);
    match policy.and_then(|policy| linked_repository(&policy.anchors.workspace)) {
        Some(repository) => load_here(path, &args.with_param(PARAM, &repository), None),
        None => Ok(loaded),
    }
}

/// A `monitor.json` has its params fixed, and takes no defaults.
fn load_with_defaults(path: &str, args: &LoadArgs, defaults: Vec<(String, String)>) -> Result<LoadedPolicy, LoadError> {
    let mut params: BTreeMap<String, String> = args.set.iter().cloned().collect();
    let bytes = policies::read_bytes(path).map_err(|error| {
        let is_missing_default = path == DEFAULT_POLICY && std::fs::symlink_metadata(path).is_err();
        let error = cannot_read(path, error);
        if is_missing_default { LoadError::NoDefaultPolicy(error) } else { error.into() }
    })?;
    if args.from.is_none()
        && let Some(bundle) = policies::decode(&bytes).ok().and_then(|text| Bundle::parse(&text))
    {
        if !args.layer.is_empty() {
            return Err(LoadError::LayeredBundle { path: path.to_owned() });
        }
        let mut bundle = bundle.map_err(|error| cannot_parse(path, error))?;
        let root = bundle.location(0).map_err(|error| cannot_parse(path, error))?;
        let built_for = ScopeNames { task: bundle.task.clone(), tool: bundle.tool.clone() };
        let resolution = polc_core::resolve(&mut bundle, &root, &params)?;
        return Ok(LoadedPolicy { resolution, built_for, bundle: Some(path.to_owned()), content: Content::Text });
    }
    params.extend(defaults);
    resolve(&mut Disk::default(), path, bytes, args, &params)
}

/// `bytes` are those of the root file, and `loader` reads what it imports.
fn resolve(
    loader: &mut dyn Loader,
    path: &str,
    bytes: Vec<u8>,
    args: &LoadArgs,
    params: &BTreeMap<String, String>,
) -> Result<LoadedPolicy, LoadError> {
    let content = Content::of(&bytes);
    let root = policies::root_location(path).map_err(|error| cannot_read(path, error))?;
    let layer = |path: &String| {
        let read = policies::root_location(path).and_then(|location| Ok((location, policies::read_bytes(path)?)));
        read.map_err(|error| cannot_read(path, error))
    };
    let files = args.layer.iter().map(layer).chain([Ok((root, bytes))]).collect::<Result<_, DiskError>>()?;
    Ok(LoadedPolicy { content, ..layering::resolve(loader, files, args.from, params)?.into() })
}

/// Loads a policy as if the file at `real_path` had this text. The file is the root, or one that the root refers to.
pub fn load_edited(path: &str, args: &LoadArgs, real_path: &Path, text: &str) -> Result<LoadedPolicy, LoadError> {
    let bytes = match Path::new(path).canonicalize().is_ok_and(|root| root == real_path) {
        true => text.as_bytes().to_vec(),
        false => policies::read_bytes(path).map_err(|error| cannot_read(path, error))?,
    };
    resolve(&mut Edited { real_path, text }, path, bytes, args, &args.set.iter().cloned().collect())
}

/// A policy with more statements at the end of its root, which no check warns of.
#[cfg(target_os = "linux")]
pub fn extend(loaded: &polc_runtime::monitor::RuntimePolicy, statements: &[String]) -> Result<LoadedPolicy, LoadError> {
    use polc_targets::job::{Job, Options};

    let (policy, sources, options) = (loaded.policy(), &loaded.sources, &Options::default());
    let job = Job { policy, sources, scope: loaded.scope, options, root: None, image: None };
    let mut bundle = polc_targets::monitor::bundle_of(&job, statements);
    let root = bundle.location(0).map_err(|error| cannot_parse(loaded.name(), error))?;
    let root = Location { name: loaded.name().to_owned(), ..root };
    Ok(polc_core::resolve(&mut bundle, &root, &BTreeMap::new())?.into())
}

/// The format that a file's path and text tell.
pub fn detect(path: &str, text: &str) -> Format {
    polc_formats::detect(
        &std::path::absolute(path).map_or_else(|_| path.to_owned(), |path| policies::tidy(&path)),
        text,
    )
}

/// What holds where a file of this format is missing: its tool's defaults, or else the policy that grants nothing.
pub fn without_file(path: &str, format: Format, args: &LoadArgs) -> Result<LoadedPolicy, LoadError> {
    // srt refuses a file that lacks one of these lists. They are what it starts with where there is no file.
    const SRT: &str = r#"{"network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}"#;
    let text = match format {
        _ if format.tool().is_none() => return empty(),
        Format::Codex | Format::CodexRules => "",
        Format::Srt => SRT,
        _ if Path::new(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) => "",
        _ => "{}",
    };
    // `from` applies to the layers too, which may be in their tool's other format.
    let from = args.from.or(Some(format).filter(|format| *format != detect(path, text)));
    let args = LoadArgs { from, ..args.clone() };
    resolve(&mut Disk::default(), path, text.into(), &args, &args.set.iter().cloned().collect())
}

/// The policy that grants nothing.
pub fn empty() -> Result<LoadedPolicy, LoadError> {
    of_text("", &BTreeMap::new())
}

/// A policy that is in no file.
pub fn of_text(text: &str, params: &BTreeMap<String, String>) -> Result<LoadedPolicy, LoadError> {
    Ok(polc_core::resolve_text(NO_FILE, text, params)?.into())
}

/// A policy of built statements, which can import only from `std`.
pub fn of_statements(
    statements: impl IntoIterator<Item = Generated>,
    params: &BTreeMap<String, String>,
) -> Result<LoadedPolicy, LoadError> {
    let piece = |statement| Piece::Generated { statement, origin: 0..0, authorship: Authorship::Implied };
    let document = Document { pieces: statements.into_iter().map(piece).collect(), ..Document::default() };
    let root = Location { name: NO_FILE.to_owned(), identity: NO_FILE.to_owned() };
    Ok(polc_core::resolve(&mut OnlyRoot(Some(document)), &root, params)?.into())
}

/// A loader that has the root document and no other.
struct OnlyRoot(Option<Document>);

impl Loader for OnlyRoot {
    fn locate(&mut self, _importer: &Location, _path: &str) -> Result<Location, LoaderError> {
        Err(NoSuchFile.into())
    }

    fn read(&mut self, _location: &Location, _file: FileId) -> Result<Document, LoaderError> {
        self.0.take().ok_or_else(|| NoSuchFile.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_is_in_the_workspace_however_it_names_the_param() {
        let params = BTreeMap::from([("workspace".to_owned(), "/".to_owned())]);
        for (text, expected) in [
            (r#"allow read "${workspace}""#, true),
            (r#"let d = "${workspace}"  allow read d"#, true),
            (r#"param d = "${workspace}"  param e = "${d}"  allow read "${e}""#, true),
            (r#"let d = "${workspace}"  tool t(path: string)  allow call t if args.path under d"#, true),
            (r#"let d = "${workspace}"  deny read d  allow read "/srv""#, false),
        ] {
            let policy = of_text(text, &params).ok().and_then(|loaded| loaded.resolution.policy).expect(text);
            assert_eq!(grants_in_workspace(&policy), expected, "{text}");
        }
    }
}
