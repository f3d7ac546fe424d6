//! The selectors that bound what an unmodelled entry of another tool's file may grant.

use polc_syntax::Placement;
use polc_syntax::ast::StatementKind;
use polc_syntax::source::{Authorship, Span};

use super::Resolver;
use super::load::Files;
use crate::policy::{Interpretation, PossibleGrant, Selector};

impl Resolver<'_> {
    pub(super) fn possible_grants(&mut self, files: &Files) -> Vec<PossibleGrant<Selector>> {
        let outline = self.outline;
        let mut resolved = Vec::new();
        for grant in outline.files.iter().flat_map(|file| &files.possible_grants[file.index()]) {
            resolved.push(PossibleGrant {
                span: grant.span,
                what: grant.what.clone(),
                selectors: grant.selectors.iter().filter_map(|text| self.bound(text, grant.span)).collect(),
                yields_to_denials: grant.yields_to_denials,
                kind: grant.kind,
                needed_words: grant.needed_words.clone(),
            });
        }
        resolved
    }

    /// A selector that does not resolve is an error, as any other translated statement would be.
    fn bound(&mut self, selector: &str, span: Span) -> Option<Selector> {
        let (text, mut room) = (format!("allow {selector}"), polc_syntax::limits::STATEMENTS);
        let statements = polc_syntax::parse_statements(
            &text,
            Placement::Within(span),
            Authorship::Translated,
            &mut room,
            self.diagnostics,
        );
        let statement = statements.first()?;
        let StatementKind::Decision(decision) = &statement.kind else { return None };
        // A command is taken as spelt. Elsewhere what the selector leaves unsaid, such as a port, may be anything.
        let is_command = decision.selector.verbs.first().is_some_and(|verb| verb.value == "run");
        // Read widely, a `from` would also match a program that is not known.
        let is_narrow = is_command || !decision.selector.patterns.from.is_empty();
        self.selector(
            &decision.selector,
            if is_narrow { Interpretation::Narrow } else { Interpretation::Wide },
            &statement.origin,
        )
    }
}
