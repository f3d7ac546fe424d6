//! The changes between two policies, in words and in the order in which a reviewer reads them.

mod phrase;
pub mod sentence;
mod summary;

use std::cmp::Reverse;
use std::collections::HashSet;

use polc_analysis::diff::{Category, Change, ChangeKind, Direction, Support, Verdict, Version};
use polc_core::policy::{Effect, EntryKind, Risk};
use polc_syntax::source::{FileId, Sources, Span};
use polc_syntax::text;
use serde::Serialize;

use self::summary::Summary;
pub(crate) use self::summary::{Baseline, summary};
use crate::reason;

/// A change in words, which is also its JSON.
#[derive(Serialize)]
pub struct DescribedChange {
    pub direction: Direction,
    /// It reads on from `actor`. A user's text stands in it only within double quotes.
    pub summary: String,
    /// The start of the sentence, such as "the agent".
    #[serde(skip)]
    pub actor: &'static str,
    /// For a change of requests to one host, a summary that is the same for all such changes.
    #[serde(skip)]
    pub brief: Option<String>,
    /// Why it matters that one of the versions is looser.
    pub risk: Option<Risk>,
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
    #[serde(skip)]
    pub last_line: usize,
}

/// `sources` are the old policy's and the new one's.
pub fn describe(changes: &[Change], sources: [&Sources; 2]) -> Vec<DescribedChange> {
    let mut described: Vec<_> = changes.iter().map(|change| DescribedChange::of(change, sources)).collect();
    // A restriction on other hosts says nothing new beside a changed answer on this one.
    let key = |change: &DescribedChange| (change.direction, change.subject.clone());
    let answered: HashSet<_> = described.iter().filter(|change| change.witness.is_some()).map(key).collect();
    let mut is_restriction =
        changes.iter().map(|it| matches!(&it.kind, ChangeKind::Entry(it) if it.kind == EntryKind::Restriction));
    described.retain(|change| is_restriction.next() != Some(true) || !answered.contains(&key(change)));
    described.sort_by_key(DescribedChange::rank);
    described
}

pub fn verdict<'c>(changes: impl IntoIterator<Item = &'c DescribedChange>) -> Verdict {
    Verdict::of(changes.into_iter().map(|change| (change.direction, change.is_established)))
}

impl DescribedChange {
    /// Sorts widenings first, and among them the riskiest.
    pub fn rank(&self) -> (Direction, Reverse<(Option<Risk>, u32)>) {
        (self.direction, Reverse((self.risk, self.severity)))
    }

    /// A narrowing has no risk of its own.
    pub fn shown_risk(&self) -> Option<Risk> {
        self.risk.filter(|_| self.direction != Direction::Narrows)
    }

    /// A change to a file that polc cannot compare by meaning.
    pub fn unproved(subject: String, summary: String) -> Self {
        Self {
            direction: Direction::Unproved,
            summary,
            actor: "the effect is unknown of a change to",
            brief: None,
            risk: None,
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
        let action = if let ChangeKind::Answer { action, .. } = &change.kind { Some(action) } else { None };
        let is_unproved = matches!(change.support, Support::Unproved(_));
        let is_about_agent =
            action.is_some() || matches!(change.kind, ChangeKind::Entry(_) | ChangeKind::EditedEntry(_));
        let brief =
            action.filter(|action| action.verbs[0].is_outbound() && !is_unproved).map(|action| match change.loose {
                Version::New => format!("can now make more requests to {subject}{}", phrase::from_clause(action)),
                Version::Old => format!("can make fewer requests to {subject}{}", phrase::from_clause(action)),
            });
        let actor = match (is_unproved, is_about_agent) {
            (true, true) => "it may be that the agent",
            (true, false) => "it may be that the policy",
            (false, true) => "the agent",
            (false, false) => "the policy",
        };
        let summary = match (&change.support, change.loose) {
            (Support::Unproved(why), Version::New) => {
                format!("{looser}: {}", reason::why(why, change.culprit_version.map(|it| sources[it as usize])))
            }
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
                last_line: sources.line(Span::new(span.file, span.range().end..span.range().end)),
            };
            if !rules.contains(&citation) {
                rules.push(citation);
            }
        }
        let witness = change.support.witness();
        Self {
            direction: change.direction,
            summary,
            actor,
            brief,
            risk: change.risk,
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
