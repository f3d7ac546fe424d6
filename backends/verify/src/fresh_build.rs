//! Comparisons with what a target emits now for the same policy. They show an edit of an artifact, and can never show
//! a fault of the target. This is the only module of the crate that runs a lowering.

use std::collections::BTreeSet;

use polc_core::policy::Verb;
use polc_core::region::Region;
use polc_core::request::Request;
use polc_syntax::text::{self, quote};
use polc_targets::catalogue::EmitError;
use polc_targets::coverage::Status;
use polc_targets::enforcement::CoverageEntries;
use polc_targets::export::Export;
use polc_targets::export::config::{PathAccess, SandboxConfig, rights_at};
use polc_targets::job::Artifact;
use polc_targets::nftables::NftablesError;
use polc_targets::nftables::deployment::Deployment;
use polc_targets::oci::config::Config;
use polc_targets::{ascent, catalogue, gvisor, oci};
use serde_json::Value;

use crate::checker::{Checker, MAX_FINDINGS};
use crate::coverage_check::check_assumptions;
use crate::error::VerifyError;
use crate::gap::{Gap, UNAVOIDABLE};
use crate::path_map::nearest;
use crate::report::{Finding, FindingKind, Method};

fn refusal(error: impl Into<EmitError>) -> VerifyError {
    VerifyError::Rebuild(error.into())
}

/// Runs a comparison whose findings rest on a fresh build.
fn against_fresh_build(checker: &mut Checker, comparison: impl FnOnce(&mut Checker)) {
    checker.method = Method::FreshBuild;
    comparison(checker);
    checker.method = Method::Policy;
}

/// Rust source cannot be compared with a policy, so `policy.rs` must be just what this polc writes.
pub(crate) fn compare_ascent(checker: &mut Checker) -> Result<(), VerifyError> {
    let actual = checker.bytes(ascent::FILE_NAME);
    checker.set_method(ascent::FILE_NAME, Method::FreshBuild);
    let fresh = ascent::emit(checker.job).map_err(refusal)?;
    against_fresh_build(checker, |checker| {
        check_assumptions(checker, fresh.assumptions, Vec::new());
        if actual.is_some_and(|actual| fresh.files[ascent::FILE_NAME] != Artifact::File(actual.to_vec())) {
            checker
                .report(FindingKind::Unproved, "it is not the source that this version of polc writes for the policy");
        }
        for statement in checker.claims.statements.iter().filter(|it| it.verbs.contains(&Some(Verb::Call))) {
            if let Some(entry) = fresh.coverage.get(statement.subject, Verb::Call) {
                checker.require_status(statement.subject, Verb::Call, entry.status, &entry.reason);
            }
        }
    });
    Ok(())
}

/// `parsed` has the documents, if they could be read, with the configuration that they hold. That must be the fresh one, and writing
/// it must give the documents again.
pub(crate) fn compare_export(
    checker: &mut Checker,
    export: &Export,
    parsed: Option<&(SandboxConfig, Vec<&str>)>,
) -> Result<(), VerifyError> {
    let (expected, fresh) = export.emit(checker.job).map_err(refusal)?;
    for name in export.documents {
        checker.set_method(name, Method::FreshBuild);
    }
    against_fresh_build(checker, |checker| {
        if let Some((actual, texts)) = parsed {
            compare_configs(checker, actual, &expected);
            for ((name, text), written) in export.documents.iter().zip(texts).zip((export.write)(checker.job, actual)) {
                expect_text(checker, name, text, &written);
            }
        }
        let directory = format!("{}/", checker.target);
        for name in checker.output.files.keys() {
            if name.starts_with(&directory) && !fresh.files.contains_key(name) {
                checker.report(
                    FindingKind::Unproved,
                    format!("{} is beside it, and is no file of this target", quote(name)),
                );
            }
        }
        compare_coverage(checker, &fresh.coverage);
        check_assumptions(checker, fresh.assumptions, fresh.baseline);
    });
    Ok(())
}

/// With `--launcher`, any other mount could show a file under a name that the policy allows, or put another program in
/// polc's place.
pub(crate) fn compare_launcher_mounts(checker: &mut Checker, config: &Config) -> Result<(), VerifyError> {
    checker.set_method(checker.artifact(), Method::Mixed);
    let fresh = oci::emit(checker.job).map_err(refusal)?;
    let Some(Artifact::File(expected)) = fresh.files.get(oci::FILE_NAME) else { return Ok(()) };
    let expected: Config = serde_json::from_slice(expected).map_err(VerifyError::RebuiltConfig)?;
    against_fresh_build(checker, |checker| {
        if config.mounts != expected.mounts || config.process.cwd != expected.process.cwd {
            let message = "its mounts or its working directory are not those that the policy and the launcher give; \
                           if another polc is its launcher, name that with --launcher=POLC";
            checker.report(FindingKind::Unproved, message);
        }
        // The loader would obey a variable such as LD_PRELOAD before the launcher is in force.
        if config.process.env != expected.process.env {
            checker.report(FindingKind::Unproved, "its variables are not those that polc writes");
        }
        compare_coverage(checker, &fresh.coverage);
    });
    Ok(())
}

pub(crate) fn compare_gvisor_script(checker: &mut Checker, script: &str, config: &Value) {
    against_fresh_build(checker, |checker| expect_text(checker, gvisor::SCRIPT, script, &gvisor::script(config)));
}

/// The assumptions and the baseline that the `nftables` target lists. The error is for options that it refuses.
pub(crate) fn nftables_assumptions(checker: &Checker) -> Result<(Vec<String>, Vec<String>), VerifyError> {
    let deployment = Deployment::new(checker.job.options).map_err(NftablesError::from).map_err(refusal)?;
    let gate = checker.job.options.gate.map(|gate| deployment.reachable_gate(gate)).transpose();
    let gate = gate.map_err(NftablesError::from).map_err(refusal)?;
    Ok((deployment.assumptions(gate), deployment.baseline(gate)))
}

/// Tools differ from polc in how they read text that polc would not write, so no other spelling counts as the same.
fn expect_text(checker: &mut Checker, artifact: &'static str, actual: &str, expected: &str) {
    let mut pairs = actual.split('\n').map(Some).chain([None]).zip(expected.split('\n').map(Some).chain([None]));
    let Some(index) = pairs.position(|(actual, expected)| actual != expected) else { return };
    let line = actual.split('\n').nth(index).unwrap_or_default();
    let message = match line.ends_with('\r') {
        true => "its lines end in CRLF, and polc writes LF".to_owned(),
        false => format!("line {} is not as polc writes it: {}", index + 1, quote(&text::shorten(line.trim(), 120))),
    };
    checker.push(Finding::new(artifact, FindingKind::Unproved, message));
}

/// Compares `coverage.json` with the fresh coverage entries, whose gaps then need an excuse.
fn compare_coverage(checker: &mut Checker, fresh: &CoverageEntries) {
    for (&(subject, verb), entry) in fresh.iter() {
        if !catalogue::governs(checker.target, verb) {
            continue;
        }
        match entry.status {
            Status::Elsewhere => _ = checker.delegated.insert((subject, verb)),
            Status::Gap => {
                for fresh_gap in &entry.gaps {
                    let gap = match verb.zip(fresh_gap.requests.clone()) {
                        Some((verb, requests)) => Gap::anywhere(subject, verb, UNAVOIDABLE, requests),
                        None => Gap::without_request(subject, verb, UNAVOIDABLE),
                    };
                    checker.gaps.push(Gap { method: Method::FreshBuild, ..gap });
                }
            }
            status => checker.require_status(subject, verb, status, &entry.reason),
        }
    }
}

fn compare_configs(checker: &mut Checker, actual: &SandboxConfig, expected: &SandboxConfig) {
    let before = checker.findings.len();
    if actual == expected {
        return;
    }
    for path in actual.paths.keys().chain(expected.paths.keys()).collect::<BTreeSet<_>>() {
        let [has, should] = [actual, expected].map(|config| rights_at(&config.paths, path));
        let is_private = |config: &SandboxConfig| matches!(nearest(&config.paths, path), Some(PathAccess::Scratch(_)));
        if let Some(verb) = (has - should).verbs().next() {
            checker.report_allowed(&Request::Path(verb, path.clone()));
        } else if let Some(verb) = (should - has).verbs().next() {
            checker
                .report(FindingKind::Narrows, format!("it refuses to {verb} {}, which the policy grants", quote(path)));
        } else if is_private(expected) && !is_private(actual) {
            checker
                .report(FindingKind::Widens, format!("it gives the host's {} in place of a private one", quote(path)));
        }
    }
    compare_hosts(checker, actual, expected);
    for name in actual.variables.difference(&expected.variables) {
        checker.report_allowed(&Request::Env(name.clone()));
    }
    for (resource, _) in expected.limits.iter().filter(|(it, most)| actual.limits.get(it).is_none_or(|has| has > most))
    {
        checker.report(FindingKind::Widens, format!("it does not keep the limit on {resource}"));
    }
    if let Some(account) = expected.account.filter(|_| actual.account != expected.account) {
        checker.report(FindingKind::Widens, format!("it does not run as {}:{}", account.uid, account.gid));
    }
    if checker.findings.len() == before {
        checker.report(FindingKind::Unproved, "it is not what the policy gives with the options in force");
    }
}

fn compare_hosts(checker: &mut Checker, actual: &SandboxConfig, expected: &SandboxConfig) {
    let denied = Region::any(actual.denied_hosts.iter().map(|destination| destination.as_denial()));
    let has_lost_denials = !actual.denied_hosts.is_superset(&expected.denied_hosts);
    let changed = actual
        .allowed_hosts
        .iter()
        .filter(|(destination, filter)| has_lost_denials || expected.allowed_hosts.get(destination) != Some(filter));
    for (destination, filter) in changed.take(MAX_FINDINGS) {
        let beyond = |verb| {
            let point = destination
                .passing(filter, verb)
                .without(&denied)
                .without(&checker.static_rules(verb).allowed())
                .find();
            Some(Request::from_point(verb, &point.ok()??))
        };
        if let Some(request) = [Verb::Connect, Verb::Http].into_iter().find_map(beyond) {
            checker.report_allowed(&request);
        }
    }
    for destination in
        expected.allowed_hosts.keys().filter(|destination| !actual.allowed_hosts.contains_key(destination))
    {
        checker.report(
            FindingKind::Narrows,
            format!("it does not open {}, which the policy grants", quote(&destination.host)),
        );
    }
}
