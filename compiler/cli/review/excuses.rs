//! Reviews a change to `polc.toml` and to the baseline. One that excuses more widens, as a new waiver does.

use std::collections::BTreeMap;

use polc_analysis::diff::{Category, Direction};
use polc_syntax::diagnostic::Code;
use polc_syntax::text::{self, Word, quote};

use super::reviewed::ChangedFile;
use crate::disk::snapshot::Snapshot;
use crate::project::{self, BASELINE_FILE, Baseline, CONFIG_FILE, Config, Level, ProjectError};

type Difference = (Direction, String);

/// The old side's `polc.toml`, which is the one in force, and the reviews of the files that changed.
pub fn compare(sides: &[Snapshot; 2]) -> Result<(Config, Vec<ChangedFile>), ProjectError> {
    let (config, config_review) = review(sides, CONFIG_FILE, project::config_in, config_differences)?;
    let (_, baseline_review) = review(sides, BASELINE_FILE, project::baseline_in, baseline_differences)?;
    Ok((config, config_review.into_iter().chain(baseline_review).collect()))
}

/// An old version that cannot be read excuses nothing, and does not stop the change that mends it.
fn review<T: Default>(
    sides: &[Snapshot; 2],
    name: &str,
    read: fn(&Snapshot) -> Result<T, ProjectError>,
    compare: fn(&T, &T) -> Vec<Difference>,
) -> Result<(T, Option<ChangedFile>), ProjectError> {
    let (old, new) = (read(&sides[0]), read(&sides[1])?);
    let doubt =
        old.is_err().then(|| (Direction::Unproved, format!("replaces a {} that polc cannot read", quote(name))));
    let old = old.unwrap_or_default();
    let mut differences: Vec<Difference> = compare(&old, &new).into_iter().chain(doubt).collect();
    if differences.is_empty() {
        return Ok((old, None));
    }
    differences.sort_by_key(|(direction, _)| *direction);
    let (directions, summaries): (Vec<_>, _) = differences.into_iter().unzip();
    let mut file =
        ChangedFile::unproved(sides.each_ref().map(|side| side.entry(name).map(|_| name.to_owned())), summaries);
    for (change, direction) in file.diff.changes.iter_mut().zip(directions) {
        (change.direction, change.kind, change.actor) = (direction, Category::Waiver, "the project");
    }
    Ok((old, Some(file)))
}

fn config_differences(old: &Config, new: &Config) -> Vec<Difference> {
    let added = new.excludes.difference(&old.excludes);
    let added =
        added.map(|pattern| (Direction::Widens, format!("now leaves {} out of checks and reviews", quote(pattern))));
    let removed = old.excludes.difference(&new.excludes);
    let removed = removed.map(|pattern| (Direction::Narrows, format!("no longer excludes {}", quote(pattern))));
    let levels = Code::ALL.iter().filter(|code| old.level(**code) != new.level(**code)).map(|code| {
        let (name, level) = (quote(code.word()), new.level(*code));
        let summary = match level {
            Level::Off => format!("turns the check {name} off"),
            Level::Warning => format!("makes the check {name} a warning"),
            Level::Error => format!("makes the check {name} an error"),
        };
        (if level < old.level(*code) { Direction::Widens } else { Direction::Narrows }, summary)
    });
    added.chain(levels).chain(removed).collect()
}

fn baseline_differences(old: &Baseline, new: &Baseline) -> Vec<Difference> {
    let mut differences = Vec::new();
    for (direction, verb, one, other) in
        [(Direction::Widens, "now excuses", new, old), (Direction::Narrows, "no longer excuses", old, new)]
    {
        let mut counts: BTreeMap<_, usize> = BTreeMap::new();
        for finding in one.findings.difference(&other.findings) {
            *counts.entry((&finding.file, &finding.code)).or_default() += 1;
        }
        differences.extend(counts.into_iter().map(|((file, code), count)| {
            (direction, format!("{verb} {} of {} in {}", text::count(count, "finding"), quote(code), quote(file)))
        }));
    }
    differences
}
