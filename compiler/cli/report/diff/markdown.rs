//! A comment for a pull request. A user's text stands only in code, where it makes no markup, link or mention.

use std::fmt::Write;

use polc_analysis::diff::Direction;

use super::{Review, evidence, finding_heading, heading, location, pieces, scoped_summary};
use crate::report::markup::{code, verbatim};

/// GitHub refuses a comment of more than 65,536 characters.
const MOST_BYTES: usize = 60_000;

fn sentence(text: &str) -> String {
    pieces(text).into_iter().map(|(piece, is_quoted)| if is_quoted { code(&piece) } else { piece }).collect()
}

impl Review {
    pub fn markdown(&self) -> String {
        let mut items = Vec::new();
        for policy in &self.policies {
            if self.is_search {
                items.push(format!("\n### {}: {}\n", sentence(&policy.title(true)), policy.verdict()));
            }
            items.extend(policy.diff.note.map(|note| format!("\nNote: {note}.\n")));
            let mut narrowings = Vec::new();
            for (direction, subjects, hidden) in policy.sections() {
                let section = if direction == Direction::Narrows { &mut narrowings } else { &mut items };
                section.push(format!("\n#### {}\n\n", heading(direction)));
                for change in subjects.into_iter().flatten() {
                    let rules = change.rules.iter().map(|line| format!("{}: {}", location(line), line.text));
                    section.push(format!(
                        "- {}\n{}",
                        sentence(&scoped_summary(change)),
                        verbatim(&[evidence(change), rules.collect()].concat())
                    ));
                }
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
        out
    }
}
