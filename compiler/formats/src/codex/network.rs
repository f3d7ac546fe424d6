//! Translates Codex's network settings. The network is closed, open, or open through Codex's proxy, and only the proxy
//! filters domains.

use std::collections::BTreeMap;

use polc_core::pattern::{PatternText, host};
use polc_core::policy::{Loss, Verb};
use polc_syntax::ast::Selector;
use polc_syntax::build::{GeneratedRule, allow, deny, select};
use polc_syntax::text::{escape_glob, quote};

use super::keys::NETWORK_KEYS;
use super::rules::{Rules, normal_host};
use super::sandbox::Sandbox;
use super::settings::{Location, Setting};
use crate::layers::Layer;
use crate::selectors::{ANY_ADDRESS, ANY_URL, any_request, any_udp_port, local_binding, syscalls_except};

/// The methods that the proxy lets through in its `limited` mode.
const SAFE_METHODS: [&str; 3] = ["GET", "HEAD", "OPTIONS"];
/// What the proxy refuses unless an entry is exactly that address.
#[rustfmt::skip]
const LOCAL: &[&str] = &[
    "localhost", "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16",
    "[fc00::/7]", "[fe80::/10]",
];
/// What the sandbox's seccomp filter refuses. The filter also refuses calls on sockets, which the network verbs stand for.
const REFUSED_SYSCALLS: &[&str] =
    &["ptrace", "process_vm_readv", "process_vm_writev", "io_uring_setup", "io_uring_enter", "io_uring_register"];

polc_syntax::words! {
    enum Permission { Allow = "allow", Deny = "deny" }
}

polc_syntax::words! {
    enum Mode { Full = "full", Limited = "limited" }
}

/// For each pattern, whether it is allowed.
type Hosts<'n> = BTreeMap<String, (Location<'n>, bool)>;

/// All that an open network lets through.
pub fn everything() -> [Selector; 4] {
    let connections = select(&[Verb::Connect], ["**:*"]).at(ANY_ADDRESS);
    [connections, any_udp_port(), any_request(Verb::Listen), any_request(Verb::Socket)]
}

/// Translates `.rules` files that come without a configuration, as if the proxy were on.
pub(crate) fn translate_rules(layers: &mut [Layer], rules: &Rules) {
    translate_hosts(layers, &rules.hosts, Mode::Full, false);
    record_udp_relay(layers, &rules.hosts);
}

/// Returns whether commands reach the network through the proxy.
pub fn translate<'n>(layers: &mut [Layer], config: &Setting<'n>, sandbox: &Sandbox<'n>, rules: &Rules<'n>) -> bool {
    let feature = config.get("features").and_then(|features| features.get("network_proxy"));
    let options = feature.filter(|feature| feature.is_table());
    if let Some(options) = options {
        options.check_keys(layers, NETWORK_KEYS);
    }
    let has_proxy = match options {
        Some(options) => options.switched_on(layers, "enabled").is_some(),
        None => feature.and_then(|feature| feature.flag(layers)) == Some(true),
    } && !sandbox.is_absent;
    let proxy = sandbox.proxy.iter().chain(options).cloned().reduce(Setting::merged_under);
    let setting = |name| proxy.as_ref().and_then(|proxy| proxy.get(name));

    let is_open = sandbox.network.is_some() && !has_proxy;
    sandbox.location.imply(layers, allow(syscalls_except(if is_open { &[] } else { REFUSED_SYSCALLS })));
    if sandbox.network.is_none() || !has_proxy {
        let (message, help) = match sandbox.network {
            Some(_) => (
                "without the proxy the whole network is open, and Codex ignores this",
                "set `features.network_proxy = true`",
            ),
            None => {
                ("the network is closed, so Codex ignores this", "it needs network access and `features.network_proxy`")
            }
        };
        let locations =
            ["domains", "mode", "unix_sockets"].into_iter().filter_map(setting).map(|setting| setting.location);
        for location in locations.chain(rules.hosts.values().map(|(location, _)| *location)) {
            location.ineffective(layers, message, help);
        }
        for (host, (location, is_allowed)) in &rules.hosts {
            let decision = if *is_allowed { "allows" } else { "denies" };
            location.record_unmodelled(layers, format!("the `network_rule` that {decision} {}", quote(host)));
        }
        if let Some(location) = sandbox.network {
            for selector in everything() {
                location.translate(layers, allow(selector));
            }
        }
        return false;
    }

    let mut hosts = Hosts::new();
    for domain in setting("domains").map(|domains| domains.entries(layers)).unwrap_or_default() {
        let Some(permission) = domain.word::<Permission>(layers) else { continue };
        let entry = (domain.location, permission == Permission::Allow);
        if host::split_port(domain.name).1.is_some() && !domain.name.contains('/') {
            domain.location.ineffective(layers, "Codex ignores the port, so this is about every port", "remove it");
        }
        let kept = hosts.entry(normal_host(domain.name)).or_insert(entry);
        *kept = if entry.1 { *kept } else { entry };
    }
    hosts.extend(rules.hosts.clone());
    let mut switch = |name| proxy.as_ref().and_then(|proxy| proxy.switched_on(layers, name));
    let [local, sockets, exposed] =
        ["allow_local_binding", "dangerously_allow_all_unix_sockets", "dangerously_allow_non_loopback_proxy"]
            .map(&mut switch);
    let mode = setting("mode").and_then(|mode| mode.word(layers)).unwrap_or(Mode::Full);
    translate_hosts(layers, &hosts, mode, local.is_some());
    let is_off = |name| setting(name).and_then(Setting::peek) == Some("false");
    if mode == Mode::Full && !is_off("enable_socks5") && !is_off("enable_socks5_udp") {
        record_udp_relay(layers, &hosts);
    }
    if let Some(location) = local {
        for grant in local_binding() {
            location.imply(layers, grant);
        }
    }
    if let Some(location) = sockets {
        location.translate(layers, allow(any_request(Verb::Socket)));
    }
    for socket in setting("unix_sockets").map(|sockets| sockets.entries(layers)).unwrap_or_default() {
        // A denial only takes back an inherited entry.
        match (socket.word(layers), socket.name.starts_with('/')) {
            (Some(Permission::Allow), true) => {
                socket.location.translate(layers, allow(select(&[Verb::Socket], [escape_glob(socket.name)])));
            }
            (Some(Permission::Allow), false) => {
                _ = socket.location.refuse::<()>(layers, "a socket's path that is not absolute")
            }
            _ => {}
        }
    }
    let exposing =
        ["dangerously_allow_non_loopback_proxy", "proxy_url", "socks_url"].into_iter().filter(|_| exposed.is_some());
    for setting in ["mitm", "allow_upstream_proxy"].into_iter().chain(exposing).filter_map(setting) {
        let what = format!("the proxy's `{}` = {}", setting.name, setting.describe());
        setting.location.unmodelled(layers, Verb::Connect, Loss::Behaviour, what);
    }
    true
}

/// A `udp` rule takes no names, so the hosts that the relay reaches may have any address.
fn record_udp_relay(layers: &mut [Layer], hosts: &Hosts) {
    if let Some((location, _)) = hosts.values().find(|(_, is_allowed)| *is_allowed) {
        let what = "that the proxy relays UDP to the allowed hosts, unless `enable_socks5_udp` is false".to_owned();
        location.possible_grant(layers, what, &[any_request(Verb::Udp)]);
    }
}

/// Translates a domain. Codex's `*.` matches subdomains at any depth, and its `**.` also matches the name itself.
fn patterns(written: &str) -> Vec<String> {
    match (written.strip_prefix("**."), written.strip_prefix("*.")) {
        _ if written == "*" => vec!["**".to_owned()],
        (Some(name), _) => vec![name.to_owned(), written.to_owned()],
        (_, Some(name)) => vec![format!("**.{name}")],
        _ if written.contains(':') => vec![format!("[{written}]")],
        _ => vec![written.to_owned()],
    }
}

fn translate_hosts(layers: &mut [Layer], hosts: &Hosts, mode: Mode, reaches_local: bool) {
    for (written, &(location, is_allowed)) in hosts {
        let mut patterns = patterns(written);
        let name = written.trim_start_matches("**.").trim_start_matches("*.");
        let is_valid = |pattern: &String| host::parse_endpoint(&PatternText::new(pattern)).is_ok();
        let (word, loss) = if is_allowed { ("allowed", Loss::Grant) } else { ("denied", Loss::Restriction) };
        if written == "*" && !is_allowed {
            location.refuse::<()>(layers, "to deny `*`; whatever is not allowed is denied already");
        } else if written.contains('/') {
            location.ineffective(layers, "this is not a host, so it matches none", "write the name alone");
            location.record_unmodelled(layers, format!("the {word} host {}", quote(written)));
        } else if written != "*" && (name.contains(['*', '?', '[', '{', '$']) || !patterns.iter().all(is_valid)) {
            location.unmodelled(layers, Verb::Connect, loss, format!("the {word} hosts {}", quote(written)));
        } else if !is_allowed {
            location.translate(layers, deny(select(&[Verb::Connect], patterns)));
        } else {
            if written == "*" && mode == Mode::Limited && !reaches_local {
                // A URL cannot name a range, so the local addresses cannot be excepted.
                patterns = vec!["**.*".to_owned()];
                let upper_bound = [select(&[Verb::Http], ANY_URL).methods(SAFE_METHODS)];
                location.unmodelled_grant(
                    layers,
                    Verb::Http,
                    "requests to any public address by number".into(),
                    &upper_bound,
                );
            }
            location.translate(layers, grant(&patterns, mode, reaches_local));
        }
    }
}

fn grant(hosts: &[String], mode: Mode, reaches_local: bool) -> GeneratedRule {
    let (verb, methods, schemes): (_, &[&str], &[&str]) = match mode {
        Mode::Full => (Verb::Connect, &[], &[""]),
        Mode::Limited => (Verb::Http, &SAFE_METHODS, &["http://", "https://"]),
    };
    let patterns = |host: &str| Vec::from_iter(schemes.iter().map(|scheme| format!("{scheme}{host}:*")));
    let selector = select(&[verb], hosts.iter().flat_map(|host| patterns(host))).methods(methods);
    allow(match reaches_local {
        true => selector.at(ANY_ADDRESS),
        false if hosts == ["**"] => selector.except(LOCAL.iter().flat_map(|host| patterns(host))),
        false => selector,
    })
}
