//! The sandbox's domains, sockets and credentials.

use std::net::Ipv6Addr;

use polc_lang::policy::{Loss, Verb};
use polc_lang::text::{escape_glob, quote};

use super::paths::{self, Path};
use super::settings::{At, Settings, in_order};

/// An entry as a `connect` target with its ports. `None` for what no request can have.
pub fn domain(written: &str) -> Option<String> {
    let is_port = |port: &str| !port.starts_with(['0', '+']) && port.parse::<u16>().is_ok();
    let (host, port) = written.rsplit_once(':').filter(|(_, port)| is_port(port)).unwrap_or((written, "*"));
    let host = host.to_ascii_lowercase();
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let is_name = |name: &str| name.split('.').all(is_label);
    let address = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    match host.strip_prefix("*.") {
        Some(parent) if is_name(parent) => Some(format!("**.{parent}:{port}")),
        _ if host == "*" => Some(format!("**:{port}")),
        _ if is_name(&host) || address.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok()) => {
            Some(format!("{host}:{port}"))
        }
        _ => None,
    }
}

pub const DOMAIN_HELP: &str =
    "write `a.example` or `*.a.example`, with `:PORT` if need be, and no scheme, path or range";

/// What the sandbox leaves alone, and its `network` section apart from the domains. `at` is what turns it on.
pub fn translate_process(settings: &mut Settings, at: At, network: &str) {
    settings.imply(at, r#"allow env "*""#);
    if let Some(all) = settings.on(&format!("{network}.allowAllUnixSockets")) {
        settings.translate(all, r#"allow socket "/""#.to_owned());
    }
    // srt's filter is only there to close Unix sockets, which `socket` stands for.
    settings.imply(at, "allow syscall @all");
    for socket in settings.items(&format!("{network}.allowUnixSockets")) {
        let help = "Linux cannot tell sockets apart by their paths; `allowAllUnixSockets` opens them all";
        settings.ineffective(socket, "on Linux the sandbox ignores this entry; only macOS opens the socket", help);
        if let Some(path) = socket.text().and_then(|_| paths::entry(settings, socket, ".")) {
            settings.translate(socket, format!("allow socket {}", quote(&path.pattern)));
        }
    }
    if let Some(binding) = settings.on(&format!("{network}.allowLocalBinding")) {
        settings.imply(binding, "allow listen \"*\"\nallow connect \"localhost:*\"");
    }
    for port in settings.items(&format!("{network}.allowLocalPorts")) {
        match port.text().and_then(|port| port.parse::<u16>().ok()).filter(|port| *port > 0) {
            Some(number) => settings.translate(port, format!("allow connect \"localhost:{number}\"")),
            None => _ = settings.invalid::<()>(port, "this is not a port", "write a number from 1 to 65535"),
        }
    }
}

/// Translates the variables, and gives the files that cannot be read.
pub fn translate_credentials<'n>(
    settings: &mut Settings<'n, '_>,
    section: &str,
    directory: impl Fn(&Settings, At) -> &'static str,
) -> Vec<Path<'n>> {
    const DETAILS: [&str; 7] =
        ["mode", "extract", "onExtractNoMatch", "decode", "maskClaims", "maskDuplicates", "injectHosts"];
    let mut denied = Vec::new();
    for (list, key, verb) in [("files", "path", Verb::Read), ("envVars", "name", Verb::Env)] {
        for item in settings.items(&format!("{section}.{list}")) {
            settings.reader(item).fields(Some(item.node), &[&[key][..], &DETAILS].concat());
            let name = item.get(key).and_then(|name| Some((name, name.text()?)));
            match (name, item.get("mode").and_then(At::text)) {
                (Some((_, name)), Some("deny")) if verb == Verb::Env => {
                    settings.translate(item, format!("deny env {}", quote(&escape_glob(name))));
                }
                (Some((path, _)), Some("deny")) => {
                    let directory = directory(settings, item);
                    denied.extend(paths::entry(settings, path, directory));
                }
                (Some(_), Some("mask")) => {
                    let what = format!("{section}.{list}: {}", in_order(item.node));
                    settings.unmodelled(item, verb, Loss::Restriction, what);
                }
                _ => {
                    let help = format!(r#"write {{"{key}": "…", "mode": "deny"}}, or the mode "mask""#);
                    settings.invalid::<()>(item, format!("a credential needs a `{key}` and a `mode`"), &help);
                }
            }
        }
    }
    denied
}
