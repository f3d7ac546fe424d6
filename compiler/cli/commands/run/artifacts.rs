//! `polc run --artifacts`: a build's policy under the supervisor, or else its ruleset and filter as any loader would
//! apply them.

use std::env::consts::ARCH;
use std::fmt;
use std::path::Path;

use polc_core::linux::Arch;
use polc_core::pattern::path::{self, Anchors};
use polc_core::policy::TargetName;
use polc_runtime::{Confinement, LaunchError};
use polc_syntax::text::{self, quote};
use polc_targets::coverage::{Coverage, Kind, Status, TargetEntry};
use polc_targets::landlock;

use super::arguments::Run;
use super::relocation::refuse_other_directories;
use crate::commands::sandbox;
use crate::disk::output;
use crate::error::Result;

const APPLIED: [TargetName; 2] = [TargetName::Landlock, TargetName::Seccomp];

#[derive(Debug, thiserror::Error)]
enum ArtifactError {
    #[error("this build has nothing that `run` can apply; build with --target landlock,seccomp")]
    NothingToApply,
    #[error("{gap}\n{}build with --root /, or run with --accept-gaps", gap.closer_remark())]
    OpenGap { gap: Gap },
    #[error("cannot read landlock.json: {0}")]
    InvalidRuleset(#[source] serde_json::Error),
    #[error("seccomp.bpf is for {built}, and this machine is {ARCH}; build it with --arch {ARCH}")]
    OtherArchitecture { built: Arch },
    #[error("coverage.json lacks the param `{0}`")]
    MissingParam(&'static str),
    #[error("a command is missing")]
    NoCommand,
}

/// A gap that the applied artifacts leave open.
#[derive(Debug)]
struct Gap {
    target: TargetName,
    location: String,
    /// The witness, or else the reason.
    detail: String,
    closed_by: Option<TargetName>,
    /// How many more gaps there are.
    others: usize,
}

impl Gap {
    fn closer_remark(&self) -> String {
        self.closed_by.map_or(String::new(), |closer| format!("only {closer} closes it, which `run` does not apply; "))
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { target, location, detail, others, .. } = self;
        let more = if *others > 0 { format!(" (and {others} more)") } else { String::new() };
        write!(f, "{target} has a gap at {location}{more}: {}", text::visible(detail))
    }
}

impl Run {
    pub(super) fn under_artifacts(&self, directory: &Path) -> Result<u8> {
        if directory.join(landlock::POLICY_FILE).exists() {
            return self.under_launcher(directory);
        }
        let coverage = output::read_coverage(directory)?;
        let is_applied = |target: TargetName| APPLIED.contains(&target) && coverage.targets.contains_key(&target);
        if !APPLIED.into_iter().any(is_applied) {
            return Err(ArtifactError::NothingToApply.into());
        }
        self.check_artifact_gaps(&coverage)?;
        self.note_other_artifacts(&coverage);
        self.note(format!("not enforced: {}", text::list(coverage.unenforced(is_applied), "and")));
        let settings: Vec<_> = coverage.rules.iter().filter(|entry| entry.kind == Kind::Setting).collect();
        if !settings.is_empty() {
            let settings = text::list(settings.iter().map(|entry| &entry.text), "and");
            self.note(format!("not enforced: {}", text::visible(&text::shorten(&settings, 400))));
        }
        if let Some(root) = coverage.options.root.as_ref().filter(|root| *root != "/")
            && is_applied(TargetName::Landlock)
        {
            self.note(format!(
                "landlock.json was fitted to the files under {}; if `/` is another tree, restrictions may not hold",
                quote(root)
            ));
        }
        self.launch(directory, &coverage)
    }

    pub(super) fn note_other_artifacts(&self, coverage: &Coverage) {
        let others: Vec<_> = coverage.targets.keys().filter(|target| !APPLIED.contains(target)).collect();
        if !others.is_empty() {
            self.note(format!("not applied: the artifacts for {}", text::list(others, "and")));
        }
    }

    fn check_artifact_gaps(&self, coverage: &Coverage) -> Result<()> {
        let target_entries = coverage.rules.iter().flat_map(|entry| {
            APPLIED.iter().filter_map(move |target| Some((entry, target, entry.targets.get(target)?)))
        });
        // Beyond the build's open gaps, `run` leaves open those that a target which it does not apply would close.
        let is_unapplied = |closer: Option<TargetName>| closer.is_none_or(|closer| !APPLIED.contains(&closer));
        let gaps: Vec<_> = target_entries
            .filter(|(.., enforced)| {
                enforced.status == Status::Gap && enforced.waived.is_none() && is_unapplied(enforced.closed_by)
            })
            .collect();
        // A build's `--accept-gaps` accepts what it listed as open, and not what it said another artifact closes.
        // What Landlock never governs is closed by the supervisor, for which this build has no policy.
        let is_accepted = |enforced: &TargetEntry| match enforced.closed_by {
            None => self.accept_gaps || coverage.options.accept_gaps,
            Some(closer) => self.accept_gaps || closer == TargetName::Run,
        };
        let Some((entry, target, enforced)) = gaps.iter().min_by_key(|(.., enforced)| is_accepted(enforced)) else {
            return Ok(());
        };
        let gap = Gap {
            target: **target,
            location: entry.location(),
            detail: enforced.witness.as_ref().unwrap_or(&enforced.reason).clone(),
            closed_by: enforced.closed_by,
            others: gaps.len() - 1,
        };
        if is_accepted(enforced) {
            self.note(gap);
            return Ok(());
        }
        Err(ArtifactError::OpenGap { gap }.into())
    }

    fn launch(&self, directory: &Path, coverage: &Coverage) -> Result<u8> {
        let artifact = |target, name| {
            coverage.targets.contains_key(&target).then(|| output::read(&directory.join(name))).transpose()
        };
        let landlock =
            artifact(TargetName::Landlock, "landlock.json")?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        let landlock: Option<landlock::Config> = landlock.map_err(ArtifactError::InvalidRuleset)?;
        let filter = artifact(TargetName::Seccomp, "seccomp.bpf")?;
        let built = coverage.options.arch;
        if filter.is_some() && built.to_string() != ARCH {
            return Err(ArtifactError::OtherArchitecture { built }.into());
        }
        let param = |name| coverage.params.get(name).cloned().ok_or(ArtifactError::MissingParam(name));
        let anchors = Anchors { workspace: param("workspace")?, home: param("home")? };
        if let Some(config) = &landlock {
            let granted = || config.path_beneath.iter().flat_map(|rule| &rule.parent);
            refuse_other_directories(&anchors, |here| granted().any(|granted| path::is_within(here, granted)))?;
        }
        let sources = [polc_targets::coverage::FILE_NAME, "landlock.json", "seccomp.bpf"];
        let sources = sources.map(|name| directory.join(name)).into();
        let confinement = Confinement { landlock, filter, anchors, sources };

        let (program, arguments) = self.command.split_first().ok_or(ArtifactError::NoCommand)?;
        match polc_runtime::launch(confinement, program, arguments, |warning| self.note(warning)) {
            LaunchError::NotConfined(error) => Err(error.into()),
            LaunchError::NotStarted(error) => Ok(sandbox::not_started(&program.to_string_lossy(), &error)),
        }
    }
}
