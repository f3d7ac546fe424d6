//! Starts a server that has no policy yet, so that `polc init --mcp` can list its tools.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use polc_core::ScopedPolicy;
use polc_core::pattern::path::is_within;
use polc_runtime::mcp::{self, GeneratedPolicy, Server};
use polc_runtime::monitor::{RuntimePolicy, SharedMonitor};
use polc_runtime::paths::existing;
use polc_syntax::text::{escape_glob, quote};

use super::error::McpError;
use super::proxy::Mcp;
use crate::error::Result;
use crate::loading;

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
    let ScopedPolicy { policy, sources, scope, .. } =
        loading::of_text(&policy_for(command, home, cached), &params)?.into_scoped(&Default::default())?;

    let proxy = Mcp::for_server(server);
    let monitor =
        SharedMonitor::new(proxy.state.monitor(RuntimePolicy::new(policy, sources, scope, Vec::new()), false)?);
    // Warnings would be about this policy, which the user never sees.
    let (server, _) = proxy.confine(proxy.gate.options("init", scope)?, &monitor, &proxy.state, |_| {})?;
    mcp::generate_policy(server, command, prefix).map_err(|error| McpError::Listing(error.into()).into())
}

/// Grants each directory in which a server's modules usually are, unless it holds the whole home directory.
fn policy_for(command: &[String], home: &str, cached: Option<PathBuf>) -> String {
    let scripts = command.iter().map(Path::new).filter(|path| path.is_file());
    let beside_scripts = scripts.filter_map(|script| Some(script.canonicalize().ok()?.parent()?.to_owned()));
    let usual = [PathBuf::from("."), Path::new(home).join(".local/lib")];
    let mut text = "import \"std/protect\"\n".to_owned();
    for directory in usual.into_iter().chain(beside_scripts).chain(cached).filter_map(existing) {
        if !is_within(home, &directory) {
            text += &format!("allow read, exec {}\n", quote(&escape_glob(&directory)));
        }
    }
    text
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
