//! Compares the unmodelled entries of two versions of a file.

use std::collections::{BTreeMap, HashSet};

use polc_core::policy::{EntryKind, Policy, Risk, ScopeNames, Unmodelled};
use polc_syntax::text;

use super::change::{Change, ChangeKind, CitedStatement, Direction, Support, Version};

/// With more entries than this for one subject, none is taken for an edit of another. Matching them is quadratic.
const MOST_MATCHED: usize = 64;
/// The similarity of two descriptions, from 0 to 1, above which one is taken for an edit of the other.
const LEAST_SIMILARITY: f64 = 0.5;

pub(super) fn of_policies(old: &Policy, new: &Policy) -> Vec<Change> {
    let unmatched = |policy: &Policy, other: &Policy| {
        let modelled: HashSet<&String> = other.modelled.iter().collect();
        let entries = only_in(&policy.unmodelled, &other.unmodelled).into_iter();
        entries.filter(|entry| !modelled.contains(&entry.what)).cloned().collect::<Vec<_>>()
    };
    compare_entries(&unmatched(old, new), &unmatched(new, old))
}

/// A change for each entry that is added, removed or edited.
pub fn compare_entries(old: &[Unmodelled], new: &[Unmodelled]) -> Vec<Change> {
    let (removed, added) = (only_in(old, new), only_in(new, old));
    let edits = edits(&removed, &added);
    let replaced: HashSet<usize> = edits.values().copied().collect();
    let lost = removed.iter().enumerate().filter(|(index, _)| !replaced.contains(index));
    let gained = added.iter().enumerate().map(|(index, entry)| match (edits.get(&index), &entry.meaning) {
        (Some(before), Some(meaning)) => {
            let mut edit = change(entry, Version::New);
            edit.statements.push(statement(removed[*before], Version::Old));
            Change { kind: ChangeKind::EditedEntry(meaning.clone()), ..edit }
        }
        _ => change(entry, Version::New),
    });
    gained.chain(lost.map(|(_, entry)| change(entry, Version::Old))).collect()
}

fn only_in<'e>(entries: &'e [Unmodelled], others: &[Unmodelled]) -> Vec<&'e Unmodelled> {
    let mut known: HashSet<_> = others.iter().map(|entry| (entry.verb, entry.loss, &entry.what)).collect();
    entries.iter().filter(|entry| known.insert((entry.verb, entry.loss, &entry.what))).collect()
}

/// For each added entry that is an edit of a removed one, the index of that one. This is greedy matching by similarity,
/// among the entries of one subject. It changes no verdict, since such an edit widens as the added entry does.
fn edits(removed: &[&Unmodelled], added: &[&Unmodelled]) -> BTreeMap<usize, usize> {
    let mut subjects: BTreeMap<_, [Vec<usize>; 2]> = BTreeMap::new();
    for (side, entries) in [removed, added].into_iter().enumerate() {
        for (index, entry) in entries.iter().enumerate() {
            if let Some(meaning) = entry.meaning.as_ref().filter(|it| it.kind != EntryKind::Restriction) {
                subjects.entry((&meaning.subject, meaning.kind == EntryKind::Guard)).or_default()[side].push(index);
            }
        }
    }
    let mut edits = BTreeMap::new();
    for [before, after] in subjects.into_values().filter(|sides| sides.iter().all(|it| it.len() <= MOST_MATCHED)) {
        let is_only_pair = before.len() == 1 && after.len() == 1;
        let pairs = before.iter().flat_map(|old| after.iter().map(move |new| (*old, *new)));
        let mut pairs: Vec<_> = pairs.map(|(old, new)| (similarity(removed[old], added[new]), old, new)).collect();
        pairs.sort_by(|one, other| other.0.total_cmp(&one.0));
        let mut taken = HashSet::new();
        for (_, old, new) in pairs.into_iter().filter(|(similarity, ..)| is_only_pair || *similarity > LEAST_SIMILARITY)
        {
            if !edits.contains_key(&new) && taken.insert(old) {
                edits.insert(new, old);
            }
        }
    }
    edits
}

/// The Jaccard index of the words of what two entries run, or else of their descriptions.
fn similarity(one: &Unmodelled, other: &Unmodelled) -> f64 {
    let [one, other] = [one, other].map(|entry| {
        let text = entry.meaning.as_ref().and_then(|meaning| meaning.command.as_ref()).unwrap_or(&entry.what);
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<HashSet<_>>()
    });
    one.intersection(&other).count() as f64 / one.union(&other).count().max(1) as f64
}

fn statement(entry: &Unmodelled, version: Version) -> CitedStatement {
    CitedStatement { version, span: entry.span, text: text::visible(&entry.what), because: None }
}

/// The change for an entry that only this version has.
fn change(entry: &Unmodelled, version: Version) -> Change {
    let kind = entry.meaning.clone().map_or_else(|| ChangeKind::UnmodelledEntry(entry.what.clone()), ChangeKind::Entry);
    let (direction, risk) = match (entry.meaning.as_ref().map(|meaning| meaning.kind), version) {
        (None, _) => (Direction::Unproved, None),
        (Some(EntryKind::Grant | EntryKind::Guard), Version::New) => (Direction::Widens, kind.risk()),
        (Some(EntryKind::Restriction | EntryKind::Guard), Version::Old) => (Direction::Widens, Some(Risk::LostGuard)),
        (Some(EntryKind::Grant), Version::Old) | (Some(EntryKind::Restriction), Version::New) => {
            (Direction::Narrows, kind.risk())
        }
    };
    Change {
        direction,
        kind,
        loose: version,
        support: Support::Certain,
        effects: None,
        scope: ScopeNames::default(),
        statements: vec![statement(entry, version)],
        culprit_version: None,
        risk,
        severity: 60,
    }
}
