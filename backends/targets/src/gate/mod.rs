//! What a sandbox is told about the gate: its port, paths, variables and command line.

pub mod coverage;

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::{Effect, Policy, Scope, SecretSource, Verb};

use crate::job::Job;

pub const PROXIES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// The variables that name the trusted certificate authorities. Each family of clients has its own.
#[rustfmt::skip]
pub const TRUST: [&str; 9] = [
    "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT",
];

pub(crate) const VERBS: [Verb; 2] = [Verb::Connect, Verb::Http];
pub const PORT: u16 = 3128;
/// Where a container has the certificates that it must trust.
pub const TRUST_DIRECTORY: &str = "/etc/polc-trust";
pub(crate) const AUTHORITIES: &str = "authorities.pem";
/// Where the gate's container has the policy, and keeps its state and its log.
pub(crate) const POLICY_DIRECTORY: &str = "/etc/polc";
pub(crate) const STATE_DIRECTORY: &str = "/var/lib/polc";

/// The variables in which clients look for a credential, each with the dummy value that a sandbox gets.
pub fn placeholders(policy: &Policy, scope: Scope) -> impl Iterator<Item = (String, String)> {
    let in_scope = policy.credentials.iter().filter(move |credential| scope.includes(credential.block));
    in_scope.flat_map(|it| it.placeholders.iter().map(|name| (name.clone(), format!("polc-placeholder-{}", it.name))))
}

/// The variables that lead the usual clients to a gate.
pub fn proxy_variables(address: impl std::fmt::Display) -> impl Iterator<Item = (String, String)> {
    let names = PROXIES.into_iter().flat_map(|name| [name.to_owned(), name.to_lowercase()]);
    let node = ("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned());
    names.map(move |name| (name, format!("http://{address}"))).chain([node])
}

/// Whether any rule grants a connection or an HTTP request.
pub fn is_needed(job: &Job) -> bool {
    job.rules().any(|(_, rule)| rule.effect == Effect::Allow && rule.selector.concerns(Verb::Http))
}

/// The variables of a container whose gate is at `host`. There are none if it needs no gate.
pub(crate) fn client_variables(job: &Job, host: &str) -> BTreeMap<String, String> {
    if !is_needed(job) {
        return BTreeMap::new();
    }
    let trust = TRUST.map(|name| (name.to_owned(), format!("{TRUST_DIRECTORY}/{AUTHORITIES}")));
    proxy_variables(format!("{host}:{PORT}")).chain(trust).chain(placeholders(job.policy, job.scope)).collect()
}

/// The variables from which the gate reads credentials.
pub fn secrets<'p>(job: &Job<'p>) -> BTreeSet<&'p str> {
    let in_scope = job.policy.credentials.iter().filter(|credential| job.scope.includes(credential.block));
    in_scope.filter(|it| it.source.0 == SecretSource::Env).map(|it| &*it.source.1).collect()
}

/// The command of the gate's container. The session has a fixed name, so that a restart keeps its history.
pub fn command(job: &Job, last: [&str; 2]) -> Vec<String> {
    let (policy, listen) = (format!("{POLICY_DIRECTORY}/monitor.json"), format!("0.0.0.0:{PORT}"));
    let start =
        ["polc", "gate", &policy, "--listen", &listen, "--state", STATE_DIRECTORY, "--session", &job.options.name];
    start.into_iter().chain(last).map(str::to_owned).collect()
}
