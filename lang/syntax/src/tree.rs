//! A cursor over pest's parse tree that knows where the text stands in its file.

use pest::iterators::{Pair, Pairs};

use super::ast::{Item, ItemKind, Spanned, Text};
use super::grammar::Rule;
use crate::diagnostic::{Code, Diagnostic};
use crate::source::{FileId, Span};

pub(crate) const INVALID_STRING: &str = "this string has a control character, or an escape that JSON does not have";

pub(crate) type Lowered<T> = Result<T, Box<Diagnostic>>;

/// How offsets in the text being parsed become spans in a file.
#[derive(Clone, Copy)]
pub enum Placement {
    /// The text stands in the file from this offset on.
    At(FileId, usize),
    /// The text stands for this entry of the file.
    Within(Span),
}

impl Placement {
    pub(super) fn span(self, range: std::ops::Range<usize>) -> Span {
        match self {
            Self::At(file, offset) => Span::new(file, offset + range.start..offset + range.end),
            Self::Within(span) => span,
        }
    }

    pub(super) fn shifted(self, by: usize) -> Self {
        if let Self::At(file, offset) = self { Self::At(file, offset + by) } else { self }
    }
}

#[derive(Clone)]
pub struct Node<'t> {
    pair: Pair<'t, Rule>,
    placement: Placement,
}

impl<'t> Node<'t> {
    pub fn rule(&self) -> Rule {
        self.pair.as_rule()
    }

    pub fn as_str(&self) -> &'t str {
        &self.pair.as_str()[..self.end() - self.pair.as_span().start()]
    }

    /// Where the last token ends. pest counts the blanks before a missing optional part as part of the rule.
    pub fn end(&self) -> usize {
        let mut last = self.pair.clone();
        while let Some(child) = last.clone().into_inner().next_back() {
            last = child;
        }
        last.as_span().end()
    }

    pub fn span(&self) -> Span {
        self.placement.span(self.pair.as_span().start()..self.end())
    }

    pub fn children(&self) -> Cursor<'t> {
        Cursor::new(self.pair.clone().into_inner(), self.placement)
    }

    pub(crate) fn spanned<T>(&self, value: T) -> Spanned<T> {
        Spanned { value, span: self.span() }
    }

    pub fn error(&self, message: impl Into<String>) -> Box<Diagnostic> {
        Box::new(Diagnostic::new(Code::Syntax, self.span(), message))
    }

    /// A token's text, decoded if it is a string.
    pub fn text(&self) -> Lowered<Text> {
        Ok(self.spanned(self.decoded().ok_or_else(|| self.invalid_string())?))
    }

    /// Like [`Self::text`], with `None` for a string that JSON does not allow.
    pub fn decoded(&self) -> Option<String> {
        if self.rule() == Rule::string {
            serde_json::from_str(self.as_str()).ok()
        } else {
            Some(self.as_str().to_owned())
        }
    }

    pub(crate) fn invalid_string(&self) -> Box<Diagnostic> {
        let help = r#"the escapes are \" \\ \/ \b \f \n \r \t and \uXXXX; a regular expression's \d is written \\d"#;
        Box::new(self.error(INVALID_STRING).help(help))
    }

    pub fn item(&self) -> Lowered<Item> {
        let kind = match self.rule() {
            Rule::string => ItemKind::String,
            Rule::quantity | Rule::number | Rule::range => ItemKind::Number,
            _ => ItemKind::Word,
        };
        Ok(Item { kind, text: self.text()?.value, span: self.span() })
    }
}

pub struct Cursor<'t> {
    pairs: Pairs<'t, Rule>,
    placement: Placement,
}

impl<'t> Cursor<'t> {
    pub fn new(pairs: Pairs<'t, Rule>, placement: Placement) -> Self {
        Self { pairs, placement }
    }

    /// The next node, which the grammar guarantees.
    pub fn required(&mut self) -> Node<'t> {
        self.next().expect("the grammar requires this part")
    }

    /// The next node, if it is of this rule.
    pub fn eat(&mut self, rule: Rule) -> Option<Node<'t>> {
        self.pairs.peek().filter(|pair| pair.as_rule() == rule).and_then(|_| self.next())
    }

    /// The node after this keyword, if the keyword comes next.
    pub fn after(&mut self, keyword: Rule) -> Option<Node<'t>> {
        self.eat(keyword).map(|_| self.required())
    }

    pub(crate) fn text_after(&mut self, keyword: Rule) -> Lowered<Option<Text>> {
        self.after(keyword).map(|node| node.text()).transpose()
    }

    /// One or more nodes with this separator between them.
    pub(crate) fn separated(&mut self, separator: Rule) -> Vec<Node<'t>> {
        let first = self.required();
        std::iter::once(first).chain(std::iter::from_fn(|| self.after(separator))).collect()
    }
}

impl<'t> Iterator for Cursor<'t> {
    type Item = Node<'t>;

    fn next(&mut self) -> Option<Node<'t>> {
        self.pairs.next().map(|pair| Node { pair, placement: self.placement })
    }
}
