//! A comment for a pull request. A user's text stands only in code, where it makes no markup, link or mention.

use std::fmt::Write;

use polc_analysis::diff::Direction;
use polc_report::diff::sentence::pieces;
use polc_syntax::text;

use super::entries::Entry;
use super::headline::risk_words;
use super::{Review, capitalised, finding_heading, heading, shown_line};
use crate::report::markup::{code, code_block, verbatim};

/// GitHub refuses a comment of more than 65,536 characters.
const MOST_BYTES: usize = 60_000;

fn sentence(text: &str) -> String {
    pieces(text).into_iter().map(|(piece, is_quoted)| if is_quoted { code(&piece) } else { piece }).collect()
}

fn item(entry: &Entry) -> String {
    let sentences: Vec<String> = entry.sentences().iter().map(|it| sentence(&capitalised(it)) + ".").collect();
    let risk = entry.risk().map(|risk| format!("**Risk: {}.** ", risk_words(risk))).unwrap_or_default();
    let (lines, hidden) = entry.lines();
    let rest = (hidden > 0).then(|| format!("  and {}", text::count(hidden, "more line")));
    let evidence = entry.evidence().into_iter().map(|line| format!("  {line}"));
    let lines: Vec<String> = lines.into_iter().map(shown_line).chain(rest).chain(evidence).collect();
    format!("- {risk}{}\n{}", sentences.join(" "), code_block("diff", &lines))
}

impl Review {
    pub fn markdown(&self) -> String {
        let (mut items, folding) = (Vec::new(), self.folding());
        for policy in &self.policies {
            if self.is_search {
                items.push(format!("\n### {}: {}\n", sentence(&policy.title(true)), policy.verdict()));
            }
            items.extend(policy.diff.note.as_ref().map(|note| format!("\nNote: {}.\n", sentence(note))));
            let mut narrowings = Vec::new();
            for (direction, entries, hidden) in policy.sections(folding) {
                let section = if direction == Direction::Narrows { &mut narrowings } else { &mut items };
                section.push(format!("\n#### {}\n\n", heading(direction)));
                section.extend(entries.iter().map(item));
                if hidden > 0 {
                    section.push(format!("- and {hidden} more\n"));
                }
            }
            if !policy.diff.findings.is_empty() {
                items.push("\n#### New findings\n\n".to_owned());
            }
            for finding in &policy.diff.findings {
                items.push(format!(
                    "- {}\n{}",
                    code(&finding_heading(finding)),
                    verbatim(&finding.in_full().lines().map(str::to_owned).collect::<Vec<_>>())
                ));
            }
            items.extend(narrowings);
        }
        let mut out = format!("## polc: {}\n", sentence(&self.headline()));
        for item in items {
            if out.len() + item.len() > MOST_BYTES {
                _ = write!(out, "\n**This comment is cut short.** Run `polc diff` to see the rest.\n");
                break;
            }
            out += &item;
        }
        out.extend(self.acceptance().map(|acceptance| format!("\n{acceptance}\n")));
        out
    }
}
