//! `monitor.json` must load, and hold the policy's statements, params and scope.

use std::collections::{BTreeMap, HashSet};

use polc_core::eval::Session;
use polc_core::policy::{Amount, Effect, Policy, Rule, Scope, Selector};
use polc_core::region::Region;
use polc_core::request::Request;
use polc_core::{Resolution, resolve};
use polc_syntax::source::{Authorship, FileId, Origin, Sources};
use polc_syntax::text::{self, quote};
use polc_targets::ledger::{Status, Subject};
use polc_targets::monitor::{self, Bundle};

use super::audit::{Audit, MOST_FINDINGS};
use super::{Finding, Kind, accounts};

/// Beyond this many, the other side's rules are left out of the search for a request.
const MOST_RIVALS: usize = 200;

struct Loaded {
    policy: Policy,
    sources: Sources,
    scope: Scope,
    names: [Option<String>; 2],
}

fn load(text: &str) -> Result<Loaded, String> {
    let mut bundle = Bundle::parse(text).ok_or("it is not JSON with the key `polc_monitor`")??;
    let (root, names) = (bundle.location(0)?, [bundle.task.clone(), bundle.tool.clone()]);
    let Resolution { sources, diagnostics, policy, .. } = resolve(&mut bundle, &root, &BTreeMap::new())?;
    let first_error = diagnostics.into_iter().find(|diagnostic| diagnostic.is_error());
    let policy =
        policy.ok_or_else(|| format!("it does not load: {}", first_error.map_or(String::new(), |it| it.message)))?;
    let scope = policy.scope(names[0].as_deref(), names[1].as_deref())?;
    Ok(Loaded { policy, sources, scope, names })
}

pub fn verify(audit: &mut Audit) {
    let policy = audit.job.policy;
    for (index, limit) in policy.limits.iter_enumerated().filter(|(_, it)| matches!(it.amount, Amount::Bytes(_))) {
        let (subject, verb) = (Subject::Limit(index), Some(limit.selector.verbs[0]));
        audit.delegated.insert((subject, verb));
        if audit.account(subject, verb).is_some_and(|account| account.status != Status::Elsewhere) {
            audit.misstated(subject, verb, "for an egress gate to enforce");
        }
    }
    verify_file(audit, monitor::FILE_NAME);
    accounts::check_terms(audit, monitor::ASSUMPTIONS.map(str::to_owned).into(), Vec::new());
}

pub fn verify_file(audit: &mut Audit, name: &'static str) {
    if let Some(text) = audit.text(name) {
        verify_text(audit, name, text);
    }
}

pub fn verify_text(audit: &mut Audit, name: &'static str, text: &str) {
    let (policy, options) = (audit.job.policy, audit.job.options);
    let Some(held) = audit.understood(load(text)) else { return };

    let mut differences = statements(audit, &held.sources);
    let shown = |name: Option<&String>| name.map_or("none".to_owned(), |name| quote(name));
    let scopes = [("task", &held.names[0], &options.task), ("tool", &held.names[1], &options.tool)];
    let scopes = scopes.into_iter().map(|(what, found, wanted)| (what.to_owned(), found.as_ref(), wanted.as_ref()));
    let params =
        policy.params.iter().map(|(name, it)| (format!("param `{name}`"), held.policy.params.get(name), Some(it)));
    for (what, found, wanted) in scopes.chain(params).filter(|(_, found, wanted)| found != wanted) {
        differences.push((format!("its {what} is {} in place of {}", shown(found), shown(wanted)), None));
    }
    let unmodelled = |policy: &Policy| {
        let mut entries: Vec<_> = policy.unmodelled.iter().map(|it| (it.verb, it.what.clone(), it.loss)).collect();
        entries.sort();
        entries
    };
    if unmodelled(policy) != unmodelled(&held.policy) {
        differences.push(("its list of what polc cannot represent is not the policy's".to_owned(), None));
    }

    if !differences.is_empty() {
        requests(audit, &held);
    }
    // Another statement may change an answer only after some history, so it is never taken for harmless.
    for (message, origin) in differences {
        let rules = origin.map(|origin| origin.span).into_iter().collect();
        audit.push(Finding { artifact: name, kind: Kind::Unproved, message, witness: None, rules });
    }
}

/// Pairs the files by their imports, and gives each statement that only one of a pair has.
fn statements<'a>(audit: &Audit<'a>, held: &Sources) -> Vec<(String, Option<&'a Origin>)> {
    let mut differences = Vec::new();
    let mut pending = vec![(FileId::ROOT, FileId::ROOT)];
    let mut paired = BTreeMap::new();
    while let Some((own, other)) = pending.pop() {
        let (wanted, found) = (audit.job.sources.file(own), held.file(other));
        let earlier = paired.insert(own, other);
        if wanted.is_std != found.is_std || earlier.is_some_and(|earlier| earlier != other) {
            differences.push((format!("its {} is not the policy's", quote(&found.name)), None));
        }
        if earlier.is_some() {
            continue;
        }
        pending.extend(wanted.references.iter().filter_map(|(path, own)| Some((*own, *found.references.get(path)?))));
        let key = |origin: &Origin| (origin.summary(), origin.authorship == Authorship::Translated);
        let mut surplus: BTreeMap<_, usize> = BTreeMap::new();
        found.statements.iter().for_each(|origin| *surplus.entry(key(origin)).or_default() += 1);
        for origin in &wanted.statements {
            match surplus.get_mut(&key(origin)).filter(|count| **count > 0) {
                Some(count) => *count -= 1,
                None => differences.push(("it lacks a statement of the policy".to_owned(), Some(origin))),
            }
        }
        for ((statement, _), _) in surplus.iter().filter(|(_, count)| **count > 0) {
            differences
                .push((format!("it has a statement that the policy lacks: {}", text::shorten(statement, 200)), None));
        }
    }
    differences
}

/// Looks among the rules that changed for requests that the two answer differently.
fn requests(audit: &mut Audit, held: &Loaded) {
    fn rules(policy: &Policy, scope: Scope) -> Vec<(bool, &Selector)> {
        let rules = policy.rules.iter().filter(|rule| scope.includes(rule.block));
        rules.map(|rule| (rule.effect == Effect::Allow, &rule.selector)).collect()
    }
    let sides = [(&held.policy, held.scope), (audit.job.policy, audit.job.scope)];
    let mut tried = HashSet::new();
    for ((policy, scope), (other, other_scope)) in [(sides[0], sides[1]), (sides[1], sides[0])] {
        let key = |rule: &Rule| (rule.origin.summary(), rule.selector.region(rule.selector.verbs[0]).clone());
        let kept: HashSet<_> = other.rules.iter().filter(|rule| other_scope.includes(rule.block)).map(key).collect();
        let rivals = rules(other, other_scope);
        let changed = policy.rules.iter().filter(|rule| scope.includes(rule.block) && !kept.contains(&key(rule)));
        for rule in changed.take(MOST_FINDINGS) {
            let verb = rule.selector.verbs[0];
            let union = |grants: bool| {
                let fitting = rivals.iter().filter(|(is_grant, it)| *is_grant == grants && it.concerns(verb));
                Region::any(fitting.take(MOST_RIVALS).map(|(_, selector)| selector.region(verb).clone()))
            };
            let (granted, unrestricted) = (union(true), rule.selector.region(verb).without(&union(false)));
            let candidates =
                [unrestricted.without(&granted), unrestricted.and(&granted), rule.selector.region(verb).clone()];
            for point in candidates.iter().filter_map(|region| region.find().ok().flatten()) {
                let request = Request::from_point(verb, &point);
                let found = Session::new(&held.policy, held.scope).decide(&request).effect;
                let wanted = audit.decide(&request).effect;
                if found != wanted && tried.insert(request.to_string()) {
                    let kind = if found < wanted { Kind::Widens } else { Kind::Narrows };
                    audit.differs(kind, &request, &found.to_string(), "it answers otherwise than the policy");
                }
            }
        }
    }
}
