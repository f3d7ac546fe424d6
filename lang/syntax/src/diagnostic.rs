//! Diagnostics: errors and warnings at a span of a file.

use std::fmt;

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
        DeadAllow = "dead-allow",
        DeadAsk = "dead-ask",
        Unsatisfiable = "unsatisfiable",
        UnreachableTool = "unreachable-tool",
        ApprovalBypass = "approval-bypass",
        AssertionFailed = "assertion-failed",
        Unproved = "unproved",
        /// This code and all after it are warnings.
        Unmodelled = "unmodelled",
        Ineffective = "ineffective",
        Redundant = "redundant",
        Trifecta = "trifecta",
        UnguardedIrreversible = "unguarded-irreversible",
        ReadableSecret = "readable-secret",
        WritableConfig = "writable-config",
        WritableProgram = "writable-program",
        InternalNetwork = "internal-network",
        Interpreter = "interpreter",
        UnrestrictedShell = "unrestricted-shell",
        Downloader = "downloader",
        SkippedPermissions = "skipped-permissions",
        PipedDownload = "piped-download",
        UnpinnedServer = "unpinned-server",
        InlineSecret = "inline-secret",
        BypassedDeny = "bypassed-deny",
        NarrowDeny = "narrow-deny",
        UnguardedLookup = "unguarded-lookup",
        DangerousPrivilege = "dangerous-privilege",
        ExecWithoutRead = "exec-without-read",
        NearMiss = "near-miss",
        RepeatedItem = "repeated-item",
        BudgetOverrun = "budget-overrun",
        UnboundedRule = "unbounded-rule",
        Unused = "unused",
    }
}

impl Code {
    /// The names of the warnings, which are the codes that a waiver can name.
    pub fn warnings() -> impl Iterator<Item = &'static str> + Clone {
        Self::ALL.iter().filter(|code| code.severity() == Severity::Warning).map(|code| code.word())
    }

    pub fn severity(self) -> Severity {
        if self >= Code::Unmodelled { Severity::Warning } else { Severity::Error }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub span: Span,
    pub code: Code,
    pub message: String,
    pub help: Option<String>,
    /// Other spans involved, each with a few words.
    pub related: Vec<(Span, String)>,
    /// A request that shows the finding.
    pub witness: Option<String>,
    pub context: Box<WitnessContext>,
    /// The edit that an editor offers for it.
    pub fix: Option<Fix>,
}

/// An edit of the text that a diagnostic points at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fix {
    pub kind: FixKind,
    /// The source text to write, or for [`FixKind::RemoveVerb`] the verb to take out.
    pub replacement: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FixKind {
    /// Replaces a misspelt name or keyword.
    Word,
    /// Replaces a string literal, quotes included.
    String,
    /// Removes one verb from a selector's list of verbs.
    RemoveVerb,
}

impl Fix {
    pub fn word(word: impl Into<String>) -> Self {
        Self { kind: FixKind::Word, replacement: word.into() }
    }

    /// `literal` is the string as a policy writes it, with its quotes.
    pub fn string(literal: impl Into<String>) -> Self {
        Self { kind: FixKind::String, replacement: literal.into() }
    }

    pub fn remove_verb(verb: impl Into<String>) -> Self {
        Self { kind: FixKind::RemoveVerb, replacement: verb.into() }
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind {
            FixKind::Word => write!(f, "did you mean `{}`?", self.replacement),
            FixKind::String => write!(f, "did you mean {}?", self.replacement),
            FixKind::RemoveVerb => write!(f, "remove `{}`", self.replacement),
        }
    }
}

/// The scope and the history in which a witness shows its finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct WitnessContext {
    pub task: Option<String>,
    pub tool: Option<String>,
    /// Each step of the history, as it follows `given` in a test.
    pub given: Vec<String>,
    /// The steps through the dependency graph that lead to the finding.
    pub path: Vec<String>,
}

impl Diagnostic {
    pub fn new(code: Code, span: Span, message: impl Into<String>) -> Self {
        Self {
            span,
            code,
            message: message.into(),
            help: None,
            related: Vec::new(),
            witness: None,
            context: Box::default(),
            fix: None,
        }
    }

    /// A name that is not one of `known`. The help gives the nearest, or all of them if they are few.
    pub fn unknown<'a>(what: &str, name: &str, span: Span, known: impl Iterator<Item = &'a str> + Clone) -> Self {
        const FEW: usize = 16;
        let unknown = Self::new(Code::UnknownName, span, format!("unknown {what} `{}`", text::shorten(name, 80)));
        match text::nearest(name, known.clone()) {
            Some(nearest) => unknown.suggest(Fix::word(nearest)),
            None if (1..=FEW).contains(&known.clone().take(FEW + 1).count()) => {
                unknown.help(format!("expected {}", text::list(known.map(|name| format!("`{name}`")), "or")))
            }
            None => unknown,
        }
    }

    /// Sets the help. A fix that an earlier help suggested is dropped.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), fix: None, ..self }
    }

    /// Sets the fix, and a help that suggests it.
    #[must_use]
    pub fn suggest(self, fix: Fix) -> Self {
        self.help(fix.to_string()).with_fix(fix)
    }

    /// Suggests the word, if there is one. Follow it with [`Self::or_help`] for the case that there is none.
    #[must_use]
    pub fn suggest_word(self, word: Option<impl Into<String>>) -> Self {
        match word {
            Some(word) => self.suggest(Fix::word(word)),
            None => self,
        }
    }

    /// Sets the fix and leaves the help as it is.
    #[must_use]
    pub fn with_fix(self, fix: Fix) -> Self {
        Self { fix: Some(fix), ..self }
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

    #[must_use]
    pub fn along(mut self, path: Vec<String>) -> Self {
        self.context.path = path;
        self
    }

    /// The message and the help on one line, for an error that has no place in a file.
    pub fn one_line(&self) -> String {
        match &self.help {
            Some(help) => format!("{}; {help}", self.message),
            None => self.message.clone(),
        }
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
