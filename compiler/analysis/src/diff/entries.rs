//! Compares the unmodelled entries of two versions of a file.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use polc_core::policy::{EntryKind, Meaning, Policy, Risk, ScopeNames, Unmodelled};
use polc_syntax::text;

use super::change::{Change, ChangeKind, CitedStatement, Direction, Support, Version};

/// With more entries than this for one subject, none is taken for an edit of another. Matching them is quadratic.
const MOST_MATCHED: usize = 64;
/// The similarity of two descriptions, from 0 to 1, above which one is taken for an edit of the other.
const LEAST_SIMILARITY: f64 = 0.5;

pub(super) fn of_policies(old: &Policy, new: &Policy) -> Vec<Change> {
    let own = |policy: &Policy, other: &Policy| {
        let [here, there] = [policy, other].map(|side| side.modelled.iter().collect::<HashSet<_>>());
        let unmatched = only_in(&policy.unmodelled, &other.unmodelled).into_iter();
        let entries = unmatched.filter(|entry| !there.contains(&entry.what)).filter_map(|entry| {
            // A modelled subject is granted without conditions.
            match entry
                .meaning
                .as_ref()
                .filter(|meaning| meaning.conditions.is_some() && there.contains(&meaning.subject))
            {
                Some(meaning) if here.contains(&meaning.subject) => None,
                Some(meaning) => Some(Unmodelled { meaning: Some(as_restriction(meaning)), ..entry }),
                None => Some(entry),
            }
        });
        entries.collect::<Vec<_>>()
    };
    changes(&own(old, new), &own(new, old))
}

/// What a conditional grant means beside a version that has the same grant without conditions.
fn as_restriction(Meaning { subject, conditions, .. }: &Meaning) -> Meaning {
    let conditions: String = conditions.iter().flatten().map(|condition| format!(" {condition}")).collect();
    Meaning::new(EntryKind::Restriction, subject, format!("is limited to using {subject}{conditions}"))
}

/// A change for each entry that is added, removed or edited.
pub fn compare_entries(old: &[Unmodelled], new: &[Unmodelled]) -> Vec<Change> {
    changes(&only_in(old, new), &only_in(new, old))
}

fn changes(removed: &[Unmodelled], added: &[Unmodelled]) -> Vec<Change> {
    let edits = edits(removed, added);
    let replaced: HashSet<usize> = edits.values().copied().collect();
    let lost = removed.iter().enumerate().filter(|(index, _)| !replaced.contains(index));
    let gained = added.iter().enumerate().map(|(index, entry)| {
        let mut gain = change(entry, Version::New);
        if let Some(before) = edits.get(&index) {
            // What is new comes before what is edited.
            gain.severity -= 5;
            gain.statements.push(statement(&removed[*before], Version::Old));
            gain.kind = entry
                .meaning
                .clone()
                .map_or_else(|| ChangeKind::UnmodelledEdit(entry.what.clone()), ChangeKind::EditedEntry);
        }
        gain
    });
    gained.chain(lost.map(|(_, entry)| change(entry, Version::Old))).collect()
}

fn parts(entry: &Unmodelled) -> &[Unmodelled] {
    entry.parts.as_deref().unwrap_or(std::slice::from_ref(entry))
}

/// The entries, or their parts, that the other side neither has nor includes.
fn only_in<'e>(entries: &'e [Unmodelled], others: &'e [Unmodelled]) -> Vec<Unmodelled> {
    let key = |entry: &'e Unmodelled| (entry.verb, entry.loss, &entry.what);
    let mut known: HashSet<_> = others.iter().chain(others.iter().flat_map(parts)).map(key).collect();
    let mut conditional: HashMap<_, Vec<&BTreeSet<String>>> = HashMap::new();
    for meaning in others.iter().flat_map(parts).filter_map(|entry| entry.meaning.as_ref()) {
        conditional.entry((meaning.kind, &meaning.subject)).or_default().extend(&meaning.conditions);
    }
    let is_included = |meaning: &Meaning| {
        meaning.conditions.as_ref().is_some_and(|conditions| {
            let mut alike = conditional.get(&(meaning.kind, &meaning.subject)).into_iter().flatten();
            alike.any(|other| other.is_subset(conditions))
        })
    };
    // A bundle keeps only the whole of an entry.
    let whole: HashSet<_> = others.iter().filter(|entry| entry.parts.is_none()).map(key).collect();
    let entries = entries.iter().filter(|entry| !whole.contains(&key(entry))).flat_map(parts);
    let is_new = |entry: &&'e Unmodelled| known.insert(key(entry)) && !entry.meaning.as_ref().is_some_and(is_included);
    entries.filter(is_new).cloned().collect()
}

/// The key of an entry that is described as `KEY: VALUE` or `KEY = VALUE`.
pub fn key_of(description: &str) -> Option<&str> {
    let (key, rest) = description.split_once(' ')?;
    key.strip_suffix(':').or(rest.starts_with("= ").then_some(key)).map(|key| key.trim_matches('`'))
}

/// For each added entry that is an edit of a removed one, the index of that one. This is greedy matching by similarity,
/// among the entries of one subject. It changes no verdict, since such an edit has the direction of the added entry.
fn edits(removed: &[Unmodelled], added: &[Unmodelled]) -> BTreeMap<usize, usize> {
    let mut subjects: BTreeMap<_, [Vec<usize>; 2]> = BTreeMap::new();
    for (side, entries) in [removed, added].into_iter().enumerate() {
        for (index, entry) in entries.iter().enumerate() {
            let group = match &entry.meaning {
                Some(meaning) if meaning.kind == EntryKind::Restriction => None,
                Some(meaning) => Some((&*meaning.subject, Some(meaning.kind == EntryKind::Guard))),
                None => key_of(&entry.what).map(|key| (key, None)),
            };
            if let Some(group) = group {
                subjects.entry(group).or_default()[side].push(index);
            }
        }
    }
    let mut edits = BTreeMap::new();
    for [before, after] in subjects.into_values().filter(|sides| sides.iter().all(|it| it.len() <= MOST_MATCHED)) {
        let is_only_pair = before.len() == 1 && after.len() == 1;
        let pairs = before.iter().flat_map(|old| after.iter().map(move |new| (*old, *new)));
        let mut pairs: Vec<_> = pairs.map(|(old, new)| (similarity(&removed[old], &added[new]), old, new)).collect();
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
