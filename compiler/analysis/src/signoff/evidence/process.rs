//! Evidence on the sandboxed process: its account, its share of the machine, and what it may ask of the kernel.

use polc_core::pattern::{self, Language, PatternText};
use polc_core::policy::{Resource, Scope, SecretSource, Setting, User, Verb};
use polc_core::region::{Field, Region};
use polc_solver::{Formula, Model};
use polc_syntax::diagnostic::Code;
use polc_syntax::text;

use super::inquiry::Inquiry;
use super::{Question, Status};
use crate::checks;
use crate::signoff::grants;

const RESOURCES: [Resource; 4] = [Resource::Memory, Resource::Cpus, Resource::Processes, Resource::Timeout];
const SECRET_WORDS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "_KEY", "APIKEY"];
#[rustfmt::skip]
const SECRET_VARIABLES: &[&str] = &[
    "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_CLIENT_SECRET", "GOOGLE_API_KEY", "GITHUB_TOKEN", "GH_TOKEN",
    "GITLAB_TOKEN", "NPM_TOKEN", "CARGO_REGISTRY_TOKEN", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "HF_TOKEN", "VAULT_TOKEN",
    "PGPASSWORD", "DATABASE_URL",
];

pub const NO_CAPABILITIES: Question = Question {
    claim: "No Linux capability is granted.",
    verbs: &[Verb::Capability],
    ask: |inquiry| {
        inquiry.waivable_as = Some(Code::DangerousPrivilege);
        inquiry.forbid_all(&Formula::TRUE, "is granted");
    },
};

pub const RISKY_SYSCALLS_CLOSED: Question = Question {
    claim: "The syscalls of std/protect/syscalls are denied: tracing, mounts, namespaces, io_uring and kernel administration.",
    verbs: &[Verb::Syscall],
    ask: risky_syscalls_closed,
};

pub const QUOTAS: Question = Question {
    claim: "Memory, processors, processes and running time are bounded in every scope.",
    verbs: &[],
    ask: quotas,
};

pub const NON_ROOT: Question =
    Question { claim: "Every scope runs as a stated account other than root.", verbs: &[], ask: non_root };

pub const SECRET_VARIABLES_CLOSED: Question = Question {
    claim: "No variable is passed in that is a credential's source, is well known to hold a secret, or (LC_* aside) is named like one.",
    verbs: &[Verb::Env],
    ask: secret_variables_closed,
};

pub const NO_INTERPRETERS: Question = Question {
    claim: "No granted command line hands a well-known shell or interpreter code of the agent's choosing.",
    verbs: &[Verb::Run],
    ask: no_interpreters,
};

fn risky_syscalls_closed(inquiry: &mut Inquiry) {
    inquiry.waivable_as = Some(Code::DangerousPrivilege);
    let Some(protections) = inquiry.checker.protecting_policy() else {
        return inquiry.note(Status::Undecided, None, "the syscalls in std/protect could not be read");
    };
    // Through a model, since some are denied only with certain arguments.
    let risky = Model::new(protections, inquiry.checker.vocabulary).view(Verb::Syscall, None).denied();
    inquiry.forbid_all(&risky, "allows a syscall that can undo the sandbox");
}

/// A block can only tighten a quota, so the top level decides.
fn quotas(inquiry: &mut Inquiry) {
    let limits = inquiry.policy.sandbox_in(Scope::default()).limits;
    let missing: Vec<_> = RESOURCES.iter().filter(|resource| !limits.contains_key(resource)).collect();
    if !missing.is_empty() {
        inquiry.note(Status::Fails, None, format!("the top level's sandbox sets no {}", text::list(missing, "or")));
    }
}

fn non_root(inquiry: &mut Inquiry) {
    let (model, policy) = (inquiry.model, inquiry.policy);
    if policy.sandbox_in(Scope::default()).user.is_none() {
        inquiry.note(Status::Fails, None, "the top level's sandbox sets no user, so whoever starts it decides");
    }
    let is_zero =
        |user: &User| matches!(user, User::Named(name) if name.split(':').next().map(str::parse) == Some(Ok(0)));
    for entry in &policy.sandbox {
        if matches!(&entry.setting, Setting::User(user) if user.is_root() || is_zero(user)) {
            let about = [(Verb::Capability, model.block(entry.block))];
            let is_waived = inquiry.checker.waivers.cover(Code::DangerousPrivilege, &about);
            let status = if is_waived { Status::Waived } else { Status::Fails };
            inquiry.note(status, Some(entry.origin.span), "the sandbox runs as root");
        }
    }
}

fn secret_variables_closed(inquiry: &mut Inquiry) {
    let sources = inquiry.policy.credentials.iter().filter(|credential| credential.source.0 == SecretSource::Env);
    let names = SECRET_VARIABLES.iter().copied().chain(sources.map(|credential| &*credential.source.1));
    let known = Formula::of(&Region::any(names.map(|name| Region::texts(Field::Name, &Language::literal(name)))));
    inquiry.forbid_all(&known, "passes a secret in");
    let named = |pattern: &str| pattern::names(&PatternText::new(pattern)).map(|it| Region::texts(Field::Name, &it));
    for word in SECRET_WORDS {
        let either_case: String = word.chars().map(|c| format!("[{c}{}]", c.to_ascii_lowercase())).collect();
        // Any wildcard matches some name with the word in it, and the one for locales is in nearly every policy.
        match (named(&format!("*{either_case}*")), named("LC_*")) {
            (Ok(alike), Ok(locale)) => {
                inquiry.forbid_all(&Formula::of(&alike.without(&locale)), "passes in a name like a secret's");
            }
            (Err(why), _) | (_, Err(why)) => inquiry.note(Status::Undecided, None, why),
        }
    }
}

fn no_interpreters(inquiry: &mut Inquiry) {
    inquiry.waivable_as = Some(Code::Interpreter);
    let grants = |verb| grants::all(inquiry.policy).any(|grant| grant.has(verb));
    if !grants(Verb::Run) && grants(Verb::Exec) {
        return inquiry.note(
            Status::Unstated,
            None,
            "the policy lets programs be executed, and grants no command line",
        );
    }
    // One escape at a time keeps each search small.
    for escape in checks::escapes() {
        inquiry.forbid_all(&Formula::of(&escape), "can run any code");
    }
}
