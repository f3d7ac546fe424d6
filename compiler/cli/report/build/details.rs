//! How each target enforces each statement, as `polc run --dry-run` prints it.

use std::collections::BTreeMap;

use polc_core::policy::TargetName;
use polc_syntax::text::{self, Word, visible};
use polc_targets::coverage::{Coverage, Kind, Status, TargetEntry};

use super::lines::{MAX_REASONS, grouped, left_out, reason};

pub fn details(coverage: &Coverage) -> String {
    let mut lines = Vec::new();
    for (target, summary) in &coverage.targets {
        if !lines.is_empty() {
            lines.push(String::new());
        }
        lines.extend(target_lines(coverage, *target));
        lines.extend(summary.warnings.iter().map(|warning| format!("  warning   {}", visible(warning))));
    }
    let left = left_out(coverage, &|_| true);
    if !left.is_empty() {
        let is_run = coverage.targets.contains_key(&TargetName::Run);
        lines.push(format!("\nNot enforced by this {}:", if is_run { "run" } else { "build" }));
        lines.extend(left.into_iter().map(|line| format!("  {line}")));
    }
    lines.join("\n") + "\n"
}

/// Whoever accepts a gap in the default denial should know what else that target allows under any policy. A build that
/// stops writes no `coverage.json` to say so.
pub fn baselines_beside_open_defaults(coverage: &Coverage) -> String {
    let mut text = String::new();
    for (target, summary) in coverage.targets.iter().filter(|(_, summary)| !summary.baseline.is_empty()) {
        let mut defaults = coverage.rules.iter().filter(|entry| entry.kind == Kind::Default);
        if defaults.any(|entry| entry.targets.get(target).is_some_and(TargetEntry::is_open_gap)) {
            text += &format!("Under any policy, {target} also allows:\n");
            text.extend(summary.baseline.iter().map(|allowed| format!("  {}\n", visible(allowed))));
        }
    }
    text
}

fn target_lines(coverage: &Coverage, target: TargetName) -> Vec<String> {
    let target_entries = || coverage.rules.iter().filter_map(|entry| Some((entry, entry.targets.get(&target)?)));
    // A statement counts once, with the status of its worst verb.
    let mut worst: BTreeMap<(String, &str), Status> = BTreeMap::new();
    for (entry, enforced) in target_entries() {
        let status = worst.entry((entry.location(), &entry.text)).or_insert(enforced.status);
        *status = (*status).max(enforced.status);
    }
    let count = |status: &Status| (worst.values().filter(|other| *other == status).count(), *status);
    let order = Status::ALL.iter().filter(|status| **status != Status::Elsewhere).chain([&Status::Elsewhere]);
    let counts: Vec<String> = order
        .map(count)
        .filter(|(number, _)| *number > 0)
        .map(|(number, status)| format!("{number} {status}"))
        .collect();
    let mut lines = vec![format!("{target}: {}", counts.join(", "))];

    let notable = target_entries().filter(|(_, enforced)| enforced.status > Status::Exact);
    let mut reasons =
        grouped(notable.map(|(entry, enforced)| ((std::cmp::Reverse(enforced.status), reason(enforced)), entry)));
    let hidden = reasons.split_off(reasons.len().min(MAX_REASONS)).len();
    lines.extend(
        reasons.into_iter().map(|((status, reason), locations)| format!("  {:9} {locations}: {reason}", status.0)),
    );
    let whole = if target == TargetName::Run { "--format json" } else { "coverage.json" };
    if hidden > 0 {
        lines.push(format!("  … and {} in {whole}", text::count(hidden, "other reason")));
    }
    lines
}
