//! `polc check`: runs every check on some policies, and prints the findings.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use polc_report::located::LocatedDiagnostic;
use polc_syntax::diagnostic::Severity;
use polc_syntax::source::FileId;
use polc_syntax::text;

use super::exit::{FAILURE, FINDINGS, SUCCESS};
use crate::arguments::{DEFAULT_POLICY, LoadArgs};
use crate::checking::findings::Checked;
use crate::checking::fixes::Fixer;
use crate::checking::search;
use crate::disk::{queries, snapshot};
use crate::error::{Error, Result};
use crate::project::{BASELINE_FILE, Baseline, KnownFinding, Project};
use crate::report::{self, Stream, github, human, json, progress, sarif};
use crate::review::agents;

#[derive(Debug, thiserror::Error)]
enum CheckError {
    #[error("there is no policy in {}", text::quote(.0))]
    NoPolicy(String),
    #[error("the baseline is not written, since a file cannot be read; mend it, or exclude it in polc.toml")]
    BaselineNotWritten,
}

/// Find mistakes and conflicts in a policy, prove its assertions and run its tests
#[derive(Args)]
#[command(after_help = "Examples:\n  polc check policy.pol --deny-warnings\n  polc check . --format github")]
pub struct Check {
    /// Policies in any supported format, agents' other files, or directories to search for them
    #[arg(value_name = "PATH", default_value = DEFAULT_POLICY)]
    paths: Vec<String>,

    /// Exit with 1 on a warning too
    #[arg(long)]
    deny_warnings: bool,

    /// Pass where a directory has no policy
    #[arg(long)]
    allow_empty: bool,

    /// Apply the fixes that are proved not to widen any policy
    #[arg(long, conflicts_with_all = ["from", "layer"])]
    fix: bool,

    /// Record the findings in polc-baseline.json, so that only new ones are reported
    #[arg(long, conflicts_with = "config_from")]
    write_baseline: bool,

    /// Take polc.toml and the baseline from this commit, so that a change cannot excuse itself
    #[arg(long, value_name = "REV")]
    config_from: Option<String>,

    #[arg(long, value_enum, default_value_t)]
    format: Output,

    /// Write each of the solver's queries to this directory, as SMT-LIB 2
    #[arg(long, value_name = "DIR")]
    emit_smt: Option<PathBuf>,

    #[command(flatten)]
    input: LoadArgs,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Output {
    #[default]
    Human,
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for a GitHub workflow
    Github,
}

/// What the run has found so far.
#[derive(Default)]
struct Outcome {
    code: u8,
    /// For the formats that are printed at the end: each finding with its fingerprint.
    findings: Vec<(LocatedDiagnostic, String)>,
    failures: Vec<String>,
}

/// What the run has covered of one project.
#[derive(Default)]
struct Covered {
    /// The paths that were named, from the project's root.
    names: BTreeSet<String>,
    findings: Vec<KnownFinding>,
    has_unreadable_file: bool,
}

impl Check {
    pub fn run(self) -> Result<u8> {
        queries::record(self.emit_smt.as_deref(), || self.check())?
    }

    fn check(&self) -> Result<u8> {
        let mut paths_by_root: BTreeMap<Option<PathBuf>, Vec<&String>> = BTreeMap::new();
        for path in &self.paths {
            paths_by_root.entry(self.config_from.is_none().then(|| Project::root_of(path))).or_default().push(path);
        }
        let mut outcome = Outcome { code: SUCCESS, ..Outcome::default() };
        for (root, paths) in paths_by_root {
            let revision = self.config_from.as_deref().unwrap_or_default();
            match root.map_or_else(|| Project::in_commit(revision), Project::at) {
                Ok(project) => self.check_project(&project, &paths, &mut outcome)?,
                Err(error) => outcome.fail(error),
            }
        }
        // Two policies may import the same mistake.
        let mut seen = HashSet::new();
        outcome.findings.retain(|(it, _)| seen.insert((it.code, it.location.clone(), it.in_full())));
        let (findings, fingerprints): (Vec<_>, Vec<_>) = outcome.findings.into_iter().unzip();
        report::result(&match self.format {
            Output::Human => String::new(),
            Output::Json => text::json(&json::Diagnostics { diagnostics: findings }, false),
            Output::Sarif => sarif::log(&findings, &fingerprints, &outcome.failures),
            Output::Github => github::annotations(&findings),
        })?;
        Ok(outcome.code)
    }

    fn check_project(&self, project: &Project, paths: &[&String], outcome: &mut Outcome) -> Result<()> {
        if self.fix {
            self.apply_fixes(project, paths, outcome);
        }
        let mut covered = Covered::default();
        for path in paths {
            covered.names.insert(project.name_of(path));
            for checked in self.checked_at(path, project).unwrap_or_else(|error| vec![Err(error)]) {
                match checked {
                    Ok(mut checked) => {
                        if self.write_baseline {
                            covered.add(&mut checked);
                        }
                        self.report(checked.folded(), outcome)?;
                    }
                    Err(error) => {
                        covered.has_unreadable_file = true;
                        outcome.fail(error);
                    }
                }
            }
        }
        if self.write_baseline
            && let Err(error) = covered.write_baseline(project)
        {
            outcome.fail(error);
        }
        Ok(())
    }

    /// What cannot be read is passed over here, since the check that follows reports it.
    fn apply_fixes(&self, project: &Project, paths: &[&String], outcome: &mut Outcome) {
        let mut fixer = Fixer::new(project, &self.input);
        let found = paths.iter().flat_map(|path| search::policies_at(path, project, &self.input)).flatten();
        for policy in found.flatten().filter(|policy| policy.bundle.is_none()) {
            let root = &policy.resolution.sources.file(FileId::ROOT).name;
            if let Err(error) = fixer.fix(root, &|fix| report::note(&format!("fixed {fix}\n"))) {
                outcome.fail(error);
            }
        }
    }

    /// The policies at a path, and then the agents' files that are no policy.
    fn checked_at(&self, path: &str, project: &Project) -> Result<Vec<Result<Checked>>> {
        let is_search = Path::new(path).is_dir();
        let others = match is_search || self.input.from.is_none() && self.input.layer.is_empty() {
            true => agents::check(path, |file| project.is_excluded(file, path))?,
            false => Vec::new(),
        };
        let policies = match is_search || others.is_empty() {
            true => search::policies_at(path, project, &self.input)?,
            false => Vec::new(),
        };
        if policies.is_empty() && others.is_empty() {
            let error = CheckError::NoPolicy(path.to_owned());
            if !self.allow_empty {
                return Err(error.into());
            }
            report::note(&format!("{error}\n"));
        }
        let policies = policies.into_iter().map(|loaded| {
            let resolution = loaded?.resolution;
            progress::step(&format!("checking {}", resolution.sources.file(FileId::ROOT).name));
            Ok(Checked::of_policy(resolution, project))
        });
        let others = others.into_iter().map(|(sources, found)| Ok(Checked::of_diagnostics(sources, found, project)));
        Ok(policies.chain(others).collect())
    }

    fn report(&self, checked: Checked, outcome: &mut Outcome) -> Result<()> {
        if checked.findings.iter().any(|finding| finding.severity == Severity::Error || self.deny_warnings) {
            outcome.code = outcome.code.max(FINDINGS);
        }
        let Checked { sources, findings, .. } = &checked;
        if self.format == Output::Human {
            let findings: Vec<_> = findings.iter().map(|finding| (&finding.diagnostic, finding.severity)).collect();
            let drawn = human::with_severities(&findings, sources, Stream::Stdout);
            let name = text::visible(&sources.file(FileId::ROOT).name);
            report::result(&format!("{drawn}{name}: {}\n", checked.summary()))?;
            return Ok(());
        }
        let diagnostics: Vec<_> = findings.iter().map(|finding| finding.diagnostic.clone()).collect();
        for (located, finding) in LocatedDiagnostic::all(&diagnostics, sources).into_iter().zip(findings) {
            let located = LocatedDiagnostic { severity: finding.severity, ..located };
            outcome.findings.push((located, finding.identity.fingerprint.clone()));
        }
        Ok(())
    }
}

impl Outcome {
    fn fail(&mut self, error: impl Into<Error>) {
        let error = error.into();
        report::failure(&*error);
        self.failures.push(error.to_string());
        self.code = FAILURE;
    }
}

impl Covered {
    fn add(&mut self, checked: &mut Checked) {
        checked.excuse(|_| true);
        self.has_unreadable_file |= checked.findings.iter().any(|finding| finding.is_fatal);
        self.findings.extend(checked.in_baseline.iter().cloned());
    }

    /// The entries for the files outside the named paths stay.
    fn write_baseline(self, project: &Project) -> Result<()> {
        if self.has_unreadable_file {
            return Err(CheckError::BaselineNotWritten.into());
        }
        let is_elsewhere =
            |known: &&KnownFinding| !self.names.iter().any(|name| snapshot::is_within(&known.file, name));
        let kept = project.baseline.findings.iter().filter(is_elsewhere).cloned();
        let baseline = Baseline::of(kept.chain(self.findings));
        project.write_baseline(&baseline)?;
        report::note(&format!("wrote {BASELINE_FILE} with {}\n", text::count(baseline.findings.len(), "finding")));
        Ok(())
    }
}
