//! Writes and reads Codex's `config.toml` and `hooks.json`.

use polc_core::policy::TargetName;
use polc_syntax::text;
use serde_json::json;

use crate::export::ReadError;
use crate::export::config::{PathAccess, SandboxConfig, rights_at};
use crate::export::hook::Installation;
use crate::export::network::{Destination, RequestFilter};
use crate::export::yaml::quoted;
use crate::files::Rights;
use crate::job::Job;
use crate::json::texts;

pub(super) const INSTALLATION: Installation = Installation { agent: TargetName::Codex, directory: ".codex" };

const ACCESS: [(&str, Rights); 3] = [("deny", Rights::NONE), ("read", Rights::READABLE), ("write", Rights::WRITABLE)];

pub(super) fn write(job: &Job, config: &SandboxConfig) -> Vec<String> {
    // An empty `include_only` would pass every variable.
    let inherit = if config.variables.is_empty() { "none" } else { "all" };
    let variables: Vec<String> = config.variables.iter().map(|name| quoted(name)).collect();
    let mut document = format!(
        "# Written by polc. `polc verify` rejects any edit.\n\
         approval_policy = \"never\"\n\
         default_permissions = \"polc\"\n\
         web_search = \"disabled\"\n\n\
         [features]\nhooks = true\nnetwork_proxy = true\n\n\
         [shell_environment_policy]\ninherit = \"{inherit}\"\nignore_default_excludes = true\ninclude_only = [{}]\n\n\
         [permissions.polc.filesystem]\n\":minimal\" = \"read\"\n",
        variables.join(", ")
    );
    for path in config.paths.keys() {
        let access = ACCESS.iter().find(|(_, rights)| *rights == rights_at(&config.paths, path));
        document += &format!("{} = \"{}\"\n", quoted(path), access.map_or("deny", |(word, _)| word));
    }
    document += &format!("\n[permissions.polc.network]\nenabled = {}\n", !config.allowed_hosts.is_empty());
    // The proxy would relay UDP to the listed hosts.
    document += "enable_socks5_udp = false\n";
    if !config.allowed_hosts.is_empty() {
        document += "\n[permissions.polc.network.domains]\n";
    }
    let allowed = config.allowed_hosts.keys().map(|destination| (destination, "allow"));
    for (destination, word) in allowed.chain(config.denied_hosts.iter().map(|destination| (destination, "deny"))) {
        document += &format!("{} = \"{word}\"\n", quoted(&destination.domain().unwrap_or_default()));
    }
    vec![document, text::json(&json!({"hooks": INSTALLATION.events(job)}), true)]
}

pub(super) fn read(documents: &[&str]) -> Result<SandboxConfig, ReadError> {
    let document: serde_json::Value = toml::from_str(documents[0]).map_err(ReadError::Toml)?;
    let (profile, mut config) = (&document["permissions"]["polc"], SandboxConfig::default());
    let entries = |table: &serde_json::Value| table.as_object().cloned().unwrap_or_default();
    config.variables = texts(&document["shell_environment_policy"]["include_only"]).map(str::to_owned).collect();
    for (path, access) in entries(&profile["filesystem"]).into_iter().filter(|(path, _)| path != ":minimal") {
        let rights = ACCESS.iter().find(|(word, _)| access == *word).map_or(Rights::WRITABLE, |(_, rights)| *rights);
        config.paths.insert(if path == ":root" { "/".to_owned() } else { path }, PathAccess::Host(rights));
    }
    for (domain, word) in entries(&profile["network"]["domains"]) {
        let destination = Destination { port: None, ..Destination::of_domain(&domain) };
        if word == "deny" {
            config.denied_hosts.insert(destination);
        } else {
            config.allowed_hosts.insert(destination, RequestFilter::default());
        }
    }
    Ok(config)
}
