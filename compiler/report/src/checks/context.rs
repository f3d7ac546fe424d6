//! What the wording of a finding can draw on beside its facts.

use polc_analysis::checks::Finding;
use polc_core::policy::Policy;
use polc_formats::Format;
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::{Sources, Span};

use super::phrase::quoted_entry;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub finding: &'a Finding,
    pub policy: &'a Policy,
    pub sources: &'a Sources,
    /// For each file, its format if it is another tool's.
    pub formats: &'a [Option<Format>],
}

impl Context<'_> {
    /// A diagnostic with the finding's code and span. Its related spans, path and witness are added afterwards.
    pub fn diagnostic(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.finding.code(), self.finding.span, message)
    }

    /// The format of the finding's file, if that is another tool's.
    pub fn format(self) -> Option<Format> {
        self.formats[self.finding.span.file.index()]
    }

    /// The finding's entry in quotes, as its author would know it. `pattern` is its translation.
    pub fn entry(self, pattern: &str) -> String {
        self.entry_at(self.finding.span, pattern)
    }

    pub fn entry_at(self, span: Span, pattern: &str) -> String {
        let written = self.sources.file(span.file).text.get(span.range()).unwrap_or_default();
        let string = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        match (self.formats[span.file.index()], string) {
            (None, _) => quoted_entry(pattern),
            (Some(Format::CodexRules), _) => quoted_entry(pattern.trim_end_matches(" **")),
            (Some(_), Some(rule)) => quoted_entry(&rule.replace("\\\"", "\"").replace(r"\\", r"\")),
            (Some(_), _) => quoted_entry(&pattern.trim_start_matches('^').replace("**", "*")),
        }
    }

    /// How to close the paths that a file of `std` protects, and the finding's grant opens.
    pub fn protect_with(self, import: &str) -> String {
        match self.format() {
            None => format!("import \"{import}\", or narrow the grant"),
            Some(_) => "narrow this entry to the paths that are needed, or deny these".to_owned(),
        }
    }

    /// How to turn the finding's grant into a prompt.
    pub fn ask_instead(self) -> &'static str {
        match self.format() {
            None => "add `with approval`",
            Some(Format::ClaudeCode) => "move it to `permissions.ask`",
            Some(Format::CodexRules) => "remove the rule, so that the command stays in the sandbox",
            Some(_) => "make it ask",
        }
    }
}
