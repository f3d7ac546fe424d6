//! Decides which gaps are excused, and reports the others. Whatever else an artifact allows is a finding at once, and
//! no waiver covers it.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::{TargetName, Verb};
use polc_core::region::{OverBudget, Region};
use polc_core::request::Request;
use polc_targets::catalogue::{self, Role};
use polc_targets::coverage::Status;
use polc_targets::files::Rights;
use polc_targets::subject::Subject;

use crate::checker::Checker;
use crate::claims::describe;
use crate::gap::Gap;
use crate::landlock;
use crate::report::{Excuse, FindingKind, Method};
use crate::waivers::GapWaivers;

/// For each target, counts the coverage entries whose gap is excused in each way.
pub(crate) fn settle(checkers: &mut [Checker]) -> BTreeMap<(TargetName, Excuse), usize> {
    let verified: Vec<Verified> =
        checkers.iter_mut().filter(|checker| checker.findings.is_empty()).map(Verified::of).collect();
    let mut counts = BTreeMap::new();
    for checker in checkers {
        let waivers = GapWaivers::new(checker.job.policy, checker.job.scope, checker.target);
        let mut excused = BTreeSet::new();
        let mut derived = BTreeSet::new();
        for gap in std::mem::take(&mut checker.gaps) {
            if checker.is_full(FindingKind::Widens) {
                break;
            }
            derived.insert((gap.subject, gap.verb));
            checker.method = gap.method;
            match settle_one(checker, &waivers, &gap, &verified) {
                Ok(Some(excuse)) => _ = excused.insert((gap.subject, gap.verb, excuse)),
                Ok(None) => {}
                Err(error) => checker.report_on(FindingKind::Unproved, gap.subject, format!("{}: {error}", gap.reason)),
            }
        }
        checker.method = Method::Policy;
        if !checker.is_full(FindingKind::Widens) {
            excused.extend(settle_admitted(checker, &waivers, &derived, &verified));
        }
        for (.., excuse) in excused {
            *counts.entry((checker.target, excuse)).or_default() += 1;
        }
    }
    counts
}

/// A target whose artifacts depart from the policy by their gaps at most.
struct Verified {
    target: TargetName,
    /// The verbs in which it has a gap.
    leaky: BTreeSet<Option<Verb>>,
    open: BTreeMap<String, Rights>,
}

impl Verified {
    fn of(checker: &mut Checker) -> Self {
        let leaky = checker.gaps.iter().map(|gap| gap.verb).collect();
        Self { target: checker.target, leaky, open: std::mem::take(&mut checker.open) }
    }

    /// Whether this target is deployed together with the checker's, and enforces the same requests.
    fn may_close(&self, checker: &Checker, subject: Subject, verb: Option<Verb>) -> bool {
        // Whole sandboxes are alternatives to each other.
        let are_layers =
            [self.target, checker.target].iter().all(|it| matches!(catalogue::of(*it).role, Role::Layer(..)));
        // A ruleset that was resolved against `--root` has not seen what a pattern matches in an image.
        let misses_image = self.target == TargetName::Landlock
            && checker.job.root.and(checker.job.image).is_some()
            && subject != Subject::Default
            && matches!(verb, Some(Verb::Read | Verb::Exec));
        self.target != checker.target && are_layers && catalogue::governs(self.target, verb) && !misses_image
    }

    fn closes(&self, gap: &Gap, waived: &Region) -> bool {
        let has_paths = gap.verb.is_some_and(Verb::is_file) && gap.has_requests();
        !self.leaky.contains(&gap.verb) || has_paths && gap.find(waived, Some(&self.open)) == Ok(None)
    }
}

/// `None` if the gap is empty, or has become a finding.
fn settle_one(
    checker: &mut Checker,
    waivers: &GapWaivers,
    gap: &Gap,
    verified: &[Verified],
) -> Result<Option<Excuse>, OverBudget> {
    let has_requests = gap.has_requests();
    let waived = waivers.waived(gap.subject, gap.verb, has_requests);
    let entry = checker.entry(gap.subject, gap.verb).filter(|entry| entry.status == Status::Gap);
    let is_accepted = checker.job.options.accept_gaps;
    if is_accepted && entry.is_some_and(|entry| entry.is_open_gap()) {
        return Ok(Some(Excuse::Accepted));
    }
    if entry.is_some() {
        if waived != Region::FALSE && gap.find(&waived, None) == Ok(None) {
            return Ok(Some(Excuse::Waived));
        }
        let mut closers = verified.iter().filter(|other| other.may_close(checker, gap.subject, gap.verb));
        if let Some(closer) = closers.find(|other| other.closes(gap, &waived)) {
            return Ok(Some(Excuse::ClosedBy(closer.target)));
        }
    }

    let unwaived = gap.find(&waived, None)?;
    let is_waived = unwaived.is_none();
    let point = if is_waived && entry.is_none() { gap.find(&Region::FALSE, None)? } else { unwaived };
    let Some(point) = point else { return Ok(None) };
    let (what, reason) = (describe(gap.subject, gap.verb), gap.reason);
    let message = match entry {
        None => format!("coverage.json does not admit a gap in {what}: {reason}"),
        Some(_) if is_accepted => format!("coverage.json calls the gap in {what} waived or closed, and it is not"),
        Some(_) => format!("{reason}, and nothing waives or closes that gap; --accept-gaps accepts it"),
    };
    let kind = if is_waived || is_accepted { FindingKind::Misstates } else { FindingKind::Widens };
    match gap.verb.filter(|_| has_requests) {
        Some(verb) => checker.report_difference(kind, &Request::from_point(verb, &point), "allow", message),
        None => checker.report_on(kind, gap.subject, message),
    }
    Ok(None)
}

/// A gap that `coverage.json` admits needs an excuse even where the verifier did not derive it.
fn settle_admitted(
    checker: &mut Checker,
    waivers: &GapWaivers,
    derived: &BTreeSet<(Subject, Option<Verb>)>,
    verified: &[Verified],
) -> Vec<(Subject, Option<Verb>, Excuse)> {
    let mut excused = Vec::new();
    for &(subject, verb) in checker.claims.entries.keys().filter(|key| !derived.contains(key)) {
        let Some(entry) = checker.entry(subject, verb).filter(|entry| entry.status == Status::Gap) else {
            continue;
        };
        let is_closer =
            |other: &&Verified| Some(other.target) == entry.closed_by && other.may_close(checker, subject, verb);
        let is_bypass = (checker.target, subject, entry.closed_by)
            == (TargetName::Landlock, Subject::Default, Some(TargetName::Run))
            && verb.is_some_and(|verb| landlock::bypass(checker, verb).is_some());
        let is_waived = || waivers.waived(subject, verb, true) != Region::FALSE;
        let excuse = (verified.iter().find(is_closer).map(|other| Excuse::ClosedBy(other.target)))
            .or(is_bypass.then_some(Excuse::ClosedBy(TargetName::Run)))
            .or((entry.waived.is_some() && is_waived()).then_some(Excuse::Waived))
            .or(checker.job.options.accept_gaps.then_some(Excuse::Accepted));
        if let Some(excuse) = excuse {
            excused.push((subject, verb, excuse));
        } else {
            let what = describe(subject, verb);
            let message = format!("coverage.json admits a gap in {what}, and nothing waives or closes it");
            checker.report_on(FindingKind::Misstates, subject, message);
        }
    }
    excused
}
