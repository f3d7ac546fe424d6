//! What speaks against a claim.

use polc_core::pattern::PatternError;
use polc_core::policy::Resource;
use polc_solver::Witness;
use polc_syntax::diagnostic::Code;
use polc_syntax::source::Span;

use crate::checks::Finding;
use crate::unproved::UnprovedReason;

polc_syntax::words! {
    /// A claim has the greatest status of its cases.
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

/// All that speaks against one claim, in the order in which it was found.
#[derive(Default)]
pub struct Objections {
    /// For a claim that some checks find nothing, what they find.
    pub findings: Vec<Finding>,
    /// What those checks find only without the policy's waivers.
    pub waived_findings: Vec<Finding>,
    pub cases: Vec<Case>,
}

pub struct Case {
    pub status: Status,
    pub span: Option<Span>,
    pub kind: CaseKind,
    pub witness: Option<Witness>,
    pub unproved: Option<UnprovedReason>,
}

pub enum CaseKind {
    /// A grant allows requests that the claim rules out.
    Grant {
        pattern: String,
        exposure: Exposure,
    },
    RunsAsRoot,
    NoUser,
    MissingQuotas(Vec<Resource>),
    /// One approval by this name also covers later requests.
    LastingApproval(String),
    /// This file of the policy may be in the workspace, whose real path was not given.
    MayBeInWorkspace(String),
    UnmodelledGrant(String),
    UnknownReachability,
    /// This list could not be taken from `std/protect`.
    MissingProtections(Protections),
    InvalidPath {
        pattern: String,
        error: PatternError,
    },
    InvalidName(PatternError),
    /// The policy lacks what the claim is about.
    Lacks(Lacking),
}

#[derive(Clone, Copy)]
pub enum Protections {
    Addresses,
    Paths,
    Syscalls,
}

#[derive(Clone, Copy)]
pub enum Lacking {
    Approvals,
    Assertions,
    /// Programs can be executed, and no `run` grant says with which arguments.
    CommandLines,
    Credentials,
    IrreversibleLabel,
    PrivateLabel,
    Restrictions,
    /// The file is in another tool's format, and has no rule on the claim's verbs.
    Rules,
}

/// What the requests of a grant expose.
#[derive(Clone)]
pub enum Exposure {
    NonPublicAddress,
    UnnamedHosts,
    WideAddressRange,
    RegistrableNames,
    MetadataAddress,
    Listening,
    PlainHttp,
    /// With the credential's name.
    CredentialWithoutTls(String),
    CredentialByHostPattern(String),
    Capability,
    RiskySyscall,
    SecretVariable,
    SecretLikeVariable,
    AnyCode,
    EngineSocket,
    SecretFile,
    CredentialSource,
    Configuration,
    Instructions,
    Policy,
    WholeFileSystem,
    WholeHome,
    WholeSystemDirectory,
    SystemDirectory,
    /// A file can be written that the `exec` grant with this pattern covers.
    WritableProgram(String),
    UnlimitedUse,
    Irreversible,
    UndeclaredTool,
}

impl Status {
    /// The status that a finding with this code gives to a claim.
    pub fn of_finding(code: Code, is_waived: bool) -> Self {
        match (code, is_waived) {
            (Code::Unproved, _) => Self::Undecided,
            (_, true) => Self::Waived,
            (_, false) => Self::Fails,
        }
    }
}

impl Objections {
    pub fn status(&self) -> Status {
        let open = self.findings.iter().map(|finding| Status::of_finding(finding.code(), false));
        let waived = self.waived_findings.iter().map(|finding| Status::of_finding(finding.code(), true));
        open.chain(waived).chain(self.cases.iter().map(|case| case.status)).max().unwrap_or(Status::Holds)
    }
}
