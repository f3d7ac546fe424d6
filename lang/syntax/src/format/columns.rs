//! Keeps the columns that an author has lined up within a paragraph: of verbs, and of trailing comments.

use std::collections::HashMap;

const TAB_STOP: usize = 8;
const LEAST_GAP: usize = 2;

#[derive(Default)]
pub struct Line<'t> {
    pub indent: usize,
    /// The line's tokens, or a comment that has the line to itself.
    pub code: String,
    pub verb: Option<Verb>,
    pub comment: Option<Comment<'t>>,
}

#[derive(Clone, Copy)]
pub struct Verb {
    /// Where the column starts in the line's code.
    pub at: usize,
    /// The spaces that stood before the column, beyond one.
    pub padding: usize,
}

/// A trailing comment, with where it stood and how far that was from the code.
#[derive(Clone, Copy)]
pub(crate) struct Comment<'t> {
    pub text: &'t str,
    pub column: usize,
    pub gap: usize,
}

impl Line<'_> {
    pub fn is_blank(&self) -> bool {
        self.code.is_empty() && self.comment.is_none()
    }

    fn width(&self) -> usize {
        self.indent + width(&self.code)
    }

    fn verb_column(&self) -> Option<usize> {
        self.verb.map(|verb| width(&self.code[..verb.at]) + verb.padding)
    }
}

pub fn width(text: &str) -> usize {
    text.chars().fold(0, |column, c| if c == '\t' { (column / TAB_STOP + 1) * TAB_STOP } else { column + 1 })
}

pub fn join(mut lines: Vec<Line>) -> String {
    for paragraph in lines.split_mut(Line::is_blank) {
        align_verbs(paragraph);
        align_comments(paragraph);
    }
    let mut text = String::new();
    for line in lines {
        text.extend(std::iter::repeat_n(' ', line.indent));
        text.push_str(&line.code);
        if let Some(comment) = line.comment {
            text.extend(std::iter::repeat_n(' ', comment.gap));
            text.push_str(comment.text);
        }
        text.push('\n');
    }
    text
}

fn align_verbs(paragraph: &mut [Line]) {
    let mut verbs: HashMap<usize, usize> = HashMap::new();
    for column in paragraph.iter().filter_map(Line::verb_column) {
        *verbs.entry(column).or_default() += 1;
    }
    for line in paragraph {
        if let Some(verb) = line.verb.filter(|_| line.verb_column().is_some_and(|column| verbs[&column] > 1)) {
            line.code.insert_str(verb.at, &" ".repeat(verb.padding));
        }
    }
}

fn align_comments(paragraph: &mut [Line]) {
    // For each column, how many comments stood in it, and where they all fit now.
    let mut columns: HashMap<usize, (usize, usize)> = HashMap::new();
    for line in paragraph.iter() {
        let Some(comment) = line.comment else { continue };
        let (count, column) = columns.entry(comment.column).or_insert((0, comment.column));
        (*count, *column) = (*count + 1, (line.width() + LEAST_GAP).max(*column));
    }
    for line in paragraph {
        let width = line.width();
        let Some(comment) = &mut line.comment else { continue };
        let (count, column) = columns[&comment.column];
        comment.gap = if count > 1 { column - width } else { comment.gap.max(LEAST_GAP) };
    }
}
