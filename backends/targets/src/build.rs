//! Runs the targets of a build and reconciles their coverage: which gaps are waived, which another target closes, and
//! which stay open.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::eval::Session;
use polc_core::policy::{Block, Effect, Loss, TargetName, Verb};
use polc_core::region::Region;
use polc_core::request::Request;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text;

use crate::catalogue::{self, EmitError};
use crate::coverage::{self, Coverage, Entry, LONGEST_TEXT, Status, TargetEntry, TargetSummary};
use crate::emitted::Emitted;
use crate::enforcement::{CoverageEntries, Enforcement, Gap};
use crate::gap_cause::GapCause;
use crate::job::{Artifact, Job};
use crate::landlock;
use crate::open_gaps::OpenGaps;
use crate::statement::{self, Statement};
use crate::subject::Subject;
use crate::waivers::Waivers;
use crate::warning::Warning;

/// The limit on witnesses for open gaps, and again for closed gaps. Confirming a witness reads every rule, so without a
/// limit n gaps would cost n².
const MOST_WITNESSES: usize = 100;

pub struct Build {
    /// Includes `coverage.json`.
    pub files: BTreeMap<String, Artifact>,
    pub coverage: Coverage,
    /// An error for each cause of open gaps, and a warning for each waiver that these targets did not need.
    pub diagnostics: Vec<Diagnostic>,
    /// How many gaps the errors in `diagnostics` stand for.
    pub open_gaps: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("{target}: {error}")]
pub struct BuildError {
    pub target: TargetName,
    pub error: EmitError,
}

pub fn build(job: &Job, targets: &BTreeSet<TargetName>) -> Result<Build, BuildError> {
    let mut outputs = BTreeMap::new();
    for target in catalogue::with_companions(targets) {
        outputs.insert(target, catalogue::emit(target, job).map_err(|error| BuildError { target, error })?);
    }
    Ok(assemble(job, outputs))
}

/// Combines the outputs of the targets, and adds `coverage.json`.
pub(crate) fn assemble(job: &Job, outputs: BTreeMap<TargetName, Emitted>) -> Build {
    let (mut files, mut summaries, mut coverage_by_target) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for (target, Emitted { files: own, coverage, assumptions, baseline, requires, warnings, limitations }) in outputs {
        files.extend(own);
        coverage_by_target.insert(target, coverage);
        let warnings = warnings.iter().map(Warning::to_string).collect();
        summaries.insert(target, TargetSummary { assumptions, baseline, requires, warnings, limitations });
    }

    let waivers = coverage_by_target.keys().map(|target| (*target, Waivers::new(job, *target))).collect();
    let (statements, open) = (statement::all(job), OpenGaps::default());
    let mut reconciler =
        Reconciler { job, coverage_by_target, waivers, used_waivers: BTreeSet::new(), witnesses: [0; 2], open };
    let rules = statements.iter().flat_map(|statement| reconciler.entries(statement)).collect();
    let mut diagnostics = reconciler.open.diagnostics(job);
    for (target, waivers) in &reconciler.waivers {
        for index in waivers.all().difference(&reconciler.used_waivers) {
            let span = job.policy.waivers[*index].origin.span;
            let unused = Diagnostic::new(Code::Unused, span, format!("this build has no such gap in {target}"));
            diagnostics.push(unused.help("remove the waiver, unless a build with other options needs it"));
        }
    }

    let coverage = Coverage {
        version: coverage::VERSION,
        options: job.options.clone(),
        params: job.policy.params.clone(),
        files: files.keys().cloned().collect(),
        targets: summaries,
        rules,
    };
    files.insert(coverage::FILE_NAME.to_owned(), text::json(&coverage, true).into());
    Build { files, coverage, diagnostics, open_gaps: reconciler.open.count() }
}

struct Reconciler<'a> {
    job: &'a Job<'a>,
    coverage_by_target: BTreeMap<TargetName, CoverageEntries>,
    waivers: BTreeMap<TargetName, Waivers>,
    used_waivers: BTreeSet<usize>,
    /// How many witnesses have been sought for open gaps, and for closed gaps.
    witnesses: [usize; 2],
    open: OpenGaps<'a>,
}

impl<'a> Reconciler<'a> {
    fn entries(&mut self, statement: &'a Statement) -> Vec<Entry> {
        // An `http` restriction also closes raw connections. It gets a `connect` entry only if a target has a gap
        // there.
        let has_raw_gap = |coverage: &CoverageEntries| {
            coverage.get(statement.subject, Verb::Connect).is_some_and(|enforcement| enforcement.status == Status::Gap)
        };
        let raw = (statement.verbs == [Some(Verb::Http)] && self.coverage_by_target.values().any(has_raw_gap))
            .then_some(Some(Verb::Connect));
        statement.verbs.iter().copied().chain(raw).map(|verb| self.entry(statement, verb)).collect()
    }

    fn entry(&mut self, statement: &'a Statement, verb: Option<Verb>) -> Entry {
        let enforcements: Vec<_> = self
            .coverage_by_target
            .keys()
            .map(|target| (*target, self.enforcement(*target, statement, verb)))
            .collect();
        let enforces = |enforcement: &Enforcement| {
            matches!(enforcement.status, Status::Exact | Status::Snapshot | Status::Stricter)
        };
        let enforcing: Vec<_> =
            enforcements.iter().filter(|(_, enforcement)| enforces(enforcement)).map(|(target, _)| *target).collect();
        let mut targets = BTreeMap::new();
        for (target, enforcement) in enforcements {
            let mut entry = TargetEntry {
                status: enforcement.status,
                reason: enforcement.reason,
                witness: None,
                closed_by: None,
                waived: None,
            };
            if enforcement.status == Status::Gap {
                let closes =
                    |closer: &TargetName| catalogue::may_close(self.job, *closer, target, statement.subject, verb);
                entry.closed_by = enforcing.iter().copied().find(closes);
                self.apply_waivers(target, statement, verb, &enforcement.gaps, &mut entry);
            }
            if target == TargetName::Landlock {
                landlock::record_bypass(self.job, statement.subject, verb, &mut entry);
            }
            targets.insert(target, entry);
        }
        let sources = self.job.sources;
        Entry {
            subject: Some(statement.subject),
            kind: statement.kind,
            file: statement.span.map(|span| sources.portable_name(span.file).to_owned()),
            line: statement.span.map(|span| sources.line(span)),
            text: text::shorten(&statement.text, LONGEST_TEXT),
            verb,
            targets,
        }
    }

    fn enforcement(&self, target: TargetName, statement: &Statement, verb: Option<Verb>) -> Enforcement {
        let policy = self.job.policy;
        if matches!(statement.subject, Subject::Credential(_)) && !catalogue::adds_credentials(target) {
            return Enforcement::elsewhere(
                "only `polc gate` and `polc run` add a credential, so no artifact holds one",
            );
        }
        if !catalogue::governs(target, verb) {
            return Enforcement::elsewhere(format!("enforced by {}", catalogue::enforcers(verb)));
        }
        match (self.coverage_by_target[&target].get(statement.subject, verb), statement.subject, statement.block) {
            (Some(enforcement), ..) => enforcement.clone(),
            (None, Subject::Unmodelled(index), _) => match policy.unmodelled[index].loss {
                Loss::Grant => Enforcement::stricter("polc cannot represent this grant, so it is left out"),
                Loss::Behaviour => Enforcement::elsewhere("only the tool that the file was written for does this"),
                Loss::Restriction => {
                    Enforcement::gap(GapCause::UnmodelledRestriction, None, &["restate it in the policy language"])
                }
            },
            (None, _, Block::Task(task)) if !self.job.scope.includes(statement.block) => Enforcement::elsewhere(
                format!("it holds in another scope: --task {}", text::visible(&policy.tasks[task])),
            ),
            (None, _, Block::Tool(tool)) if !self.job.scope.includes(statement.block) => Enforcement::elsewhere(
                format!("it holds in another scope: --tool {}", text::visible(&policy.tools[tool].written)),
            ),
            (None, Subject::Rule(index), _)
                if verb.is_some_and(|verb| !policy.rules[index].selector.concerns(verb)) =>
            {
                Enforcement::exact()
            }
            (None, ..) => Enforcement::gap(GapCause::NoCoverageEntry, None, &[]),
        }
    }

    /// Subtracts the waivers from a statement's gaps, and reports what stays open.
    fn apply_waivers(
        &mut self,
        target: TargetName,
        statement: &'a Statement,
        verb: Option<Verb>,
        gaps: &[Gap],
        entry: &mut TargetEntry,
    ) {
        let policy = self.job.policy;
        let mut reasons = BTreeSet::new();
        let mut open = Vec::new();
        for gap in gaps {
            let requests = gap.requests.as_ref().filter(|_| verb.is_some());
            let mut waived = Vec::new();
            for (index, accepted) in
                self.waivers[&target].accepting(policy, statement.subject, verb, requests.is_some())
            {
                let because = &*policy.waivers[index].because;
                let is_counted = self.used_waivers.contains(&index) && reasons.contains(because);
                if is_counted || requests.is_none_or(|requests| requests.and(&accepted).find() != Ok(None)) {
                    self.used_waivers.insert(index);
                    reasons.insert(because);
                    waived.push(accepted);
                }
            }
            let is_untouched = waived.is_empty();
            let left = requests.unwrap_or(&Region::TRUE).without(&Region::any(waived));
            if is_untouched || left.has_member() != Ok(false) {
                open.push(Gap { requests: requests.map(|_| left), ..gap.clone() });
            }
        }
        let Some(first) = open.first() else {
            entry.waived = Some(Vec::from_iter(reasons).join("; "));
            return;
        };
        entry.reason.clone_from(&first.reason);
        let sought = &mut self.witnesses[usize::from(entry.closed_by.is_some())];
        if let Some((verb, left)) = verb.zip(first.requests.as_ref()).filter(|_| *sought < MOST_WITNESSES) {
            *sought += 1;
            entry.witness = self.witness(verb, left);
        }
        if entry.closed_by.is_some() {
            return;
        }
        for gap in &open {
            self.open.add(target, statement, verb, gap, entry.witness.as_deref().filter(|_| gap.cause == first.cause));
        }
    }

    /// A request of the region, once the evaluator has confirmed that the policy does not allow it.
    fn witness(&self, verb: Verb, region: &Region) -> Option<String> {
        let request = Request::from_point(verb, &region.find().ok()??);
        (Session::new(self.job.policy, self.job.scope).decide(&request).effect != Effect::Allow)
            .then(|| request.to_string())
    }
}
