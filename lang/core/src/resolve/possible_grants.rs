//! Resolves the selectors that over-approximate what an unmodelled entry of another tool's file may grant.

use polc_syntax::ast;
use polc_syntax::source::{Authorship, Origin, Span};
use polc_syntax::text::Word;

use super::Resolver;
use super::load::Files;
use crate::policy::{Interpretation, PossibleGrant, Selector, Verb};

impl Resolver<'_> {
    pub(super) fn possible_grants(&mut self, files: &Files) -> Vec<PossibleGrant<Selector>> {
        let outline = self.outline;
        let mut resolved = Vec::new();
        for grant in outline.files.iter().flat_map(|file| &files.possible_grants[file.index()]) {
            resolved.push(PossibleGrant {
                span: grant.span,
                what: grant.what.clone(),
                selectors: grant.selectors.iter().filter_map(|syntax| self.upper_bound(syntax, grant.span)).collect(),
                yields_to_denials: grant.yields_to_denials,
                kind: grant.kind,
                needed_words: grant.needed_words.clone(),
                feature: grant.feature.clone(),
            });
        }
        resolved
    }

    /// A selector that does not resolve is an error, as any other translated statement would be.
    fn upper_bound(&mut self, syntax: &ast::Selector, span: Span) -> Option<Selector> {
        let syntax = syntax.clone().place(span).map_or_else(|error| self.report(*error), Some)?;
        // A command is matched as written. For other verbs, what the selector leaves out, such as a port, may be anything.
        let is_command = syntax.verbs[0].value == Verb::Run.word();
        // In the wide interpretation, a `from` would also match a program that is not known.
        let is_narrow = is_command || !syntax.patterns.from.is_empty();
        let origin = Origin { span, text: "".into(), authorship: Authorship::Translated };
        self.selector(&syntax, if is_narrow { Interpretation::Narrow } else { Interpretation::Wide }, &origin)
    }
}
