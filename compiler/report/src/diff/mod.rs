//! The changes between two policies, in words and in the order in which a reviewer reads them.

mod phrase;
mod summary;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use polc_analysis::diff::{Category, Change, Direction, Support, Verdict, Version};
use polc_core::policy::Effect;
use polc_syntax::source::{FileId, Sources};
use polc_syntax::text;
use serde::Serialize;

use self::summary::Summary;
pub(crate) use self::summary::{Baseline, summary};
use crate::reason;

/// A change in words, which is also its JSON.
#[derive(Serialize)]
pub struct DescribedChange {
    pub direction: Direction,
    /// A user's text stands in it only within double quotes.
    pub summary: String,
    pub witness: Option<String>,
    pub given: Vec<String>,
    pub old: Option<Effect>,
    pub new: Option<Effect>,
    pub task: Option<String>,
    pub tool: Option<String>,
    pub rules: Vec<Citation>,
    pub kind: Category,
    /// What the change is about, in a few words. Changes with one subject are shown together.
    pub subject: String,
    #[serde(skip)]
    severity: u32,
    #[serde(skip)]
    is_established: bool,
}

/// A statement that is responsible for a change.
#[derive(Serialize, PartialEq)]
pub struct Citation {
    pub file: String,
    pub line: usize,
    pub because: Option<String>,
    pub side: Version,
    pub text: String,
    #[serde(skip)]
    pub file_id: FileId,
}

/// `sources` are the old policy's and the new one's.
pub fn describe(changes: &[Change], sources: [&Sources; 2]) -> Vec<DescribedChange> {
    let mut described: Vec<_> = changes.iter().map(|change| DescribedChange::of(change, sources)).collect();
    sort(&mut described);
    described
}

pub fn verdict<'c>(changes: impl IntoIterator<Item = &'c DescribedChange>) -> Verdict {
    Verdict::of(changes.into_iter().map(|change| (change.direction, change.is_established)))
}

impl DescribedChange {
    /// A change to a file that polc cannot compare by meaning.
    pub fn unproved(subject: String, summary: String) -> Self {
        Self {
            direction: Direction::Unproved,
            summary,
            witness: None,
            given: Vec::new(),
            old: None,
            new: None,
            task: None,
            tool: None,
            rules: Vec::new(),
            kind: Category::Unmodelled,
            subject,
            severity: 0,
            is_established: false,
        }
    }

    fn of(change: &Change, sources: [&Sources; 2]) -> Self {
        let Summary { subject, looser, stricter } = summary(&change.kind, Baseline::OtherVersion);
        let summary = match (&change.support, change.loose) {
            (Support::Unproved(why), Version::New) => format!(
                "may widen, so that it {looser}: {}",
                reason::why(why, change.culprit_version.map(|it| sources[it as usize]))
            ),
            (Support::Unproved(_), Version::Old) => format!("may narrow, so that it {stricter}"),
            (_, Version::New) => looser,
            (_, Version::Old) => stricter,
        };
        let mut rules = Vec::new();
        for statement in &change.statements {
            let (sources, span) = (sources[statement.version as usize], statement.span);
            let citation = Citation {
                file: sources.file(span.file).name.clone(),
                line: sources.line(span),
                because: statement.because.clone(),
                side: statement.version,
                text: text::shorten(&statement.text, 300),
                file_id: span.file,
            };
            if !rules.contains(&citation) {
                rules.push(citation);
            }
        }
        let witness = change.support.witness();
        Self {
            direction: change.direction,
            summary,
            witness: witness.map(|witness| witness.request.to_string()),
            given: witness.iter().flat_map(|witness| &witness.given).map(ToString::to_string).collect(),
            old: change.effects.map(|[old, _]| old),
            new: change.effects.map(|[_, new]| new),
            task: change.scope.task.clone(),
            tool: change.scope.tool.clone(),
            rules,
            kind: change.kind.category(),
            subject,
            severity: change.severity,
            is_established: change.is_established(),
        }
    }
}

/// By direction, then each subject by its most severe change.
fn sort(changes: &mut [DescribedChange]) {
    let mut subjects = BTreeMap::new();
    for (index, change) in changes.iter().enumerate() {
        let (highest, _) = subjects.entry((change.direction, change.subject.clone())).or_insert((0, index));
        *highest = change.severity.max(*highest);
    }
    changes.sort_by_cached_key(|change| {
        let (highest, first) = subjects[&(change.direction, change.subject.clone())];
        (change.direction, Reverse(highest), first, Reverse(change.severity))
    });
}
