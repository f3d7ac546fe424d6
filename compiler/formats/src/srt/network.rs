//! The sandbox's domains, sockets and credentials.

use std::net::{Ipv4Addr, Ipv6Addr};

use polc_core::policy::{Loss, Verb};
use polc_syntax::ast::Patterns;
use polc_syntax::build::{allow, deny, select};
use polc_syntax::text::escape_glob;

use super::as_written;
use super::paths::{self, Path};
use super::settings::{Located, Settings};
use super::types::joined;
use crate::selectors::{any_request, local_binding};

/// A domain as a `connect` pattern with its ports. `None` if no request can have this host.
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

pub(crate) const DOMAIN_HELP: &str =
    "write `a.example` or `*.a.example`, with `:PORT` if need be, and no scheme, path or range";

/// Translates what the sandbox does not restrict, and its `network` section apart from the domains. `at` is the key
/// that turns the sandbox on.
pub(crate) fn translate_process(settings: &mut Settings, at: Located, network: &str) {
    settings.imply(at, allow(any_request(Verb::Env)));
    if let Some(all) = settings.on(&format!("{network}.allowAllUnixSockets")) {
        settings.translate(all, allow(any_request(Verb::Socket)));
        settings.reader(all).subsumed_grant(all.key, "allowAllUnixSockets, which opens sockets on Linux too", &[]);
    }
    // srt's filter is only there to close Unix sockets, which `socket` stands for.
    settings.imply(at, allow(any_request(Verb::Syscall)));
    for socket in settings.items(&format!("{network}.allowUnixSockets")) {
        // Only macOS opens a socket by its path.
        if let Some(path) = socket.text().and_then(|_| paths::entry(settings, socket, ".")) {
            settings.translate(socket, allow(select(&[Verb::Socket], [path])));
        }
    }
    if let Some(binding) = settings.on(&format!("{network}.allowLocalBinding")) {
        settings.imply_all(binding, local_binding());
    }
    for port in settings.items(&format!("{network}.allowLocalPorts")) {
        if let Some(number) = port.text().and_then(|port| port.parse::<f64>().ok()) {
            settings
                .translate(port, allow(select(&[Verb::Connect], [format!("localhost:{}", (number as u16).max(1))])));
        }
    }
}

/// Records the addresses that the allowed patterns reach beyond what the translation shows. `except` may be empty.
pub(crate) fn record_addresses(settings: &mut Settings, at: Located, allowed: &[String], except: Patterns) {
    const PRIVATE: [&str; 5] = ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];
    let is_loopback = |pattern: &&String| ["localhost:", "127.", "[::1]"].iter().any(|it| pattern.starts_with(it));
    let is_name = |pattern: &&String| {
        !is_loopback(pattern)
            && !pattern.starts_with('[')
            && pattern.split(':').next().is_some_and(|host| host.parse::<Ipv4Addr>().is_err())
    };
    let reader = settings.reader(at);
    // With `allowLocalBinding` the translation has the host's loopback already, as macOS does. Linux needs these entries.
    let loopback = allowed.iter().filter(is_loopback).map(|pattern| select(&[Verb::Connect], [pattern]));
    reader.subsumed_grant(
        at.key,
        "that on Linux only an allowed domain opens the host's loopback",
        &Vec::from_iter(loopback),
    );
    let names: Vec<&String> = allowed.iter().filter(is_name).collect();
    if !names.is_empty() {
        let upper_bound = select(&[Verb::Connect], names).at(PRIVATE).except_each([except]);
        reader.built_in_grant(at.key, "that an allowed name may resolve to a private address", &[upper_bound]);
    }
}

/// Translates the variables, and gives the files that cannot be read.
pub(crate) fn translate_credentials<'n>(
    settings: &mut Settings<'n, '_>,
    section: &str,
    directory: impl Fn(&Settings, Located) -> &'static str,
) -> Vec<Path<'n>> {
    let mut denied = Vec::new();
    for (list, key, verb) in [("files", "path", Verb::Read), ("envVars", "name", Verb::Env)] {
        for item in settings.items(&format!("{section}.{list}")) {
            let (key_path, Some(name)) = (joined(section, list), item.get(key)) else { continue };
            settings.reader(item).check_keys(item.node);
            let what = as_written::described(settings.reader(item), &key_path, item.node);
            if item.get("mode").and_then(Located::text) != Some("deny") {
                settings.unmodelled(item, verb, Loss::Restriction, what);
                continue;
            }
            if item.members().any(|(other, _)| other != key && other != "mode") {
                settings.record_unmodelled(item, verb, Loss::Behaviour, what);
            }
            if verb == Verb::Read {
                let directory = directory(settings, item);
                denied.extend(paths::entry(settings, name, directory));
            } else if let Some(name) = name.text().filter(|name| !name.is_empty()) {
                settings.translate(item, deny(select(&[Verb::Env], [escape_glob(name)])));
            }
        }
    }
    denied
}
