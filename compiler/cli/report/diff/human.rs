//! A review for a terminal.

use std::fmt::Write;

use polc_syntax::text;

use super::entries::Folding;
use super::headline::risk_words;
use super::{MOST_SHOWN, Review, capitalised, finding_heading, heading, shown_line};

/// A review is folded until it fits in this many lines, if it can.
const SCREEN: usize = 40;

impl Review {
    pub fn human(&self) -> String {
        self.in_text(self.folding())
    }

    /// The least folding with which the review fits on a screen.
    pub(super) fn folding(&self) -> Folding {
        let foldings = [Folding::None, Folding::LongLists, Folding::AllLists];
        foldings.into_iter().find(|folding| self.in_text(*folding).lines().count() <= SCREEN).unwrap_or(Folding::Terse)
    }

    fn in_text(&self, folding: Folding) -> String {
        let mut out = self.headline() + "\n";
        for policy in &self.policies {
            if self.is_search {
                _ = writeln!(out, "\n== {}: {}", policy.title(true), policy.verdict());
            }
            if let Some(note) = &policy.diff.note {
                _ = writeln!(out, "note: {note}");
            }
            for (direction, entries, hidden) in policy.sections(folding) {
                _ = writeln!(out, "{}{}", if self.is_search { "" } else { "\n" }, heading(direction));
                for entry in entries {
                    let risk = entry.risk().map(|risk| format!(" [risk: {}]", risk_words(risk)));
                    for (index, sentence) in entry.sentences().iter().enumerate() {
                        let (bullet, risk) = if index == 0 { ('*', risk.as_deref()) } else { (' ', None) };
                        _ = writeln!(out, "  {bullet} {}.{}", capitalised(sentence), risk.unwrap_or_default());
                    }
                    let (lines, hidden) = entry.lines();
                    for (index, line) in lines.iter().enumerate() {
                        let is_last = index + 1 == lines.len() && hidden > 0;
                        let rest = if is_last {
                            format!("  (and {})", text::count(hidden, "more line"))
                        } else {
                            String::new()
                        };
                        _ = writeln!(out, "      {}{rest}", shown_line(line));
                    }
                    for line in entry.evidence() {
                        _ = writeln!(out, "      {line}");
                    }
                }
                if hidden > 0 {
                    _ = writeln!(out, "  … and {hidden} more; --format html and --format json list them all");
                }
            }
            if !policy.diff.findings.is_empty() {
                out += if self.is_search { "New findings\n" } else { "\nNew findings\n" };
            }
            for finding in policy.diff.findings.iter().take(MOST_SHOWN) {
                let text =
                    if folding < Folding::LongLists { finding.in_full() } else { text::visible(&finding.message) };
                _ = writeln!(out, "  {}: {}", finding_heading(finding), text.replace('\n', "\n      "));
            }
        }
        if let Some(acceptance) = self.acceptance() {
            _ = writeln!(out, "\n{acceptance}");
        }
        out
    }
}
