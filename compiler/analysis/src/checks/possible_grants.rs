//! Tests assertions against the unmodelled entries of other tools' files.
//!
//! A proof speaks of the model. Where an unmodelled entry could break an assertion in the tool itself, the
//! assertion is `unproved`.

use polc_core::policy::{
    Assertion, Claim, Condition, Effect, GrantKind, Loss, Pattern, Policy, PossibleGrant, Promise, Selector,
    Unmodelled, Verb,
};
use polc_solver::{Formula, Model, View};
use polc_syntax::source::Span;
use polc_syntax::text::Word;

use super::checker::Checker;
use super::facts::Unproved;
use super::finding::{Finding, Role};

/// A finding names at most this many entries.
const MOST_NAMED: usize = 4;

type Grant = PossibleGrant<Selector>;

/// Reports an assertion that holds in the model as unproved, if an unmodelled entry could break it.
pub(crate) fn report_doubts(checker: &Checker, assertion: &Assertion) {
    let (model, policy) = (checker.model, checker.policy);
    let grants = unmodelled_grants(policy);
    let of_grant = |grant: &Grant| (grant.span, grant.what.clone());
    let of_entry = |entry: &Unmodelled| (entry.span, entry.what.clone());
    let entries: Vec<(Span, String)> = match &assertion.claim {
        Claim::Answer { promise: Promise::Always, selector, .. } => restrictions(policy)
            .filter(|entry| selector.verbs.iter().any(|verb| verb.is_same_family(entry.verb)))
            .map(of_entry)
            .take(MOST_NAMED)
            .collect(),
        Claim::Answer { promise, selector, condition } => grants
            .filter(|grant| may_break_answer(model, grant, *promise, selector, condition.as_ref()))
            .map(of_grant)
            .take(MOST_NAMED)
            .collect(),
        // A restriction of any verb may stop a request on the way.
        Claim::Possible { .. } => restrictions(policy).map(of_entry).take(MOST_NAMED).collect(),
        Claim::Invariant(condition) => grants
            .filter(|grant| condition.uses.reads_history && may_add_events(model, grant))
            .map(of_grant)
            .take(MOST_NAMED)
            .collect(),
        Claim::NoFlow { from, to }
            if grants.clone().next().is_some() && may_meet(model, from) && may_meet(model, to) =>
        {
            grants.filter(|grant| may_carry(model, grant, [from, to])).map(of_grant).take(MOST_NAMED).collect()
        }
        Claim::NoFlow { .. } => Vec::new(),
        Claim::Within(ceiling) => {
            let other = Model::new(ceiling);
            let is_shared = |grant: &Grant| ceiling.possible_grants.iter().any(|other| other.what == grant.what);
            let is_kept = |entry: &Unmodelled| policy.unmodelled.iter().any(|own| own.what == entry.what);
            let is_granted = |entry: &&Unmodelled| {
                let grants = policy.rules.iter().filter(|rule| rule.effect == Effect::Allow);
                grants.flat_map(|rule| &rule.selector.verbs).any(|verb| verb.is_same_family(entry.verb))
            };
            let exceeding = grants.filter(|grant| may_exceed(model, grant, &other, is_shared(grant)));
            let lacking = restrictions(ceiling).filter(|entry| !is_kept(entry)).filter(is_granted);
            exceeding.map(of_grant).chain(lacking.map(of_entry)).take(MOST_NAMED).collect()
        }
    };
    let Some((_, first)) = entries.first() else { return };
    let mut finding = Finding::new(assertion.origin.span, Unproved::UnmodelledEntry(first.clone()));
    finding.related.extend(entries.iter().map(|(span, _)| (*span, Role::MayBreak)));
    checker.report(finding, &[]);
}

fn unmodelled_grants(policy: &Policy) -> impl Iterator<Item = &Grant> + Clone {
    policy.possible_grants.iter().filter(|grant| grant.kind != GrantKind::Subsumed)
}

/// The requests that some rule keeps from a grant that yields to denials.
fn held_back(view: &View, grant: &Grant) -> Formula {
    if grant.kind == GrantKind::BuiltIn { view.denied().or(&view.asked()) } else { view.denied() }
}

fn restrictions(policy: &Policy) -> impl Iterator<Item = &Unmodelled> {
    policy.unmodelled.iter().filter(|entry| entry.loss == Loss::Restriction)
}

/// A search that runs out of budget rules nothing out.
fn is_possible(model: &Model, formula: &Formula) -> bool {
    model.is_possible(formula, None) != Ok(false)
}

/// The requests of a verb near a pattern that a grant may let through.
fn let_through(model: &Model, grant: &Grant, verb: Verb, near: Option<&Pattern>) -> Formula {
    let reach = Formula::of(&grant.reach(verb));
    if reach == Formula::FALSE || !grant.yields_to_denials {
        return reach;
    }
    reach.without(&held_back(&model.view(verb, near), grant))
}

fn may_break_answer(
    model: &Model,
    grant: &Grant,
    promise: Promise,
    selector: &Selector,
    guard: Option<&Condition>,
) -> bool {
    let verbs = Verb::ALL.iter().copied().filter(|verb| selector.concerns(*verb));
    verbs.flat_map(|verb| selector.patterns.iter().map(move |pattern| (verb, pattern))).any(|(verb, pattern)| {
        if verb == Verb::Run && grant.kind == GrantKind::BuiltIn {
            return may_run_directly(model, grant, selector, pattern)
                && is_possible(model, &model.guard(selector, guard, verb, false).no.negated());
        }
        let mut passing = let_through(model, grant, verb, Some(pattern));
        if verb == Verb::Call && grant.yields_to_denials && does_any_of(model, pattern, grant) {
            // The call itself is granted, and only what its tool does holds it back.
            let bound = if promise == Promise::Never { Effect::Ask } else { Effect::Allow };
            passing = passing.or(&model.view(verb, Some(pattern)).at_most(bound));
        }
        let meant = || {
            let guard = model.guard(selector, guard, verb, false).no.negated();
            Formula::all([model.selected(selector, pattern, verb, false), model.fits(verb, Some(pattern)), guard])
        };
        passing != Formula::FALSE && is_possible(model, &meant().and(&passing))
    })
}

/// Whether a built-in grant may run a command that a pattern names. One pattern at a time keeps each search small.
fn may_run_directly(model: &Model, grant: &Grant, selector: &Selector, pattern: &Pattern) -> bool {
    let commands = grant.selectors.iter().filter(|reach| reach.concerns(Verb::Run));
    commands.flat_map(|reach| reach.patterns.iter().map(move |one| (reach, one))).any(|(reach, one)| {
        let both = one.region().and(&pattern.region());
        let left = || Formula::of(&both.without(&reach.excepted()).without(&selector.excepted()));
        both.find() != Ok(None)
            && is_possible(model, &left().without(&held_back(&model.view(Verb::Run, Some(one)), grant)))
    })
}

/// Whether a tool near the pattern makes requests of a verb that the grant reaches.
fn does_any_of(model: &Model, pattern: &Pattern, grant: &Grant) -> bool {
    let tools = model.declarations(Some(pattern)).into_iter().map(|tool| &model.policy.tools[tool]);
    tools.flat_map(|tool| &tool.does).any(|does| grant.concerns(does.verb))
}

/// Any event may matter to an invariant, since it can change the answers to later requests.
fn may_add_events(model: &Model, grant: &Grant) -> bool {
    let mut verbs = Verb::ALL.iter().copied().filter(|verb| grant.concerns(*verb));
    verbs.any(|verb| is_possible(model, &let_through(model, grant, verb, None)))
}

/// Whether some request with this label is granted, or may be.
fn may_meet(model: &Model, label: &str) -> bool {
    Verb::ALL.iter().copied().any(|verb| {
        let marked = model.marked(label, verb, None);
        let passing = || {
            let possible = unmodelled_grants(model.policy).map(|grant| let_through(model, grant, verb, None));
            Formula::any(possible.chain([model.view(verb, None).at_most(Effect::Ask)]))
        };
        marked != Formula::FALSE && is_possible(model, &marked.and(&passing()))
    })
}

/// Whether a grant could be an end of a flow, or a step on its way: a command, a call, or a file that tasks share.
fn may_carry(model: &Model, grant: &Grant, labels: [&str; 2]) -> bool {
    Verb::ALL.iter().copied().filter(|verb| grant.concerns(*verb)).any(|verb| {
        let is_step = matches!(verb, Verb::Run | Verb::Call) || verb.is_file() && !model.policy.tasks.is_empty();
        // The model has commands and calls like those that are built in, so they are no new step.
        let is_step = is_step && grant.kind != GrantKind::BuiltIn;
        let ends = Formula::any(labels.map(|label| model.marked(label, verb, None)));
        is_possible(model, &let_through(model, grant, verb, None).and(if is_step { &Formula::TRUE } else { &ends }))
    })
}

/// Whether a grant may let through what the ceiling holds back. If the ceiling has the same grant, only the
/// ceiling's denials hold it back.
fn may_exceed(model: &Model, grant: &Grant, ceiling: &Model, is_shared: bool) -> bool {
    if is_shared && !grant.yields_to_denials {
        return false;
    }
    Verb::ALL.iter().copied().filter(|verb| grant.concerns(*verb)).any(|verb| {
        let view = ceiling.view(verb, None).uncounted();
        let held =
            if is_shared { held_back(&view, grant) } else { ceiling.at_most(&view, None, Effect::Allow).negated() };
        is_possible(model, &let_through(model, grant, verb, None).and(&held))
    })
}
