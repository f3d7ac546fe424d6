//! `--launcher`: a container that starts its command through `polc run --artifacts`. The launcher decides files,
//! sockets and variables by name, so the mounts need only show what is granted.

use polc_core::policy::{Effect, Pattern, Verb};

use super::process::Syscalls;
use super::{OciError, launcher_policy};
use crate::approximation::UnderApproximation;
use crate::container_launcher::Launcher;
use crate::coverage::Status;
use crate::emitted::Emitted;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::files::Layout;
use crate::job::Job;
use crate::links;
use crate::subject::Subject;

const VERBS: [Verb; 5] = [Verb::Read, Verb::Write, Verb::Delete, Verb::Exec, Verb::Socket];
const REMEDY: &str = "build with `--launcher`, to have polc decide each file by its name inside the container";

/// Refuses a policy that the launcher would not enforce.
pub fn check(launcher: &Launcher, job: &Job, layout: &Layout) -> Result<(), OciError> {
    // The launcher takes a policy without `execve` for one that leaves syscalls alone.
    if !Syscalls::of(job).may_allow("execve") {
        return Err(OciError::ExecveNotGranted);
    }
    // The command could replace its next launcher with a program of its own.
    for source in launcher.binds().into_values() {
        let real = job.root.map(|tree| links::real(tree, source)).transpose()?.flatten();
        if layout.rights_at(real.as_ref().map_or(source, |(real, _)| real)).has(Verb::Write) {
            return Err(OciError::LauncherWritable(source.to_owned()));
        }
    }
    Ok(())
}

/// Adjusts the coverage of files and sockets. With a launcher, only the grants lose anything to the mounts. Without
/// one, `--launcher` becomes a remedy for each gap in the mounts.
pub(crate) fn adjust_coverage(job: &Job, out: &mut Emitted) {
    let has_launcher = job.options.launcher.is_some();
    let mut coverage = CoverageEntries::default();
    for (&(subject, verb), enforcement) in out.coverage.iter() {
        let mut enforcement = enforcement.clone();
        if verb.is_some_and(|verb| VERBS.contains(&verb)) {
            let is_grant = matches!(subject, Subject::Rule(index) if job.policy.rules[index].effect == Effect::Allow);
            if has_launcher && (!is_grant || enforcement.status == Status::Gap) {
                continue;
            }
            for gap in &mut enforcement.gaps {
                gap.remedies.insert(0, REMEDY.to_owned());
            }
        }
        coverage.record(subject, verb, enforcement);
    }
    if has_launcher {
        for verb in VERBS {
            let approximation = UnderApproximation::of(job, verb);
            for grant in &approximation.grants {
                let has_wildcard = grant.selector.patterns.iter().flat_map(Pattern::paths).any(|it| !it.is_literal());
                if has_wildcard && coverage.get(grant.subject, verb).is_none() {
                    coverage.record(grant.subject, verb, Enforcement::stricter("only real paths are mounted"));
                }
            }
            coverage.merge(approximation.coverage);
        }
        out.assumptions.extend(launcher_policy::ASSUMPTIONS.map(str::to_owned));
    }
    out.coverage = coverage;
}
