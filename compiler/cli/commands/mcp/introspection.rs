//! Starts a server that has no policy yet, so that `polc init --mcp` can list its tools.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use polc_core::ScopedPolicy;
use polc_core::document::{Document, Loader, LoaderError, Location, NoSuchFile, Piece};
use polc_core::pattern::path::is_within;
use polc_core::policy::Verb;
use polc_runtime::mcp::{self, GeneratedPolicy, Server};
use polc_runtime::monitor::{RuntimePolicy, SharedMonitor};
use polc_runtime::paths::existing;
use polc_syntax::build::{Generated, allow, select};
use polc_syntax::source::{Authorship, FileId};
use polc_syntax::text::escape_glob;

use super::error::McpError;
use super::proxy::Mcp;
use crate::error::Result;
use crate::loading::{self, LoadError, LoadedPolicy};

pub fn unconfined(command: &[String], prefix: &str) -> Result<GeneratedPolicy> {
    Ok(mcp::generate_policy(Server::unconfined(command, None)?, command, prefix)?)
}

/// The server can read its code, and has no network, no file to write and none of the account's variables.
pub fn confined(command: &[String], prefix: &str) -> Result<GeneratedPolicy> {
    let mut params = BTreeMap::new();
    for (param, directory) in loading::directories_here(".") {
        params.insert(param.to_owned(), directory.ok_or(McpError::UnknownDirectory { param })?);
    }
    let home = params.get("home").map_or("/", String::as_str);
    let (server, cached) = offline(command, Path::new(home));
    let root = Location { name: "nothing".to_owned(), identity: "nothing".to_owned() };
    let resolution =
        polc_core::resolve(&mut policy_for(command, home, cached), &root, &params).map_err(LoadError::from)?;
    let ScopedPolicy { policy, sources, scope, .. } = LoadedPolicy::from(resolution).into_scoped(&Default::default())?;

    let proxy = Mcp::for_server(server);
    let monitor =
        SharedMonitor::new(proxy.state.monitor(RuntimePolicy::new(policy, sources, scope, Vec::new()), false)?);
    // Warnings would be about this policy, which the user never sees.
    let (server, _) = proxy.confine(proxy.gate.options("init", scope)?, &monitor, &proxy.state, |_| {})?;
    mcp::generate_policy(server, command, prefix).map_err(|error| McpError::Listing(error.into()).into())
}

/// Grants each directory in which a server's modules usually are, unless it holds the whole home directory.
fn policy_for(command: &[String], home: &str, cached: Option<PathBuf>) -> Statements {
    let scripts = command.iter().map(Path::new).filter(|path| path.is_file());
    let beside_scripts = scripts.filter_map(|script| Some(script.canonicalize().ok()?.parent()?.to_owned()));
    let usual = [PathBuf::from("."), Path::new(home).join(".local/lib")];
    let mut statements = vec![Generated::import("std/protect")];
    for directory in usual.into_iter().chain(beside_scripts).chain(cached).filter_map(existing) {
        if !is_within(home, &directory) {
            statements.push(allow(select(&[Verb::Read, Verb::Exec], [escape_glob(&directory)])).into());
        }
    }
    Statements(statements)
}

/// Serves one document, which imports only from `std`.
struct Statements(Vec<Generated>);

impl Loader for Statements {
    fn locate(&mut self, _importer: &Location, _path: &str) -> std::result::Result<Location, LoaderError> {
        Err(NoSuchFile.into())
    }

    /// The document's text is only for messages, which quote a statement's line.
    fn read(&mut self, _location: &Location, _file: FileId) -> std::result::Result<Document, LoaderError> {
        let mut document = Document::default();
        for statement in self.0.drain(..) {
            let start = document.text.len();
            document.text += &statement.to_string();
            let origin = start..document.text.len();
            document.text.push('\n');
            document.pieces.push(Piece::Generated { statement, origin, authorship: Authorship::Written });
        }
        Ok(document)
    }
}

/// The command, with npx told not to wait for a registry. npx cannot use its cache without writing there, so it is also
/// pointed to the directory in which it has installed the package before, if that is needed and there is one.
fn offline(command: &[String], home: &Path) -> (Vec<String>, Option<PathBuf>) {
    let assignments = match command {
        [env, rest @ ..] if Path::new(env).ends_with("env") => {
            1 + rest.iter().take_while(|word| word.contains('=')).count()
        }
        _ => 0,
    };
    let mut command = command.to_vec();
    if !command.get(assignments).is_some_and(|program| Path::new(program).ends_with("npx")) {
        return (command, None);
    }
    let first = assignments + 1;
    let package = command[first..].iter_mut().find(|word| !word.starts_with('-'));
    let cached = package.and_then(|package| {
        // A tag can only be looked up in the registry.
        *package = package.trim_end_matches("@latest").to_owned();
        installation(package, home)
    });
    let prefix = cached.iter().map(|directory| format!("--prefix={}", directory.display()));
    command.splice(first..first, prefix.chain(["--offline".to_owned(), "--no-update-notifier".to_owned()]));
    if let Some(directory) = &cached {
        let path =
            format!("PATH={}/node_modules/.bin:{}", directory.display(), std::env::var("PATH").unwrap_or_default());
        command
            .splice(assignments..assignments, (assignments == 0).then(|| "env".to_owned()).into_iter().chain([path]));
    }
    (command, cached)
}

/// The newest directory of npx's cache that was made for a package, unless the package is installed here.
fn installation(package: &str, home: &Path) -> Option<PathBuf> {
    let name = package.rsplit_once('@').map(|(name, _)| name).filter(|name| !name.is_empty()).unwrap_or(package);
    if std::env::current_dir().ok()?.ancestors().any(|above| above.join("node_modules").join(name).is_dir()) {
        return None;
    }
    let is_for_package = |directory: &PathBuf| {
        let manifest = fs::read(directory.join("package.json")).unwrap_or_default();
        serde_json::from_slice(&manifest)
            .is_ok_and(|manifest: serde_json::Value| manifest["dependencies"][name].is_string())
    };
    let directories = fs::read_dir(home.join(".npm/_npx")).ok()?.flatten().map(|entry| entry.path());
    directories
        .filter(is_for_package)
        .max_by_key(|directory| directory.metadata().and_then(|metadata| metadata.modified()).ok())
}
