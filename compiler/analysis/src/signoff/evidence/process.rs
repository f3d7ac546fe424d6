//! Evidence on the sandboxed process: its account, its share of the machine, and what it may ask of the kernel.

use polc_core::pattern::{self, Language, PatternText};
use polc_core::policy::{Resource, Scope, SecretSource, Setting, User, Verb};
use polc_core::region::{Field, Region};
use polc_solver::{Formula, Model};
use polc_syntax::diagnostic::Code;

use super::case::{CaseKind, Exposure, Lacking, Protections, Status};
use super::prover::{Obligation, Prover};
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

pub(crate) const NO_CAPABILITIES: Obligation = Obligation {
    verbs: &[Verb::Capability],
    prove: |prover| {
        prover.waivable_as = Some(Code::DangerousPrivilege);
        prover.forbid_all(&Formula::TRUE, &Exposure::Capability);
    },
};

pub(crate) const RISKY_SYSCALLS_CLOSED: Obligation =
    Obligation { verbs: &[Verb::Syscall], prove: risky_syscalls_closed };

pub(crate) const QUOTAS: Obligation = Obligation { verbs: &[], prove: quotas };

pub(crate) const NON_ROOT: Obligation = Obligation { verbs: &[], prove: non_root };

pub(crate) const SECRET_VARIABLES_CLOSED: Obligation =
    Obligation { verbs: &[Verb::Env], prove: secret_variables_closed };

pub(crate) const NO_INTERPRETERS: Obligation = Obligation { verbs: &[Verb::Run], prove: no_interpreters };

fn risky_syscalls_closed(prover: &mut Prover) {
    prover.waivable_as = Some(Code::DangerousPrivilege);
    let Some(protections) = prover.checker.protecting_policy() else {
        return prover.object(Status::Undecided, None, CaseKind::MissingProtections(Protections::Syscalls));
    };
    // This goes through a model, since some syscalls are denied only with certain arguments.
    let risky = Model::new(protections).view(Verb::Syscall, None).denied();
    prover.forbid_all(&risky, &Exposure::RiskySyscall);
}

/// A block can only tighten a quota, so the top level decides.
fn quotas(prover: &mut Prover) {
    let limits = prover.policy.sandbox_in(Scope::default()).limits;
    let missing: Vec<_> = RESOURCES.into_iter().filter(|resource| !limits.contains_key(resource)).collect();
    if !missing.is_empty() {
        prover.object(Status::Fails, None, CaseKind::MissingQuotas(missing));
    }
}

fn non_root(prover: &mut Prover) {
    let (model, policy) = (prover.model, prover.policy);
    if policy.sandbox_in(Scope::default()).user.is_none() {
        prover.object(Status::Fails, None, CaseKind::NoUser);
    }
    let is_zero =
        |user: &User| matches!(user, User::Named(name) if name.split(':').next().map(str::parse) == Some(Ok(0)));
    for entry in &policy.sandbox {
        if matches!(&entry.setting, Setting::User(user) if user.is_root() || is_zero(user)) {
            let about = [(Verb::Capability, model.block(entry.block))];
            let is_waived = prover.checker.waivers.cover(Code::DangerousPrivilege, &about);
            let status = if is_waived { Status::Waived } else { Status::Fails };
            prover.object(status, Some(entry.origin.span), CaseKind::RunsAsRoot);
        }
    }
}

fn secret_variables_closed(prover: &mut Prover) {
    let sources = prover.policy.credentials.iter().filter(|credential| credential.source.0 == SecretSource::Env);
    let names = SECRET_VARIABLES.iter().copied().chain(sources.map(|credential| &*credential.source.1));
    let known = Formula::of(&Region::any(names.map(|name| Region::texts(Field::Name, &Language::literal(name)))));
    prover.forbid_all(&known, &Exposure::SecretVariable);
    let named = |pattern: &str| pattern::names(&PatternText::new(pattern)).map(|it| Region::texts(Field::Name, &it));
    for word in SECRET_WORDS {
        let either_case: String = word.chars().map(|c| format!("[{c}{}]", c.to_ascii_lowercase())).collect();
        // Any wildcard matches some name with the word in it, and `LC_*` is in nearly every policy.
        match (named(&format!("*{either_case}*")), named("LC_*")) {
            (Ok(alike), Ok(locale)) => {
                prover.forbid_all(&Formula::of(&alike.without(&locale)), &Exposure::SecretLikeVariable);
            }
            (Err(error), _) | (_, Err(error)) => prover.object(Status::Undecided, None, CaseKind::InvalidName(error)),
        }
    }
}

fn no_interpreters(prover: &mut Prover) {
    prover.waivable_as = Some(Code::Interpreter);
    let grants = |verb| grants::all(prover.policy).any(|grant| grant.has(verb));
    if !grants(Verb::Run) && grants(Verb::Exec) {
        return prover.unstated(Lacking::CommandLines);
    }
    // One escape at a time keeps each search small.
    for escape in checks::escapes() {
        prover.forbid_all(&Formula::of(&escape), &Exposure::AnyCode);
    }
}
