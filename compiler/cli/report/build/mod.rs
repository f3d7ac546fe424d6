//! What each target made of each statement, and what nothing enforces.

mod summary;

use std::collections::BTreeMap;

use polc_core::policy::{TargetName, Verb};
use polc_syntax::text::{self, Word, shorten, visible};
use polc_targets::catalogue;
use polc_targets::coverage::{Account, Coverage, Entry, Kind};
use polc_targets::ledger::Status;

pub use summary::summary;

/// Reasons listed for each target, and places for each reason. `coverage.json` has the rest.
const MAX_REASONS: usize = 6;
const MAX_PLACES: usize = 3;

pub fn accounts(coverage: &Coverage) -> String {
    let mut lines = Vec::new();
    for (target, terms) in &coverage.targets {
        lines.extend((!lines.is_empty()).then(String::new));
        lines.extend(target_lines(coverage, *target));
        lines.extend(terms.warnings.iter().map(|warning| format!("  warning   {}", visible(warning))));
    }
    let left = left_out(coverage, &|_| true);
    if !left.is_empty() {
        let is_run = coverage.targets.contains_key(&TargetName::Run);
        lines.push(format!("\nNot enforced by this {}:", if is_run { "run" } else { "build" }));
        lines.extend(left.into_iter().map(|line| format!("  {line}")));
    }
    lines.join("\n") + "\n"
}

/// Whoever accepts a gap in the default denial should know what else that target allows under any policy. A build that stops
/// writes no `coverage.json` to say so.
pub fn baselines_beside_open_defaults(coverage: &Coverage) -> String {
    let is_open =
        |account: &Account| account.status == Status::Gap && account.closed_by.is_none() && account.waived.is_none();
    let mut text = String::new();
    for (target, terms) in coverage.targets.iter().filter(|(_, terms)| !terms.baseline.is_empty()) {
        let mut defaults = coverage.rules.iter().filter(|entry| entry.kind == Kind::Default);
        if defaults.any(|entry| entry.targets.get(target).is_some_and(is_open)) {
            text += &format!("Under any policy, {target} also allows:\n");
            text.extend(terms.baseline.iter().map(|allowed| format!("  {}\n", visible(allowed))));
        }
    }
    text
}

fn target_lines(coverage: &Coverage, target: TargetName) -> Vec<String> {
    let accounts = || coverage.rules.iter().filter_map(|entry| Some((entry, entry.targets.get(&target)?)));
    // A statement counts once, with the status of its worst verb.
    let mut worst: BTreeMap<(String, &str), Status> = BTreeMap::new();
    for (entry, account) in accounts() {
        let status = worst.entry((entry.place(), &entry.text)).or_insert(account.status);
        *status = (*status).max(account.status);
    }
    let count = |status: &Status| (worst.values().filter(|other| *other == status).count(), *status);
    let order = Status::ALL.iter().filter(|status| **status != Status::Elsewhere).chain([&Status::Elsewhere]);
    let counts: Vec<String> = order
        .map(count)
        .filter(|(number, _)| *number > 0)
        .map(|(number, status)| format!("{number} {status}"))
        .collect();
    let mut lines = vec![format!("{target}: {}", counts.join(", "))];

    let notable = accounts().filter(|(_, account)| account.status > Status::Exact);
    let mut reasons =
        grouped(notable.map(|(entry, account)| ((std::cmp::Reverse(account.status), reason(account)), entry)));
    let hidden = reasons.split_off(reasons.len().min(MAX_REASONS)).len();
    lines.extend(reasons.into_iter().map(|((status, reason), places)| format!("  {:9} {places}: {reason}", status.0)));
    let whole = if target == TargetName::Run { "--format json" } else { "coverage.json" };
    lines.extend((hidden > 0).then(|| format!("  … and {} in {whole}", text::count(hidden, "other reason"))));
    lines
}

fn reason(account: &Account) -> String {
    let outcome = match (account.status, account.closed_by, &account.waived) {
        (Status::Gap, Some(TargetName::Run), _) => " (closed by `polc run --artifacts`)".to_owned(),
        (Status::Gap, Some(closer), _) => format!(" (closed by {closer}: deploy both)"),
        (Status::Gap, None, Some(because)) => format!(" (waived: {})", shorten(because, 100)),
        (Status::Gap, None, None) => " (OPEN)".to_owned(),
        _ => String::new(),
    };
    visible(&(shorten(&account.reason, 200) + &outcome))
}

/// Each key with the places of its entries.
fn grouped<'c, K: Ord>(entries: impl Iterator<Item = (K, &'c Entry)>) -> Vec<(K, String)> {
    let mut groups: BTreeMap<K, Vec<String>> = BTreeMap::new();
    for (key, entry) in entries {
        let places = groups.entry(key).or_default();
        places.extend(Some(entry.place()).filter(|place| places.last() != Some(place)));
    }
    let listed = |places: Vec<String>| match places.len().checked_sub(MAX_PLACES + 1) {
        Some(1..) => format!("{} and {} more", places[..MAX_PLACES].join(", "), places.len() - MAX_PLACES),
        _ => places.join(", "),
    };
    groups.into_iter().map(|(key, places)| (key, listed(places))).collect()
}

/// One line for each group of verbs, and each kind of statement, that none of the deployed targets enforces.
pub fn left_out(coverage: &Coverage, is_deployed: &dyn Fn(TargetName) -> bool) -> Vec<String> {
    [verbs_left_out(&coverage.unenforced(is_deployed)), statements_left_out(coverage, is_deployed)].concat()
}

fn verbs_left_out(verbs: &[Verb]) -> Vec<String> {
    let mut by_enforcer: Vec<(String, Vec<Verb>)> = Vec::new();
    for verb in verbs {
        let enforcers = catalogue::enforcers(Some(*verb));
        match by_enforcer.iter_mut().find(|(others, _)| *others == enforcers) {
            Some((_, verbs)) => verbs.push(*verb),
            None => by_enforcer.push((enforcers, vec![*verb])),
        }
    }
    by_enforcer
        .into_iter()
        .map(|(enforcers, verbs)| format!("{}: needs {enforcers}", text::list(verbs, "and")))
        .collect()
}

fn statements_left_out(coverage: &Coverage, is_deployed: &dyn Fn(TargetName) -> bool) -> Vec<String> {
    let verbs = coverage.unenforced(is_deployed);
    let why_left = |entry: &Entry| {
        let deployed = || entry.targets.iter().filter(|(target, _)| is_deployed(**target));
        let is_listed = entry.kind != Kind::Credential && entry.verb.is_some_and(|verb| verbs.contains(&verb));
        if is_listed || deployed().any(|(_, account)| account.status != Status::Elsewhere) {
            return None;
        }
        let (_, account) = deployed().max_by_key(|(target, _)| catalogue::governs(**target, entry.verb))?;
        Some(visible(&account.reason))
    };
    let mut statements = grouped(coverage.rules.iter().filter_map(|entry| Some((why_left(entry)?, entry))));
    let hidden = statements.split_off(statements.len().min(MAX_REASONS)).len();
    let mut lines: Vec<_> = statements.into_iter().map(|(reason, places)| format!("{places}: {reason}")).collect();
    lines.extend((hidden > 0).then(|| format!("… and {} in coverage.json", text::count(hidden, "other reason"))));
    lines
}
