//! Finds the lines of the user's files that a change comes from, by a line diff of the two versions.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use polc_analysis::diff::{Category, Version};
use polc_report::diff::sentence::pieces;
use polc_report::diff::{Citation, DescribedChange};
use polc_syntax::source::{FileId, Sources};
use polc_syntax::text;
use serde::Serialize;
use similar::{Algorithm, DiffOp, DiffTag};

/// After this long the line diff settles for a result that is not the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);
/// A change that comes from a larger edit quotes this many of its lines.
const MOST_LINES: usize = 3;
/// The enclosing blocks of a line are searched for an edit up to this distance, in lines.
const FARTHEST: usize = 2_000;
/// A longer line is cut, but only where it is the same in both versions.
const WIDTH: usize = 160;
const CONTEXT: usize = 40;
const LONGEST_LINE: usize = 4_000;

/// A line of a file as its author wrote it.
#[derive(Clone, Serialize, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QuotedLine {
    pub side: Version,
    pub file: String,
    pub line: usize,
    /// Whether the other version lacks the line.
    pub changed: bool,
    pub text: String,
    #[serde(skip)]
    pub file_id: FileId,
}

/// Two versions of a file. A version that does not exist has no lines.
pub struct FileDiff<'s> {
    pub ids: [Option<FileId>; 2],
    pub name: [&'s str; 2],
    pub lines: [Vec<&'s str>; 2],
    pub operations: Vec<DiffOp>,
}

/// The line diffs of the files of a policy's two versions, each made when it is first needed.
pub struct LineDiffs<'s> {
    sources: &'s [Sources; 2],
    files: BTreeMap<[Option<FileId>; 2], FileDiff<'s>>,
}

/// A line's text without what a reformatting or a new neighbour changes.
fn content(line: &str) -> &str {
    line.trim().trim_end_matches(',')
}

/// A list item may stand at its key's indentation in YAML, and the keys of a table stand at its header's in TOML.
fn depth(line: &str) -> usize {
    let text = line.trim_start();
    2 * (line.len() - text.len()) + usize::from(text.starts_with("- ")) + usize::from(!line.starts_with('['))
}

fn says_something(line: &str) -> bool {
    line.contains(char::is_alphanumeric) && !["#", "//"].iter().any(|comment| line.trim_start().starts_with(comment))
}

fn range(operation: &DiffOp, side: Version) -> Range<usize> {
    if side == Version::Old { operation.old_range() } else { operation.new_range() }
}

fn opposite(side: Version) -> Version {
    if side == Version::Old { Version::New } else { Version::Old }
}

impl<'s> LineDiffs<'s> {
    pub fn new(sources: &'s [Sources; 2]) -> Self {
        Self { sources, files: BTreeMap::new() }
    }

    /// The diffs that have been needed so far, with the root file's first.
    pub fn files(&self) -> impl Iterator<Item = &FileDiff<'s>> {
        let (roots, others): (Vec<_>, Vec<_>) =
            self.files.values().partition(|it| it.ids.contains(&Some(FileId::ROOT)));
        roots.into_iter().chain(others)
    }

    pub fn file(&mut self, side: Version, id: FileId) -> &FileDiff<'s> {
        let (own, other) = (&self.sources[side as usize], &self.sources[opposite(side) as usize]);
        let is_counterpart = |other_id: &FileId| match id == FileId::ROOT || *other_id == FileId::ROOT {
            true => id == *other_id,
            false => other.portable_name(*other_id) == own.portable_name(id),
        };
        let mut ids = [other.ids().find(is_counterpart); 2];
        ids[side as usize] = Some(id);
        let sources = self.sources;
        self.files.entry(ids).or_insert_with(|| {
            let files = [0, 1].map(|side| ids[side].map(|id| sources[side].file(id)));
            let lines = files.map(|file| file.map_or_else(Vec::new, |file| file.text.lines().collect::<Vec<_>>()));
            let [old, new] = lines.each_ref().map(|lines| lines.iter().map(|line| content(line)).collect::<Vec<_>>());
            let operations = similar::capture_diff_slices_deadline(
                Algorithm::Patience,
                &old,
                &new,
                Some(Instant::now() + DIFF_TIME),
            );
            FileDiff { ids, name: files.map(|file| file.map_or("", |file| &*file.name)), lines, operations }
        })
    }

    /// The edited lines that are the cause of a change. If none can be told, the line of the statement that decides.
    pub fn cause_of(&mut self, change: &DescribedChange) -> Vec<QuotedLine> {
        let citations = change.rules.iter().filter(|citation| !self.sources[citation.side as usize].files.is_empty());
        let mut citations: Vec<&Citation> = citations.collect();
        citations.dedup_by_key(|citation| citation.side);
        let mut found = Vec::new();
        for Citation { side, file_id, line, last_line, .. } in &citations {
            let file = self.file(*side, *file_id);
            if change.kind == Category::Entry {
                // The other version of an entry is cited too, wherever it stands.
                let other =
                    citations.iter().find(|it| it.side != *side && Some(it.file_id) == file.ids[it.side as usize]);
                let theirs = other.and_then(|it| file.lines[it.side as usize].get(it.line - 1));
                let own = file.lines[*side as usize].get(line - 1).filter(|_| file.is_edited(*side, line - 1));
                found.extend(
                    own.and_then(|own| {
                        file.quote(*side, line - 1, &differing(own.trim(), theirs.unwrap_or(&"").trim()))
                    }),
                );
                continue;
            }
            let edited = (line - 1..*last_line).filter(|index| file.is_edited(*side, *index));
            found.extend(edited.take(MOST_LINES).flat_map(|index| file.quote_edit(*side, index)));
        }
        for citation in &citations {
            if found.is_empty() {
                let file = self.file(citation.side, citation.file_id);
                let edits = file.edits_around(citation.side, citation.line - 1, change);
                found.extend(edits.into_iter().flat_map(|(side, index)| file.quote_edit(side, index)));
            }
        }
        if let Some(Citation { side, file_id, line, .. }) = citations.first().filter(|_| found.is_empty()) {
            let file = self.file(*side, *file_id);
            let text = file.lines[*side as usize].get(line - 1).filter(|text| says_something(text));
            found.extend(text.and_then(|text| file.quote(*side, line - 1, text.trim())));
        }
        found.sort();
        found.dedup_by(|one, other| (one.side, one.file_id, one.line) == (other.side, other.file_id, other.line));
        found
    }
}

impl FileDiff<'_> {
    fn operation(&self, side: Version, index: usize) -> Option<&DiffOp> {
        self.operations.get(self.operations.partition_point(|operation| range(operation, side).end <= index))
    }

    fn is_edited(&self, side: Version, index: usize) -> bool {
        self.operation(side, index).is_some_and(|operation| operation.tag() != DiffTag::Equal)
            && self.lines[side as usize].get(index).is_some_and(|line| says_something(line))
    }

    fn quote(&self, side: Version, index: usize, text: &str) -> Option<QuotedLine> {
        Some(QuotedLine {
            file: self.name[side as usize].to_owned(),
            side,
            line: index + 1,
            changed: self.is_edited(side, index),
            text: match text.chars().count().checked_sub(LONGEST_LINE + 1) {
                Some(hidden) => {
                    format!("{} [{} MORE CHARACTERS: read the file]", text::shorten(text, LONGEST_LINE), hidden + 1)
                }
                None => text.to_owned(),
            },
            file_id: self.ids[side as usize]?,
        })
    }

    /// An edited line, and the line that it replaces or that replaces it.
    fn quote_edit(&self, side: Version, index: usize) -> Vec<QuotedLine> {
        let (other, text) = (opposite(side), self.lines[side as usize][index].trim());
        let counterpart = self.operation(side, index).and_then(|operation| {
            let (own, theirs) = (range(operation, side), range(operation, other));
            let at = (own.len() == theirs.len()).then(|| theirs.start + index - own.start)?;
            let their_text = self.lines[other as usize][at].trim();
            let has_same_key =
                |sign| text.split_once(sign).zip(their_text.split_once(sign)).is_some_and(|(a, b)| a.0 == b.0);
            (has_same_key(": ")
                || has_same_key(" = ")
                || own.len() == 1 && common(text.chars(), their_text.chars()) > 8)
                .then_some((at, their_text))
        });
        match counterpart {
            Some((at, their_text)) => {
                let lines = [
                    self.quote(side, index, &differing(text, their_text)),
                    self.quote(other, at, &differing(their_text, text)),
                ];
                lines.into_iter().flatten().collect()
            }
            None => self.quote(side, index, text).into_iter().collect(),
        }
    }

    /// The blocks around a line, going by indentation, with the innermost first. The last is the whole file.
    fn blocks(&self, side: Version, index: usize) -> Vec<Range<usize>> {
        let lines = &self.lines[side as usize];
        let reach = index.saturating_sub(FARTHEST)..lines.len().min(index + FARTHEST);
        let is_shallower = |at: &usize, limit: usize| says_something(lines[*at]) && depth(lines[*at]) < limit;
        let mut blocks = Vec::new();
        let (mut start, mut end) = (index, index + 1);
        while let Some(line) = lines.get(start) {
            end = (end..reach.end).find(|at| is_shallower(at, depth(line) + 1)).unwrap_or(reach.end);
            blocks.push(start..end);
            let Some(parent) = (reach.start..start).rfind(|at| is_shallower(at, depth(line))) else { break };
            start = parent;
        }
        blocks.push(reach);
        blocks
    }

    /// The edited lines of both versions that lie within a block of one.
    fn edits_in(&self, side: Version, block: &Range<usize>) -> Vec<(Version, usize)> {
        let first = self.operations.partition_point(|operation| range(operation, side).end < block.start);
        let operations =
            self.operations[first..].iter().take_while(|operation| range(operation, side).start <= block.end);
        let mut edits = Vec::new();
        for operation in operations.filter(|operation| operation.tag() != DiffTag::Equal) {
            let (own, theirs) = (range(operation, side), range(operation, opposite(side)));
            let overlap = own.start.max(block.start)..own.end.min(block.end);
            // What is inserted at a block's end belongs to the block if it is indented further than the block's first line.
            let is_nested = |at: usize| {
                depth(self.lines[opposite(side) as usize][at]) > depth(self.lines[side as usize][block.start])
            };
            let is_within = !overlap.is_empty()
                || own.is_empty() && own.start > block.start && (own.start < block.end || is_nested(theirs.start));
            edits.extend(overlap.map(|at| (side, at)));
            edits.extend(theirs.filter(|_| is_within).take(FARTHEST).map(|at| (opposite(side), at)));
        }
        edits.retain(|(side, at)| self.is_edited(*side, *at));
        edits
    }

    /// For a statement whose own line is unchanged, the nearest edits that name what the change is about, or else the few
    /// that are nearest.
    fn edits_around(&self, side: Version, index: usize, change: &DescribedChange) -> Vec<(Version, usize)> {
        let mut blocks = self.blocks(side, index);
        if self.lines[side as usize].is_empty() {
            return Vec::new();
        }
        // An entry is compared as a whole, so its edit lies within it.
        if matches!(change.kind, Category::Entry | Category::Unmodelled) {
            blocks.truncate(3);
        }
        let quoted = pieces(&change.summary).into_iter().filter(|(_, is_quoted)| *is_quoted);
        let names: Vec<String> = quoted.map(|(name, _)| name.trim_end_matches(['…', '*', ' ']).to_owned()).collect();
        let edits: Vec<_> = blocks.iter().map(|block| self.edits_in(side, block)).collect();
        let is_named = |(side, at): &(Version, usize)| {
            names.iter().any(|name| name.len() > 3 && self.lines[*side as usize][*at].contains(name))
        };
        let named = edits.iter().map(|edits| edits.iter().copied().filter(is_named).collect::<Vec<_>>());
        // Among many edits all over the file, the first few say nothing about this statement.
        let is_telling = |(level, edits): &(usize, &Vec<_>)| {
            edits.len() <= 2 * MOST_LINES || (1..blocks.len().saturating_sub(2)).contains(level)
        };
        let nearest =
            edits.iter().enumerate().find(|(_, edits)| !edits.is_empty()).filter(is_telling).map(|(_, edits)| edits);
        let mut found = named.into_iter().find(|named| !named.is_empty()).or(nearest.cloned()).unwrap_or_default();
        let mut counts: HashMap<Version, usize> = HashMap::new();
        found.retain(|(side, _)| *counts.entry(*side).and_modify(|count| *count += 1).or_insert(1) <= MOST_LINES);
        found
    }
}

fn common(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

/// A line that is cut to the part in which it differs from another, with some context, if it is long.
fn differing(line: &str, other: &str) -> String {
    let length = line.chars().count();
    if length <= WIDTH {
        return line.to_owned();
    }
    let start = common(line.chars(), other.chars());
    let end = common(line.chars().rev(), other.chars().rev()).min(length.min(other.chars().count()) - start);
    let (skipped, dropped) = (start.saturating_sub(CONTEXT), end.saturating_sub(CONTEXT));
    let kept: String = line.chars().skip(skipped).take(length - skipped - dropped).collect();
    let ellipsis = |count: usize| if count > 0 { "…" } else { "" };
    format!("{}{kept}{}", ellipsis(skipped), ellipsis(dropped))
}
