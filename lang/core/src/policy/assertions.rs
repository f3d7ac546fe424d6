//! What a policy says about itself: assertions, tests and waivers. None of them changes a decision.

use std::sync::Arc;

use polc_syntax::source::{Origin, Span};
use polc_syntax::value::{Decimal, Value};

use super::{Block, Condition, Expected, Policy, Promise, Selector, Verb};
use crate::request::Request;

#[derive(Debug)]
pub struct Assertion {
    pub origin: Origin,
    pub block: Block,
    pub claim: Claim,
    pub because: Option<String>,
}

#[derive(Debug)]
pub enum Claim {
    Answer {
        promise: Promise,
        selector: Box<Selector>,
        condition: Option<Condition>,
    },
    /// Some session ends with such a request, which is allowed or can be approved.
    Possible {
        selector: Box<Selector>,
        condition: Option<Condition>,
    },
    /// A condition on history that holds throughout every session. It reads nothing of a request but `now`.
    Invariant(Condition),
    NoFlow {
        from: String,
        to: String,
    },
    Within(Arc<Policy>),
}

impl Claim {
    pub fn condition(&self) -> Option<&Condition> {
        match self {
            Self::Answer { condition, .. } | Self::Possible { condition, .. } => condition.as_ref(),
            Self::Invariant(condition) => Some(condition),
            Self::NoFlow { .. } | Self::Within(_) => None,
        }
    }
}

#[derive(Debug)]
pub struct Test {
    pub block: Block,
    pub name: String,
    pub steps: Vec<(Span, TestStep)>,
}

/// The text with which a tool call failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolFailure(pub String);

#[derive(Debug)]
pub enum TestStep {
    Message {
        role: String,
        text: String,
    },
    Time(Decimal),
    Role(String),
    Agent(String),
    /// A label that the host attaches to the next event.
    Label(String),
    /// A request that went ahead, with the approval and approver that let it, and a call's result or failure.
    Request {
        request: Request,
        approved: Option<(String, String)>,
        result: Option<Result<Value, ToolFailure>>,
    },
    /// The result of the earliest such call that has none yet.
    Result {
        request: Request,
        result: Result<Value, ToolFailure>,
    },
    Refused(Request),
    Expect {
        expected: Expected,
        request: Request,
        because: Option<String>,
    },
}

#[derive(Debug)]
pub struct Waiver {
    pub origin: Origin,
    pub block: Block,
    pub subject: Waived,
    pub selector: Option<Selector>,
    pub because: String,
}

#[derive(Debug, PartialEq)]
pub enum Waived {
    /// A warning, by its name.
    Check(String),
    Gap(TargetName, GapSubject),
}

impl Waived {
    /// Whether waiving this also waives the other, selectors aside.
    pub fn includes(&self, other: &Self) -> bool {
        self == other
            || matches!((self, other), (Self::Gap(own, GapSubject::Anything), Self::Gap(target, _)) if own == target)
    }
}

/// The subject of a gap that has no selector of its own, so that a waiver can accept that gap alone.
#[derive(Debug, PartialEq)]
pub enum GapSubject {
    /// The waiver's selector, if it has one, says which requests.
    Anything,
    /// A `sandbox` setting, by its key.
    Setting(&'static str),
    /// The denial of what nothing grants.
    Default(Verb),
    /// The restrictions in another tool's file that polc cannot represent.
    Unmodelled(Verb),
}

polc_syntax::words! {
    /// What enforces a policy, and so can have gaps.
    pub enum TargetName {
        Landlock = "landlock",
        Seccomp = "seccomp",
        Nftables = "nftables",
        Oci = "oci",
        Monitor = "monitor",
        Ascent = "ascent",
        Bwrap = "bwrap",
        Gvisor = "gvisor",
        Docker = "docker",
        Kubernetes = "kubernetes",
        Firecracker = "firecracker",
        Wasi = "wasi",
        Seatbelt = "seatbelt",
        OpenShell = "openshell",
        ClaudeCode = "claude-code",
        Srt = "srt",
        Codex = "codex",
        Prompt = "prompt",
        /// The launcher, which `polc build` does not write for.
        Run = "run",
    }
}

impl TargetName {
    pub fn built() -> impl Iterator<Item = Self> + Clone {
        <Self as polc_syntax::text::Word>::ALL.iter().copied().filter(|target| *target != Self::Run)
    }
}
