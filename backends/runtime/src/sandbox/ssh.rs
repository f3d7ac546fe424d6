//! What git needs in order to use ssh in a sandbox: a way through the gate, and the keys of the granted hosts.

use std::net::SocketAddr;

use polc_core::pattern::path;
use polc_core::policy::{Policy, Scope};
use polc_targets::launcher::Files;

use super::known_hosts;
use super::launch_spec::{RuntimeFiles, Variables};
use crate::paths::existing;

/// ssh cannot speak to a proxy, and bash is the most common program that can.
const PROXY_COMMAND: &str = include_str!("ssh_proxy.bash");
/// The keys that ssh tries unasked.
const IDENTITIES: [&str; 5] = ["id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"];

/// Sets `GIT_SSH_COMMAND`, unless the policy passes on a command of the user's own.
pub(super) fn configure(
    policy: &Policy,
    scope: Scope,
    files: &Files,
    gate: SocketAddr,
    directory: &str,
    variables: &mut Variables,
    runtime_files: &mut RuntimeFiles,
) {
    if variables.contains_key("GIT_SSH_COMMAND") || variables.contains_key("GIT_SSH") {
        return;
    }
    let own = |name: &str| path::join(&policy.anchors.home, &format!(".ssh/{name}"));
    let is_readable = |name: &str| existing(own(name)).is_some_and(|file| files.is_readable(&file));
    let mut lines = vec![
        format!("ProxyCommand bash {directory}/ssh_proxy {} {} '%h' %p", gate.ip(), gate.port()),
        format!("GlobalKnownHostsFile {directory}/known_hosts"),
        "UpdateHostKeys no".to_owned(),
    ];
    // ssh would try each of the user's files, and each refusal would be listed at the end of the run.
    if !is_readable("known_hosts") {
        lines.push("UserKnownHostsFile /dev/null".to_owned());
    }
    if !IDENTITIES.into_iter().any(is_readable) {
        lines.push("IdentityFile none".to_owned());
    }
    if is_readable("config") {
        lines.push("Include ~/.ssh/config".to_owned());
    }
    let known = known_hosts::of_granted_hosts(policy, scope, &[&own("known_hosts"), "/etc/ssh/ssh_known_hosts"]);
    for (name, content) in
        [("ssh_config", lines.join("\n") + "\n"), ("ssh_proxy", PROXY_COMMAND.to_owned()), ("known_hosts", known)]
    {
        runtime_files.insert(name.to_owned(), content.into());
    }
    variables.insert("GIT_SSH_COMMAND".to_owned(), format!("ssh -F {directory}/ssh_config").into());
}
