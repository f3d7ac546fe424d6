//! One page with every change, the edited source beside them and the dependency graph.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use polc_analysis::diff::{Direction, Version};
use polc_core::policy::Risk;
use polc_report::diff::sentence::pieces;
use polc_syntax::source::FileId;
use polc_syntax::text;
use similar::DiffTag;

use super::entries::{Entry, Folding};
use super::headline::risk_words;
use super::lines::{FileDiff, LineDiffs, QuotedLine};
use super::{Review, Shown, capitalised, finding_heading, heading, sign};
use crate::report::graph::picture::Picture;
use crate::report::markup::{escaped, page};

/// How many unchanged lines are shown on each side of one that matters.
const CONTEXT: usize = 3;

/// The highest risk of the changes that come from each quoted line.
type Marks = BTreeMap<(Version, FileId, usize), Option<Risk>>;

fn sentence(text: &str) -> String {
    pieces(text)
        .into_iter()
        .map(|(piece, is_quoted)| if is_quoted { format!("<code>{}</code>", escaped(&piece)) } else { escaped(&piece) })
        .collect()
}

fn anchor(policy: usize, side: Version, file: FileId, line: usize) -> String {
    format!("p{policy}-{side}-{}-{line}", file.index())
}

fn colour(sign: char) -> &'static str {
    match sign {
        '+' => " class=\"added\"",
        '-' => " class=\"removed\"",
        _ => "",
    }
}

impl Review {
    pub fn html(&self) -> String {
        let (verdict, overview) = (self.verdict, sentence(&capitalised(&self.overview())));
        let mut out = format!("<h1>Policy review <span class=\"verdict {verdict}\">{verdict}</span></h1>\n");
        _ = writeln!(out, "<p class=\"overview\">{overview}.</p>");
        out.extend(
            self.acceptance().map(|acceptance| format!("<p class=\"acceptance\">{}</p>\n", escaped(&acceptance))),
        );
        for (index, policy) in self.policies.iter().enumerate() {
            _ = writeln!(out, "<h2>{}: {}</h2>", sentence(&policy.title(self.is_search)), policy.verdict());
            if let Some(note) = &policy.diff.note {
                _ = writeln!(out, "<p>Note: {}.</p>", sentence(note));
            }
            _ = writeln!(
                out,
                "<div class=\"columns\">\n<div>\n{}</div>\n<div class=\"sources\">{}</div>\n</div>",
                changes(index, policy),
                sources(index, policy)
            );
            if let Some(graph) = &policy.diff.graph {
                _ = writeln!(
                    out,
                    "<details>\n<summary>Dependency graph</summary>\n<p>New edges are red and marked “new”.</p>\n<div class=\"graph\">{}</div>\n</details>",
                    Picture::of(graph).svg()
                );
            }
        }
        page(&format!("polc: {verdict}"), include_str!("page.css"), &out)
    }
}

fn changes(index: usize, policy: &Shown) -> String {
    let mut out = String::new();
    let mut narrowings = String::new();
    for (direction, entries, _) in policy.sections(Folding::Complete) {
        let out = if direction == Direction::Narrows { &mut narrowings } else { &mut out };
        _ = writeln!(out, "<h3>{}</h3>", heading(direction));
        out.extend(entries.iter().map(|one| entry(index, one)));
    }
    if !policy.diff.findings.is_empty() {
        out += "<h3>New findings</h3>\n";
    }
    for finding in &policy.diff.findings {
        _ = writeln!(
            out,
            "<section>\n<h4>{}</h4>\n<pre>{}</pre>\n</section>",
            escaped(&finding_heading(finding)),
            escaped(&finding.in_full())
        );
    }
    out + &narrowings
}

fn entry(policy: usize, entry: &Entry) -> String {
    let mut out = "<section>\n".to_owned();
    let mut risk = entry.risk().map(|risk| format!("<span class=\"risk\">▲ {}</span> ", risk_words(risk)));
    for text in entry.sentences() {
        _ = writeln!(out, "<p>{}{}.</p>", risk.take().unwrap_or_default(), sentence(&capitalised(&text)));
    }
    let row = |quoted: &QuotedLine| {
        let (QuotedLine { side, file_id, line, .. }, sign) = (quoted, sign(quoted));
        let text = escaped(&text::visible(&quoted.text));
        let link = format!("<a href=\"#{}\">{line}</a>", anchor(policy, *side, *file_id, *line));
        format!("<tr{}><th>{link}<th>{sign}<td>{text}\n", colour(sign))
    };
    let rows: String = entry.lines().0.into_iter().map(row).collect();
    if !rows.is_empty() {
        _ = writeln!(out, "<table>\n{rows}</table>");
    }
    let evidence = entry.evidence().join("\n");
    if !evidence.is_empty() {
        _ = writeln!(out, "<pre>{}</pre>", escaped(&evidence));
    }
    out + "</section>\n"
}

fn sources(index: usize, policy: &Shown) -> String {
    let (mut diffs, mut marks) = (LineDiffs::new(&policy.diff.sources), Marks::new());
    if !policy.diff.sources[Version::New as usize].files.is_empty() {
        diffs.file(Version::New, FileId::ROOT);
    }
    for located in &policy.changes {
        for line in &located.lines {
            diffs.file(line.side, line.file_id);
            let risk = marks.entry((line.side, line.file_id, line.line)).or_default();
            *risk = located.change.shown_risk().max(*risk);
        }
    }
    diffs.files().map(|file| unified_diff(index, file, &marks)).collect()
}

/// The edited and the quoted lines of a file, with some context.
fn unified_diff(policy: usize, file: &FileDiff, marks: &Marks) -> String {
    // Each row has its index in the old version and in the new one.
    let mut rows: Vec<[Option<usize>; 2]> = Vec::new();
    for operation in &file.operations {
        let (old, new) = (operation.old_range(), operation.new_range());
        match operation.tag() {
            DiffTag::Equal => rows.extend(old.zip(new).map(|(old, new)| [Some(old), Some(new)])),
            _ => rows.extend(old.map(|old| [Some(old), None]).chain(new.map(|new| [None, Some(new)]))),
        }
    }
    let places = |row: &[Option<usize>; 2]| {
        [Version::Old, Version::New].map(|side| Some((side, file.ids[side as usize]?, row[side as usize]? + 1)))
    };
    let mark = |row| places(row).into_iter().flatten().filter_map(|place| marks.get(&place)).max();
    let wanted = rows.iter().enumerate().filter(|(_, row)| row.contains(&None) || mark(row).is_some());
    let shown: BTreeSet<usize> =
        wanted.flat_map(|(at, _)| at.saturating_sub(CONTEXT)..rows.len().min(at + CONTEXT + 1)).collect();

    let name = file.name.iter().rfind(|name| !name.is_empty()).unwrap_or(&"");
    let mut out = format!("<h4>{}</h4>\n<table>\n", escaped(&text::visible(name)));
    let mut next = 0;
    for at in shown {
        if std::mem::replace(&mut next, at + 1) != at {
            out += "<tr class=\"gap\"><th>⋮<th><th><th><td>\n";
        }
        let (sign, line) = match rows[at] {
            [Some(old), None] => ('-', file.lines[0][old]),
            [old, new] => (if old.is_some() { ' ' } else { '+' }, new.map_or("", |new| file.lines[1][new])),
        };
        let numbers = places(&rows[at]).map(|place| match place {
            Some((side, id, line)) => format!("<th id=\"{}\">{line}", anchor(policy, side, id, line)),
            None => "<th>".to_owned(),
        });
        let risk = mark(&rows[at]).copied().flatten();
        let risk = risk.map(|risk| format!("<span class=\"risk\" title=\"{}\">▲</span>", risk_words(risk)));
        let text = escaped(&text::visible(&line.replace('\t', "    ")));
        _ = writeln!(
            out,
            "<tr{}>{}<th>{}<th>{sign}<td>{text}",
            colour(sign),
            numbers.concat(),
            risk.unwrap_or_default()
        );
    }
    out + "</table>\n"
}
