//! A review for a terminal.

use std::fmt::Write;

use polc_syntax::text;

use super::entries::{Entry, Folding, entries};
use super::headline::risk_words;
use super::{MOST_SHOWN, Review, capitalised, finding_heading, heading, shown_line};

/// A review is folded until it fits in this many lines.
const SCREEN: usize = 40;
/// How many findings a review shows that has too many entries for that.
const FEW: usize = 3;

impl Review {
    pub fn human(&self) -> String {
        let by_file = self.in_text(self.folding());
        if by_file.lines().count() <= SCREEN { by_file } else { self.in_one_list() }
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
                out.extend(entries.iter().map(entry_text));
                out += &rest(hidden);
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
        out + &self.closing_line()
    }

    /// The riskiest entries of all files together, as many as fit.
    fn in_one_list(&self) -> String {
        let mut changes: Vec<_> = self.policies.iter().flat_map(|policy| &policy.changes).collect();
        changes.sort_by_key(|located| located.change.rank());
        let findings: Vec<_> = self.policies.iter().flat_map(|policy| &policy.diff.findings).collect();
        let mut after = String::new();
        if !findings.is_empty() {
            after += "New findings\n";
            for finding in findings.iter().take(FEW) {
                _ = writeln!(after, "  {}: {}", finding_heading(finding), text::visible(&finding.message));
            }
            after += &rest(findings.len().saturating_sub(FEW));
        }
        after += &self.closing_line();

        let mut out =
            format!("{}\n\n{} changed.\n", self.headline(), capitalised(&text::count(self.policies.len(), "file")));
        let sections: Vec<_> = changes.chunk_by(|one, other| one.change.direction == other.change.direction).collect();
        for (index, section) in sections.iter().enumerate() {
            let entries = entries(section.iter().copied(), Folding::Terse);
            _ = writeln!(out, "{}", heading(entries[0].direction()));
            // Each later section keeps room for its heading, one entry and its count.
            let room = SCREEN.saturating_sub(after.lines().count() + 1 + 5 * (sections.len() - index - 1));
            let mut shown = 0;
            for text in entries.iter().map(entry_text) {
                if shown > 0 && out.lines().count() + text.lines().count() > room {
                    break;
                }
                (out, shown) = (out + &text, shown + 1);
            }
            out += &rest(entries.len() - shown);
        }
        out + &after
    }

    fn closing_line(&self) -> String {
        self.acceptance().map(|acceptance| format!("\n{acceptance}\n")).unwrap_or_default()
    }
}

fn rest(hidden: usize) -> String {
    if hidden == 0 {
        String::new()
    } else {
        format!("  … and {hidden} more; --format html and --format json list them all\n")
    }
}

fn entry_text(entry: &Entry) -> String {
    let mut out = String::new();
    let risk = entry.risk().map(|risk| format!(" [risk: {}]", risk_words(risk)));
    for (index, sentence) in entry.sentences().iter().enumerate() {
        let (bullet, risk) = if index == 0 { ('*', risk.as_deref()) } else { (' ', None) };
        _ = writeln!(out, "  {bullet} {}.{}", capitalised(sentence), risk.unwrap_or_default());
    }
    let (lines, hidden) = entry.lines();
    for (index, line) in lines.iter().enumerate() {
        let is_last = index + 1 == lines.len() && hidden > 0;
        let more = if is_last { format!("  (and {})", text::count(hidden, "more line")) } else { String::new() };
        _ = writeln!(out, "      {}{more}", shown_line(line));
    }
    for line in entry.evidence() {
        _ = writeln!(out, "      {line}");
    }
    out
}
