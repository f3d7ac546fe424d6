//! Settles the gaps: what a target lets through because it cannot do otherwise. Whatever else an artifact allows is a
//! finding at once, and no waiver covers it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use polc_core::pattern::path;
use polc_core::policy::{TargetName, Verb};
use polc_core::region::{Field, OverBudget, Point, Region};
use polc_core::request::Request;
use polc_targets::catalogue;
use polc_targets::files::{Rights, beneath};
use polc_targets::landlock;
use polc_targets::ledger::{Status, Subject};

use super::audit::{Audit, describe};
use super::{Excuse, Kind};

/// How often one search may be told that its answer lies in a hole.
const MOST_REFINEMENTS: usize = 500;

/// Its requests are those of `refused` that are in `open`. There may be none.
pub struct Gap {
    pub subject: Subject,
    pub verb: Option<Verb>,
    pub reason: &'static str,
    pub refused: Region,
    pub open: Open,
}

pub enum Open {
    /// No request shows the gap.
    Unspeakable,
    /// Their union. Cheap ones come first.
    Regions(Vec<Region>),
    /// Each of the tops and what is beneath it, down to the next cut.
    Cells { tops: Rc<[String]>, cuts: Rc<BTreeSet<String>> },
}

/// What another target lets through, if the two share any gap.
type Closer<'a> = Option<&'a BTreeMap<String, Rights>>;

impl Gap {
    pub fn without_request(subject: Subject, verb: Option<Verb>, reason: &'static str) -> Self {
        Self { subject, verb, reason, refused: Region::TRUE, open: Open::Unspeakable }
    }

    pub fn anywhere(subject: Subject, verb: Verb, reason: &'static str, refused: Region) -> Self {
        Self { subject, verb: Some(verb), reason, refused, open: Open::Regions(vec![Region::TRUE]) }
    }

    /// A request of the gap that is not waived, and that the other target lets through as well.
    fn find(&self, waived: &Region, closer: Closer) -> Result<Option<Point>, OverBudget> {
        let refused = self.refused.without(waived);
        if *waived != Region::FALSE && refused.find() == Ok(None) {
            return Ok(None);
        }
        let closed = |path: &str| closed_cell(closer?, self.verb?, path);
        let found = match &self.open {
            Open::Unspeakable => Some(Ok(Point::default())),
            Open::Regions(regions) => regions.iter().find_map(|open| refine(refused.and(open), closed).transpose()),
            Open::Cells { tops, cuts } => tops.iter().find_map(|top| {
                let hole = |path: &str| {
                    let deeper = path::ancestors(path).take_while(|above| above != top);
                    deeper.filter(|above| cuts.contains(*above)).last().map(Region::tree).or_else(|| closed(path))
                };
                refine(refused.and(&Region::tree(top)), hole).transpose()
            }),
        };
        found.transpose()
    }
}

/// Holes join the formula only once a search has fallen into them, since there may be thousands.
fn refine(mut region: Region, hole: impl Fn(&str) -> Option<Region>) -> Result<Option<Point>, OverBudget> {
    for _ in 0..MOST_REFINEMENTS {
        let Some(point) = region.find()? else { return Ok(None) };
        match hole(point.text(Field::Path).filter(|path| !path.is_empty()).unwrap_or("/")) {
            Some(hole) => region = region.without(&hole),
            None => return Ok(Some(point)),
        }
    }
    Err(OverBudget)
}

/// The stretch around a path in which an artifact refuses the verb. `None` if it may allow it at that path.
fn closed_cell(open: &BTreeMap<String, Rights>, verb: Verb, path: &str) -> Option<Region> {
    let (top, rights) =
        path::ancestors(path).find_map(|top| Some((top, *open.get(top)?))).unwrap_or(("/", Rights::NONE));
    let reopened = beneath(open, top).filter(|(_, rights)| rights.has(verb)).map(|(path, _)| Region::tree(path));
    (!rights.has(verb)).then(|| Region::tree(top).without(&Region::any(reopened)))
}

pub fn settle(audits: &mut [Audit]) -> BTreeMap<(TargetName, Excuse), usize> {
    let verified: Vec<Verified> =
        audits.iter_mut().filter(|audit| audit.findings.is_empty()).map(Verified::of).collect();
    let mut counts = BTreeMap::new();
    for audit in audits {
        let mut excused = BTreeSet::new();
        let mut derived = BTreeSet::new();
        for gap in std::mem::take(&mut audit.gaps) {
            if audit.is_full(Kind::Widens) {
                break;
            }
            derived.insert((gap.subject, gap.verb));
            match settle_one(audit, &gap, &verified) {
                Ok(excuse) => excused.extend(excuse.map(|excuse| (gap.subject, gap.verb, excuse))),
                Err(error) => audit.report_on(Kind::Unproved, gap.subject, format!("{}: {error}", gap.reason)),
            }
        }
        if !audit.is_full(Kind::Widens) {
            excused.extend(settle_admitted(audit, &derived, &verified));
        }
        excused.into_iter().for_each(|(.., excuse)| *counts.entry((audit.target, excuse)).or_default() += 1);
    }
    counts
}

/// A target whose artifacts depart from the policy by their gaps at most.
struct Verified {
    target: TargetName,
    leaky: BTreeSet<Option<Verb>>,
    open: BTreeMap<String, Rights>,
}

impl Verified {
    fn of(audit: &mut Audit) -> Self {
        let leaky = audit.gaps.iter().map(|gap| gap.verb).collect();
        Self { target: audit.target, leaky, open: std::mem::take(&mut audit.open) }
    }

    fn may_close(&self, audit: &Audit, subject: Subject, verb: Option<Verb>) -> bool {
        self.target != audit.target && catalogue::may_close(audit.job, self.target, audit.target, subject, verb)
    }

    fn closes(&self, gap: &Gap, waived: &Region) -> bool {
        let has_paths = gap.verb.is_some_and(Verb::is_file) && !matches!(gap.open, Open::Unspeakable);
        !self.leaky.contains(&gap.verb) || has_paths && gap.find(waived, Some(&self.open)) == Ok(None)
    }
}

/// `None` if the gap is empty, or has become a finding.
fn settle_one(audit: &mut Audit, gap: &Gap, verified: &[Verified]) -> Result<Option<Excuse>, OverBudget> {
    let is_spoken = !matches!(gap.open, Open::Unspeakable);
    let waived = audit.waivers.waived(audit.job.policy, gap.subject, gap.verb, is_spoken);
    let account = audit.account(gap.subject, gap.verb).filter(|account| account.status == Status::Gap);
    let is_accepted = audit.job.options.accept_gaps;
    if is_accepted && account.is_some_and(|account| account.waived.is_none() && account.closed_by.is_none()) {
        return Ok(Some(Excuse::Accepted));
    }
    if account.is_some() {
        if waived != Region::FALSE && gap.find(&waived, None) == Ok(None) {
            return Ok(Some(Excuse::Waived));
        }
        let mut closers = verified.iter().filter(|other| other.may_close(audit, gap.subject, gap.verb));
        if let Some(closer) = closers.find(|other| other.closes(gap, &waived)) {
            return Ok(Some(Excuse::ClosedBy(closer.target)));
        }
    }

    let unwaived = gap.find(&waived, None)?;
    let is_waived = unwaived.is_none();
    let point = if is_waived && account.is_none() { gap.find(&Region::FALSE, None)? } else { unwaived };
    let Some(point) = point else { return Ok(None) };
    let (what, reason) = (describe(gap.subject, gap.verb), gap.reason);
    let message = match account {
        None => format!("coverage.json does not admit a gap in {what}: {reason}"),
        Some(_) if is_accepted => format!("coverage.json calls the gap in {what} waived or closed, and it is not"),
        Some(_) => format!("{reason}, and nothing waives or closes that gap; --accept-gaps accepts it"),
    };
    let kind = if is_waived || is_accepted { Kind::Misstates } else { Kind::Widens };
    match gap.verb.filter(|_| is_spoken) {
        Some(verb) => audit.differs(kind, &Request::from_point(verb, &point), "allow", message),
        None => audit.report_on(kind, gap.subject, message),
    }
    Ok(None)
}

/// A gap that `coverage.json` admits needs an excuse even where no reader found it.
fn settle_admitted(
    audit: &mut Audit,
    derived: &BTreeSet<(Subject, Option<Verb>)>,
    verified: &[Verified],
) -> Vec<(Subject, Option<Verb>, Excuse)> {
    let mut excused = Vec::new();
    for &(subject, verb) in audit.claims.entries.keys().filter(|key| !derived.contains(key)) {
        let Some(account) = audit.account(subject, verb).filter(|account| account.status == Status::Gap) else {
            continue;
        };
        let is_closer =
            |other: &&Verified| Some(other.target) == account.closed_by && other.may_close(audit, subject, verb);
        let is_bypass = (audit.target, subject, account.closed_by)
            == (TargetName::Landlock, Subject::Default, Some(TargetName::Run))
            && verb.is_some_and(|verb| landlock::bypass(audit.job, verb).is_some());
        let is_waived = || audit.waivers.waived(audit.job.policy, subject, verb, true) != Region::FALSE;
        let excuse = (verified.iter().find(is_closer).map(|other| Excuse::ClosedBy(other.target)))
            .or(is_bypass.then_some(Excuse::ClosedBy(TargetName::Run)))
            .or((account.waived.is_some() && is_waived()).then_some(Excuse::Waived))
            .or(audit.job.options.accept_gaps.then_some(Excuse::Accepted));
        excused.extend(excuse.map(|excuse| (subject, verb, excuse)));
        if excuse.is_none() {
            let what = describe(subject, verb);
            let message = format!("coverage.json admits a gap in {what}, and nothing waives or closes it");
            audit.report_on(Kind::Misstates, subject, message);
        }
    }
    excused
}
