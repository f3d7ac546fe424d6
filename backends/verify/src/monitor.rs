//! Checks that `monitor.json` loads, and has the policy's statements, params and scope.

use std::collections::{BTreeMap, HashSet};

use polc_core::eval::Session;
use polc_core::policy::{Amount, Effect, Policy, Rule, Scope, ScopeError, Selector};
use polc_core::region::Region;
use polc_core::request::Request;
use polc_core::{Resolution, ResolveError, resolve};
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::{Authorship, FileId, Origin, Sources};
use polc_syntax::text::{self, quote};
use polc_targets::coverage::Status;
use polc_targets::monitor::{self, Bundle};
use polc_targets::subject::Subject;

use crate::checker::{Checker, MAX_FINDINGS};
use crate::coverage_check::check_assumptions;
use crate::report::{Finding, FindingKind};

/// Beyond this many, the other side's rules are left out of the search for a request.
const MAX_OTHER_RULES: usize = 200;

struct BundledPolicy {
    policy: Policy,
    sources: Sources,
    scope: Scope,
    /// The names of the task and the tool.
    names: [Option<String>; 2],
}

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error("it is not JSON with the key `polc_monitor`")]
    NotABundle,
    #[error("it does not load: {}", .0.as_ref().map_or("", |error| &error.message))]
    Invalid(Option<Box<Diagnostic>>),
    #[error(transparent)]
    Bundle(#[from] monitor::BundleError),
    #[error(transparent)]
    Resolve(#[from] ResolveError),
    #[error(transparent)]
    Scope(#[from] ScopeError),
}

fn load(text: &str) -> Result<BundledPolicy, LoadError> {
    let mut bundle = Bundle::parse(text).ok_or(LoadError::NotABundle)??;
    let (root, names) = (bundle.location(0)?, [bundle.task.clone(), bundle.tool.clone()]);
    let Resolution { sources, diagnostics, policy, .. } = resolve(&mut bundle, &root, &BTreeMap::new())?;
    let first_error = diagnostics.into_iter().find(Diagnostic::is_error);
    let policy = policy.ok_or_else(|| LoadError::Invalid(first_error.map(Box::new)))?;
    let scope = policy.scope(names[0].as_deref(), names[1].as_deref())?;
    Ok(BundledPolicy { policy, sources, scope, names })
}

pub fn verify(checker: &mut Checker) {
    let policy = checker.job.policy;
    for (index, limit) in policy.limits.iter_enumerated().filter(|(_, it)| matches!(it.amount, Amount::Bytes(_))) {
        let (subject, verb) = (Subject::Limit(index), Some(limit.selector.verbs[0]));
        checker.delegated.insert((subject, verb));
        if checker.entry(subject, verb).is_some_and(|entry| entry.status != Status::Elsewhere) {
            checker.report_misstatement(subject, verb, "for an egress gate to enforce");
        }
    }
    verify_file(checker, monitor::FILE_NAME);
    check_assumptions(checker, monitor::ASSUMPTIONS.map(str::to_owned).into(), Vec::new());
}

pub fn verify_file(checker: &mut Checker, name: &'static str) {
    if let Some(text) = checker.text(name) {
        verify_text(checker, text);
    }
}

pub(crate) fn verify_text(checker: &mut Checker, text: &str) {
    let (policy, options) = (checker.job.policy, checker.job.options);
    let Some(bundled) = checker.or_unproved(load(text)) else { return };

    let mut differences = differing_statements(checker, &bundled.sources);
    let shown = |name: Option<&String>| name.map_or("none".to_owned(), |name| quote(name));
    let scopes = [("task", &bundled.names[0], &options.task), ("tool", &bundled.names[1], &options.tool)];
    let scopes =
        scopes.into_iter().map(|(what, actual, expected)| (what.to_owned(), actual.as_ref(), expected.as_ref()));
    let params =
        policy.params.iter().map(|(name, it)| (format!("param `{name}`"), bundled.policy.params.get(name), Some(it)));
    for (what, actual, expected) in scopes.chain(params).filter(|(_, actual, expected)| actual != expected) {
        differences.push((format!("its {what} is {} in place of {}", shown(actual), shown(expected)), None));
    }
    let unmodelled = |policy: &Policy| {
        let mut entries: Vec<_> = policy.unmodelled.iter().map(|it| (it.verb, it.what.clone(), it.loss)).collect();
        entries.sort();
        entries
    };
    if unmodelled(policy) != unmodelled(&bundled.policy) {
        differences.push(("its list of what polc cannot represent is not the policy's".to_owned(), None));
    }

    if !differences.is_empty() {
        find_witnesses(checker, &bundled);
    }
    // Another statement may change an answer only after some history, so it is never taken for harmless.
    for (message, origin) in differences {
        let rules = origin.map(|origin| origin.span).into_iter().collect();
        checker.push(Finding { rules, ..Finding::new(checker.artifact(), FindingKind::Unproved, message) });
    }
}

/// Pairs the files by their imports, and gives each statement that only one of a pair has.
fn differing_statements<'a>(checker: &Checker<'a>, bundled: &Sources) -> Vec<(String, Option<&'a Origin>)> {
    let mut differences = Vec::new();
    let mut pending = vec![(FileId::ROOT, FileId::ROOT)];
    let mut paired = BTreeMap::new();
    while let Some((own, other)) = pending.pop() {
        let (expected, actual) = (checker.job.sources.file(own), bundled.file(other));
        let earlier = paired.insert(own, other);
        if expected.is_std != actual.is_std || earlier.is_some_and(|earlier| earlier != other) {
            differences.push((format!("its {} is not the policy's", quote(&actual.name)), None));
        }
        if earlier.is_some() {
            continue;
        }
        pending
            .extend(expected.references.iter().filter_map(|(path, own)| Some((*own, *actual.references.get(path)?))));
        let key = |origin: &Origin| (origin.summary(), origin.authorship == Authorship::Translated);
        let mut surplus: BTreeMap<_, usize> = BTreeMap::new();
        for origin in &actual.statements {
            *surplus.entry(key(origin)).or_default() += 1;
        }
        for origin in &expected.statements {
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

/// Looks among the rules that changed for requests that the two policies answer differently.
fn find_witnesses(checker: &mut Checker, bundled: &BundledPolicy) {
    fn rules(policy: &Policy, scope: Scope) -> Vec<(bool, &Selector)> {
        let rules = policy.rules.iter().filter(|rule| scope.includes(rule.block));
        rules.map(|rule| (rule.effect == Effect::Allow, &rule.selector)).collect()
    }
    let sides = [(&bundled.policy, bundled.scope), (checker.job.policy, checker.job.scope)];
    let mut tried = HashSet::new();
    for ((policy, scope), (other, other_scope)) in [(sides[0], sides[1]), (sides[1], sides[0])] {
        let key = |rule: &Rule| (rule.origin.summary(), rule.selector.region(rule.selector.verbs[0]).clone());
        let kept: HashSet<_> = other.rules.iter().filter(|rule| other_scope.includes(rule.block)).map(key).collect();
        let other_rules = rules(other, other_scope);
        let changed = policy.rules.iter().filter(|rule| scope.includes(rule.block) && !kept.contains(&key(rule)));
        for rule in changed.take(MAX_FINDINGS) {
            let verb = rule.selector.verbs[0];
            let union = |grants: bool| {
                let fitting = other_rules.iter().filter(|(is_grant, it)| *is_grant == grants && it.concerns(verb));
                Region::any(fitting.take(MAX_OTHER_RULES).map(|(_, selector)| selector.region(verb).clone()))
            };
            let (granted, unrestricted) = (union(true), rule.selector.region(verb).without(&union(false)));
            let candidates =
                [unrestricted.without(&granted), unrestricted.and(&granted), rule.selector.region(verb).clone()];
            for point in candidates.iter().filter_map(|region| region.find().ok().flatten()) {
                let request = Request::from_point(verb, &point);
                let actual = Session::new(&bundled.policy, bundled.scope).decide(&request).effect;
                let expected = checker.decide(&request).effect;
                if actual != expected && tried.insert(request.to_string()) {
                    let kind = if actual < expected { FindingKind::Widens } else { FindingKind::Narrows };
                    checker.report_difference(
                        kind,
                        &request,
                        &actual.to_string(),
                        "it answers otherwise than the policy",
                    );
                }
            }
        }
    }
}
