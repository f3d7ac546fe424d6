//! What polc has to say about a place in a policy.

use crate::source::Span;
use crate::text::{self, Word};

crate::words! {
    pub enum Severity { Warning = "warning", Error = "error" }
}

crate::words! {
    /// The stable name of a kind of finding. `docs/commands.md` describes each.
    pub enum Code {
        Syntax = "syntax",
        TooLarge = "too-large",
        Import = "import",
        UnknownName = "unknown-name",
        Duplicate = "duplicate",
        Misplaced = "misplaced",
        InvalidPattern = "invalid-pattern",
        InvalidValue = "invalid-value",
        TypeMismatch = "type-mismatch",
        UnboundVariable = "unbound-variable",
        Recursion = "recursion",
        Conflict = "conflict",
        TestFailed = "test-failed",
        Gap = "gap",
        Unmodelled = "unmodelled",
        Ineffective = "ineffective",
        Unused = "unused",
    }
}

impl Code {
    pub fn severity(self) -> Severity {
        if matches!(self, Code::Unmodelled | Code::Ineffective | Code::Unused) {
            Severity::Warning
        } else {
            Severity::Error
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub span: Span,
    pub code: Code,
    pub message: String,
    pub help: Option<String>,
    /// Other places involved, each with a few words.
    pub related: Vec<(Span, String)>,
    /// A request that shows the finding.
    pub witness: Option<String>,
}

impl Diagnostic {
    pub fn new(code: Code, span: Span, message: impl Into<String>) -> Self {
        Self { span, code, message: message.into(), help: None, related: Vec::new(), witness: None }
    }

    /// A name that is not one of `known`. The help gives the nearest, or all of them if they are few.
    pub fn unknown<'a>(what: &str, name: &str, span: Span, known: impl Iterator<Item = &'a str> + Clone) -> Self {
        const FEW: usize = 16;
        let unknown = Self::new(Code::UnknownName, span, format!("unknown {what} `{}`", text::shorten(name, 80)));
        match text::nearest(name, known.clone()) {
            Some(nearest) => unknown.help(format!("did you mean `{nearest}`?")),
            None if (1..=FEW).contains(&known.clone().take(FEW + 1).count()) => {
                unknown.help(format!("expected {}", text::list(known.map(|name| format!("`{name}`")), "or")))
            }
            None => unknown,
        }
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Adds the help unless there is one already.
    #[must_use]
    pub fn or_help(self, help: impl Into<String>) -> Self {
        Self { help: self.help.or_else(|| Some(help.into())), ..self }
    }

    #[must_use]
    pub fn related(mut self, span: Span, label: impl Into<String>) -> Self {
        self.related.push((span, label.into()));
        self
    }

    pub fn is_error(&self) -> bool {
        self.code.severity() == Severity::Error
    }
}

/// Reads one of an enum's words.
pub fn known_word<W: Word>(what: &str, word: &str, span: Span) -> Result<W, Box<Diagnostic>> {
    W::from_word(word)
        .ok_or_else(|| Box::new(Diagnostic::unknown(what, word, span, W::words().map(|word| word as &str))))
}
