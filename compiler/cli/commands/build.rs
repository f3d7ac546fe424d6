//! `polc build`: compiles a policy for some targets, verifies the artifacts and writes them.

use std::collections::BTreeSet;
use std::path::Path;

use clap::Args;
use polc_core::ScopedPolicy;
use polc_core::eval::Session;
use polc_core::pattern::path;
use polc_core::policy::{Effect, TargetName, Verb};
use polc_core::request::Request;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text;
use polc_targets::job::Options;
use polc_targets::{catalogue, coverage};
use polc_verify::Output;

use super::deployment::{Deployment, Trees};
use super::exit::{FINDINGS, SUCCESS};
use crate::arguments::DEFAULT_POLICY;
use crate::disk::output;
use crate::error::Result;
use crate::report::build::CONTAINERS;
use crate::report::{self, Stream, human, progress};
use crate::{enforcement, loading};

const DEFAULT_OUT: &str = "polc-out";

#[derive(Debug, thiserror::Error)]
#[error("nothing was written, because the artifacts did not pass verification; that is a fault in polc")]
struct VerificationFailed;

/// Compile a policy, and account for every rule in coverage.json
#[derive(Args)]
#[command(after_help = "Example:\n  polc build policy.pol --target landlock,seccomp --here")]
pub struct Build {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,

    /// What to compile for, separated by commas
    #[arg(long, required = true, value_delimiter = ',', value_parser = crate::arguments::target())]
    target: Vec<TargetName>,

    /// Where to write. A build that fails leaves it as it was
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: String,

    #[command(flatten)]
    deployment: Deployment,
}

impl Build {
    pub fn run(self) -> Result<u8> {
        progress::step(&format!("reading {}", self.policy));
        let mut options = Options::default();
        self.deployment.apply(&mut options)?;
        let scoped = loading::load(&self.policy, &self.deployment.input(&options))?
            .into_scoped(&self.deployment.scope.names())?;
        let ScopedPolicy { policy, sources, .. } = &scoped;
        let stop = |errors: &[Diagnostic], remark: &str, count, noun| {
            report::note(&(human::diagnostics(errors, sources, Stream::Stderr) + remark));
            report::error(&format!("nothing was written, because of {}", text::count(count, noun)));
            Ok(FINDINGS)
        };
        progress::step("checking the policy");
        let errors = enforcement::errors(policy, sources);
        if !errors.is_empty() {
            return stop(&errors, "", errors.len(), "error");
        }

        progress::step("compiling");
        options.output = output::real_name(Path::new(&self.out))
            .filter(|directory| options.launcher.is_some() || self.is_exposed(directory, &scoped));
        let trees = Trees::open_in_scope(&mut options, &scoped)?;
        let job = trees.job(&scoped, &options);
        let build = polc_targets::build::build(&job, &BTreeSet::from_iter(self.target.iter().copied()))?;

        let (gaps, unused): (Vec<_>, Vec<_>) =
            build.diagnostics.into_iter().partition(|diagnostic| diagnostic.code == Code::Gap);
        if !gaps.is_empty() && !options.accept_gaps {
            return stop(
                &gaps,
                &report::build::baselines_beside_open_defaults(&build.coverage),
                build.open_gaps,
                "gap",
            );
        }
        progress::step("verifying the artifacts");
        let report =
            polc_verify::verify(&job, Output { files: &build.files, coverage: &build.coverage, path_in_root: None })?;
        if !report.findings.is_empty() {
            report::note(&report::verify::Verification { report: &report, options: &options, sources }.human());
            return Err(VerificationFailed.into());
        }
        // Some artifacts are policies too, which `check .` and `diff --git` would take for new ones.
        output::write(Path::new(&self.out), build.files, self.out == DEFAULT_OUT)?;
        report::note(&human::diagnostics(&unused, sources, Stream::Stderr));
        if options.launcher.is_some() && !self.target.iter().any(|target| CONTAINERS.contains(target)) {
            report::error(&format!("--launcher has no effect, since only {} take it", text::list(CONTAINERS, "and")));
        }
        let (unmodelled, warnings): (Vec<_>, Vec<_>) =
            scoped.warnings.iter().cloned().partition(|warning| warning.code == Code::Unmodelled);
        report::note(&human::diagnostics(&unmodelled, sources, Stream::Stderr));
        if !warnings.is_empty() {
            report::note(&format!(
                "polc: reading this policy gave {}; `polc check` shows them\n",
                text::count(warnings.len(), "warning")
            ));
        }
        // A failure to print still exits with 0, since any other code means that the directory is unchanged.
        if let Err(error) = report::result(&report::build::summary(&build.coverage, &self.out)) {
            report::error(&format!("{error}; the build is complete in {}", text::quote(&self.out)));
        }
        Ok(SUCCESS)
    }

    /// Whether a sandbox of this build could write the directory. `polc run` guards a Landlock build by itself.
    fn is_exposed(&self, directory: &str, scoped: &ScopedPolicy) -> bool {
        let is_sandbox =
            |target: &TargetName| *target != TargetName::Landlock && catalogue::governs(*target, Some(Verb::Write));
        let workspace = &scoped.policy.anchors.workspace;
        let within = loading::real_path(workspace.as_ref())
            .filter(|real| path::is_within(directory, real))
            .map(|real| path::join(workspace, &format!(".{}", &directory[path::subject(&real).len()..])));
        let is_writable = |name: &str| {
            let request = Request::Path(Verb::Write, path::child(name, coverage::FILE_NAME));
            Session::new(&scoped.policy, scoped.scope).decide(&request).effect == Effect::Allow
        };
        self.target.iter().any(is_sandbox) && (is_writable(directory) || within.as_deref().is_some_and(is_writable))
    }
}
