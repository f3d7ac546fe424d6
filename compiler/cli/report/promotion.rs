//! Staged changes, as a person reviews them.

use std::path::Path;

use polc_runtime::stage::{Change, Content};
use polc_syntax::text::{count, quote, visible};

use crate::scanning::{Finding, Review};

/// From the current directory, if it is beneath that.
fn name(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    quote(&path.strip_prefix(&here).unwrap_or(path).to_string_lossy())
}

pub fn change(Change { path, before, after, .. }: &Change, review: &Review) -> String {
    let deed = match (before, after) {
        (None, _) => "add",
        (_, None) => "delete",
        (Some(_), Some(_)) => "change",
    };
    let detail = match (before, after.as_ref().or(before.as_ref())) {
        (Some(Content::Directory { mode: old }), Some(Content::Directory { mode })) if old != mode => {
            format!(", mode {old:o} to {mode:o}")
        }
        (_, Some(Content::Directory { .. })) => ", a directory".to_owned(),
        (_, Some(Content::Link(target))) => format!(", a link to {}", quote(&target.to_string_lossy())),
        (Some(Content::File { mode: old, .. }), Some(Content::File { mode, .. })) if old != mode => {
            format!(", mode {old:o} to {mode:o}")
        }
        (None, Some(Content::File { mode, .. })) if mode & 0o111 != 0 => ", executable".to_owned(),
        _ => String::new(),
    };
    let is_binary = matches!(after, Some(Content::File { .. })) && review.difference.is_none();
    let lines = review.difference.iter().flat_map(|text| text.split_terminator('\n'));
    let lines: String =
        lines.map(|line| format!("    {}\n", line.split('\t').map(visible).collect::<Vec<_>>().join("\t"))).collect();
    format!("{deed} {}{detail}{}\n{lines}", name(path), if is_binary { ", not shown" } else { "" })
}

pub fn flagged(findings: &[(&Change, Finding)]) -> String {
    let line = |(change, finding): &(&Change, Finding)| {
        let ways = if finding.can_be_accepted { "--skip or --accept it" } else { "--skip it" };
        format!("  {}: {}; {ways}\n", name(&change.path), visible(&finding.what))
    };
    format!(
        "\nNothing was applied, because of {}:\n{}",
        count(findings.len(), "finding"),
        findings.iter().map(line).collect::<String>()
    )
}
