//! Collects the changes to one file, each with the lines that it cites. No secret is left in those.

use std::ops::Range;

use polc_analysis::diff::{Change, compare_entries};
use polc_core::policy::{Meaning, Unmodelled};
use polc_report::diff::{DescribedChange, describe};
use polc_syntax::source::{FileId, SourceFile, Sources, Span};
use polc_syntax::text::{self, quote};

use crate::review::reviewed::Diff;

/// In bytes, of a line that is quoted whole.
const LONGEST_LINE: usize = 300;

pub struct Citations {
    /// The old text and the new one. Ranges are in these.
    written: [Sources; 2],
    /// The same lines without their secrets.
    shown: [Sources; 2],
    changes: Vec<Change>,
    unproved: Vec<DescribedChange>,
}

pub fn sources(name: &str, text: String) -> Sources {
    Sources { files: vec![SourceFile::new(name.to_owned(), text)] }
}

impl Citations {
    pub fn new(names: [&str; 2], written: [&str; 2], [old, new]: [String; 2]) -> Self {
        let written = [0, 1].map(|side| sources(names[side], written[side].to_owned()));
        let shown = [sources(names[0], old), sources(names[1], new)];
        Self { written, shown, changes: Vec::new(), unproved: Vec::new() }
    }

    /// Adds the entries that only the old side has, and those that only the new one has.
    pub fn add_entries(&mut self, entries: [Vec<(Meaning, Range<usize>)>; 2]) {
        let [old, new] = [0, 1].map(|side| {
            let entry = |(meaning, range): &(Meaning, Range<usize>)| self.entry(side, Some(meaning.clone()), range);
            entries[side].iter().map(entry).collect::<Vec<_>>()
        });
        let changes = self.compared(&old, &new);
        self.changes.extend(changes);
    }

    /// Adds a change of unknown direction, which cites these bytes of each side.
    pub fn add_unproved(&mut self, summary: String, ranges: [Option<Range<usize>>; 2]) {
        let [old, new] = [0, 1].map(|side| Vec::from_iter(ranges[side].iter().map(|it| self.entry(side, None, it))));
        let mut change = DescribedChange::unproved(quote(&self.shown[1].file(FileId::ROOT).name), summary);
        let described = describe(&self.compared(&old, &new), self.shown.each_ref());
        change.rules.extend(described.into_iter().flat_map(|described| described.rules));
        self.unproved.push(change);
    }

    /// The line and the column of a byte of the new side, in words.
    pub fn position(&self, offset: usize) -> String {
        let (sources, span) = (&self.written[1], Span::new(FileId::ROOT, offset..offset));
        format!("line {}, column {}", sources.line(span), sources.column(span))
    }

    pub fn finish(self) -> Diff {
        let mut changes = describe(&self.changes, self.shown.each_ref());
        changes.extend(self.unproved);
        changes.sort_by_key(DescribedChange::rank);
        Diff { changes, findings: Vec::new(), note: None, sources: self.shown, graph: None }
    }

    /// The entries are known to differ, so each side's descriptions are made its own.
    fn entry(&self, side: usize, meaning: Option<Meaning>, range: &Range<usize>) -> Unmodelled {
        let what = format!("{side}{} {}", range.start, meaning.as_ref().map_or("", |meaning| meaning.action.as_str()));
        Unmodelled::new(self.span(side, range), what, meaning)
    }

    fn compared(&self, old: &[Unmodelled], new: &[Unmodelled]) -> Vec<Change> {
        let mut changes = compare_entries(old, new);
        for statement in changes.iter_mut().flat_map(|change| &mut change.statements) {
            let sources = &self.shown[statement.version as usize];
            let file = sources.file(FileId::ROOT);
            let line = file.line_range(sources.line(statement.span));
            // A file without line breaks is quoted by its values.
            let quoted = if line.len() > LONGEST_LINE { statement.span.range() } else { line };
            statement.text = text::visible(file.text[quoted].trim());
        }
        changes
    }

    /// Where these bytes are once secrets are gone: on the same line, or the whole of that line.
    fn span(&self, side: usize, range: &Range<usize>) -> Span {
        let (written, shown) = (self.written[side].file(FileId::ROOT), self.shown[side].file(FileId::ROOT));
        let number = self.written[side].line(Span::new(FileId::ROOT, range.start..range.start));
        let line = shown.line_range(number);
        let spelling = written.text.get(range.clone()).and_then(|text| text.lines().next()).filter(|it| !it.is_empty());
        let found = spelling.and_then(|it| {
            let unmoved = Some(line.start + range.start - written.line_range(number).start);
            let unmoved =
                unmoved.filter(|start| shown.text.get(*start..line.end).is_some_and(|rest| rest.starts_with(it)));
            let start = unmoved.or_else(|| Some(line.start + shown.text[line.clone()].find(it)?))?;
            Some(start..start + it.len())
        });
        Span::new(FileId::ROOT, found.unwrap_or(line))
    }
}
