//! What the parser saw, token by token. The syntax tree keeps only what bears on the meaning.

use pest::error::{Error, ErrorVariant};
use pest::iterators::{Pair, Pairs};

use super::expected;
use super::grammar::Rule;
use super::scan::{self, Token};

#[derive(Default)]
pub struct Trace<'t> {
    /// The tokens of the items that parsed.
    pub lexemes: Vec<Lexeme<'t>>,
    /// The last item that did not parse.
    pub stop: Option<Stop>,
}

pub(crate) struct Lexeme<'t> {
    pub text: &'t str,
    pub start: usize,
    pub role: Role,
}

/// A token's position in the parse tree.
#[derive(Clone, Copy, PartialEq)]
pub struct Role {
    pub rule: Rule,
    /// The braces of a block have [`Rule::statement`].
    pub parent: Rule,
    depth: u16,
    /// Whether the token is the first of a statement, a setting or a step of a test.
    pub starts_item: bool,
    /// Whether the token is the first of a selector or a request.
    pub is_verb: bool,
}

pub struct Stop {
    /// What kind of item it is.
    pub rule: Rule,
    pub start: usize,
    pub error: usize,
    pub expected: Vec<Rule>,
}

impl Lexeme<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub(crate) fn opens_block(&self) -> bool {
        (self.role.rule, self.role.parent) == (Rule::open_brace, Rule::statement)
    }

    pub(crate) fn closes_block(&self) -> bool {
        (self.role.rule, self.role.parent) == (Rule::close_brace, Rule::statement)
    }
}

impl<'t> Trace<'t> {
    pub fn item(&mut self, pairs: Pairs<'t, Rule>, offset: usize) {
        let first = self.lexemes.len();
        for pair in pairs {
            self.descend(pair, Rule::statement, 0, offset);
        }
        self.lexemes[first].role.starts_item = true;
    }

    pub(crate) fn close_block(&mut self, brace: Token<'t>) {
        self.push(brace.text, brace.start, Rule::close_brace, Rule::statement, 0);
    }

    pub fn stop(&mut self, rule: Rule, start: usize, error: &Error<Rule>) {
        let expected = match &error.variant {
            ErrorVariant::ParsingError { positives, .. } => positives.clone(),
            ErrorVariant::CustomError { .. } => Vec::new(),
        };
        self.stop = Some(Stop { rule, start, error: start + expected::offset(error), expected });
    }

    fn descend(&mut self, pair: Pair<'t, Rule>, parent: Rule, depth: u16, offset: usize) {
        let (rule, text, start) = (pair.as_rule(), pair.as_str(), offset + pair.as_span().start());
        let (first, children) = (self.lexemes.len(), pair.into_inner());
        match rule {
            Rule::statement_end => {}
            // `not in` is two words, with any blanks between them.
            Rule::comparison if text.starts_with("not") => {
                for word in scan::tokens(text, 0) {
                    self.push(word.text, start + word.start, rule, parent, depth);
                }
            }
            Rule::open_brace if !matches!(parent, Rule::aggregate | Rule::json_object) => {
                self.push(text, start, rule, Rule::statement, depth);
            }
            _ if children.peek().is_none() => self.push(text, start, rule, parent, depth),
            _ => children.for_each(|child| self.descend(child, rule, depth + 1, offset)),
        }
        if matches!(rule, Rule::selector | Rule::request) {
            self.lexemes[first].role.is_verb = true;
        }
    }

    fn push(&mut self, text: &'t str, start: usize, rule: Rule, parent: Rule, depth: u16) {
        let role = Role { rule, parent, depth, starts_item: false, is_verb: false };
        self.lexemes.push(Lexeme { text, start, role });
    }
}
