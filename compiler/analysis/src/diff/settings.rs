//! Weaker `sandbox` settings, and credentials that reach further.

use polc_core::policy::{Block, Credential, Isolation, Policy, SandboxSetting, Scope, Setting, User, Verb};
use polc_solver::Formula;

use super::change::{ChangeKind, CredentialChange, LostSetting, Privilege};
use super::pair::{Pair, Weakening};

pub(crate) fn weakenings(pair: Pair) -> Vec<Weakening> {
    let mut found: Vec<Weakening> =
        pair.strict.policy.sandbox.iter().filter_map(|entry| weaker_setting(pair, entry)).collect();
    for entry in &pair.loose.policy.sandbox {
        let users = users(pair.strict.policy, same_block(pair.loose.policy, entry.block, pair.strict.policy));
        if let Setting::User(user) = &entry.setting
            && let Some(privilege) = privilege(user).filter(|_| users.is_empty())
        {
            let weakening = Weakening::new(ChangeKind::Privilege(privilege), 90).loose(&entry.origin);
            found.push(weakening.within(pair.loose.policy, entry.block));
        }
    }
    for cache in &pair.loose.policy.caches {
        let scope = same_block(pair.loose.policy, cache.block, pair.strict.policy);
        if !pair.strict.policy.caches.iter().any(|other| other.path == cache.path && scope.includes(other.block)) {
            let path = pair.loose.policy.anchors.abbreviate(&cache.path);
            let weakening = Weakening::new(ChangeKind::Cache(path), 25).loose(&cache.origin);
            found.push(weakening.within(pair.loose.policy, cache.block));
        }
    }
    found.extend(pair.loose.policy.credentials.iter().filter_map(|credential| wider_credential(pair, credential)));
    found
}

fn privilege(user: &User) -> Option<Privilege> {
    match user {
        _ if user.is_root() => Some(Privilege::Root),
        User::Ids { gid: 0, .. } => Some(Privilege::RootGroup),
        User::Named(name)
            if name.split_once(':').is_some_and(|(_, group)| group == "root" || group.parse() == Ok(0_u32)) =>
        {
            Some(Privilege::RootGroup)
        }
        User::Ids { .. } | User::Named(_) => None,
    }
}

/// The scope of `other` that holds wherever a block of `policy` does.
pub(crate) fn same_block(policy: &Policy, block: Block, other: &Policy) -> Scope {
    let Scope { task, tool } = block.into();
    Scope {
        task: task.and_then(|task| other.tasks.position(|name| *name == policy.tasks[task])),
        tool: tool.and_then(|tool| other.tool_block_around(&policy.tools[tool].names)),
    }
}

/// Whether a block is a task that `other` lacks. Its settings and assertions are then not missed, since its scope is gone.
pub(crate) fn is_gone(policy: &Policy, block: Block, other: &Policy) -> bool {
    matches!(block, Block::Task(_)) && same_block(policy, block, other).task.is_none()
}

fn users(policy: &Policy, scope: Scope) -> Vec<User> {
    policy.sandbox_in(scope).user.into_iter().collect()
}

pub(crate) fn weaker_setting(pair: Pair, entry: &SandboxSetting) -> Option<Weakening> {
    let (loose, strict) = (pair.loose.policy, pair.strict.policy);
    let scope = same_block(strict, entry.block, loose);
    let counterparts =
        loose.sandbox.iter().filter(|other| scope.includes(other.block) && other.setting.key() == entry.setting.key());
    let is_kept = counterparts.clone().any(|other| match (&other.setting, &entry.setting) {
        (Setting::User(now), Setting::User(then)) => now == then,
        (Setting::Limit(_, now), Setting::Limit(_, then)) => now <= then,
        (Setting::Isolation(now), Setting::Isolation(then)) => now >= then,
        (Setting::Scratch { path: now, bytes }, Setting::Scratch { path: then, bytes: most }) => {
            now == then && bytes.unwrap_or(u64::MAX) <= most.unwrap_or(u64::MAX)
        }
        _ => false,
    });
    let (setting, severity) = match &entry.setting {
        Setting::User(user) if user.is_root() => return None,
        Setting::Isolation(Isolation::Native) => return None,
        Setting::User(user) => {
            (LostSetting::User(user.clone()), if users(loose, scope).iter().any(User::is_root) { 90 } else { 45 })
        }
        Setting::Limit(resource, amount) => (LostSetting::Limit(*resource, *amount), 20),
        Setting::Isolation(isolation) => (LostSetting::Isolation(*isolation), 70),
        Setting::Scratch { path, bytes } => (LostSetting::Scratch { path: path.clone(), bytes: *bytes }, 25),
    };
    let weakening =
        Weakening::new(ChangeKind::Setting(setting), severity).strict(&entry.origin).within(strict, entry.block);
    let is_compared = pair.strict.model.is_possible(&pair.scopes.and(&pair.strict.model.block(entry.block)), None);
    counterparts
        .take(3)
        .fold(weakening, |weakening, other| weakening.loose(&other.origin))
        .unless_ruled_out(is_compared)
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

    let change = match (same_source.is_empty(), alike.is_empty()) {
        (true, _) => CredentialChange::NewSource(credential.source.0, credential.source.1.clone()),
        (_, true) => CredentialChange::Injection,
        _ => CredentialChange::MoreDestinations,
    };
    let patterns = credential.applies_to.iter().flat_map(|selector| &selector.patterns);
    let patterns = patterns.map(|pattern| pattern.written.clone()).collect();
    let kind = ChangeKind::Credential { name: credential.name.clone(), patterns, change };
    let weakening = Weakening::new(kind, 80).loose(&credential.origin);
    let weakening = same_source.iter().take(3).fold(weakening, |weakening, other| weakening.strict(&other.origin));
    weakening.within(loose.policy, credential.block).unless_ruled_out(loose.model.is_possible(&further, None))
}
