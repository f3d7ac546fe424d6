//! The wording of what speaks against a claim.

use polc_analysis::signoff::evidence::{CaseKind, Exposure, Lacking, Protections};
use polc_syntax::text::{self, quote};

use crate::checks::quoted;

pub fn message(kind: &CaseKind) -> String {
    match kind {
        CaseKind::Grant { pattern, exposure } => format!("{} {}", quoted(pattern), exposes(exposure)),
        CaseKind::RunsAsRoot => "the sandbox runs as root".to_owned(),
        CaseKind::NoUser => "the top level's sandbox sets no user, so whoever starts it decides".to_owned(),
        CaseKind::MissingQuotas(missing) => format!("the top level's sandbox sets no {}", text::list(missing, "or")),
        CaseKind::LastingApproval(name) => format!("one yes from {} also covers later requests", quote(name)),
        CaseKind::MayBeInWorkspace(file) => {
            format!("{} may be in the workspace; give --set workspace=DIR", quote(file))
        }
        CaseKind::UnmodelledGrant(entry) => format!("polc cannot represent a grant: {entry}"),
        CaseKind::UnknownReachability => {
            "which tools can be started with no approval could not be worked out".to_owned()
        }
        CaseKind::MissingProtections(list) => {
            let list = match list {
                Protections::Addresses => "addresses",
                Protections::Paths => "paths",
                Protections::Syscalls => "syscalls",
            };
            format!("the {list} in std/protect could not be read")
        }
        CaseKind::InvalidPath { pattern, error } => format!("cannot ask about {}: {error}", quote(pattern)),
        CaseKind::InvalidName(error) => error.to_string(),
        CaseKind::Lacks(lacking) => lacks(*lacking).to_owned(),
    }
}

fn lacks(lacking: Lacking) -> &'static str {
    match lacking {
        Lacking::Approvals => "no rule asks a person",
        Lacking::Assertions => "the policy asserts nothing",
        Lacking::CommandLines => "the policy lets programs be executed, and grants no command line",
        Lacking::Credentials => "the policy declares no credential",
        Lacking::IrreversibleLabel => "nothing is labelled irreversible",
        Lacking::PrivateLabel => "nothing is labelled private",
        Lacking::Restrictions => "the policy has no denial and no approval",
        Lacking::Rules => "the file is in another format, and has no rule on this",
    }
}

/// Ends the sentence that a grant's pattern starts.
fn exposes(exposure: &Exposure) -> String {
    let words = match exposure {
        Exposure::NonPublicAddress => "reaches an address that is not public",
        Exposure::UnnamedHosts => "reaches hosts that it does not name",
        Exposure::WideAddressRange => "reaches a wide range of public addresses",
        Exposure::RegistrableNames => "reaches names that strangers can register",
        Exposure::MetadataAddress => "reaches a metadata address",
        Exposure::Listening => "can be listened on",
        Exposure::PlainHttp => "takes unencrypted requests",
        Exposure::Capability => "is granted",
        Exposure::RiskySyscall => "allows a syscall that can undo the sandbox",
        Exposure::SecretVariable => "passes a secret in",
        Exposure::SecretLikeVariable => "passes in a name like a secret's",
        Exposure::AnyCode => "can run any code",
        Exposure::EngineSocket => "opens a container engine's socket",
        Exposure::SecretFile => "lets a secret be read",
        Exposure::CredentialSource => "lets the source of a credential be read",
        Exposure::Configuration => "lets such configuration be changed",
        Exposure::Instructions => "lets instructions for later sessions be changed",
        Exposure::Policy => "lets the policy be changed",
        Exposure::WholeFileSystem => "opens the whole file system",
        Exposure::WholeHome => "opens the whole home",
        Exposure::WholeSystemDirectory => "lets all of a system directory be changed",
        Exposure::SystemDirectory => "lets a system directory be changed",
        Exposure::UnlimitedUse => "can be used without limit",
        Exposure::Irreversible => "allows something irreversible with no approval",
        Exposure::UndeclaredTool => "allows a tool that has no declaration",
        Exposure::CredentialWithoutTls(name) => &format!("gets the credential {} without TLS", quote(name)),
        Exposure::CredentialByHostPattern(name) => {
            &format!("gets the credential {} by a pattern of hosts", quote(name))
        }
        Exposure::WritableProgram(exec) => &format!("lets a file be written that {} lets be executed", quoted(exec)),
    };
    words.to_owned()
}
