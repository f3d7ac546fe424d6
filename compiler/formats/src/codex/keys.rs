//! The names of Codex's keys and directories that several modules need.

/// The top-level keys that bear on permissions, and that few other programs' settings have.
#[rustfmt::skip]
pub(crate) const DISTINCTIVE_KEYS: &[&str] = &[
    "approval_policy", "approvals_reviewer", "default_permissions", "sandbox_mode", "sandbox_workspace_write",
    "shell_environment_policy",
];
/// The directories of the machine's files and of the user's.
pub const DIRECTORIES: [&str; 2] = ["/etc/codex", "~/.codex"];
pub(crate) const OTHER_KEYS: &[&str] = &["permissions", "mcp_servers", "web_search"];

#[rustfmt::skip]
pub(crate) const NETWORK_KEYS: &[&str] = &[
    "enabled", "domains", "unix_sockets", "mode", "allow_local_binding", "dangerously_allow_all_unix_sockets",
    "dangerously_allow_non_loopback_proxy", "mitm", "proxy_url", "socks_url", "enable_socks5", "enable_socks5_udp",
    "allow_upstream_proxy",
];
