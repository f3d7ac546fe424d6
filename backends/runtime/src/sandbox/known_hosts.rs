//! Picks the granted hosts' public keys out of `known_hosts` files, whose format sshd(8) gives. The rest of such a file
//! tells where else the user logs in, and stays outside the sandbox.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use globset::Glob;
use polc_core::pattern::host;
use polc_core::policy::{Effect, Policy, Scope, Selector, Verb};
use polc_core::region::{Field, Point, Region};
use polc_core::request::Destination;
use ring::hmac;

use crate::names::on_disk;

const SSH_PORT: u16 = 22;
/// A grant with more ports than this is taken to mean only the usual one for ssh.
const MAX_PORTS: usize = 64;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The lines of these files that concern a host and port with a `connect` grant, each naming that host alone.
pub(super) fn of_granted_hosts(policy: &Policy, scope: Scope, files: &[&str]) -> String {
    let rules = policy.rules.iter().filter(|rule| rule.effect == Effect::Allow && scope.includes(rule.block));
    let grants: Vec<&Selector> =
        rules.map(|rule| &rule.selector).filter(|it| it.verbs.contains(&Verb::Connect)).collect();
    let is_granted = |name: &str| {
        let Some(to) = destination(name) else { return false };
        let point = Point::default().with_text(Field::Host, to.name.as_deref().unwrap_or_default());
        let point = point.with_number(Field::Port, to.port);
        let point = if to.name.is_some() { point } else { point.with_number(Field::Address, to.address) };
        grants.iter().any(|grant| grant.region(Verb::Connect).given(&point) != Region::FALSE)
    };
    let mut named = named_in(&grants);
    named.retain(|name| is_granted(name));
    let is_plain_file =
        |file: &&&str| on_disk(file).metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
    let texts = files.iter().filter(is_plain_file).filter_map(|file| std::fs::read(on_disk(file)).ok());
    texts.map(|text| select(&String::from_utf8_lossy(&text), &named, is_granted)).collect()
}

/// ssh writes `HOST`, or `[HOST]:PORT` for another port than its usual one.
fn destination(name: &str) -> Option<Destination> {
    match name.strip_prefix('[').and_then(|rest| rest.split_once("]:")) {
        Some((name, port)) => Destination::parse(name, host::parse_port(port).ok()?).ok(),
        None => Destination::parse(name, SSH_PORT).ok(),
    }
}

/// The hosts that grants spell out, as ssh looks them up. Only these can be found behind a hash or a wildcard.
fn named_in(grants: &[&Selector]) -> BTreeSet<String> {
    let mut named = BTreeSet::new();
    for pattern in grants.iter().flat_map(|grant| &grant.patterns) {
        let (Some(endpoint), (name, Some(_))) = (pattern.endpoint(), host::split_port(&pattern.written)) else {
            continue;
        };
        let name = name.trim_matches(['[', ']', '.']).to_ascii_lowercase();
        if endpoint.ports.numbers().nth(MAX_PORTS).is_none() {
            let others = endpoint.ports.numbers().filter(|port| *port != u128::from(SSH_PORT));
            named.extend(others.map(|port| format!("[{name}]:{port}")));
        }
        named.insert(name);
    }
    named
}

fn select(text: &str, named: &BTreeSet<String>, is_granted: impl Fn(&str) -> bool) -> String {
    let mut selected = String::new();
    for line in text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with('#')) {
        let mut words = line.split_whitespace().peekable();
        let marker = words.next_if(|word| word.starts_with('@')).map(|it| format!("{it} ")).unwrap_or_default();
        let (Some(hosts), Some(kind), Some(key)) = (words.next(), words.next(), words.next()) else { continue };
        let names: BTreeSet<String> = match hosts.strip_prefix("|1|") {
            // A key that is revoked for any host is trusted for none.
            _ if marker == "@revoked " => ["*".to_owned()].into(),
            Some(hashed) => named.iter().filter(|name| is_hash_of(hashed, name)).cloned().collect(),
            None => matching(&hosts.to_ascii_lowercase(), named, &is_granted),
        };
        selected.extend(names.iter().map(|name| format!("{marker}{name} {kind} {key}\n")));
    }
    selected
}

/// `hashed` is `SALT|HASH`, in base64.
fn is_hash_of(hashed: &str, name: &str) -> bool {
    let Some((Ok(salt), Ok(hash))) = hashed.split_once('|').map(|it| (STANDARD.decode(it.0), STANDARD.decode(it.1)))
    else {
        return false;
    };
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), name.as_bytes(), &hash).is_ok()
}

/// The granted names that a list of patterns matches, and that no pattern with `!` takes out.
fn matching(hosts: &str, named: &BTreeSet<String>, is_granted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let matches = |pattern: &str, name: &str| match pattern.contains(['*', '?']) {
        // Brackets enclose a name that has a port, and are no class.
        true => Glob::new(&pattern.replace('[', r"\[").replace(']', r"\]"))
            .is_ok_and(|it| it.compile_matcher().is_match(name)),
        false => pattern == name,
    };
    let (negated, patterns): (Vec<&str>, Vec<&str>) = hosts.split(',').partition(|it| it.starts_with('!'));
    let candidates = patterns.iter().copied().filter(|it| is_granted(it)).chain(named.iter().map(String::as_str));
    candidates
        .filter(|name| patterns.iter().any(|it| matches(it, name)) && !negated.iter().any(|it| matches(&it[1..], name)))
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_granted_names_of_a_line_are_kept() {
        let named = ["git.example", "[git.example]:2222"].map(str::to_owned).into();
        let selected = |text| select(text, &named, |name| named.contains(name) || name == "wild.test");
        assert_eq!(selected("\u{feff}other.example,Git.example k A me@desk\r\n"), "git.example k A\n");
        assert_eq!(selected("wild.test k A\nother.example k B\n# git.example k C\ngit.example"), "wild.test k A\n");
        assert_eq!(selected("@cert-authority [*.example]:2222 k A"), "@cert-authority [git.example]:2222 k A\n");
        assert_eq!(selected("*.example,!git.* k A\n|1|?|? k B"), "");
        assert_eq!(selected("@revoked other.example k A"), "@revoked * k A\n");
    }
}
