//! Parses a file for `nft -f`: statements of words, with blocks in braces.

use super::error::{RulesetError, UnknownStatement};

const MAX_NESTING: usize = 8;

pub(crate) enum Token<'t> {
    /// A quoted string keeps its quotes.
    Word(&'t str),
    Block(Vec<Statement<'t>>),
}

/// A statement ends at a line break or a semicolon, and in a list of elements at a comma.
pub struct Statement<'t> {
    pub line: usize,
    pub tokens: Vec<Token<'t>>,
}

impl<'t> Statement<'t> {
    /// The words before the block, and the block that ends the statement if one does.
    pub fn head(&self) -> Result<(Vec<&'t str>, Option<&[Statement<'t>]>), UnknownStatement> {
        let (tokens, block) = match self.tokens.split_last() {
            Some((Token::Block(block), before)) => (before, Some(&block[..])),
            _ => (&self.tokens[..], None),
        };
        let word = |token: &Token<'t>| if let Token::Word(word) = token { Ok(*word) } else { Err(self.unknown()) };
        Ok((tokens.iter().map(word).collect::<Result<_, _>>()?, block))
    }

    pub fn unknown(&self) -> UnknownStatement {
        let shown = self.tokens.iter().take(24).map(|token| if let Token::Word(word) = token { word } else { "{ … }" });
        UnknownStatement { line: self.line, words: shown.map(str::to_owned).collect() }
    }
}

pub fn parse(text: &str) -> Result<Vec<Statement<'_>>, RulesetError> {
    Parser { rest: text, line: 1 }.block(0, false)
}

struct Parser<'t> {
    rest: &'t str,
    line: usize,
}

impl<'t> Parser<'t> {
    fn take(&mut self, length: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn block(&mut self, depth: usize, is_list: bool) -> Result<Vec<Statement<'t>>, RulesetError> {
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_-./:@".contains(c);
        let (mut statements, mut tokens) = (Vec::new(), Vec::new());
        loop {
            let (line, next) = (self.line, self.rest.chars().next());
            let length = |rest: &str, ends: &dyn Fn(char) -> bool| rest.find(ends).unwrap_or(rest.len());
            match next {
                Some(' ' | '\t') => drop(self.take(1)),
                Some('#') => drop(self.take(length(self.rest, &|c| c == '\n'))),
                Some('\n') if is_list => self.line += self.take(1).len(),
                Some('{') if depth < MAX_NESTING && !is_list => {
                    self.take(1);
                    let is_declaration = matches!(tokens.first(), Some(Token::Word("table" | "chain" | "set")))
                        || depth == 1 && matches!(tokens.first(), Some(Token::Word("counter")));
                    tokens.push(Token::Block(self.block(depth + 1, !is_declaration)?));
                }
                None | Some('\n' | ';' | '}') | Some(',') if next != Some(',') || is_list => {
                    if !tokens.is_empty() {
                        statements.push(Statement { line, tokens: std::mem::take(&mut tokens) });
                    }
                    self.line += usize::from(next == Some('\n'));
                    self.take(next.map_or(0, char::len_utf8));
                    match (next, depth) {
                        (None, 0) | (Some('}'), 1..) => return Ok(statements),
                        (None | Some('}'), _) => return Err(RulesetError::UnmatchedBrace { line }),
                        (Some(';'), _) if is_list => return Err(RulesetError::SemicolonInList { line }),
                        _ => {}
                    }
                }
                Some('"') => {
                    let inside = length(&self.rest[1..], &|c| matches!(c, '"' | '\n' | '\\'));
                    if !self.rest[1 + inside..].starts_with('"') {
                        return Err(RulesetError::BadString { line });
                    }
                    tokens.push(Token::Word(self.take(inside + 2)));
                }
                Some('=' | '!' | '&' | ',') => {
                    let is_pair = self.rest.starts_with("==") || self.rest.starts_with("!=");
                    tokens.push(Token::Word(self.take(1 + usize::from(is_pair))));
                }
                Some(c) if is_in_word(c) => tokens.push(Token::Word(self.take(length(self.rest, &|c| !is_in_word(c))))),
                Some('\r') => return Err(RulesetError::CarriageReturn { line }),
                character => return Err(RulesetError::BadCharacter { line, character }),
            }
        }
    }
}
