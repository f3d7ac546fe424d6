//! A review of a change, for a terminal, a script, a pull request or a browser.

mod html;
mod markdown;

use std::fmt::Write;

use polc_analysis::diff::{Direction, Verdict};
use polc_report::diff::{Citation, DescribedChange};
use polc_report::located::{self, LocatedDiagnostic};
use polc_syntax::text;
use serde::Serialize;

use crate::review::Diff;

/// A person is shown this many changes in each direction.
const MOST_SHOWN: usize = 200;

pub struct Review {
    pub verdict: Verdict,
    /// What `--accept` takes to pass this review. Only one whose verdict needs review has it.
    pub digest: Option<String>,
    /// Whether `--accept` gave that digest.
    pub is_accepted: bool,
    policies: Vec<Compared>,
    /// Whether the policies were found in a repository, and so need naming.
    is_search: bool,
}

pub struct Compared {
    /// The old name and the new one.
    pub names: [Option<String>; 2],
    pub diff: Diff,
}

impl Compared {
    fn verdict(&self) -> Verdict {
        self.diff.verdict()
    }

    fn name(&self) -> &str {
        self.names.iter().flatten().last().map_or("", String::as_str)
    }

    /// With the names in double quotes.
    fn title(&self, is_search: bool) -> String {
        match self.names.each_ref().map(|name| name.as_deref().map(text::quote)) {
            [Some(old), Some(new)] if old == new => new,
            [Some(old), Some(new)] if is_search => format!("{new}, renamed from {old}"),
            [Some(old), Some(new)] => format!("{old} to {new}"),
            [old, new] => {
                new.map_or_else(|| format!("{}, removed", old.unwrap_or_default()), |new| format!("{new}, added"))
            }
        }
    }

    /// For each direction that has changes: the direction, the shown changes by subject, and how many are left out.
    fn sections(&self) -> impl Iterator<Item = (Direction, Vec<&[DescribedChange]>, usize)> {
        self.diff.changes.chunk_by(|one, other| one.direction == other.direction).map(|changes| {
            let (shown, hidden) = changes.split_at(changes.len().min(MOST_SHOWN));
            (changes[0].direction, shown.chunk_by(|one, other| one.subject == other.subject).collect(), hidden.len())
        })
    }
}

fn heading(direction: Direction) -> &'static str {
    match direction {
        Direction::Widens => "Widens",
        Direction::Unproved => "Unproved",
        Direction::Narrows => "Narrows",
    }
}

/// The summary with its scope. A user's text stands in it only within double quotes.
fn scoped_summary(change: &DescribedChange) -> String {
    let blocks = [("in the task", &change.task), ("for the tool", &change.tool)]
        .into_iter()
        .filter_map(|(words, name)| Some(format!("{words} {}, ", text::quote(name.as_ref()?))));
    blocks.collect::<String>() + &change.summary
}

/// The history and the request that show a change.
fn evidence(change: &DescribedChange) -> Vec<String> {
    let given = located::history(&change.given).map(|step| format!("given {step}"));
    let request = change
        .witness
        .as_ref()
        .zip(change.old.zip(change.new))
        .map(|(witness, (old, new))| format!("{old} → {new}: {witness}"));
    given.chain(request).map(|line| text::visible(&text::shorten(&line, 600))).collect()
}

fn location(citation: &Citation) -> String {
    format!("{} {}:{}", citation.side, text::visible(&citation.file), citation.line)
}

fn finding_heading(finding: &LocatedDiagnostic) -> String {
    format!(
        "{}[{}] {}:{}",
        finding.severity,
        finding.code,
        text::visible(&finding.location.file),
        finding.location.line
    )
}

impl Review {
    pub fn new(mut policies: Vec<Compared>, is_search: bool) -> Self {
        policies.sort_by_key(|policy| std::cmp::Reverse(policy.verdict().min(Verdict::Widens)));
        let verdict = polc_report::diff::verdict(policies.iter().flat_map(|policy| &policy.diff.changes));
        Self { verdict, digest: None, is_accepted: false, policies, is_search }
    }

    /// All that a hurried reviewer reads.
    fn headline(&self) -> String {
        format!("{}: {}", self.verdict, self.overview())
    }

    /// The subjects of the changes, by direction. A user's text stands in it only within double quotes.
    fn overview(&self) -> String {
        const MOST_NAMED: usize = 6;
        let part = |direction, words: &str, most: usize| {
            let changes = self
                .policies
                .iter()
                .flat_map(|policy| &policy.diff.changes)
                .filter(|change| change.direction == direction);
            let mut seen = std::collections::HashSet::new();
            let mut subjects: Vec<String> =
                changes.map(|change| change.subject.clone()).filter(|subject| seen.insert(subject.clone())).collect();
            let more = subjects.split_off(subjects.len().min(most)).len();
            if more > 0 {
                subjects.push(format!("{more} more"));
            }
            (!subjects.is_empty()).then(|| format!("{words} {}", text::list(subjects, "and")))
        };
        let findings = self.policies.iter().map(|policy| policy.diff.findings.len()).sum::<usize>();
        let parts = [
            part(Direction::Widens, "looser on", MOST_NAMED),
            part(Direction::Unproved, "may be looser on", MOST_NAMED / 2),
            part(Direction::Narrows, "stricter on", MOST_NAMED / 2),
            (self.verdict == Verdict::Equivalent).then(|| {
                if self.policies.is_empty() { "no policy changed" } else { "no request gets another answer" }.to_owned()
            }),
            (findings > 0).then(|| text::count(findings, "new finding")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    pub fn human(&self) -> String {
        let mut out = self.headline() + "\n";
        for policy in &self.policies {
            if self.is_search {
                _ = writeln!(out, "\n== {}: {}", policy.title(true), policy.verdict());
            }
            if let Some(note) = policy.diff.note {
                _ = writeln!(out, "note: {note}");
            }
            for (direction, subjects, hidden) in policy.sections() {
                _ = writeln!(out, "\n{}", heading(direction));
                for changes in subjects {
                    _ = writeln!(out, "  {}", changes[0].subject);
                    for change in changes {
                        _ = writeln!(out, "    {} {}", ['+', '?', '-'][direction as usize], scoped_summary(change));
                        for line in evidence(change) {
                            _ = writeln!(out, "        {line}");
                        }
                        for citation in &change.rules {
                            _ = writeln!(out, "        {}: {}", location(citation), text::shorten(&citation.text, 120));
                        }
                    }
                }
                if hidden > 0 {
                    _ = writeln!(out, "  … and {hidden} more; --format json lists them all");
                }
            }
            if !policy.diff.findings.is_empty() {
                out += "\nNew findings\n";
            }
            for finding in policy.diff.findings.iter().take(MOST_SHOWN) {
                _ = writeln!(out, "  {}: {}", finding_heading(finding), finding.in_full().replace('\n', "\n        "));
            }
        }
        out
    }

    pub fn json(&self) -> String {
        #[derive(Serialize)]
        struct InPolicy<'a, T> {
            #[serde(flatten)]
            item: &'a T,
            policy: &'a str,
        }
        #[derive(Serialize)]
        struct Policy<'a> {
            old: &'a Option<String>,
            new: &'a Option<String>,
            verdict: Verdict,
            note: Option<&'a str>,
        }
        #[derive(Serialize)]
        struct Whole<'a> {
            verdict: Verdict,
            changes: Vec<InPolicy<'a, DescribedChange>>,
            findings: Vec<InPolicy<'a, LocatedDiagnostic>>,
            policies: Vec<Policy<'a>>,
        }
        let policies = || self.policies.iter();
        let mut changes: Vec<_> = policies()
            .flat_map(|policy| policy.diff.changes.iter().map(|item| InPolicy { item, policy: policy.name() }))
            .collect();
        changes.sort_by_key(|change| change.item.direction);
        let whole = Whole {
            verdict: self.verdict,
            changes,
            findings: policies()
                .flat_map(|policy| policy.diff.findings.iter().map(|item| InPolicy { item, policy: policy.name() }))
                .collect(),
            policies: policies()
                .map(|policy| Policy {
                    old: &policy.names[0],
                    new: &policy.names[1],
                    verdict: policy.verdict(),
                    note: policy.diff.note,
                })
                .collect(),
        };
        text::json(&whole, false)
    }
}

/// Splits a sentence into polc's own words and the user's text within its double quotes, which is marked.
fn pieces(sentence: &str) -> Vec<(String, bool)> {
    let mut pieces = vec![(String::new(), false)];
    let mut characters = sentence.chars();
    while let Some(c) = characters.next() {
        let last = pieces.len() - 1;
        match (c, pieces[last].1) {
            ('"', is_quoted) => pieces.push((String::new(), !is_quoted)),
            ('\\', true) => pieces[last]
                .0
                .extend(characters.next().into_iter().flat_map(|c| (c != '"').then_some('\\').into_iter().chain([c]))),
            _ => pieces[last].0.push(c),
        }
    }
    pieces
}
