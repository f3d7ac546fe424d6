//! What an editor asks about a policy's text. A policy is broken for most of the time that someone is typing in it, so
//! nothing here needs one that resolves, and a statement is read by its tokens.

mod completion;
mod definition;
mod repair;

use std::collections::BTreeSet;

use polc_syntax::ast::{Statement, StatementKind};
use polc_syntax::scan::{self, Token};
use polc_syntax::source::{FileId, Origin, Sources, Span};

pub use self::completion::Completion;
pub use self::repair::Repair;
use crate::document::{Loader, Location};
use crate::pattern::{self, PatternText};
use crate::resolve::ResolveError;
use crate::resolve::{Outline, load};

/// The statements of a file and of all that it refers to, and the names that they declare.
pub struct Symbols {
    pub sources: Sources,
    /// Each statement comes before those in its block.
    statements: Vec<Origin>,
    declarations: Vec<Declaration>,
    imported: BTreeSet<FileId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Variable,
    Argument,
    Tool,
    Let,
    Param,
    Relation,
    Task,
    Approval,
    Label,
    File,
    Function,
    Keyword,
    Constant,
}

struct Declaration {
    kind: Kind,
    name: String,
    span: Span,
    /// An index into [`Symbols::statements`].
    statement: usize,
}

impl Symbols {
    pub fn read(loader: &mut dyn Loader, root: &Location) -> Result<Self, ResolveError> {
        let files = load(loader, root)?;
        let imported = Outline::of(&files, FileId::ROOT, &mut Vec::new()).files;
        let mut symbols = Self { sources: files.sources, statements: Vec::new(), declarations: Vec::new(), imported };
        for statements in files.statements.iter() {
            symbols.add(statements);
        }
        Ok(symbols)
    }

    /// The names of the files that make up the policy, its root among them. A ceiling is not.
    pub fn imported(&self) -> BTreeSet<String> {
        self.imported.iter().map(|file| self.sources.file(*file).name.clone()).collect()
    }

    /// The innermost statement around a span.
    pub fn statement_at(&self, index: Span) -> Option<&Origin> {
        self.statements.iter().rfind(|statement| statement.span.contains(index))
    }

    fn add(&mut self, statements: &[Statement]) {
        for Statement { origin, kind } in statements {
            self.declare(origin);
            self.statements.push(origin.clone());
            match kind {
                StatementKind::Task { body, .. } => self.add(body),
                StatementKind::Tool(tool) => self.add(tool.body.as_deref().unwrap_or_default()),
                _ => {}
            }
        }
    }

    fn declare(&mut self, origin: &Origin) {
        let mut tokens = scan::tokens(&origin.text, 0);
        let kind = match tokens.next().map(|keyword| keyword.text) {
            Some("param") => Kind::Param,
            Some("let") => Kind::Let,
            Some("tool") => Kind::Tool,
            Some("rule" | "fact") => Kind::Relation,
            Some("task") => Kind::Task,
            Some("approval") => Kind::Approval,
            Some("label") => Kind::Label,
            _ => return,
        };
        let mut names = Vec::from_iter(tokens.next().map(|name| (kind, name)));
        if kind == Kind::Tool {
            let signature: Vec<Token> = tokens.take_while(|token| token.text != ")").collect();
            let named = signature.windows(2).filter(|pair| matches!(pair[1].text, ":" | "?"));
            names.extend(named.map(|pair| (Kind::Argument, pair[0])));
        }
        for (kind, token) in names {
            let Some(name) = name_in(token) else { continue };
            let span = if self.is_in_place(origin) { span_of(token, origin) } else { origin.span };
            self.declarations.push(Declaration { kind, name, span, statement: self.statements.len() });
        }
    }

    /// Whether a statement stands in its file letter for letter. One that is translated from another format does not.
    fn is_in_place(&self, statement: &Origin) -> bool {
        self.sources.file(statement.span.file).text.get(statement.span.range()) == Some(&*statement.text)
    }

    fn declared(&self, kind: Kind) -> impl Iterator<Item = &Declaration> {
        self.declarations.iter().filter(move |declaration| declaration.kind == kind)
    }

    /// The arguments that `args` may have in a statement. A `rule` names no tool, and may serve any.
    fn arguments(&self, statement: &[Token]) -> impl Iterator<Item = &Declaration> {
        let named: Vec<String> = match statement {
            [keyword, name, ..] if keyword.text == "tool" => name_in(*name).into_iter().collect(),
            _ => {
                let targets = statement.iter().skip_while(|token| token.text != "call").skip(1);
                let targets = targets.take_while(|token| !matches!(token.text, "if" | "unless" | "except" | "because"));
                targets.filter_map(|token| name_in(*token)).collect()
            }
        };
        let is_named = |tool: &&Declaration| named.iter().any(|name| are_one_tool(name, &tool.name));
        let tools: Vec<usize> = self.declared(Kind::Tool).filter(is_named).map(|tool| tool.statement).collect();
        self.declared(Kind::Argument).filter(move |it| tools.is_empty() || tools.binary_search(&it.statement).is_ok())
    }
}

/// A word, or a string with its escapes decoded.
fn name_in(token: Token) -> Option<String> {
    if token.is_word() { Some(token.text.to_owned()) } else { token.text.strip_prefix('"').and(decoded(token.text)) }
}

fn decoded(string: &str) -> Option<String> {
    serde_json::from_str(string).ok()
}

/// The span of a token, in a statement that is written in its file.
fn span_of(token: Token, statement: &Origin) -> Span {
    let start = statement.span.range().start;
    Span::new(statement.span.file, start + token.start..start + token.end())
}

/// Whether two tool names match. Either may be a pattern.
fn are_one_tool(one: &str, other: &str) -> bool {
    let covers = |pattern: &str, name| {
        pattern.contains(['*', '?', '[', '{'])
            && pattern::names(&PatternText::new(pattern)).is_ok_and(|names| names.matches(name))
    };
    one == other || covers(one, other) || covers(other, one)
}

/// What a name in quotes stands for after these tokens, if they end among the arguments of a built-in relation.
fn kind_of_argument(before: &[Token]) -> Option<Kind> {
    let bracket = before.iter().rposition(|token| matches!(token.text, "(" | ")"))?;
    let column = before[bracket..].iter().filter(|token| token.text == ",").count();
    match (before[..bracket].last()?.text, before[bracket].text, column) {
        ("called" | "returned" | "failed", "(", 1) => Some(Kind::Tool),
        ("tainted", "(", 0) | ("labeled", "(", 1) => Some(Kind::Label),
        ("approved", "(", 1) => Some(Kind::Approval),
        _ => None,
    }
}

/// The last two tokens, with an empty one for each that is missing.
fn last_two<'t>(tokens: &[Token<'t>]) -> (&'t str, &'t str) {
    let mut texts = tokens.iter().rev().map(|token| token.text);
    let last = texts.next().unwrap_or_default();
    (texts.next().unwrap_or_default(), last)
}

/// The name in the `${…}` that a string has open at this offset, and where it starts.
fn placeholder_at(string: &str, offset: usize) -> Option<(&str, usize)> {
    let open = string.get(..offset)?.rfind("${")? + 2;
    let is_boundary = |c: char| !(c.is_alphanumeric() || c == '_');
    let start = open
        + string[open..offset].char_indices().rfind(|(_, c)| is_boundary(*c)).map_or(0, |(at, c)| at + c.len_utf8());
    let end = string[offset..].find(is_boundary).map_or(string.len(), |length| offset + length);
    (!string[open..offset].contains('}')).then(|| (&string[start..end], start))
}

/// Whether these are the first tokens of an invariant, whose condition follows no `if`.
fn is_invariant(tokens: &[Token]) -> bool {
    matches!(tokens, [first, second, ..] if (first.text, second.text) == ("assert", "invariant"))
}
