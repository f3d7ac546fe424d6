//! A review of a change, for a terminal, a script, a pull request or a browser.

mod entries;
mod headline;
mod html;
mod human;
mod json;
mod lines;
mod markdown;

use polc_analysis::diff::{Direction, Verdict, Version};
use polc_report::diff::DescribedChange;
use polc_report::located::LocatedDiagnostic;
use polc_syntax::text;

use self::entries::{Entry, Folding, Located};
use self::lines::{LineDiffs, QuotedLine};
use crate::review::Diff;
use crate::review::sides::REPAIRED;

/// A terminal or a comment shows this many entries in each direction.
const MOST_SHOWN: usize = 200;

pub struct Review {
    pub verdict: Verdict,
    /// What `--accept` takes to pass this review. Only one whose verdict needs review has it.
    pub digest: Option<String>,
    /// Whether `--accept` gave that digest.
    pub is_accepted: bool,
    /// With the riskiest first.
    policies: Vec<Shown>,
    /// Whether the policies were found in a repository, and so need naming.
    is_search: bool,
}

pub struct Compared {
    /// The old name and the new one.
    pub names: [Option<String>; 2],
    pub diff: Diff,
}

/// A policy in a review. Its changes have been moved out of `diff`.
struct Shown {
    names: [Option<String>; 2],
    diff: Diff,
    changes: Vec<Located>,
}

impl Shown {
    fn new(Compared { names, mut diff }: Compared) -> Self {
        let (mut changes, mut lines) = (std::mem::take(&mut diff.changes), LineDiffs::new(&diff.sources));
        changes.sort_by_key(DescribedChange::rank);
        let changes = changes.into_iter().map(|change| Located { lines: lines.cause_of(&change), change }).collect();
        Self { names, diff, changes }
    }

    fn verdict(&self) -> Verdict {
        polc_report::diff::verdict(self.changes.iter().map(|located| &located.change))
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

    /// For each direction that has changes: the direction, the shown entries, and how many are left out.
    fn sections(&self, folding: Folding) -> impl Iterator<Item = (Direction, Vec<Entry<'_>>, usize)> {
        self.changes.chunk_by(|one, other| one.change.direction == other.change.direction).map(move |changes| {
            let mut entries = entries::entries(changes, folding);
            let most = match (folding, entries[0].direction()) {
                (Folding::Complete, _) => entries.len(),
                (Folding::Terse, Direction::Narrows) => 3,
                _ => MOST_SHOWN,
            };
            let hidden = entries.split_off(entries.len().min(most)).len();
            (entries[0].direction(), entries, hidden)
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

fn capitalised(sentence: &str) -> String {
    let mut characters = sentence.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// As in a unified diff.
fn sign(line: &QuotedLine) -> char {
    match (line.changed, line.side) {
        (false, _) => ' ',
        (true, Version::Old) => '-',
        (true, Version::New) => '+',
    }
}

fn shown_line(line: &QuotedLine) -> String {
    format!("{} {}:{}: {}", sign(line), text::visible(&line.file), line.line, text::visible(&line.text))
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
    pub fn new(policies: Vec<Compared>, is_search: bool) -> Self {
        let mut policies: Vec<Shown> = policies.into_iter().map(Shown::new).collect();
        policies.sort_by_key(|policy| (policy.changes.is_empty(), policy.changes.first().map(|it| it.change.rank())));
        let changes = policies.iter().flat_map(|policy| &policy.changes).map(|located| &located.change);
        Self { verdict: polc_report::diff::verdict(changes), digest: None, is_accepted: false, policies, is_search }
    }

    fn headline(&self) -> String {
        format!("{}: {}", self.verdict, self.overview())
    }

    /// A user's text stands in it only within double quotes.
    fn overview(&self) -> String {
        let mut changes: Vec<_> =
            self.policies.iter().flat_map(|policy| &policy.changes).map(|it| &it.change).collect();
        changes.sort_by_key(|change| change.rank());
        let nothing =
            if self.policies.is_empty() { "no policy changed" } else { "nothing changes in what the agent may do" };
        let overview = headline::overview(self.verdict, &changes).unwrap_or_else(|| nothing.to_owned());
        let is_repair = self.policies.first().is_some_and(|policy| policy.diff.note == Some(REPAIRED));
        let overview = if is_repair {
            format!("the old version is invalid, so all of the file counts as new: {overview}")
        } else {
            overview
        };
        match self.policies.iter().map(|policy| policy.diff.findings.len()).sum() {
            0 => overview,
            findings => format!("{overview}; {}", text::count(findings, "new finding")),
        }
    }

    fn acceptance(&self) -> Option<String> {
        let digest = self.digest.as_ref()?;
        Some(match self.is_accepted {
            true => format!("Accepted by the digest {digest}"),
            false => format!("To accept exactly these changes: --accept {digest}"),
        })
    }
}
