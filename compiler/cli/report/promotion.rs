//! Staged changes, as a person reviews them.

use std::path::Path;

use polc_runtime::stage::{Change, Content};
use polc_syntax::text::{count, quote, visible};

use crate::staged::{Flag, MAX_SCANNED_BYTES, Protection, Review};

/// A path in quotes. A path beneath the current directory is shown relative to it.
fn name(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    quote(&path.strip_prefix(&here).unwrap_or(path).to_string_lossy())
}

pub fn change(Change { path, before, after, .. }: &Change, review: &Review) -> String {
    let action = match (before, after) {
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
    format!("{action} {}{detail}{}\n{lines}", name(path), if is_binary { ", not shown" } else { "" })
}

fn describe(flag: &Flag) -> String {
    match flag {
        Flag::Conflict => "it has changed since the run began".to_owned(),
        Flag::NameNotUtf8 => "its name is not UTF-8, so no rule can be held against it".to_owned(),
        Flag::Protected(Protection::Rule(rule)) => {
            format!("it is protected: {} ({})", rule.because.as_ref().unwrap_or(&rule.statement), rule.location())
        }
        Flag::Protected(Protection::NotGranted) => "it is protected: the policy does not grant it".to_owned(),
        Flag::GitRedirect => "it tells git whose hooks and configuration to obey".to_owned(),
        Flag::Special => "it is a pipe or a socket".to_owned(),
        Flag::EscapingLink => "it is a link that may lead out of the workspace, or to a protected path".to_owned(),
        Flag::TooLargeToScan => {
            format!("it is too large to search for secrets, at over {} MiB", MAX_SCANNED_BYTES >> 20)
        }
        Flag::NewSecret => "it gains what looks like a secret".to_owned(),
    }
}

pub fn flagged(flags: &[(&Change, Flag)]) -> String {
    let line = |(change, flag): &(&Change, Flag)| {
        let ways = if flag.can_be_accepted() { "--skip or --accept it" } else { "--skip it" };
        format!("  {}: {}; {ways}\n", name(&change.path), visible(&describe(flag)))
    };
    format!(
        "\nNothing was applied, because of {}:\n{}",
        count(flags.len(), "finding"),
        flags.iter().map(line).collect::<String>()
    )
}
