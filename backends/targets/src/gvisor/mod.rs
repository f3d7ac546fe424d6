//! The `gvisor` target: the `oci` target's bundle in the dialect that runsc takes, and the flags without which runsc
//! would ignore parts of the bundle.

pub(crate) mod format;

use polc_core::policy::{Isolation, Resource, Setting, Verb};
use polc_syntax::text;
use serde_json::json;

use self::format::for_runsc;
pub use self::format::{
    ASSUMPTIONS, CONFIG, DIRECTORY, LOOSE_DENIALS, SCRIPT, from_runsc, has_tmp, profile_for_runsc, profile_from_runsc,
    script,
};
use crate::approximation::{UnderApproximation, deny_all};
use crate::emitted::Emitted;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::oci::process::Syscalls;
use crate::oci::{self, OciError, kernel_coverage};
use crate::subject::Subject;
use crate::warning::Warning;

const NETWORK: [Verb; 3] = [Verb::Connect, Verb::Http, Verb::Udp];

#[derive(Debug, thiserror::Error)]
pub enum GvisorError {
    #[error("runsc holds no limit or account without root, so it takes no --rootless")]
    Rootless,
    #[error("gVisor has no Landlock, so it takes no --launcher")]
    Launcher,
    #[error(transparent)]
    Oci(#[from] OciError),
}

pub fn emit(job: &Job) -> Result<Emitted, GvisorError> {
    if job.options.rootless.is_some() {
        return Err(GvisorError::Rootless);
    }
    if job.options.launcher.is_some() {
        return Err(GvisorError::Launcher);
    }
    let (config, mut out) = oci::lower(job, Isolation::Gvisor)?;
    out.files =
        std::mem::take(&mut out.files).into_iter().map(|(name, it)| (format!("{DIRECTORY}{name}"), it)).collect();
    let config = for_runsc(json!(config));
    out.files.insert(CONFIG.to_owned(), text::json(&config, true).into());
    out.files.insert(SCRIPT.to_owned(), script(&config).into());
    out.assumptions.extend(ASSUMPTIONS.map(str::to_owned));
    out.coverage.merge(extra_coverage(job));
    if job.policy.sandbox_in(job.scope).limits.contains_key(&Resource::Processes) {
        out.warnings.push(Warning::RunscThreadsCount);
    }
    Ok(out)
}

/// The coverage that this target records beyond that of an `oci` bundle.
pub(crate) fn extra_coverage(job: &Job) -> CoverageEntries {
    let mut coverage = CoverageEntries::default();
    deny_all(job, &NETWORK, "runsc is started with no network", &mut coverage);
    kernel_coverage::record_runtime_paths(job, &[Verb::Read], &["/sys"], &mut coverage);
    record_runsc(job, &mut coverage);
    coverage
}

/// Records what is lost under runsc, whichever tool starts it.
pub(crate) fn record_runsc(job: &Job, coverage: &mut CoverageEntries) {
    for (subject, setting) in job.settings() {
        if let Setting::Limit(Resource::Memory | Resource::Cpus | Resource::Processes, _) = setting {
            coverage.record(subject, None, Enforcement::stricter("gVisor's own kernel counts against it"));
        }
    }
    kernel_coverage::record_runtime_paths(job, &[Verb::Read, Verb::Write], &["/dev/fuse", "/dev/net"], coverage);
    if Syscalls::of(job).may_allow("ptrace") {
        let restrictions = UnderApproximation::of(job, Verb::Syscall).restrictions;
        for subject in restrictions.iter().map(|rule| rule.subject).chain([Subject::Default]) {
            coverage.record(
                subject,
                Verb::Syscall,
                Enforcement::gap(GapCause::PtraceUnderRunsc, None, &["deny `ptrace`"]),
            );
        }
    }
}
