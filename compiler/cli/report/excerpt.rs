//! The lines of a file that a diagnostic points at, made safe to print and short enough to read.

use std::collections::BTreeSet;
use std::ops::Range;

use miette::{MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents};
use polc_formats::secrets::Redaction;
use polc_runtime::audit::Redactor;
use polc_syntax::source::{Sources, Span};
use polc_syntax::text;

/// How many lines of one span are shown.
const MAX_LINES: usize = 4;
/// How many bytes of a long line are shown on each side of a span's ends.
const CONTEXT_BYTES: usize = 90;

#[derive(Debug)]
pub struct Excerpt {
    name: String,
    text: String,
    /// Where each line starts in `text`, and its number in the file.
    lines: Vec<(usize, usize)>,
    /// Each span within `text`, and its column in the file.
    pub spans: Vec<(Range<usize>, usize)>,
}

impl Excerpt {
    /// The spans are in one file, and there is at least one.
    pub fn new(sources: &Sources, spans: &[Span], redaction: &Redaction) -> Self {
        let file = sources.file(spans[0].file);
        let line_of = |offset| sources.line(Span::new(spans[0].file, offset..offset));
        let clipped = |span: &Span| {
            let Range { start, end } = span.range();
            let last = line_of(end.saturating_sub(1).max(start)).min(line_of(start) + MAX_LINES - 1);
            start.min(file.text.len())..end.min(file.line_range(last).end).max(start).min(file.text.len())
        };
        let ranges: Vec<Range<usize>> = spans.iter().map(clipped).collect();
        let numbers: BTreeSet<usize> =
            ranges.iter().flat_map(|range| line_of(range.start)..=line_of(range.end)).collect();
        let ends: Vec<usize> = ranges.iter().flat_map(|range| [range.start, range.end]).collect();

        let mut excerpt =
            Self { name: text::visible(&file.name), text: String::new(), lines: Vec::new(), spans: Vec::new() };
        let mut moved = vec![0; ends.len()];
        for number in numbers {
            let line = file.line_range(number);
            excerpt.lines.push((excerpt.text.len(), number));
            let on_line = |secret: &&Range<usize>| secret.start < line.end && line.start < secret.end;
            let secrets: Vec<_> = redaction.secrets(spans[0].file).iter().filter(on_line).collect();
            let is_near =
                |at: usize| line.len() <= 2 * CONTEXT_BYTES || ends.iter().any(|end| end.abs_diff(at) < CONTEXT_BYTES);
            for (at, c) in
                file.text[line.clone()].char_indices().map(|(at, c)| (line.start + at, c)).chain([(line.end, '\n')])
            {
                for (moved, end) in moved.iter_mut().zip(&ends) {
                    if *end >= at {
                        *moved = excerpt.text.len();
                    }
                }
                match c {
                    '\n' => excerpt.text.push(c),
                    _ if !is_near(at) => excerpt.push_once("…"),
                    _ if secrets.iter().any(|secret| secret.contains(&at)) => excerpt.push_once(Redactor::MARK),
                    '\t' => excerpt.text.push(c),
                    _ => excerpt.text.push_str(&text::visible(c.encode_utf8(&mut [0; 4]))),
                }
            }
        }
        excerpt.spans =
            moved.chunks(2).zip(spans).map(|(ends, span)| (ends[0]..ends[1], sources.column(*span))).collect();
        excerpt
    }

    /// Appends a mark that stands for a run of characters, unless the text ends in that mark already.
    fn push_once(&mut self, mark: &str) {
        if !self.text.ends_with(mark) {
            self.text.push_str(mark);
        }
    }
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        _before: usize,
        _after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let line_index = |offset| self.lines.partition_point(|(start, _)| *start <= offset) - 1;
        let (first, last) = (line_index(span.offset()), line_index(span.offset() + span.len().saturating_sub(1)));
        let shown = self.lines[first].0..self.lines.get(last + 1).map_or(self.text.len(), |(start, _)| *start);
        let column = self.spans.iter().find(|(range, _)| range.start == span.offset()).map_or(1, |(_, column)| *column);
        let (name, data) = (self.name.clone(), self.text[shown.clone()].as_bytes());
        Ok(Box::new(MietteSpanContents::new_named(
            name,
            data,
            shown.into(),
            self.lines[first].1 - 1,
            column - 1,
            last - first,
        )))
    }
}
