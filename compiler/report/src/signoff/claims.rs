//! The wording of each claim.

use polc_analysis::signoff::evidence::Topic;

pub fn claim(topic: Topic) -> &'static str {
    match topic {
        Topic::RestrictedEgress => {
            "Public destinations are named: each target stays beneath 16 registrable domains or within 256 public addresses. \
        Such a domain may still host strangers, as a cloud's does."
        }
        Topic::MetadataClosed => "No request reaches a cloud's metadata address.",
        Topic::PrivateRangesClosed => "No request reaches a private, loopback or link-local address.",
        Topic::NarrowMounts => {
            "Neither the whole file system nor the whole home is open. Outside the workspace nothing in /usr, /etc and their kin is \
        writable, nor all of /var, /dev, /run, /root or /opt."
        }
        Topic::EngineSocketsClosed => "No container engine's socket can be used at its well-known path.",
        Topic::NoCapabilities => "No Linux capability is granted.",
        Topic::RiskySyscallsClosed => {
            "The syscalls of std/protect/syscalls are denied: tracing, mounts, namespaces, io_uring and kernel administration."
        }
        Topic::Quotas => "Memory, processors, processes and running time are bounded in every scope.",
        Topic::NonRoot => "Every scope runs as a stated account other than root.",
        Topic::ScopedCredentials => {
            "Each credential is added only to requests for hosts that it names in full, and only over TLS."
        }
        Topic::SecretFilesClosed => {
            "No well-known store of keys or tokens can be read, nor a .env file, nor the file of a credential."
        }
        Topic::SecretVariablesClosed => {
            "No variable is passed in that is a credential's source, is well known to hold a secret, or (LC_* aside) is named like one."
        }
        Topic::ProtectedConfiguration => {
            "The well-known configuration that shells, git, editors and agents run outside the sandbox cannot be changed."
        }
        Topic::PolicyProtected => "The policy's own files cannot be changed. A relative name starts at the workspace.",
        Topic::NoTrifecta => {
            "By the policy's labels, a task that takes in untrusted content cannot send private data out unchecked."
        }
        Topic::IrreversibleGated => "Whatever is labelled irreversible is denied or waits for a person.",
        Topic::NoWayAround => {
            "The checks approval-bypass, interpreter, narrow-deny and unguarded-lookup find no way around a restriction."
        }
        Topic::ToolsDeclared => "Every tool that can be called has a declaration for its arguments to fit.",
        Topic::UseLimited => "Every tool call and network request counts against a limit, or waits for a person.",
        Topic::NoInterpreters => {
            "No granted command line hands a well-known shell or interpreter code of the agent's choosing."
        }
        Topic::WrittenNotExecuted => "No file that some scope can write can be executed by any.",
        Topic::ProgramsProtected => {
            "The check writable-program finds no program with rights of its own that can be overwritten."
        }
        Topic::InstructionsProtected => {
            "The standing instructions for agents at the top of the workspace, such as AGENTS.md, cannot be changed."
        }
        Topic::NoListeners => "Nothing may listen on a port.",
        Topic::NoPlainHttp => "Beyond loopback, no grant is for unencrypted HTTP or port 80.",
        Topic::ApprovalsSingleUse => "Each approval is good for one request.",
        Topic::AssertionsProved => "The policy's own assertions are proved for every request and history.",
    }
}
