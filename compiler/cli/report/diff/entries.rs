//! Arranges changes for a reader: one entry for each edit, and like entries folded into one where the list is long.

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use polc_analysis::diff::Direction;
use polc_core::policy::Risk;
use polc_report::diff::DescribedChange;
use polc_report::diff::sentence::{Template, abridged};
use polc_report::located;
use polc_syntax::text;

use super::lines::QuotedLine;

/// A sentence has this much of each quotation. The quoted line has all of it.
pub const QUOTATION_WIDTH: usize = 100;
/// A list is long from this many like entries on.
const LONG_LIST: usize = 4;

/// A change with the lines that it comes from.
pub struct Located {
    pub change: DescribedChange,
    pub lines: Vec<QuotedLine>,
}

/// How far a review is condensed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Folding {
    /// Every change has its own sentence, and every line is quoted.
    Complete,
    /// One entry for each edit.
    None,
    /// Long lists of like entries are one entry.
    LongLists,
    /// So are all like entries.
    AllLists,
    /// An entry quotes one edit, and only a risky one has an example.
    Terse,
}

/// Changes that are shown together. They have one direction, and the riskiest is first.
pub struct Entry<'c> {
    changes: Vec<&'c Located>,
    folding: Folding,
}

fn grouped<'c, K: Hash + Eq>(
    groups: Vec<Vec<&'c Located>>,
    key: impl Fn(&[&'c Located]) -> Option<K>,
) -> Vec<Vec<&'c Located>> {
    let (mut merged, mut places): (Vec<Vec<_>>, HashMap<K, usize>) = Default::default();
    for group in groups {
        let place = key(&group).map_or(merged.len(), |key| *places.entry(key).or_insert(merged.len()));
        match merged.get_mut(place) {
            Some(earlier) => earlier.extend(group),
            None => merged.push(group),
        }
    }
    merged
}

/// The summary with its scope and its grammatical subject.
pub fn sentence(change: &DescribedChange, summary: &str) -> String {
    let blocks = [("in the task", &change.task), ("for the tool", &change.tool)].into_iter();
    let blocks = blocks.filter_map(|(words, name)| Some(format!(", {words} {}", text::quote(name.as_ref()?))));
    // The step is written `agent "NAME"`.
    let agent = change.given.iter().rfind(|step| step.starts_with("agent ")).map(|step| format!(", as the {step}"));
    format!("{} {summary}{}", change.actor, blocks.chain(agent).collect::<String>())
}

/// What changes must share to be said in one sentence.
fn likeness(change: &DescribedChange, summary: &str) -> (Direction, String) {
    let Template { before, after, .. } = Template::of(summary);
    (change.direction, sentence(change, &format!("{before}{after}")))
}

/// `changes` are in the order of their rank, and so are the entries.
pub fn entries<'c>(changes: impl IntoIterator<Item = &'c Located>, folding: Folding) -> Vec<Entry<'c>> {
    let mut groups: Vec<Vec<&Located>> = changes.into_iter().map(|change| vec![change]).collect();
    groups = grouped(groups, |group| {
        let edited: Vec<_> =
            group[0].lines.iter().filter(|line| line.changed).map(|it| (it.side, &it.file, it.line)).collect();
        (!edited.is_empty()).then_some((group[0].change.direction, edited))
    });
    if folding >= Folding::LongLists {
        groups = grouped(groups, |group| {
            let change = &group[0].change;
            change.brief.as_ref().map(|_| (change.direction, change.subject.clone()))
        });
        let key = |group: &[&Located]| {
            let change = &group[0].change;
            (likeness(change, change.brief.as_ref().unwrap_or(&change.summary)), change.shown_risk())
        };
        let mut sizes: HashMap<_, usize> = HashMap::new();
        for group in &groups {
            *sizes.entry(key(group)).or_default() += 1;
        }
        groups = grouped(groups, |group| {
            Some(key(group)).filter(|key| folding > Folding::LongLists || sizes[key] >= LONG_LIST)
        });
    }
    groups.into_iter().map(|changes| Entry { changes, folding }).collect()
}

impl<'c> Entry<'c> {
    fn first(&self) -> &'c DescribedChange {
        &self.changes[0].change
    }

    pub fn direction(&self) -> Direction {
        self.first().direction
    }

    pub fn risk(&self) -> Option<Risk> {
        self.first().shown_risk()
    }

    /// What is now possible or impossible. Each starts with a small letter, and has no full stop.
    pub fn sentences(&self) -> Vec<String> {
        if self.folding == Folding::Complete {
            return self.changes.iter().map(|it| sentence(&it.change, &it.change.summary)).collect();
        }
        let in_full = self.folded_sentences(false);
        if in_full.len() > 2 { self.folded_sentences(true) } else { in_full }
    }

    fn folded_sentences(&self, is_brief: bool) -> Vec<String> {
        let mut like: IndexMap<_, (&DescribedChange, Template, IndexSet<String>)> = IndexMap::new();
        for Located { change, .. } in &self.changes {
            let summary = change.brief.as_ref().filter(|_| is_brief).unwrap_or(&change.summary);
            let template = Template::of(summary);
            let object = template.object.clone();
            like.entry(likeness(change, summary)).or_insert((change, template, IndexSet::new())).2.insert(object);
        }
        let most = if self.risk().is_some() { 16 } else { 8 };
        let sentences = like.into_values().map(|(change, template, objects)| {
            abridged(&sentence(change, &template.filled(&Vec::from_iter(objects), most)), QUOTATION_WIDTH)
        });
        sentences.collect()
    }

    /// The lines to quote, and how many more there are.
    pub fn lines(&self) -> (Vec<&'c QuotedLine>, usize) {
        let lines = self.changes.iter().flat_map(|located| &located.lines);
        let mut lines: Vec<&QuotedLine> = IndexSet::<_>::from_iter(lines).into_iter().collect();
        if lines.iter().any(|line| line.changed) {
            lines.retain(|line| line.changed);
        }
        let most = match self.folding {
            Folding::Complete => lines.len(),
            Folding::None | Folding::LongLists => 4,
            Folding::AllLists => 2,
            Folding::Terse => 1,
        };
        // The two versions of one line stay together.
        let most = most.max(self.changes[0].lines.len().min(2));
        let hidden = lines.split_off(lines.len().min(most)).len();
        lines.sort();
        (lines, hidden)
    }

    /// The history and the request that show the riskiest change.
    pub fn evidence(&self) -> Vec<String> {
        let is_wanted = self.folding < Folding::Terse || self.risk().is_some();
        let shown = self.changes.iter().map(|located| &located.change).filter(|change| change.witness.is_some());
        let most = if self.folding == Folding::Complete { usize::MAX } else { usize::from(is_wanted) };
        let of_change = |change: &DescribedChange| {
            let given = located::history(&change.given).map(|step| format!("given {step}"));
            let request = change.witness.as_ref().zip(change.old.zip(change.new));
            let request = request.map(|(witness, (old, new))| format!("example ({old} → {new}): {witness}"));
            given.chain(request).map(|line| text::visible(&text::shorten(&line, 600))).collect::<Vec<_>>()
        };
        shown.take(most).flat_map(of_change).collect()
    }
}
