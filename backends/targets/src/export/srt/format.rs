//! Writes and reads sandbox-runtime's `settings.json`.

use std::collections::BTreeSet;

use polc_core::pattern::{address, path};
use polc_core::policy::Verb;
use polc_core::ranges::Ranges;
use polc_syntax::text;
use serde_json::{Value, json};

use crate::export::ReadError;
use crate::export::config::{PathAccess, PathTable, SandboxConfig, rights_above, rights_at};
use crate::export::network::{Destination, RequestFilter, networks};
use crate::files::Rights;
use crate::job::Job;
use crate::json::texts;

/// The sandbox makes these directories writable if they can be read.
pub(super) const LOGS: [&str; 2] = [".npm/_logs", ".claude/debug"];

/// The `filesystem` and `network` settings. `opened` is a directory that the tool would make writable by itself.
pub fn lists(job: &Job, config: &SandboxConfig, opened: Option<&str>) -> Value {
    let changed = |verb, is_gained: bool| {
        let changes = |(name, access): &(&String, &PathAccess)| {
            access.rights().has(verb) == is_gained && rights_above(&config.paths, name).has(verb) != is_gained
        };
        config.paths.iter().filter(changes).map(|(name, _)| name.clone()).collect::<Vec<_>>()
    };
    // Reading is allowed unless it is denied, and a denial of the root does not cover /sys.
    let is_closed = |name: &&str| [name, "/"].iter().all(|it| !rights_at(&config.paths, it).has(Verb::Read));
    let root = ["/", "/sys"].into_iter().filter(is_closed).map(str::to_owned);
    let logs = LOGS.map(|log| path::join(&job.policy.anchors.home, log)).into_iter();
    let logs = logs.filter(|log| rights_at(&config.paths, log) == Rights::READABLE);
    let unwritten = opened.filter(|name| !rights_at(&config.paths, name).has(Verb::Write)).map(str::to_owned);
    let deny_write: BTreeSet<String> = changed(Verb::Write, false).into_iter().chain(logs).chain(unwritten).collect();
    let domains = |destinations: &mut dyn Iterator<Item = &Destination>| {
        let spelt = |destination: &Destination| {
            Some(destination.domain()? + &destination.port.map_or(String::new(), |port| format!(":{port}")))
        };
        destinations.filter_map(spelt).collect::<Vec<_>>()
    };
    json!({
        "filesystem": {
            "denyRead": root.chain(changed(Verb::Read, false)).collect::<Vec<_>>(),
            "allowRead": changed(Verb::Read, true),
            "allowWrite": changed(Verb::Write, true),
            "denyWrite": deny_write,
        },
        "network": {"allowedDomains": domains(&mut config.allowed_hosts.keys()), "deniedDomains": domains(&mut config.denied_hosts.iter())},
    })
}

pub(super) fn write(job: &Job, config: &SandboxConfig) -> Vec<String> {
    let mut settings = lists(job, config, None);
    // Otherwise a granted name may resolve to a private address.
    settings["network"]["deniedResolvedAddresses"] = networks(&private()).into();
    vec![text::json(&settings, true)]
}

/// The addresses that are not public. The range that holds the IPv4-mapped addresses is left out, since it would deny
/// every IPv4 address.
fn private() -> Ranges {
    let ranges = ["0.0.0.0/0", "::/127", "64:ff9b::/32", "2000::/3", "fc00::/6"].into_iter();
    ranges.filter_map(address::parse_range).collect::<Ranges>().without(address::public())
}

pub(super) fn read(documents: &[&str]) -> Result<SandboxConfig, ReadError> {
    Ok(read_lists(&serde_json::from_str(documents[0])?))
}

/// The inverse of [`lists`].
pub fn read_lists(settings: &Value) -> SandboxConfig {
    let list = |key: &str| texts(&settings["filesystem"][key]).collect::<BTreeSet<_>>();
    let [deny_read, allow_read, allow_write, deny_write] =
        ["denyRead", "allowRead", "allowWrite", "denyWrite"].map(list);
    let mut paths = PathTable::new();
    let named = [&deny_read, &allow_read, &allow_write, &deny_write].into_iter().flatten().copied().chain(["/"]);
    for name in named.collect::<BTreeSet<_>>() {
        let is_listed = |list: &BTreeSet<&str>| path::ancestors(name).any(|above| list.contains(above));
        let decisive = path::ancestors(name)
            .find(|it| allow_read.contains(it) || allow_write.contains(it) || deny_read.contains(it));
        let is_readable = decisive.is_none_or(|it| allow_read.contains(it) || allow_write.contains(it));
        let rights = match (is_readable, is_listed(&allow_write) && !is_listed(&deny_write)) {
            (_, true) => Rights::WRITABLE,
            (true, false) => Rights::READABLE,
            (false, false) => Rights::NONE,
        };
        if rights != rights_at(&paths, name) {
            paths.insert(name.to_owned(), PathAccess::Host(rights));
        }
    }
    let destinations = |key: &str| texts(&settings["network"][key]).map(Destination::of_domain).collect::<Vec<_>>();
    SandboxConfig {
        paths,
        allowed_hosts: destinations("allowedDomains")
            .into_iter()
            .map(|destination| (destination, RequestFilter::default()))
            .collect(),
        denied_hosts: destinations("deniedDomains").into_iter().collect(),
        ..SandboxConfig::default()
    }
}
