//! One page with the changes, the source beside them and the dependency graph.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use polc_analysis::diff::{Direction, Version};
use polc_report::diff::{Citation, DescribedChange};
use polc_syntax::source::FileId;
use polc_syntax::text;

use super::{Compared, Review, evidence, finding_heading, heading, location, pieces, scoped_summary};
use crate::report::graph::picture::Picture;
use crate::report::markup::{escaped, page};

/// A longer file is shown only around the lines that matter.
const MOST_LINES: usize = 400;
const CONTEXT: usize = 3;

fn sentence(text: &str) -> String {
    pieces(text)
        .into_iter()
        .map(|(piece, is_quoted)| if is_quoted { format!("<code>{}</code>", escaped(&piece)) } else { escaped(&piece) })
        .collect()
}

fn anchor(policy: usize, side: Version, file: FileId, line: usize) -> String {
    format!("p{policy}-{side}-{}-{line}", file.index())
}

impl Review {
    pub fn html(&self) -> String {
        let (verdict, overview) = (self.verdict, sentence(&self.overview()));
        let mut out = format!("<h1><span class=\"verdict {verdict}\">{verdict}</span> {overview}</h1>\n");
        for (index, policy) in self.policies.iter().enumerate() {
            _ = writeln!(out, "<h2>{}: {}</h2>", sentence(&policy.title(self.is_search)), policy.verdict());
            if let Some(note) = policy.diff.note {
                _ = writeln!(out, "<p>Note: {note}.</p>");
            }
            _ = writeln!(
                out,
                "<div class=\"columns\">\n<div>\n{}</div>\n<div class=\"sources\">\n{}</div>\n</div>",
                changes(index, policy),
                sources(index, policy)
            );
            if let Some(graph) = &policy.diff.graph {
                _ = writeln!(
                    out,
                    "<h3>Dependency graph</h3>\n<p>New edges are red and marked “new”.</p>\n<div class=\"graph\">{}</div>",
                    Picture::of(graph).svg()
                );
            }
        }
        page(&format!("polc: {verdict}"), include_str!("page.css"), &out)
    }
}

fn changes(index: usize, policy: &Compared) -> String {
    let mut out = String::new();
    let mut narrowings = String::new();
    for (direction, subjects, hidden) in policy.sections() {
        let out = if direction == Direction::Narrows { &mut narrowings } else { &mut out };
        _ = writeln!(out, "<h3>{}</h3>", heading(direction));
        for changes in subjects {
            _ = writeln!(out, "<section class=\"{direction}\">\n<h4>{}</h4>", sentence(&changes[0].subject));
            for one in changes {
                *out += &change(index, one);
            }
            *out += "</section>\n";
        }
        if hidden > 0 {
            _ = writeln!(out, "<p>And {hidden} more; <code>--format json</code> lists them all.</p>");
        }
    }
    if !policy.diff.findings.is_empty() {
        out += "<h3>New findings</h3>\n";
    }
    for finding in policy.diff.findings.iter().take(super::MOST_SHOWN) {
        _ = writeln!(
            out,
            "<section class=\"unproved\">\n<h4>{}</h4>\n<pre>{}</pre>\n</section>",
            escaped(&finding_heading(finding)),
            escaped(&finding.in_full())
        );
    }
    out + &narrowings
}

fn change(policy: usize, change: &DescribedChange) -> String {
    let link = |line: &Citation| {
        format!("<a href=\"#{}\">{}</a>", anchor(policy, line.side, line.file_id, line.line), escaped(&location(line)))
    };
    let evidence = Some(evidence(change).join("\n"))
        .filter(|lines| !lines.is_empty())
        .map(|lines| format!("<pre>{}</pre>\n", escaped(&lines)));
    let links: Vec<String> = change.rules.iter().map(link).collect();
    format!(
        "<p>{}</p>\n{}<p class=\"lines\">{}</p>\n",
        sentence(&scoped_summary(change)),
        evidence.unwrap_or_default(),
        links.join(" ")
    )
}

fn sources(index: usize, policy: &Compared) -> String {
    let mut files: BTreeMap<_, BTreeMap<usize, Direction>> = BTreeMap::new();
    let key = |side, file| (std::cmp::Reverse(side), file);
    let has_source = !policy.diff.sources[Version::New as usize].files.is_empty();
    if has_source && policy.names[1].is_some() {
        files.insert(key(Version::New, FileId::ROOT), BTreeMap::new());
    }
    for (line, direction) in
        policy.diff.changes.iter().flat_map(|change| change.rules.iter().map(|line| (line, change.direction)))
    {
        files.entry(key(line.side, line.file_id)).or_default().entry(line.line).or_insert(direction);
    }
    let mut out = String::new();
    for ((std::cmp::Reverse(side), id), marked) in files {
        let file = policy.diff.sources[side as usize].file(id);
        let is_whole = side == Version::New && file.text.lines().count() <= MOST_LINES;
        let near: BTreeSet<usize> =
            marked.keys().flat_map(|line| line.saturating_sub(CONTEXT)..=line + CONTEXT).collect();
        _ = writeln!(out, "<h4>{side} {}</h4>\n<table>", escaped(&text::visible(&file.name)));
        let mut last = 0;
        for (number, line) in (1..).zip(file.text.lines()).filter(|(number, _)| is_whole || near.contains(number)) {
            if std::mem::replace(&mut last, number) + 1 != number {
                out += "<tr><th>⋮<td>\n";
            }
            let class = marked.get(&number).map(|direction| format!(" class=\"{direction}\"")).unwrap_or_default();
            let shown = escaped(&text::visible(&text::shorten(&line.replace('\t', "    "), 400)));
            _ = writeln!(out, "<tr id=\"{}\"{class}><th>{number}<td>{shown}", anchor(index, side, id, number));
        }
        out += "</table>\n";
    }
    out
}
