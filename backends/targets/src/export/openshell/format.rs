//! Writes and reads OpenShell's `policy.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::address;
use serde_json::{Value, json};

use crate::export::config::{PathAccess, SandboxConfig, account_of};
use crate::export::network::{ANY_PATH, Destination, RequestFilter, RequestPattern, networks};
use crate::export::{ReadError, yaml};
use crate::job::Job;
use crate::json::{items, text_of, texts};

const ANY_PROGRAM: &str = "/**";

/// In OpenShell a final `/**` does not match the directory itself.
fn rules(all: &BTreeSet<RequestPattern>) -> Vec<Value> {
    let with_parent = |it: &RequestPattern| {
        let parent = it.path.strip_suffix(ANY_PATH).filter(|parent| !parent.is_empty());
        parent.into_iter().chain([&*it.path]).map(|path| (it.method.clone(), path.to_owned())).collect::<Vec<_>>()
    };
    let spelt: BTreeSet<(String, String)> = all.iter().flat_map(with_parent).collect();
    spelt.into_iter().map(|(method, path)| json!({"method": method, "path": path})).collect()
}

fn endpoint(destination: &Destination, filter: &RequestFilter, public: &[String]) -> Value {
    let mut endpoint = json!({"host": destination.host, "port": destination.port, "allowed_ips": (!destination.is_address()).then_some(public)});
    if !filter.allowed.is_empty() {
        (endpoint["protocol"], endpoint["enforcement"]) = ("rest".into(), "enforce".into());
        endpoint["rules"] = rules(&filter.allowed).into_iter().map(|rule| json!({"allow": rule})).collect();
        endpoint["deny_rules"] = Some(rules(&filter.refused)).filter(|rules| !rules.is_empty()).into();
    }
    endpoint
}

pub(super) fn write(_: &Job, config: &SandboxConfig) -> Vec<String> {
    // Without this list, a name that is given exactly may resolve to a private address.
    let public = networks(address::public());
    let plain: Vec<&Destination> = config
        .allowed_hosts
        .iter()
        .filter(|(_, it)| it.allowed.is_empty())
        .map(|(destination, _)| destination)
        .collect();
    let mut by_program: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for (destination, filter) in &config.allowed_hosts {
        let program = destination.program.as_deref().unwrap_or(ANY_PROGRAM);
        let mut endpoint = endpoint(destination, filter, &public);
        // OpenShell refuses an inspected endpoint that overlaps a plain one, unless its `path` is more specific.
        let may_overlap = |other: &&Destination| {
            other.port == destination.port
                && (other.host == destination.host || other.is_wide() || destination.is_wide())
        };
        if !filter.allowed.is_empty() && plain.iter().any(may_overlap) {
            endpoint["path"] = ANY_PATH.into();
        }
        by_program.entry(program).or_default().push(endpoint);
    }
    let policy = |(number, (program, endpoints)): (usize, (&str, Vec<Value>))| {
        let name = format!("polc_{}", number + 1);
        (name.clone(), json!({"name": name, "binaries": [{"path": program}], "endpoints": endpoints}))
    };
    let paths = |is_writable| {
        config
            .paths
            .iter()
            .filter(|(_, access)| access.is_writable() == is_writable)
            .map(|(path, _)| path)
            .collect::<Vec<_>>()
    };
    vec![yaml::write(&json!({
        "version": 1,
        "filesystem_policy": {"include_workdir": false, "read_only": paths(false), "read_write": paths(true)},
        "landlock": {"compatibility": "hard_requirement"},
        "process": config.account.map(|it| json!({"run_as_user": it.uid.to_string(), "run_as_group": it.gid.to_string()})),
        "network_policies": by_program.into_iter().enumerate().map(policy).collect::<serde_json::Map<_, _>>(),
    }))]
}

pub(super) fn read(documents: &[&str]) -> Result<SandboxConfig, ReadError> {
    let (policy, mut config) = (yaml::read(documents[0])?, SandboxConfig::default());
    for (key, is_writable) in [("read_only", false), ("read_write", true)] {
        let paths = texts(&policy["filesystem_policy"][key]);
        config.paths.extend(paths.map(|path| (path.to_owned(), PathAccess::host(is_writable))));
    }
    let [user, group] = ["run_as_user", "run_as_group"].map(|key| text_of(&policy["process"][key]));
    config.account = account_of(&format!("{user}:{group}"));
    let requests =
        |rule: &Value| RequestPattern { method: text_of(&rule["method"]).into(), path: text_of(&rule["path"]).into() };
    for network in policy["network_policies"].as_object().into_iter().flat_map(|policies| policies.values()) {
        let program =
            Some(text_of(&network["binaries"][0]["path"]).to_owned()).filter(|program| program != ANY_PROGRAM);
        for endpoint in items(&network["endpoints"]) {
            let port = endpoint["port"].as_u64().and_then(|port| port.try_into().ok());
            let allowed = items(&endpoint["rules"]).map(|rule| requests(&rule["allow"])).collect();
            let refused = items(&endpoint["deny_rules"]).map(requests).collect();
            let is_enforced = endpoint["protocol"] == "rest" && endpoint["enforcement"] == "enforce";
            let filter =
                if is_enforced { RequestFilter { allowed, refused }.tidied() } else { RequestFilter::default() };
            config.allowed_hosts.insert(
                Destination { host: text_of(&endpoint["host"]).into(), port, program: program.clone() },
                filter,
            );
        }
    }
    Ok(config)
}
