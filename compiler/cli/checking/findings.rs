//! The findings in one policy or file, with the severities and the baseline of its project.

use polc_core::Resolution;
use polc_report::checks;
use polc_syntax::diagnostic::{Diagnostic, Severity};
use polc_syntax::source::Sources;
use polc_syntax::text;

use crate::project::{self, KnownFinding, Project, fingerprint};

pub struct Checked {
    pub sources: Sources,
    /// The findings to report. None is of a check that is off, or in the baseline.
    pub findings: Vec<Finding>,
    pub in_baseline: Vec<KnownFinding>,
    /// How many assertions are proved and how many tests pass. Both are zero if any may not.
    passed: [usize; 2],
}

pub struct Finding {
    pub diagnostic: Diagnostic,
    pub severity: Severity,
    pub identity: KnownFinding,
    /// Whether it says that the file cannot be read. Nothing lowers or excuses such an error.
    pub is_fatal: bool,
}

impl Checked {
    pub fn of_policy(Resolution { sources, diagnostics, policy, .. }: Resolution, project: &Project) -> Self {
        let Some(policy) = policy else {
            let diagnostics = checks::unresolved(diagnostics);
            return Self::new(sources, diagnostics, project, Diagnostic::is_error);
        };
        let diagnostics = checks::unfolded(&policy, &sources, diagnostics, Severity::Warning);
        let is_sound = !diagnostics.iter().any(Diagnostic::is_error);
        let passed = if is_sound { [policy.assertions.len(), policy.tests.len()] } else { [0, 0] };
        Self { passed, ..Self::of_diagnostics(sources, diagnostics, project) }
    }

    pub fn of_diagnostics(sources: Sources, diagnostics: Vec<Diagnostic>, project: &Project) -> Self {
        Self::new(sources, diagnostics, project, |diagnostic| !project::is_adjustable(diagnostic.code))
    }

    fn new(
        sources: Sources,
        diagnostics: Vec<Diagnostic>,
        project: &Project,
        is_fatal: fn(&Diagnostic) -> bool,
    ) -> Self {
        let identities = fingerprint::all(&diagnostics, &sources, |name| project.name_of(name));
        let findings = diagnostics.into_iter().zip(identities).filter_map(|(diagnostic, identity)| {
            let is_fatal = is_fatal(&diagnostic);
            let severity = if is_fatal { Severity::Error } else { project.config.severity(diagnostic.code)? };
            Some(Finding { diagnostic, severity, identity, is_fatal })
        });
        let mut checked = Self { sources, findings: findings.collect(), in_baseline: Vec::new(), passed: [0, 0] };
        checked.excuse(|finding| project.baseline.findings.contains(finding));
        checked
    }

    /// Takes these findings to be in the baseline, unless they say that a file cannot be read.
    pub fn excuse(&mut self, is_known: impl Fn(&KnownFinding) -> bool) {
        let is_excused = |finding: &mut Finding| !finding.is_fatal && is_known(&finding.identity);
        self.in_baseline.extend(self.findings.extract_if(.., is_excused).map(|finding| finding.identity));
    }

    /// Folds like findings into one. This comes last, so that a known entry cannot stand for a new one.
    #[must_use]
    pub fn folded(self) -> Self {
        Self { findings: checks::fold_by(self.findings, |finding| &mut finding.diagnostic, &self.sources), ..self }
    }

    pub fn summary(&self) -> String {
        let errors = self.findings.iter().filter(|finding| finding.severity == Severity::Error).count();
        let counted =
            |(number, noun, suffix): (usize, &str, &str)| (number > 0).then(|| text::count(number, noun) + suffix);
        let parts = [
            (errors, "error", ""),
            (self.findings.len() - errors, "warning", ""),
            (self.in_baseline.len(), "finding", " in the baseline"),
            (self.passed[0], "assertion", " proved"),
            (self.passed[1], "test", " passed"),
        ];
        let ok = (errors == 0).then(|| "ok".to_owned());
        ok.into_iter().chain(parts.into_iter().filter_map(counted)).collect::<Vec<_>>().join(", ")
    }
}
