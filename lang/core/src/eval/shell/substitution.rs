//! Tilde, parameter and brace expansion, field splitting and quote removal, with the values that are known.
//!
//! Here `Piece::Text` is text that is not known, and `Piece::Words` is a blank at which a field ends.

use brush_parser::word::{TildeExpr, WordPiece, WordPieceWithSource};
use polc_syntax::limits;

use super::expansion::parse_word;
use super::invocations::{Expander, UNKNOWN};
use super::words::Piece;
use super::{ShellError, output};
use crate::pattern::path;

pub fn text_of(pieces: &[Piece]) -> String {
    let character = |piece: &Piece| match piece {
        Piece::Bare(c) | Piece::Quoted(c) => *c,
        Piece::Text | Piece::Integer | Piece::Digits | Piece::Split => UNKNOWN,
        Piece::Words => ' ',
    };
    pieces.iter().map(character).collect()
}

impl Expander<'_> {
    /// The arguments that a word becomes.
    pub fn fields(&mut self, written: &str) -> Result<Vec<String>, ShellError> {
        let pieces = self.substituted(written, false)?;
        let mut fields = Vec::new();
        for field in pieces.split(|piece| *piece == Piece::Words) {
            let mut pending = vec![field.to_vec()];
            while let Some(word) = pending.pop() {
                self.spend(1 + word.len() / 64)?;
                match expand_first_braces(&word) {
                    Some((range, alternatives)) => {
                        self.spend(alternatives.len() * (1 + word.len() / 64))?;
                        let spliced = |middle: &Vec<Piece>| [&word[..range.start], middle, &word[range.end..]].concat();
                        pending.extend(alternatives.iter().rev().map(spliced));
                    }
                    None => fields.extend(self.pathnames(&word)?),
                }
            }
        }
        Ok(fields)
    }

    /// A word that is neither split nor globbed, or a here-document.
    pub fn text(&mut self, written: &str, is_document: bool) -> Result<String, ShellError> {
        Ok(text_of(&self.substituted(written, is_document)?))
    }

    fn substituted(&mut self, written: &str, is_document: bool) -> Result<Vec<Piece>, ShellError> {
        let is_plain = is_document && !written.contains(['$', '`']);
        let parsed = (!is_plain).then(|| parse_word(written, is_document));
        let Some(parsed) = parsed.flatten() else { return Ok(written.chars().map(Piece::Quoted).collect()) };
        let mut pieces = Vec::new();
        self.substitute(written, &parsed, is_document, &mut pieces)?;
        Ok(pieces)
    }

    fn substitute(
        &mut self,
        written: &str,
        parsed: &[WordPieceWithSource],
        is_quoted: bool,
        out: &mut Vec<Piece>,
    ) -> Result<(), ShellError> {
        let plain = if is_quoted { Piece::Quoted } else { Piece::Bare };
        for WordPieceWithSource { piece, start_index, end_index } in parsed {
            let value = match piece {
                WordPiece::Text(text) => {
                    out.extend(text.chars().map(plain));
                    continue;
                }
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.substitute(written, inner, true, out)?;
                    continue;
                }
                WordPiece::SingleQuotedText(text) => Some(text.clone()),
                WordPiece::AnsiCQuotedText(text) => Some(unescape(text)),
                WordPiece::EscapeSequence(escape) => Some(escape.chars().skip(1).filter(|c| *c != '\n').collect()),
                WordPiece::TildeExpansion(TildeExpr::Home) => self.variable("HOME"),
                WordPiece::TildeExpansion(TildeExpr::WorkingDir) => self.variable("PWD"),
                WordPiece::TildeExpansion(TildeExpr::UserHome(user)) => {
                    path::parent(&self.anchors.home).map(|homes| path::child(homes, user))
                }
                WordPiece::ParameterExpansion(_) => self.parameter(written.get(*start_index..*end_index).unwrap_or("")),
                WordPiece::CommandSubstitution(line) | WordPiece::BackquotedCommandSubstitution(line) => {
                    let line = output::substituted_line(written.get(*start_index..*end_index).unwrap_or(""), line);
                    // A document of several words is prose.
                    let name = output::document_text(line).filter(|text| !text.contains(char::is_whitespace));
                    name.map(str::to_owned).or_else(|| self.variable("PWD").filter(|_| line.trim() == "pwd"))
                }
                WordPiece::TildeExpansion(_) | WordPiece::ArithmeticExpression(_) => None,
            };
            let value = value.unwrap_or_else(|| UNKNOWN.to_string());
            self.spend(value.len() / 64)?;
            let is_split = !is_quoted && matches!(piece, WordPiece::ParameterExpansion(_));
            out.extend(value.chars().map(|c| match c {
                UNKNOWN => Piece::Text,
                ' ' | '\t' | '\n' if is_split => Piece::Words,
                _ if is_split => Piece::Bare(c),
                _ => Piece::Quoted(c),
            }));
        }
        Ok(())
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let known = self.known.iter().find(|(other, _)| other == name).map(|(_, value)| value);
        known.or(self.variables.get(name)).cloned().or_else(|| match name {
            "HOME" => Some(self.anchors.home.clone()),
            "PWD" => Some(self.directory.clone()),
            _ => self.environment.variable(name),
        })
    }

    /// The value of `$NAME`, `${NAME}`, `${NAME:-DEFAULT}` or `${NAME:?}`.
    fn parameter(&self, source: &str) -> Option<String> {
        let inner = source.strip_prefix("${").map_or(source.get(1..), |rest| rest.strip_suffix('}'))?;
        let (name, rest) =
            inner.split_at(inner.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(inner.len()));
        let operation = rest.strip_prefix(':').unwrap_or(rest);
        if operation.is_empty() || operation.starts_with('?') || rest == "%/" {
            return self.variable(name);
        }
        let default = operation.strip_prefix(['-', '='])?.replace(['"', '\''], "");
        let value = self.variable(name).filter(|value| !value.is_empty());
        Some(value.unwrap_or_else(|| default.replace("$HOME", &self.anchors.home)))
    }
}

/// The text of `$'…'`.
fn unescape(text: &str) -> String {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, escape)) = rest.split_once('\\') {
        out.push_str(before);
        let Some(letter) = escape.chars().next() else { return out };
        let (radix, start, most) = match letter {
            'x' => (16, 1, 2),
            'u' => (16, 1, 4),
            'U' => (16, 1, 8),
            _ => (8, 0, 3),
        };
        let end = start + escape[start..].chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let numbered = u32::from_str_radix(&escape[start..end], radix).ok().and_then(char::from_u32);
        out.push(numbered.unwrap_or(match letter {
            'n' => '\n',
            't' => '\t',
            other => other,
        }));
        rest = &escape[end.max(letter.len_utf8())..];
    }
    out + rest
}

/// The range of the first braces to close that hold a list or a sequence, and their alternatives.
fn expand_first_braces(word: &[Piece]) -> Option<(std::ops::Range<usize>, Vec<Vec<Piece>>)> {
    // For each open brace: its index, and the indexes of its commas.
    let mut open: Vec<(usize, Vec<usize>)> = Vec::new();
    for (at, piece) in word.iter().enumerate() {
        match piece {
            Piece::Bare('{') => open.push((at, Vec::new())),
            Piece::Bare(',') => {
                if let Some((_, commas)) = open.last_mut() {
                    commas.push(at);
                }
            }
            Piece::Bare('}') => {
                let Some((start, commas)) = open.pop() else { continue };
                let alternatives = if commas.is_empty() {
                    sequence(&word[start + 1..at])
                } else {
                    let bounds = [&[start], &commas[..], &[at]].concat();
                    Some(bounds.windows(2).map(|pair| word[pair[0] + 1..pair[1]].to_vec()).collect())
                };
                if let Some(alternatives) = alternatives {
                    return Some((start..at + 1, alternatives));
                }
            }
            _ => {}
        }
    }
    None
}

/// The members of `1..9` or `a..z`, whatever the step. Of a long run of numbers, only the first count.
fn sequence(inner: &[Piece]) -> Option<Vec<Vec<Piece>>> {
    const LONGEST: usize = 64;
    let text = (inner.len() <= LONGEST).then(|| text_of(inner))?;
    let mut ends = text.split("..");
    let (first, last) = (ends.next()?, ends.next()?);
    if let (Ok(one), Ok(other)) = (first.parse::<i64>(), last.parse::<i64>()) {
        let width = if first.starts_with('0') { first.len() } else { 0 };
        let numbers = (one.min(other)..=one.max(other)).take(limits::ALTERNATIVES);
        return Some(numbers.map(|number| format!("{number:0width$}").chars().map(Piece::Quoted).collect()).collect());
    }
    let letter = |end: &str| end.parse::<char>().ok().filter(char::is_ascii_alphabetic);
    let (one, other) = (letter(first)?, letter(last)?);
    Some((one.min(other)..=one.max(other)).map(|c| vec![Piece::Quoted(c)]).collect())
}
