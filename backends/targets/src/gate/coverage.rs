//! The coverage of the verbs that a gate or a hook decides.

use polc_core::pattern::address;
use polc_core::pattern::host::Hosts;
use polc_core::policy::{Effect, Pattern, SecretSource, Verb};

use super::VERBS;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::job::Job;
use crate::subject::Subject;

/// Records every statement as exact for these verbs, since the monitor decides them as written.
pub(crate) fn record_as_exact(job: &Job, verbs: [Verb; 2], coverage: &mut CoverageEntries) {
    let policy = job.policy;
    let rules = policy.rules.iter_enumerated().map(|(index, rule)| (Subject::Rule(index), rule.block));
    let limits = policy.limits.iter_enumerated().map(|(index, limit)| (Subject::Limit(index), limit.block));
    let credentials = policy.credentials.iter().enumerate().map(|(index, it)| (Subject::Credential(index), it.block));
    let in_scope = rules.chain(limits).chain(credentials).filter(|(_, block)| job.scope.includes(*block));
    for subject in in_scope.map(|(subject, _)| subject).chain([Subject::Default]) {
        for verb in verbs {
            coverage.record(subject, verb, Enforcement::exact());
        }
    }
}

/// Records the coverage of a gate outside the sandbox, which takes every client for an unknown program.
pub(crate) fn record_external_gate(job: &Job, coverage: &mut CoverageEntries) {
    record_as_exact(job, VERBS, coverage);
    let has_program = |pattern: &Pattern| pattern.endpoint().is_some_and(|endpoint| endpoint.programs.is_some());
    for (subject, rule) in job.rules() {
        if rule.selector.patterns.iter().chain(&rule.selector.except).any(has_program) {
            let enforcement = Enforcement::stricter("a gate outside the sandbox cannot tell which program connects");
            for verb in VERBS {
                coverage.record(subject, verb, enforcement.clone());
            }
        }
    }
}

/// Records the coverage of a gate in a container of its own, which has neither the host's loopback nor its files.
pub(crate) fn record_container_gate(job: &Job, coverage: &mut CoverageEntries) {
    record_external_gate(job, coverage);
    let is_local = |pattern: &Pattern| match pattern.endpoint().map(|endpoint| (&endpoint.hosts, &endpoint.at)) {
        Some((Hosts::Localhost, _)) => true,
        Some((Hosts::Addresses(addresses), _) | (_, Some(addresses))) => {
            !addresses.intersection(&address::loopback()).is_empty()
        }
        _ => false,
    };
    for (subject, rule) in job.rules() {
        if rule.effect == Effect::Allow && rule.selector.patterns.iter().any(is_local) {
            let enforcement = Enforcement::stricter("loopback is that of the gate's container, and not the host's");
            for verb in VERBS {
                coverage.record(subject, verb, enforcement.clone());
            }
        }
    }
    for (index, it) in job.policy.credentials.iter().enumerate() {
        if job.scope.includes(it.block) && it.source.0 != SecretSource::Env {
            let enforcement =
                Enforcement::stricter("the gate is given variables only, so its image must have this source");
            coverage.record(Subject::Credential(index), Verb::Http, enforcement);
        }
    }
}
