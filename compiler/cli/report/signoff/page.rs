//! A page as blocks. polc's own words and a user's text are kept apart, so that no format can mistake one for the other.

use polc_syntax::text;

pub struct Page {
    pub(super) policy: String,
    pub(super) blocks: Vec<Block>,
}

pub enum Block {
    Heading(usize, Line),
    Paragraph(Line),
    Notice(Line),
    /// Each item with lines to show verbatim beneath it.
    List(Vec<(Line, Vec<String>)>),
    Table {
        head: Vec<String>,
        rows: Vec<Vec<Cell>>,
    },
    Graph {
        svg: String,
        mermaid: String,
    },
}

pub type Cell = Vec<Line>;

#[derive(Clone, Default)]
pub struct Line(pub Vec<Piece>);

/// No piece holds a line break or an invisible character.
#[derive(Clone)]
pub enum Piece {
    /// polc's own words.
    Words(String),
    Badge(Tone, String),
    /// A name, a pattern or a statement.
    Code(String),
    /// A file and a line.
    Location(String),
    /// Prose that a user wrote, or that may quote one.
    Prose(String),
}

polc_syntax::words! {
    pub enum Tone { Good = "good", Plain = "plain", Doubtful = "doubtful", Bad = "bad" }
}

impl Line {
    pub fn new(words: &str) -> Self {
        Self::default().words(words)
    }

    fn with(mut self, piece: impl FnOnce(String) -> Piece, text: &str) -> Self {
        self.0.push(piece(text::visible(text)));
        self
    }

    pub fn words(self, words: &str) -> Self {
        self.with(Piece::Words, words)
    }

    pub fn badge(self, tone: Tone, words: &str) -> Self {
        self.with(|words| Piece::Badge(tone, words), words)
    }

    pub fn code(self, text: &str) -> Self {
        self.with(Piece::Code, text)
    }

    pub fn location(self, location: &str) -> Self {
        self.with(Piece::Location, location)
    }

    pub fn prose(self, text: &str) -> Self {
        self.with(Piece::Prose, text)
    }

    pub fn then(mut self, rest: Line) -> Self {
        self.0.extend(rest.0);
        self
    }

    /// These words, if the line is empty.
    pub fn or(self, words: &str) -> Self {
        if self.0.is_empty() { Self::new(words) } else { self }
    }

    pub fn and_more(self, number: usize) -> Self {
        if number == 0 { self } else { self.words(&format!(" and {number} more")) }
    }

    pub fn joined(lines: impl IntoIterator<Item = Line>, separator: &str) -> Self {
        lines.into_iter().reduce(|all, next| all.words(separator).then(next)).unwrap_or_default()
    }

    pub fn codes(texts: &[String]) -> Self {
        Self::joined(texts.iter().map(|text| Self::default().code(text)), ", ")
    }
}

impl From<&str> for Line {
    fn from(words: &str) -> Self {
        Self::new(words)
    }
}

impl Page {
    pub(super) fn heading(&mut self, level: usize, line: impl Into<Line>) {
        self.blocks.push(Block::Heading(level, line.into()));
    }

    pub(super) fn paragraph(&mut self, line: impl Into<Line>) {
        self.blocks.push(Block::Paragraph(line.into()));
    }

    pub(super) fn list(&mut self, items: impl IntoIterator<Item = (Line, Vec<String>)>) {
        let visible = |(line, lines): (Line, Vec<String>)| (line, lines.iter().map(|it| text::visible(it)).collect());
        let items: Vec<_> = items.into_iter().map(visible).collect();
        if !items.is_empty() {
            self.blocks.push(Block::List(items));
        }
    }

    pub(super) fn table<'h>(
        &mut self,
        head: impl IntoIterator<Item = &'h str>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) {
        let (head, rows) = (head.into_iter().map(str::to_owned).collect(), Vec::from_iter(rows));
        if !rows.is_empty() {
            self.blocks.push(Block::Table { head, rows });
        }
    }

    pub(super) fn left_out(&mut self, number: usize, noun: &str) {
        if number > 0 {
            self.paragraph(Line::new(&format!("Left out: {}.", text::count(number, &format!("more {noun}")))));
        }
    }
}
