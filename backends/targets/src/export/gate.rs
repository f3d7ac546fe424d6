//! What a sandbox is told of the egress gate, and the account of the verbs that the gate decides.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::address;
use polc_core::pattern::host::Hosts;
use polc_core::policy::{Effect, Pattern, Policy, Scope, SecretSource, Verb};

use crate::job::Job;
use crate::ledger::{Ledger, Subject, Verdict};

pub const PROXIES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// Each family of clients has a name of its own for the authorities that it trusts.
#[rustfmt::skip]
pub const TRUST: [&str; 9] = [
    "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT",
];

pub const VERBS: [Verb; 2] = [Verb::Connect, Verb::Http];
pub const PORT: u16 = 3128;
/// Where a container has the certificates that it must trust.
pub const TRUST_DIRECTORY: &str = "/etc/polc-trust";
pub const AUTHORITIES: &str = "authorities.pem";
/// Where the gate's container has the policy, and keeps its state and its log.
pub const POLICY_DIRECTORY: &str = "/etc/polc";
pub const STATE_DIRECTORY: &str = "/var/lib/polc";

/// The worthless values that stand in a sandbox where clients look for a credential.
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

/// Whether anything could go out.
pub fn is_needed(job: &Job) -> bool {
    job.rules().any(|(_, rule)| rule.effect == Effect::Allow && rule.selector.concerns(Verb::Http))
}

/// The variables of a container whose gate, if it needs one, is at this host.
pub fn client_variables(job: &Job, host: &str) -> BTreeMap<String, String> {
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

/// For verbs that the monitor decides, which loses nothing.
pub fn account_as_exact(job: &Job, verbs: [Verb; 2], ledger: &mut Ledger) {
    let policy = job.policy;
    let rules = policy.rules.iter_enumerated().map(|(index, rule)| (Subject::Rule(index), rule.block));
    let limits = policy.limits.iter_enumerated().map(|(index, limit)| (Subject::Limit(index), limit.block));
    let credentials = policy.credentials.iter().enumerate().map(|(index, it)| (Subject::Credential(index), it.block));
    let in_scope = rules.chain(limits).chain(credentials).filter(|(_, block)| job.scope.includes(*block));
    for subject in in_scope.map(|(subject, _)| subject).chain([Subject::Default]) {
        verbs.into_iter().for_each(|verb| ledger.record(subject, verb, Verdict::exact()));
    }
}

/// For a gate that stands alone, and so takes every client for an unknown program.
pub fn account(job: &Job, ledger: &mut Ledger) {
    account_as_exact(job, VERBS, ledger);
    let has_program = |target: &Pattern| target.endpoint().is_some_and(|endpoint| endpoint.programs.is_some());
    for (subject, rule) in job.rules() {
        if rule.selector.patterns.iter().chain(&rule.selector.except).any(has_program) {
            let verdict = Verdict::stricter("a gate outside the sandbox cannot tell which program connects");
            VERBS.into_iter().for_each(|verb| ledger.record(subject, verb, verdict.clone()));
        }
    }
}

/// For one in a container of its own, which has neither the host's loopback nor its files.
pub fn account_apart(job: &Job, ledger: &mut Ledger) {
    account(job, ledger);
    let is_local = |target: &Pattern| match target.endpoint().map(|endpoint| (&endpoint.hosts, &endpoint.at)) {
        Some((Hosts::Localhost, _)) => true,
        Some((Hosts::Addresses(addresses), _) | (_, Some(addresses))) => {
            !addresses.intersection(&address::loopback()).is_empty()
        }
        _ => false,
    };
    for (subject, rule) in job.rules() {
        if rule.effect == Effect::Allow && rule.selector.patterns.iter().any(is_local) {
            let verdict = Verdict::stricter("loopback is that of the gate's container, and not the host's");
            VERBS.into_iter().for_each(|verb| ledger.record(subject, verb, verdict.clone()));
        }
    }
    for (index, it) in job.policy.credentials.iter().enumerate() {
        if job.scope.includes(it.block) && it.source.0 != SecretSource::Env {
            let verdict = Verdict::stricter("the gate is given variables only, so its image must have this source");
            ledger.record(Subject::Credential(index), Verb::Http, verdict);
        }
    }
}
