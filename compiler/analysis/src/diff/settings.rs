//! Weaker `sandbox` settings, and credentials that reach further.

use std::collections::BTreeSet;

use polc_core::policy::{Block, Credential, Isolation, Policy, Resource, Scope, Setting, User, Verb};
use polc_solver::Formula;
use polc_syntax::text::quote;

use super::{Aspect, Pair, Weakening, phrase};

pub fn weakenings(pair: Pair) -> Vec<Weakening> {
    let mut found: Vec<Weakening> =
        pair.strict.policy.sandbox.iter().filter_map(|entry| weaker_setting(pair, entry)).collect();
    for entry in &pair.loose.policy.sandbox {
        let users = users(pair.strict.policy, same_block(pair.loose.policy, entry.block, pair.strict.policy));
        if let Setting::User(user) = &entry.setting
            && let Some(privilege) = privilege(user).filter(|_| users.is_empty())
        {
            let summaries = [format!("runs {privilege}"), format!("no longer runs {privilege}")];
            found.push(
                Weakening::new(Aspect::Sandbox, "the sandbox", 90, summaries)
                    .loose(&entry.origin)
                    .within(pair.loose.policy, entry.block),
            );
        }
    }
    found.extend(pair.loose.policy.credentials.iter().filter_map(|credential| wider_credential(pair, credential)));
    found
}

/// What an account has that a container's default one lacks.
fn privilege(user: &User) -> Option<&'static str> {
    match user {
        _ if user.is_root() => Some("as root"),
        User::Ids { gid: 0, .. } => Some("in root's group"),
        User::Named(name)
            if name.split_once(':').is_some_and(|(_, group)| group == "root" || group.parse() == Ok(0_u32)) =>
        {
            Some("in root's group")
        }
        User::Ids { .. } | User::Named(_) => None,
    }
}

/// The scope of `other` that holds wherever a block of `policy` does.
pub fn same_block(policy: &Policy, block: Block, other: &Policy) -> Scope {
    let Scope { task, tool } = block.into();
    Scope {
        task: task.and_then(|task| other.tasks.position(|name| *name == policy.tasks[task])),
        tool: tool.and_then(|tool| other.tool_block_around(&policy.tools[tool].names)),
    }
}

/// A block that is gone takes its settings and its assertions along, and leaves no scope in which to miss them.
pub fn is_gone(policy: &Policy, block: Block, other: &Policy) -> bool {
    matches!(block, Block::Task(_)) && same_block(policy, block, other).task.is_none()
}

fn users(policy: &Policy, scope: Scope) -> Vec<User> {
    policy.sandbox_in(scope).user.into_iter().collect()
}

pub fn weaker_setting(pair: Pair, entry: &polc_core::policy::SandboxSetting) -> Option<Weakening> {
    let (loose, strict) = (pair.loose.policy, pair.strict.policy);
    let scope = same_block(strict, entry.block, loose);
    let rivals =
        loose.sandbox.iter().filter(|other| scope.includes(other.block) && other.setting.key() == entry.setting.key());
    let is_kept = rivals.clone().any(|other| match (&other.setting, &entry.setting) {
        (Setting::User(now), Setting::User(then)) => now == then,
        (Setting::Limit(_, now), Setting::Limit(_, then)) => now <= then,
        (Setting::Isolation(now), Setting::Isolation(then)) => now >= then,
        (Setting::Scratch { path: now, bytes }, Setting::Scratch { path: then, bytes: most }) => {
            now == then && bytes.unwrap_or(u64::MAX) <= most.unwrap_or(u64::MAX)
        }
        _ => false,
    });
    let (what, gravity) = match &entry.setting {
        Setting::User(user) if user.is_root() => return None,
        Setting::Isolation(Isolation::Native) => return None,
        Setting::User(user) => {
            let name = match user {
                User::Ids { uid, gid } => format!("{uid}:{gid}"),
                User::Named(name) => quote(name),
            };
            (format!("the account {name}"), if users(loose, scope).iter().any(User::is_root) { 90 } else { 45 })
        }
        Setting::Limit(resource, amount) => {
            let amount = match resource {
                Resource::Memory => format!("{amount} bytes of memory"),
                Resource::Cpus => format!("{} processors", *amount as f64 / 1_000.0),
                Resource::Timeout => format!("{amount} seconds"),
                Resource::Processes | Resource::Files => format!("{amount} {resource}"),
            };
            (format!("a limit of {amount}"), 20)
        }
        Setting::Isolation(isolation) => (format!("{isolation} isolation"), 70),
        Setting::Scratch { path, bytes } => (
            format!(
                "a private {}{}",
                quote(path),
                bytes.map(|bytes| format!(" of at most {bytes} bytes")).unwrap_or_default()
            ),
            25,
        ),
    };
    let lapse = if pair.is_ceiling { "does not hold" } else { "no longer holds" };
    let summaries = [format!("{lapse} the sandbox to {what}"), format!("holds the sandbox to {what}")];
    let weakening = Weakening::new(Aspect::Sandbox, "the sandbox", gravity, summaries)
        .strict(&entry.origin)
        .within(strict, entry.block);
    let is_compared = pair.strict.model.is_possible(&pair.scopes.and(&pair.strict.model.block(entry.block)), None);
    rivals
        .take(3)
        .fold(weakening, |weakening, other| weakening.loose(&other.origin))
        .given(is_compared)
        .filter(|_| !is_kept)
}

fn wider_credential(pair: Pair, credential: &Credential) -> Option<Weakening> {
    let (loose, strict) = (pair.loose, pair.strict);
    let reach = |model: &polc_solver::Model, credential: &Credential| {
        model
            .block(credential.block)
            .and(&Formula::any(credential.applies_to.iter().map(|selector| Formula::of(selector.region(Verb::Http)))))
    };
    let same_source: Vec<&Credential> =
        strict.policy.credentials.iter().filter(|other| other.source == credential.source).collect();
    let lasts = |credential: &Credential| credential.lifetime_seconds.unwrap_or(u64::MAX);
    let alike: Vec<_> = same_source
        .iter()
        .filter(|other| other.injection == credential.injection && lasts(other) >= lasts(credential))
        .collect();
    let further = pair
        .scopes
        .and(&reach(loose.model, credential))
        .without(&Formula::any(alike.iter().map(|other| reach(strict.model, other))));

    let (name, (kind, source)) = (phrase::quoted(&credential.name), &credential.source);
    let places = credential
        .applies_to
        .iter()
        .flat_map(|selector| &selector.patterns)
        .map(|target| phrase::quoted(&target.written));
    let places = polc_syntax::text::some_of(BTreeSet::from_iter(places), "target").unwrap_or_default();
    let source = format!("{kind} {}", phrase::quoted(source));
    let summaries = match (same_source.is_empty(), alike.is_empty()) {
        (true, _) => [
            format!("sends a secret from a new source, {source}, to {places}"),
            format!("no longer sends the secret from {source}"),
        ],
        (_, true) => [
            format!("sends the credential {name} in another way, or for longer"),
            format!("no longer sends the credential {name} in the same way, or for as long"),
        ],
        _ => [
            format!("sends the credential {name} further, to {places}"),
            format!("sends the credential {name} to less than {places}"),
        ],
    };
    let weakening =
        Weakening::new(Aspect::Credential, format!("the credential {name}"), 80, summaries).loose(&credential.origin);
    let weakening = same_source.iter().take(3).fold(weakening, |weakening, other| weakening.strict(&other.origin));
    weakening.within(loose.policy, credential.block).given(loose.model.is_possible(&further, None))
}
