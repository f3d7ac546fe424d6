//! The claims of the sign-off report, each put to the model for all scopes at once.

mod case;
mod files;
mod network;
mod process;
mod prover;
mod tools;

use polc_syntax::text::Word;

pub use self::case::{Case, CaseKind, Exposure, Lacking, Objections, Protections, Status};
use self::prover::{Obligation, Prover};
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

pub struct Evidence {
    pub topic: Topic,
    pub objections: Objections,
}

impl Topic {
    /// Whether the claim is on the hardening list for code executors.
    pub fn is_hardening(self) -> bool {
        self <= Self::PolicyProtected
    }

    fn obligation(self) -> Obligation {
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
            Self::NoTrifecta => tools::NO_TRIFECTA,
            Self::IrreversibleGated => tools::IRREVERSIBLE_GATED,
            Self::NoWayAround => tools::NO_WAY_AROUND,
            Self::ToolsDeclared => tools::TOOLS_DECLARED,
            Self::UseLimited => tools::USE_LIMITED,
            Self::NoInterpreters => process::NO_INTERPRETERS,
            Self::WrittenNotExecuted => files::WRITTEN_NOT_EXECUTED,
            Self::ProgramsProtected => files::PROGRAMS_PROTECTED,
            Self::InstructionsProtected => files::INSTRUCTIONS_PROTECTED,
            Self::NoListeners => network::NO_LISTENERS,
            Self::NoPlainHttp => network::NO_PLAIN_HTTP,
            Self::ApprovalsSingleUse => tools::APPROVALS_SINGLE_USE,
            Self::AssertionsProved => tools::ASSERTIONS_PROVED,
        }
    }
}

pub(super) fn gather<'a>(checker: &'a Checker<'a>) -> Vec<Evidence> {
    let evidence = |topic: &Topic| {
        let Obligation { verbs, prove } = topic.obligation();
        let mut prover = Prover::new(checker, verbs);
        prove(&mut prover);
        Evidence { topic: *topic, objections: prover.finish() }
    };
    Topic::ALL.iter().map(evidence).collect()
}
