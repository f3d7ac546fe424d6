//! Reads glob syntax into brace-free alternatives.

use std::fmt;
use std::sync::Arc;

use polc_syntax::limits;

use super::PatternError;
use super::{Step, Steps};
use crate::ranges::Ranges;

/// The characters of a pattern. Those that came from a param are marked, and never act as glob syntax.
#[derive(Clone, Debug, Default)]
pub struct PatternText(pub Vec<Character>);

#[derive(Clone, Copy, Debug)]
pub struct Character {
    pub value: char,
    pub is_literal: bool,
}

impl Character {
    pub(crate) fn is_syntax(self, c: char) -> bool {
        !self.is_literal && self.value == c
    }
}

/// In a computed glob, this noncharacter makes the next character literal text.
const ESCAPE: char = '\u{fdd0}';

/// A part of a computed glob that matches only this text, wherever in the glob it stands.
pub fn escape(text: &str) -> String {
    let escaped = |c: char| (c.is_ascii_punctuation() || c == ESCAPE).then_some(ESCAPE).into_iter().chain([c]);
    text.chars().flat_map(escaped).collect()
}

impl PatternText {
    /// A computed glob, in which text from outside the policy is escaped.
    pub fn escaped(glob: &str) -> Self {
        let (mut characters, mut rest) = (Vec::new(), glob.chars());
        while let Some(first) = rest.next() {
            let escaped = if first == ESCAPE { rest.next() } else { None };
            characters.push(Character { value: escaped.unwrap_or(first), is_literal: escaped.is_some() });
        }
        Self(characters)
    }

    pub fn new(glob: &str) -> Self {
        let mut text = Self::default();
        text.push(glob, false);
        text
    }

    pub fn literal(literal: &str) -> Self {
        let mut text = Self::default();
        text.push(literal, true);
        text
    }

    pub fn push(&mut self, text: &str, is_literal: bool) {
        self.0.reserve(text.len());
        self.0.extend(text.chars().map(|value| Character { value, is_literal }));
    }

    /// The part at these byte offsets of the displayed text.
    pub fn slice(&self, bytes: std::ops::Range<usize>) -> Self {
        let mut offset = 0;
        let inside = |c: &&Character| {
            offset += c.value.len_utf8();
            bytes.start < offset && offset <= bytes.end
        };
        let mut part = Vec::with_capacity(self.0.len());
        part.extend(self.0.iter().filter(inside));
        Self(part)
    }
}

impl fmt::Display for PatternText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.iter().map(|c| c.value).collect::<String>())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Char(char),
    Class(Arc<Ranges>),
    Star,
    DoubleStar,
}

/// The text of tokens that are all plain characters.
pub fn literal(tokens: &[Token]) -> Option<String> {
    let mut text = String::with_capacity(tokens.len());
    for token in tokens {
        let Token::Char(c) = token else { return None };
        text.push(*c);
    }
    Some(text)
}

pub fn split(tokens: &[Token], separator: char) -> impl Iterator<Item = &[Token]> {
    tokens.split(move |token| *token == Token::Char(separator))
}

pub(crate) fn has_inner_double_star(part: &[Token]) -> bool {
    part.len() > 1 && part.contains(&Token::DoubleStar)
}

pub fn steps(tokens: &[Token], separator: Option<char>) -> Steps {
    let step = |token: &Token| match token {
        Token::Char(c) => Step::Char(*c),
        Token::Class(class) => Step::Class(class.clone()),
        Token::Star => Step::Run(separator),
        Token::DoubleStar => Step::Run(None),
    };
    Steps::listed(tokens.iter().map(step).collect())
}

/// One part with the separator that leads it, or any number of them for `**`.
pub(crate) fn part_steps(part: &[Token], separator: char) -> Steps {
    match part {
        [Token::DoubleStar] => Steps::parts(separator),
        _ => Steps::of(Step::Char(separator)).then(steps(part, Some(separator))),
    }
}

/// Every brace-free glob that the text stands for.
pub fn expand(text: &PatternText, separator: Option<char>) -> Result<Vec<Vec<Token>>, PatternError> {
    if text.0.len() > limits::PATTERN_CHARACTERS {
        return Err(PatternError::TooLong);
    }
    let mut reader = Reader { rest: &text.0, separator };
    let alternatives = reader.sequence(0)?;
    if reader.rest.is_empty() { Ok(alternatives) } else { Err(PatternError::UnopenedBrace) }
}

struct Reader<'a> {
    rest: &'a [Character],
    separator: Option<char>,
}

impl Reader<'_> {
    fn eat(&mut self, syntax: char) -> bool {
        self.rest.first().is_some_and(|c| c.is_syntax(syntax)) && self.rest.split_off_first().is_some()
    }

    fn sequence(&mut self, depth: usize) -> Result<Vec<Vec<Token>>, PatternError> {
        let mut alternatives = vec![Vec::with_capacity(if depth == 0 { self.rest.len() } else { 0 })];
        while let Some(&c) = self.rest.first().filter(|c| !(c.is_syntax('}') || depth > 0 && c.is_syntax(','))) {
            self.rest = &self.rest[1..];
            let token = match c.value {
                value if c.is_literal => Token::Char(value),
                '{' => {
                    let endings = self.braces(depth + 1)?;
                    within_limit(alternatives.len() * endings.len())?;
                    let extend =
                        |start: &Vec<Token>| endings.iter().map(|end| [&start[..], end].concat()).collect::<Vec<_>>();
                    alternatives = alternatives.iter().flat_map(extend).collect();
                    continue;
                }
                '*' if !self.eat('*') => Token::Star,
                '*' if !self.eat('*') => Token::DoubleStar,
                '*' => return Err(PatternError::TripleStar),
                '?' => self.class_of(&Ranges::all())?,
                '[' => self.class()?,
                value => Token::Char(value),
            };
            for tokens in alternatives.iter_mut() {
                tokens.push(token.clone());
            }
        }
        Ok(alternatives)
    }

    fn braces(&mut self, depth: usize) -> Result<Vec<Vec<Token>>, PatternError> {
        if depth > limits::NESTING {
            return Err(PatternError::TooDeep);
        }
        let mut alternatives = self.sequence(depth)?;
        let mut has_comma = false;
        while self.eat(',') {
            has_comma = true;
            alternatives.extend(self.sequence(depth)?);
            within_limit(alternatives.len())?;
        }
        match (self.eat('}'), has_comma) {
            (true, true) => Ok(alternatives),
            (true, false) => Err(PatternError::BracesWithoutComma),
            (false, _) => Err(PatternError::UnclosedBrace),
        }
    }

    fn class(&mut self) -> Result<Token, PatternError> {
        let is_negated = self.eat('!');
        if !is_negated && matches!(self.rest, [caret, next, ..] if caret.is_syntax('^') && !next.is_syntax(']')) {
            return Err(PatternError::CaretInClass);
        }
        // A `]` in first place is a member.
        let length = 1 + self.rest.iter().skip(1).position(|c| c.is_syntax(']')).ok_or(PatternError::UnclosedClass)?;
        let mut members = &self.rest[..length];
        self.rest = &self.rest[length + 1..];
        if let ([only], false) = (members, is_negated) {
            return Ok(Token::Char(only.value));
        }
        let mut ranges = Vec::new();
        while let [first, rest @ ..] = members {
            let last;
            (last, members) = match rest {
                [dash, last, rest @ ..] if dash.is_syntax('-') => (last, rest),
                _ => (first, rest),
            };
            if last.value < first.value {
                return Err(PatternError::BackwardsRange(first.value, last.value));
            }
            ranges.push((u128::from(first.value), u128::from(last.value)));
        }
        let class = Ranges::from_iter(ranges);
        self.class_of(&if is_negated { class.complement() } else { class })
    }

    fn class_of(&self, characters: &Ranges) -> Result<Token, PatternError> {
        let class = characters.without(&self.separator.map(|c| Ranges::one(c.into())).unwrap_or_default());
        if class.is_empty() { Err(PatternError::EmptyClass) } else { Ok(Token::Class(Arc::new(class))) }
    }
}

fn within_limit(alternatives: usize) -> Result<(), PatternError> {
    if alternatives > limits::ALTERNATIVES {
        return Err(PatternError::TooManyAlternatives);
    }
    Ok(())
}
