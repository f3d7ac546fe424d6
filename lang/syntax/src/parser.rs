//! Parses a file item by item, keeps track of blocks, and recovers from syntax errors.

use pest::Parser as _;

use super::ast::{Request, Statement, StatementKind};
use super::grammar::{Grammar, Rule};
use super::scan::{self, RESERVED, Token};
use super::trace::Trace;
use super::tree::{Cursor, Lowered, Node, Placement};
use super::{expected, statement};
use crate::diagnostic::{Code, Diagnostic};
use crate::limits;
use crate::source::{Authorship, FileId, Origin, Span};

/// A file with more syntax errors than this is hardly a policy, and the rest would only bury the first.
const MOST_ERRORS: usize = 100;

/// `room` is how many more items the policy may have.
pub fn parse_statements(
    text: &str,
    placement: Placement,
    wording: Authorship,
    room: &mut usize,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<Statement> {
    if let Some(error) = nesting_error(text, placement) {
        diagnostics.push(error);
        return Vec::new();
    }
    Parser { text, offset: 0, placement, wording, room, diagnostics, errors: 0, trace: None }.statements(None)
}

/// Parses a whole file for the formatter, which needs its tokens and not its meaning.
pub(super) fn trace(text: &str) -> (Trace<'_>, Vec<Diagnostic>) {
    let (placement, mut trace) = (Placement::At(FileId::ROOT, 0), Trace::default());
    let mut diagnostics = Vec::from_iter(nesting_error(text, placement));
    if diagnostics.is_empty() {
        let (wording, room, diagnostics) = (Authorship::Written, &mut { limits::STATEMENTS }, &mut diagnostics);
        Parser { text, offset: 0, placement, wording, room, diagnostics, errors: 0, trace: Some(&mut trace) }
            .statements(None);
    }
    (trace, diagnostics)
}

pub fn parse_request(text: &str) -> Lowered<Request> {
    let placement = Placement::At(FileId::ROOT, 0);
    if let Some(error) = nesting_error(text, placement) {
        return Err(Box::new(error));
    }
    let pairs = Grammar::parse(Rule::lone_request, text).map_err(|error| expected::explain(&error, text, placement))?;
    statement::request(&Cursor::new(pairs, placement).required())
}

fn nesting_error(text: &str, placement: Placement) -> Option<Diagnostic> {
    let bracket = scan::too_deep(text)?;
    let message = format!("brackets are nested deeper than the limit of {}", limits::NESTING);
    Some(Diagnostic::new(Code::TooLarge, placement.span(bracket.start..bracket.end()), message))
}

struct Parser<'t, 'd> {
    text: &'t str,
    offset: usize,
    placement: Placement,
    wording: Authorship,
    room: &'d mut usize,
    diagnostics: &'d mut Vec<Diagnostic>,
    errors: usize,
    trace: Option<&'d mut Trace<'t>>,
}

impl<'t> Parser<'t, '_> {
    /// `block` is the header of the enclosing block.
    fn statements(&mut self, block: Option<Span>) -> Vec<Statement> {
        let mut statements = Vec::new();
        while let Some(first) = self.next_in(block, &[]) {
            let kind = self
                .item(Rule::statement, block.is_some())
                .and_then(|(node, opens_block)| self.statement(&node, opens_block));
            let kind = kind.unwrap_or_else(|| {
                let name = scan::tokens(self.text, first.end()).next().map_or("", |token| token.text.trim_matches('"'));
                StatementKind::Broken { keyword: first.text.to_owned(), name: name.to_owned() }
            });
            let text = self.text[first.start..self.offset].into();
            let origin = Origin { span: self.placement.span(first.start..self.offset), text, authorship: self.wording };
            statements.push(Statement { origin, kind });
        }
        statements
    }

    fn statement(&mut self, node: &Node, opens_block: bool) -> Option<StatementKind> {
        let header = node.span();
        let lowered = match node.rule() {
            Rule::tool => {
                let body = opens_block.then(|| self.statements(Some(header)));
                statement::tool(node, body)
            }
            Rule::task_header => {
                let body = self.statements(Some(header));
                statement::block_name(node).map(|name| StatementKind::Task { name, body })
            }
            Rule::test_header => {
                let steps = self.items(header, Rule::step_item, statement::step)?;
                statement::block_name(node).map(|name| StatementKind::Test { name, steps })
            }
            Rule::approval_header => {
                let settings = self.items(header, Rule::setting_item, statement::setting)?;
                statement::block_name(node).map(|name| StatementKind::Approval { name, settings })
            }
            Rule::credential_header => {
                let settings = self.items(header, Rule::setting_item, statement::setting)?;
                statement::block_name(node).map(|name| StatementKind::Credential { name, settings })
            }
            Rule::sandbox_header => {
                Ok(StatementKind::Sandbox(self.items(header, Rule::setting_item, statement::setting)?))
            }
            _ => statement::simple(node),
        };
        lowered.map_err(|error| self.report(*error)).ok()
    }

    /// The settings or steps of a block, unless one of them is broken.
    fn items<T>(&mut self, header: Span, rule: Rule, lower: fn(&Node) -> Lowered<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while self.next_in(Some(header), RESERVED).is_some() {
            items.push(
                self.item(rule, true).and_then(|(node, _)| lower(&node).map_err(|error| self.report(*error)).ok()),
            );
        }
        items.into_iter().collect()
    }

    /// Moves to the next item, or past the end of the block. A word in `outsiders` shows that its `}` is missing.
    fn next_in(&mut self, block: Option<Span>, outsiders: &[&str]) -> Option<Token<'t>> {
        if self.errors >= MOST_ERRORS {
            return None;
        }
        let next = scan::tokens(self.text, self.offset).next().filter(|token| !outsiders.contains(&token.text));
        match (next, block) {
            (None, None) => None,
            (None, Some(header)) => {
                self.report(
                    Diagnostic::new(Code::Syntax, header, "this block is never closed").help("add a `}` where it ends"),
                );
                None
            }
            (Some(token), Some(_)) if token.text == "}" => {
                for trace in self.trace.iter_mut() {
                    trace.close_block(token);
                }
                self.offset = token.end();
                None
            }
            (Some(token), _) if *self.room == 0 => {
                let message = format!("the policy has more than the limit of {} statements", limits::STATEMENTS);
                self.diagnostics.push(Diagnostic::new(
                    Code::TooLarge,
                    self.placement.span(token.start..token.end()),
                    message,
                ));
                self.errors = MOST_ERRORS;
                None
            }
            (Some(token), _) => {
                *self.room -= 1;
                self.offset = token.start;
                Some(token)
            }
        }
    }

    /// Parses one item, and says whether a separate `{` follows it.
    fn item(&mut self, rule: Rule, is_in_block: bool) -> Option<(Node<'t>, bool)> {
        let rest = &self.text[self.offset..];
        let placement = self.placement.shifted(self.offset);
        match Grammar::parse(rule, rest) {
            Ok(pairs) => {
                for trace in self.trace.iter_mut() {
                    trace.item(pairs.clone(), self.offset);
                }
                let mut nodes = Cursor::new(pairs, placement);
                let node = nodes.required();
                let brace = nodes.eat(Rule::open_brace);
                self.offset += brace.as_ref().unwrap_or(&node).end();
                Some((node, brace.is_some()))
            }
            Err(error) => {
                for trace in self.trace.iter_mut() {
                    trace.stop(rule, self.offset, &error);
                }
                self.report(expected::explain(&error, rest, placement));
                self.skip_item(rule, is_in_block, self.offset + expected::offset(&error));
                None
            }
        }
    }

    /// Moves to the next line that starts an item, or to the end of the enclosing block.
    fn skip_item(&mut self, rule: Rule, is_in_block: bool, error: usize) {
        let start = self.offset;
        let mut depth = 0_usize;
        for token in scan::tokens(self.text, start) {
            let is_unindented = self.text[..token.start].ends_with('\n');
            let starts_item = match rule {
                // The `}` of a JSON object may be what is missing.
                Rule::step_item => matches!(token.text, "given" | "expect"),
                Rule::setting_item => depth == 0,
                _ => {
                    depth == 0 && RESERVED.contains(&token.text)
                        || is_unindented && token.start > error && is_near_reserved(token.text)
                }
            };
            let starts_statement = is_unindented && RESERVED.contains(&token.text);
            let ends_block = is_in_block && depth == 0 && token.text == "}";
            if token.start > start && (ends_block || token.starts_line && starts_item || starts_statement) {
                return;
            }
            match token.text {
                "{" => depth += 1,
                "}" => depth = depth.saturating_sub(1),
                _ => {}
            }
            self.offset = token.end();
        }
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        self.errors += 1;
        self.diagnostics.push(diagnostic);
    }
}

fn is_near_reserved(word: &str) -> bool {
    crate::text::nearest(word, RESERVED.iter().copied()).is_some()
}
