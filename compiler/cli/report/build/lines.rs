//! The lines that the summary and the details of a build share: coverage entries grouped by reason, and what is
//! unenforced.

use std::collections::BTreeMap;

use polc_core::policy::{TargetName, Verb};
use polc_syntax::text::{self, shorten, visible};
use polc_targets::catalogue;
use polc_targets::coverage::{Coverage, Entry, Kind, Status, TargetEntry};

/// How many reasons are listed for each target. `coverage.json` has the rest.
pub const MAX_REASONS: usize = 6;
/// How many locations are listed for each reason.
const MAX_LOCATIONS: usize = 3;

/// An entry's reason, and for a gap whether it is closed, waived or open.
pub fn reason(enforced: &TargetEntry) -> String {
    let remedy = match (enforced.status, enforced.closed_by, &enforced.waived) {
        _ if enforced.is_open_gap() => " (OPEN)".to_owned(),
        (Status::Gap, Some(TargetName::Run), _) => " (closed by `polc run --artifacts`)".to_owned(),
        (Status::Gap, Some(closer), _) => format!(" (closed by {closer}: deploy both)"),
        (Status::Gap, None, Some(because)) => format!(" (waived: {})", shorten(because, 100)),
        _ => String::new(),
    };
    visible(&(shorten(&enforced.reason, 200) + &remedy))
}

/// Each key with the locations of its entries.
pub fn grouped<'c, K: Ord>(entries: impl Iterator<Item = (K, &'c Entry)>) -> Vec<(K, String)> {
    let mut groups: BTreeMap<K, Vec<String>> = BTreeMap::new();
    for (key, entry) in entries {
        let locations = groups.entry(key).or_default();
        let location = entry.location();
        if locations.last() != Some(&location) {
            locations.push(location);
        }
    }
    let listed = |locations: Vec<String>| match locations.len().checked_sub(MAX_LOCATIONS + 1) {
        Some(1..) => format!("{} and {} more", locations[..MAX_LOCATIONS].join(", "), locations.len() - MAX_LOCATIONS),
        _ => locations.join(", "),
    };
    groups.into_iter().map(|(key, locations)| (key, listed(locations))).collect()
}

/// One line for each group of verbs, and each kind of statement, that none of the deployed targets enforces.
pub fn left_out(coverage: &Coverage, is_deployed: &dyn Fn(TargetName) -> bool) -> Vec<String> {
    [verbs_left_out(&coverage.unenforced(is_deployed)), statements_left_out(coverage, is_deployed)].concat()
}

pub fn verbs_left_out(verbs: &[Verb]) -> Vec<String> {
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

pub fn statements_left_out(coverage: &Coverage, is_deployed: &dyn Fn(TargetName) -> bool) -> Vec<String> {
    let verbs = coverage.unenforced(is_deployed);
    let why_left = |entry: &Entry| {
        let deployed = || entry.targets.iter().filter(|(target, _)| is_deployed(**target));
        let is_listed = entry.kind != Kind::Credential && entry.verb.is_some_and(|verb| verbs.contains(&verb));
        if is_listed || deployed().any(|(_, enforced)| enforced.status != Status::Elsewhere) {
            return None;
        }
        let (_, enforced) = deployed().max_by_key(|(target, _)| catalogue::governs(**target, entry.verb))?;
        Some(visible(&enforced.reason))
    };
    let mut statements = grouped(coverage.rules.iter().filter_map(|entry| Some((why_left(entry)?, entry))));
    let hidden = statements.split_off(statements.len().min(MAX_REASONS)).len();
    let mut lines: Vec<_> =
        statements.into_iter().map(|(reason, locations)| format!("{locations}: {reason}")).collect();
    if hidden > 0 {
        lines.push(format!("… and {} in coverage.json", text::count(hidden, "other reason")));
    }
    lines
}
