//! The state that every step of resolution shares, and its ways of reporting errors.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_syntax::ast::Text;
use polc_syntax::diagnostic::{Code, Diagnostic, known_word};
use polc_syntax::source::Span;
use polc_syntax::text::Word;

use super::outline::Outline;
use super::template::Let;
use super::value_type::Type;
use crate::pattern::path::Anchors;
use crate::policy::{IdVec, Relation, RelationId, Tool, ToolId};

/// The declarations by name, so that a rule on one tool is not compared with every declaration.
#[derive(Default)]
pub(crate) struct ToolIndex {
    pub by_name: HashMap<String, Vec<ToolId>>,
    pub patterns: Vec<ToolId>,
}

/// The symbol tables that resolution has built so far. A method that returns `None` has reported why.
pub(super) struct Resolver<'a> {
    pub diagnostics: &'a mut Vec<Diagnostic>,
    pub outline: &'a Outline<'a>,
    pub anchors: Anchors,
    pub params: BTreeMap<String, String>,
    pub workspace_params: BTreeSet<String>,
    pub lets: BTreeMap<&'a str, Let>,
    /// Params and lets whose own definition is wrong.
    pub unresolved: BTreeSet<&'a str>,
    /// The params, lets and relations that something has read.
    pub mentioned: BTreeSet<String>,
    pub tools: IdVec<ToolId, Tool>,
    pub tool_index: ToolIndex,
    pub relations: IdVec<RelationId, Relation>,
    pub relation_ids: HashMap<&'a str, RelationId>,
    pub column_types: IdVec<RelationId, Vec<Type>>,
    pub room_for_patterns: usize,
}

impl Resolver<'_> {
    pub(crate) fn mention(&mut self, name: &str) {
        if !self.mentioned.contains(name) {
            self.mentioned.insert(name.to_owned());
        }
    }

    pub fn unread(&self) -> Vec<(String, Span)> {
        let params = self.outline.params.values().map(|(name, _)| *name);
        let relations = self.outline.clauses.iter().map(|clause| &clause.name);
        let mut seen = BTreeSet::new();
        let names = params.chain(self.outline.let_names.iter().copied()).chain(relations);
        let unread = names.filter(|name| !self.mentioned.contains(&name.value) && seen.insert(&name.value));
        unread.map(|name| (name.value.clone(), name.span)).collect()
    }

    pub fn report<T>(&mut self, diagnostic: Diagnostic) -> Option<T> {
        self.diagnostics.push(diagnostic);
        None
    }

    pub fn error<T>(&mut self, code: Code, span: Span, message: impl Into<String>) -> Option<T> {
        self.report(Diagnostic::new(code, span, message))
    }

    /// The value, or `None` after reporting the error at this span.
    pub fn check<T>(&mut self, code: Code, span: Span, result: Result<T, impl std::error::Error>) -> Option<T> {
        result.map_or_else(|error| self.error(code, span, error.to_string()), Some)
    }

    pub fn word<W: Word>(&mut self, what: &str, text: &Text) -> Option<W> {
        known_word(what, &text.value, text.span).map_or_else(|unknown| self.report(*unknown), Some)
    }

    /// Reports an unknown name, unless its definition may be in something that is already reported as broken.
    pub fn unknown<T>(&mut self, name: &str, diagnostic: Diagnostic) -> Option<T> {
        if self.outline.may_lack(name) || self.unresolved.contains(name) { None } else { self.report(diagnostic) }
    }
}

/// Like collecting into an `Option`, but goes on after a `None`, so that each item reports its own mistake.
pub(super) fn every<T>(items: impl IntoIterator<Item = Option<T>>) -> Option<Vec<T>> {
    let (items, mut is_whole) = (items.into_iter(), true);
    // Most lists have one item, and a policy keeps hundreds of thousands.
    let mut kept = Vec::with_capacity(items.size_hint().0);
    for item in items {
        match item {
            Some(item) => kept.push(item),
            None => is_whole = false,
        }
    }
    is_whole.then_some(kept)
}
