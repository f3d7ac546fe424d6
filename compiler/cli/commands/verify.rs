//! `polc verify`: compares a build's artifacts with the policy.

use std::collections::BTreeSet;
use std::path::Path;

use clap::Args;
use polc_core::ScopedPolicy;
use polc_core::policy::{ScopeNames, TargetName};
use polc_syntax::text;
use polc_targets::coverage;
use polc_targets::job::Options;
use polc_verify::{Finding, FindingKind, Output, Report};

use super::deployment::{Deployment, Trees};
use super::exit::{FINDINGS, SUCCESS};
use crate::arguments::word;
use crate::disk::{artifacts, output};
use crate::error::Result;
use crate::loading;
use crate::report::{self, verify::flags};

polc_syntax::words! {
    enum Format { Human = "human", Json = "json" }
}

/// Read artifacts back, and prove them against the policy
#[derive(Args)]
#[command(after_help = "An option that is not given is taken from coverage.json. If the artifacts hold only with its \
                        --set, --task, --tool, --root, --rootfs, --gate, --name or images, repeat that flag here.\n\n\
                        Example:\n  polc verify policy.pol polc-out --set workspace=\"$PWD\"")]
pub struct Verify {
    policy: String,

    /// What `polc build` wrote
    #[arg(value_name = "DIR")]
    directory: String,

    /// Targets that must be among the artifacts, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = crate::arguments::target())]
    target: Vec<TargetName>,

    #[arg(long, default_value = "human", value_parser = word::<Format>())]
    format: Format,

    #[command(flatten)]
    deployment: Deployment,
}

impl Verify {
    pub fn run(self) -> Result<u8> {
        report::progress::step(&format!("verifying {}", self.directory));
        let directory = Path::new(&self.directory);
        let (coverage, files) = (output::read_coverage(directory)?, artifacts::read(directory)?);
        let output = Output { files: &files, coverage: &coverage, path_in_root: None };
        let claimed = Options { accept_gaps: false, ..coverage.options.clone() };
        let (scoped, options, mut report) = self.verify_with(claimed.clone(), output)?;

        let mut misstate = |message: String| {
            report.findings.push(Finding::new(coverage::FILE_NAME, FindingKind::Misstates, message));
        };
        for target in self.target.iter().filter(|target| !coverage.targets.contains_key(target)) {
            misstate(format!("it does not list the target {target}"));
        }
        if coverage.params != scoped.policy.params {
            misstate("its `params` are not those in force".to_owned());
        }
        if report.findings.is_empty() {
            report.findings = self.check_claimed_options(claimed, &options, output)?;
        }

        let verification =
            report::verify::Verification { report: &report, options: &options, sources: &scoped.sources };
        report::result(&match self.format {
            Format::Human => verification.human(),
            Format::Json => text::json(&verification.json(), false),
        })?;
        Ok(if report.findings.is_empty() { SUCCESS } else { FINDINGS })
    }

    /// Verifies with these options wherever no flag overrides them.
    fn verify_with(&self, mut options: Options, output: Output) -> Result<(ScopedPolicy, Options, Report)> {
        self.deployment.apply(&mut options)?;
        let input = self.deployment.input(&options);
        let names = ScopeNames { task: options.task.clone(), tool: options.tool.clone() };
        let scoped = loading::load(&self.policy, &input)?.into_scoped(&names)?;
        let trees = Trees::open_in_scope(&mut options, &scoped)?;
        let real = Path::new(&self.directory).canonicalize().ok();
        let within = real.as_ref().zip(options.root.as_ref()).and_then(|(real, root)| real.strip_prefix(root).ok());
        let path_in_root = within.map(|within| format!("/{}", within.to_string_lossy()));
        let report = polc_verify::verify(
            &trees.job(&scoped, &options),
            Output { path_in_root: path_in_root.as_deref(), ..output },
        )?;
        Ok((scoped, options, report))
    }

    /// Some options change what the policy allows, so whoever edits an artifact could edit those to match. They are
    /// believed only if the artifacts allow nothing too much without them. Gives a finding for each artifact that does.
    fn check_claimed_options(&self, claimed: Options, in_force: &Options, output: Output) -> Result<Vec<Finding>> {
        let Options { set, task, tool, root, rootfs, gate, name, image, gate_image, .. } = Options::default();
        let without_claims = Options { set, task, tool, root, rootfs, gate, name, image, gate_image, ..claimed };
        let mut confirmed = without_claims.clone();
        self.deployment.apply(&mut confirmed)?;
        Trees::open(&mut confirmed)?;
        let given = flags(&confirmed);
        let missing: Vec<String> = flags(in_force).into_iter().filter(|flag| !given.contains(flag)).collect();
        if missing.is_empty() {
            return Ok(Vec::new());
        }
        let (.., report) = self.verify_with(without_claims, output)?;
        let advice = format!(
            "it holds only with options that coverage.json claims; if they are right, repeat them: {}. Without them, ",
            missing.join(" ")
        );
        let mut shown = BTreeSet::new();
        let widening =
            report.findings.into_iter().filter(|it| matches!(it.kind, FindingKind::Widens | FindingKind::Unproved));
        let firsts = widening.filter(|finding| shown.insert(finding.artifact));
        Ok(firsts.map(|finding| Finding { message: format!("{advice}{}", finding.message), ..finding }).collect())
    }
}
