//! The words of a command, as far as they can be known before the shell runs it.

use std::sync::Arc;

use crate::pattern::command::{self, SEPARATOR};
use crate::pattern::{Language, Step, Steps};
use crate::ranges::Ranges;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Piece {
    Bare(char),
    Quoted(char),
    /// Any text, within this word.
    Text,
    /// Any text, which may end this word and add others.
    Words,
    /// Digits, perhaps with a minus sign.
    Integer,
    /// Digits, minus signs and blanks, or nothing.
    Digits,
    /// Follows `Digits` that the shell may split into any number of words.
    Split,
}

impl Piece {
    pub fn character(self) -> Option<char> {
        if let Self::Bare(c) | Self::Quoted(c) = self { Some(c) } else { None }
    }
}

/// Whether arithmetic would find only numbers in this text.
pub fn is_numeric(pieces: &[Piece]) -> bool {
    pieces.iter().all(|piece| matches!(piece, Piece::Quoted('0'..='9' | '-') | Piece::Integer | Piece::Digits))
}

/// Where an expansion stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    /// Outside quotes, where its value is split.
    Word,
    Assignment,
    Quotes,
    /// In a here-document or in arithmetic, where quotes are ordinary characters.
    Document,
}

/// The characters of [`Piece::Digits`].
const NUMERIC: &str = "0123456789- \t\n";

#[derive(Clone, Debug, PartialEq)]
pub enum Word {
    Literal(String),
    /// What stands before and after the part that the shell computes.
    Computed {
        start: String,
        end: String,
        count: Count,
        /// Whether the word is a number, such as `$?`, and nothing else.
        is_number: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Count {
    One,
    /// A glob or braces: words that each have this start and end.
    Alike,
    /// Only the first word has this start.
    Any,
}

impl Word {
    pub(crate) const ANYTHING: Self =
        Self::Computed { start: String::new(), end: String::new(), count: Count::Any, is_number: false };

    pub fn new(pieces: &[Piece]) -> Self {
        let after =
            |from: usize, c| pieces[from..].iter().rposition(|piece| *piece == Piece::Bare(c)).map(|at| from + at);
        let first = |c| pieces.iter().position(|piece| *piece == Piece::Bare(c));
        let has_alternatives = |inner: &[Piece]| {
            inner.contains(&Piece::Bare(',')) || inner.windows(2).any(|pair| pair == [Piece::Bare('.'); 2])
        };
        let pair = |open, close| first(open).and_then(|start| Some((start, after(start, close)?)));
        let single = |(at, piece): (usize, &Piece)| matches!(piece, Piece::Bare('*' | '?')).then_some((at, at));
        // Extended globs, such as `@(a|b)`, start one character before their parenthesis.
        let extended = pair('(', ')').map(|(start, end)| (start.saturating_sub(1), end));
        let braces = pair('{', '}').filter(|(start, end)| has_alternatives(&pieces[*start..*end]));
        let globs: Vec<(usize, usize)> =
            pieces.iter().enumerate().filter_map(single).chain(pair('[', ']')).chain(extended).chain(braces).collect();

        let expansions = (0..pieces.len()).filter(|at| pieces[*at].character().is_none());
        let computed: Vec<usize> = globs.iter().flat_map(|(start, end)| [*start, *end]).chain(expansions).collect();
        let text = |pieces: &[Piece]| pieces.iter().filter_map(|piece| piece.character()).collect();
        let Some((first, last)) = computed.iter().min().zip(computed.iter().max()) else {
            return Self::Literal(text(pieces));
        };
        let count = match (pieces.contains(&Piece::Words) || pieces.contains(&Piece::Split), globs.is_empty()) {
            (true, _) => Count::Any,
            (_, false) => Count::Alike,
            (_, true) => Count::One,
        };
        let is_number = matches!(pieces, [Piece::Integer | Piece::Digits] | [Piece::Digits, Piece::Split]);
        Self::Computed { start: text(&pieces[..*first]), end: text(&pieces[last + 1..]), count, is_number }
    }

    pub fn literal(&self) -> Option<&str> {
        if let Self::Literal(text) = self { Some(text) } else { None }
    }

    pub fn is_single(&self) -> bool {
        !matches!(self, Self::Computed { count: Count::Alike | Count::Any, .. })
    }

    /// The name of the program that the word would start.
    pub fn program(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => text.rsplit('/').next(),
            Self::Computed { end, count: Count::One, .. } => end.rsplit_once('/').map(|(_, name)| name),
            Self::Computed { .. } => None,
        }
    }

    /// The prefix that the word has in every expansion.
    pub fn start(&self) -> &str {
        let (Self::Literal(start) | Self::Computed { start, .. }) = self;
        start
    }

    pub fn may_be(&self, text: &str) -> bool {
        match self {
            Self::Literal(literal) => literal == text,
            Self::Computed { is_number: true, .. } => text.chars().all(|c| NUMERIC.contains(c)),
            Self::Computed { count: Count::Any, .. } => true,
            Self::Computed { start, end, .. } => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        }
    }

    fn steps(&self) -> Steps {
        let led = |text: &str| Steps::of(Step::Char(SEPARATOR)).then(Steps::text(text));
        let (start, end, count) = match self {
            Self::Literal(text) => return led(text),
            Self::Computed { is_number: true, count, .. } => {
                let characters = NUMERIC.chars().map(|c| Ranges::one(c.into())).collect::<Ranges>();
                let number = led("").then(Steps::of(Step::Class(Arc::new(characters))).repeated());
                return if *count == Count::One { number } else { number.repeated() };
            }
            Self::Computed { start, end, count, .. } => (start, end, count),
        };
        let one = || led(start).then(Steps::of(Step::Run(Some(SEPARATOR)))).then(Steps::text(end));
        match count {
            Count::One => one(),
            Count::Alike if start.is_empty() && end.is_empty() => one().repeated(),
            Count::Alike => one().then(one().repeated()),
            Count::Any if start.is_empty() => Steps::parts(SEPARATOR),
            Count::Any => led(start).then(Steps::of(Step::Run(None))),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Words(pub Vec<Word>);

impl Words {
    pub(crate) fn any_command() -> Self {
        Self(vec![Word::ANYTHING])
    }

    /// The text that command patterns are matched against, if nothing in it is computed.
    pub fn literal(&self) -> Option<String> {
        self.0.iter().map(|word| Some(format!("{SEPARATOR}{}", word.literal()?))).collect()
    }

    /// Whether its program, or a word after a wrapper, is known to be one of these.
    pub fn runs_one_of(&self, programs: &[&str]) -> bool {
        let mut words = self.0.iter().skip_while(|word| word.start().contains('=')).map(Word::program);
        let is_one = |program: Option<&str>| program.is_some_and(|name| programs.contains(&name));
        let first = words.next().flatten();
        is_one(first) || first.is_some_and(command::is_wrapper) && words.any(is_one)
    }

    /// For a command whose program, such as `'a=b/git'`, patterns would take for an assignment: the same with `./`.
    pub(super) fn with_program_as_path(&self) -> Option<Self> {
        let is_like_assignment = |word: &&Word| word.start().split('/').next().is_some_and(|first| first.contains('='));
        let mut program = self.0.first().filter(is_like_assignment)?.clone();
        let (Word::Literal(start) | Word::Computed { start, .. }) = &mut program;
        start.insert_str(0, "./");
        Some(Self([&[program], &self.0[1..]].concat()))
    }

    pub fn language(&self) -> Language {
        self.0.iter().map(Word::steps).collect::<Steps>().finish()
    }
}
