//! Which evidence bears on each risk of the OWASP Top 10 for Agentic Applications (2026). The pairing is polc's own.

use polc_analysis::signoff::evidence::Topic::{self, *};
use serde::Serialize;

/// A risk has no status: no policy settles one, and a sum of its evidence would read as if one did.
#[derive(Serialize)]
pub struct Risk {
    pub id: &'static str,
    pub name: &'static str,
    pub evidence: &'static [Topic],
    /// The part of the risk that is outside what a policy can say.
    pub outside: &'static str,
}

pub(crate) const RISKS: &[Risk] = &[
    Risk {
        id: "ASI01",
        name: "Agent Goal Hijack",
        evidence: &[NoTrifecta, RestrictedEgress, IrreversibleGated],
        outside: "Whether the model follows instructions that it finds in what it reads.",
    },
    Risk {
        id: "ASI02",
        name: "Tool Misuse and Exploitation",
        evidence: &[ToolsDeclared, IrreversibleGated, NoWayAround, UseLimited],
        outside: "Whether an allowed call is a sensible one, and whether a tool does only what it declares.",
    },
    Risk {
        id: "ASI03",
        name: "Identity and Privilege Abuse",
        evidence: &[
            ScopedCredentials,
            SecretFilesClosed,
            SecretVariablesClosed,
            MetadataClosed,
            NonRoot,
            NoCapabilities,
        ],
        outside: "The rights that a credential carries at the service which accepts it.",
    },
    Risk {
        id: "ASI04",
        name: "Agentic Supply Chain Vulnerabilities",
        evidence: &[RestrictedEgress, ProgramsProtected, ProtectedConfiguration],
        outside: "Whether the models, packages, images and tool servers in use are what they claim to be.",
    },
    Risk {
        id: "ASI05",
        name: "Unexpected Code Execution",
        evidence: &[NoInterpreters, WrittenNotExecuted, RiskySyscallsClosed, NarrowMounts, EngineSocketsClosed],
        outside: "Code that an allowed program runs in turn, as a build or a test does.",
    },
    Risk {
        id: "ASI06",
        name: "Memory and Context Poisoning",
        evidence: &[InstructionsProtected, ProtectedConfiguration],
        outside: "What enters the context, a memory store or a search index by an allowed way.",
    },
    Risk {
        id: "ASI07",
        name: "Insecure Inter-Agent Communication",
        evidence: &[NoListeners, NoPlainHttp, PrivateRangesClosed],
        outside: "Who another agent is, whether its messages are true, and what a raw connection carries.",
    },
    Risk {
        id: "ASI08",
        name: "Cascading Failures",
        evidence: &[UseLimited, Quotas],
        outside: "How other systems act on a wrong result, and how many sessions run at once.",
    },
    Risk {
        id: "ASI09",
        name: "Human-Agent Trust Exploitation",
        evidence: &[ApprovalsSingleUse, IrreversibleGated],
        outside: "Whether a person is talked into approving, or into acting for the agent.",
    },
    Risk {
        id: "ASI10",
        name: "Rogue Agents",
        evidence: &[PolicyProtected, AssertionsProved, NoWayAround, RestrictedEgress],
        outside: "What the agent intends, and whether anyone reads the audit log.",
    },
];
