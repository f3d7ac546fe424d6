//! Claims about a policy, each put to the model for all scopes at once.

mod conduct;
mod files;
mod inquiry;
mod network;
mod process;

use polc_core::policy::Verb;
use polc_syntax::diagnostic::WitnessContext;
use polc_syntax::text::Word;
use serde::Serialize;

use self::inquiry::Inquiry;
use super::Capped;
use crate::checks::Checker;

polc_syntax::words! {
    pub enum Topic {
        RestrictedEgress = "restricted-egress",
        MetadataClosed = "metadata-closed",
        PrivateRangesClosed = "private-ranges-closed",
        NarrowMounts = "narrow-mounts",
        EngineSocketsClosed = "engine-sockets-closed",
        NoCapabilities = "no-capabilities",
        RiskySyscallsClosed = "risky-syscalls-closed",
        Quotas = "quotas",
        NonRoot = "non-root",
        ScopedCredentials = "scoped-credentials",
        SecretFilesClosed = "secret-files-closed",
        SecretVariablesClosed = "secret-variables-closed",
        ProtectedConfiguration = "protected-configuration",
        /// The last of the hardening list for code executors.
        PolicyProtected = "policy-protected",
        NoTrifecta = "no-trifecta",
        IrreversibleGated = "irreversible-gated",
        NoWayAround = "no-way-around",
        ToolsDeclared = "tools-declared",
        UseLimited = "use-limited",
        NoInterpreters = "no-interpreters",
        WrittenNotExecuted = "written-not-executed",
        ProgramsProtected = "programs-protected",
        InstructionsProtected = "instructions-protected",
        NoListeners = "no-listeners",
        NoPlainHttp = "no-plain-http",
        ApprovalsSingleUse = "approvals-single-use",
        AssertionsProved = "assertions-proved",
    }
}

polc_syntax::words! {
    /// An item has the greatest status of its cases.
    pub enum Status {
        Holds = "holds",
        /// The policy has nothing of the kind that the claim is about, such as a label.
        Unstated = "unstated",
        /// Only a person's approval stands in the way.
        Gated = "gated",
        Waived = "waived",
        Undecided = "undecided",
        Fails = "fails",
    }
}

#[derive(Serialize)]
pub struct Evidence {
    pub id: Topic,
    pub is_hardening: bool,
    pub claim: &'static str,
    pub status: Status,
    /// Why it does not simply hold, the worst first.
    pub cases: Capped<Case>,
}

#[derive(Serialize)]
pub struct Case {
    pub status: Status,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<usize>,
    /// A request that the evaluator has replayed.
    pub witness: Option<String>,
    #[serde(flatten)]
    circumstances: WitnessContext,
    /// The witness and its circumstances, for a person.
    #[serde(skip)]
    pub lines: Vec<String>,
}

/// A claim, and how to look for what speaks against it.
struct Question {
    claim: &'static str,
    /// The verbs whose grants bear on it.
    verbs: &'static [Verb],
    ask: fn(&mut Inquiry),
}

impl Topic {
    fn question(self) -> Question {
        match self {
            Self::RestrictedEgress => network::RESTRICTED_EGRESS,
            Self::MetadataClosed => network::METADATA_CLOSED,
            Self::PrivateRangesClosed => network::PRIVATE_RANGES_CLOSED,
            Self::NarrowMounts => files::NARROW_MOUNTS,
            Self::EngineSocketsClosed => files::ENGINE_SOCKETS_CLOSED,
            Self::NoCapabilities => process::NO_CAPABILITIES,
            Self::RiskySyscallsClosed => process::RISKY_SYSCALLS_CLOSED,
            Self::Quotas => process::QUOTAS,
            Self::NonRoot => process::NON_ROOT,
            Self::ScopedCredentials => network::SCOPED_CREDENTIALS,
            Self::SecretFilesClosed => files::SECRET_FILES_CLOSED,
            Self::SecretVariablesClosed => process::SECRET_VARIABLES_CLOSED,
            Self::ProtectedConfiguration => files::PROTECTED_CONFIGURATION,
            Self::PolicyProtected => files::POLICY_PROTECTED,
            Self::NoTrifecta => conduct::NO_TRIFECTA,
            Self::IrreversibleGated => conduct::IRREVERSIBLE_GATED,
            Self::NoWayAround => conduct::NO_WAY_AROUND,
            Self::ToolsDeclared => conduct::TOOLS_DECLARED,
            Self::UseLimited => conduct::USE_LIMITED,
            Self::NoInterpreters => process::NO_INTERPRETERS,
            Self::WrittenNotExecuted => files::WRITTEN_NOT_EXECUTED,
            Self::ProgramsProtected => files::PROGRAMS_PROTECTED,
            Self::InstructionsProtected => files::INSTRUCTIONS_PROTECTED,
            Self::NoListeners => network::NO_LISTENERS,
            Self::NoPlainHttp => network::NO_PLAIN_HTTP,
            Self::ApprovalsSingleUse => conduct::APPROVALS_SINGLE_USE,
            Self::AssertionsProved => conduct::ASSERTIONS_PROVED,
        }
    }
}

pub fn gather<'a>(checker: &'a Checker<'a>) -> Vec<Evidence> {
    let answer = |id: &Topic| {
        let Question { claim, verbs, ask } = id.question();
        let mut inquiry = Inquiry::new(checker, verbs);
        ask(&mut inquiry);
        let (status, cases) = inquiry.finish();
        Evidence { id: *id, is_hardening: *id <= Topic::PolicyProtected, claim, status, cases }
    };
    Topic::ALL.iter().map(answer).collect()
}
