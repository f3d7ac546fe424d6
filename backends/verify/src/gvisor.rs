//! The `gvisor` target's bundle, which is verified as the bundle that means the same under runc.

use std::collections::BTreeMap;

use polc_core::policy::{Resource, Setting, Verb};
use polc_targets::coverage::Status;
use polc_targets::gvisor;
use polc_targets::job::Artifact;
use polc_targets::subject::Subject;

use crate::checker::Checker;
use crate::error::VerifyError;
use crate::gap::{Gap, UNAVOIDABLE};
use crate::report::{FindingKind, Method};
use crate::static_rules::may_call;
use crate::{fresh_build, oci};

/// The entries of the bundle, named from its own directory.
pub fn bundle(files: &BTreeMap<String, Artifact>) -> BTreeMap<String, Artifact> {
    let own =
        files.iter().filter_map(|(name, it)| Some((name.strip_prefix(gvisor::DIRECTORY)?.to_owned(), it.clone())));
    own.collect()
}

pub fn verify<'a>(checker: &mut Checker<'a>, bundle: &'a BTreeMap<String, Artifact>) -> Result<(), VerifyError> {
    let (script, config) = (checker.text(gvisor::SCRIPT), checker.json(gvisor::CONFIG));
    checker.set_method(gvisor::SCRIPT, Method::FreshBuild);
    if let Some((script, config)) = script.zip(config.as_ref()) {
        fresh_build::compare_gvisor_script(checker, script, config);
    }
    if config.as_ref().is_some_and(|config| !gvisor::has_tmp(config)) {
        checker.report(FindingKind::Widens, "nothing is mounted in /tmp, so runsc makes a writable one");
    }
    let config = config.map(gvisor::from_runsc);
    let config = config.and_then(|it| checker.or_unproved(serde_json::from_value(it)));
    checker.output.files = bundle;
    check_limits_of_runsc(checker);
    oci::verify_bundle(checker, config, &gvisor::ASSUMPTIONS)
}

/// Derives the losses and the gaps that runsc has beyond those of any runtime.
fn check_limits_of_runsc(checker: &mut Checker) {
    for verb in [Verb::Connect, Verb::Http, Verb::Udp] {
        for grant in checker.static_rules(verb).grants {
            checker.require_status(grant.subject, verb, Status::Stricter, "runsc is started with no network");
        }
    }
    for (subject, setting) in checker.job.settings() {
        if let Setting::Limit(Resource::Memory | Resource::Cpus | Resource::Processes, _) = setting {
            checker.require_status(subject, None, Status::Stricter, "gVisor's own kernel counts against it");
        }
    }
    let mut gaps = oci::gaps_in(checker, Verb::Read, &["/sys"], UNAVOIDABLE);
    for verb in [Verb::Read, Verb::Write] {
        gaps.extend(oci::gaps_in(checker, verb, &["/dev/fuse", "/dev/net"], UNAVOIDABLE));
    }
    // runsc gives ENOSYS only by leaving the call to a tracer, and a tracer in the sandbox can let the call go ahead.
    let syscalls = checker.static_rules(Verb::Syscall);
    if may_call(&syscalls.allowed(), "ptrace") {
        let refusing = syscalls.restrictions.iter().map(|clause| clause.subject).chain([Subject::Default]);
        gaps.extend(refusing.map(|subject| Gap::without_request(subject, Some(Verb::Syscall), UNAVOIDABLE)));
    }
    gaps.sort_by_key(|gap| (gap.subject, gap.verb));
    checker.gaps.extend(gaps);
}
