//! What a check reports: a kind with its facts, a span, and what shows it.

use polc_core::policy::{Scope, Verb};
use polc_solver::{Given, Witness};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Span;

use super::facts;
use crate::graph::reachability::Hop;
use crate::unproved::UnprovedReason;

pub struct Finding {
    pub span: Span,
    pub kind: FindingKind,
    /// The other statements involved.
    pub related: Vec<(Span, Role)>,
    /// The way through the dependency graph that leads to the finding.
    pub path: Vec<Step>,
    pub witness: Option<Witness>,
    /// Set if the finding may not be real. Its code is then `unproved`.
    pub unproved: Option<UnprovedReason>,
}

/// Declares [`FindingKind`]. Each name is that of a [`Code`], and of a type in [`facts`].
macro_rules! finding_kinds {
    ($($check:ident,)+) => {
        pub enum FindingKind {
            $($check(facts::$check),)+
            /// From an earlier stage: a warning of the resolver or of a reader, or a failed `test`.
            Diagnostic(Box<Diagnostic>),
        }

        impl FindingKind {
            fn code(&self) -> Code {
                match self {
                    $(Self::$check(_) => Code::$check,)+
                    Self::Diagnostic(diagnostic) => diagnostic.code,
                }
            }
        }

        $(impl From<facts::$check> for FindingKind {
            fn from(facts: facts::$check) -> Self {
                Self::$check(facts)
            }
        })+
    };
}

finding_kinds! {
    ApprovalBypass,
    AssertionFailed,
    BudgetOverrun,
    BypassedDeny,
    DangerousPrivilege,
    DeadAllow,
    DeadAsk,
    Downloader,
    ExecWithoutRead,
    InternalNetwork,
    Interpreter,
    NarrowDeny,
    NearMiss,
    ReadableSecret,
    Redundant,
    RepeatedItem,
    SkippedPermissions,
    Trifecta,
    UnboundedRule,
    UnguardedIrreversible,
    UnguardedLookup,
    Unproved,
    UnreachableTool,
    UnrestrictedShell,
    Unsatisfiable,
    Unused,
    WritableConfig,
    WritableProgram,
}

/// What a related statement has to do with a finding.
#[derive(Clone, PartialEq)]
pub enum Role {
    Grants,
    /// Allows outside a tool's block what the block grants.
    GrantsOutside,
    /// Grants what a restriction misses.
    GrantsTheRest,
    GrantsWriting,
    Denies,
    DeniesReading,
    Asks,
    /// Requires the approval that is bypassed.
    RequiresApproval,
    RequiresEarlierCall,
    /// Gives the same answer with or without an `except`.
    Decides,
    RestrictsByName,
    /// A `run` restriction that an interpreter escapes.
    IsEscaped,
    /// A grant of a command that does what a denial forbids.
    WalksAround,
    /// Has the name that a typo was probably meant to be.
    Names,
    Labels,
    /// A grant on a flow's path, with the labels of the flow's ends that its requests have.
    OnPath(Vec<String>),
    /// The `count` or `sum` whose rows a literal filters.
    Aggregates,
    RestrictsInCeiling,
    /// The policy's version of what the ceiling states more strictly.
    StatesInPolicy,
    StatesInCeiling,
    /// An unmodelled entry that could break an assertion.
    MayBreak,
}

pub enum Step {
    /// A scope makes a request by a grant. At an end of a flow, `labels` are those that make it one.
    Request {
        scope: Scope,
        verb: Verb,
        pattern: String,
        labels: Vec<String>,
    },
    /// A call of `tool` is denied until `earlier` has been called.
    Awaits {
        tool: String,
        earlier: String,
    },
    AlwaysDenied {
        tool: String,
    },
    /// A step of the session after the witness.
    Then(Given),
}

impl Step {
    pub fn of(hop: &Hop, labels: Vec<String>) -> Self {
        Self::Request { scope: hop.scope, verb: hop.grant.verb, pattern: hop.grant.pattern.written.clone(), labels }
    }
}

impl Finding {
    pub fn new(span: Span, kind: impl Into<FindingKind>) -> Self {
        Self { span, kind: kind.into(), related: Vec::new(), path: Vec::new(), witness: None, unproved: None }
    }

    pub fn code(&self) -> Code {
        if self.unproved.is_some() { Code::Unproved } else { self.kind.code() }
    }

    #[must_use]
    pub fn related(mut self, span: Span, role: Role) -> Self {
        self.related.push((span, role));
        self
    }

    /// Adds a related span, unless the finding points at it already.
    pub(crate) fn relate_once(&mut self, span: Span, role: Role) {
        if span != self.span && self.related.iter().all(|(other, _)| *other != span) {
            self.related.push((span, role));
        }
    }

    #[must_use]
    pub(crate) fn along(self, path: Vec<Step>) -> Self {
        Self { path, ..self }
    }

    #[must_use]
    pub(crate) fn shown_by(self, witness: Option<Witness>) -> Self {
        Self { witness, ..self }
    }
}

impl From<Diagnostic> for Finding {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(diagnostic.span, FindingKind::Diagnostic(Box::new(diagnostic)))
    }
}
