//! `redundant`: a grant or an `except` that changes nothing.

use std::collections::HashSet;
use std::rc::Rc;

use polc_core::policy::{Effect, PatternId, Verb};
use polc_solver::{Formula, Part, Source, View};
use polc_syntax::source::{Authorship, FileId};

use super::checker::{Checker, Votes};
use super::dead_allow;
use super::facts::{NeedlessException, Redundant};
use super::finding::{Finding, Role};
use crate::rule_pattern::RulePattern;

pub fn run(checker: &Checker) {
    let mut votes = Votes::new();
    let removed = report_grants(checker, &mut votes);
    report_exceptions(checker, &mut votes, &removed);
}

/// Returns the redundant patterns. Each is judged without those found before it, so that all can be removed together.
fn report_grants(checker: &Checker, votes: &mut Votes<Redundant>) -> HashSet<PatternId> {
    // In another tool's file a repeated entry is harmless, and may matter once the tool's defaults change.
    let is_wanted = |grant: &RulePattern| checker.tool_format(&grant.rule.origin).is_none();
    let mut grants: Vec<RulePattern> = checker.grants().rev().filter(is_wanted).collect();
    // A grant that makes an exception is needed for that, even if another grant covers it.
    let excepted: HashSet<_> = checker.policy.exceptions.iter().flat_map(|it| &it.patterns).map(|it| it.span).collect();
    grants.retain(|grant| !excepted.contains(&grant.pattern.span));
    // The line to remove is the policy's own, rather than one that other policies import too.
    grants.sort_by_key(|grant| grant.rule.origin.span.file != FileId::ROOT);
    let mut removed = HashSet::new();
    for grant in grants {
        let is_shared = |verb| checker.neighbours(grant, verb).flatten().any(|rule| rule.effect == Effect::Allow);
        if grant.rule.selector.except.is_empty() && !grant.concerned().any(is_shared) {
            continue;
        }
        let views = |verb| {
            let is_default =
                |part: &Part| part.effect == Effect::Allow && part.origin.authorship == Authorship::Implied;
            let before = checker.model.view_of(verb, grant.pattern);
            let before = before.without(|part| is_default(part) || removed.contains(&part.target.id()));
            // A grant with another approver gives another answer, and so cannot stand in for this grant.
            let is_alike =
                |part: &Part| part.rule(checker.policy).is_some_and(|rule| rule.approver == grant.rule.approver);
            let after = before
                .without(|part| part.is_of(grant.pattern))
                .granting(|part| !part.needs_approval || is_alike(part));
            (before.granting(|part| !part.needs_approval || is_alike(part)), after)
        };
        let is_needless = |verb| {
            let (before, after) = views(verb);
            let part = checker.part(grant, verb);
            changes_nothing(checker, grant, &part.holds.or(&part.fails), &before, &after)
        };
        if !grant.concerned().all(is_needless) {
            continue;
        }
        let Some((facts, finding)) = finding_on_grant(checker, grant, &views(grant.rule.selector.verbs[0]).1) else {
            continue;
        };
        removed.insert(grant.pattern.id());
        // One entry of another format may become several patterns, and can only be removed whole.
        if grant.rule.origin.authorship == Authorship::Written
            || grant.rule.selector.patterns.iter().all(|pattern| removed.contains(&pattern.id()))
        {
            checker.report_if_unanimous(votes, grant, facts, finding);
        }
    }
    removed
}

fn report_exceptions(checker: &Checker, votes: &mut Votes<Redundant>, removed: &HashSet<PatternId>) {
    let granting = checker.files_that_grant();
    let mut rules: Vec<RulePattern> = checker.patterns(&[Effect::Allow, Effect::Ask, Effect::Deny]).collect();
    rules.retain(|item| item.rule.origin.authorship == Authorship::Written && !removed.contains(&item.pattern.id()));
    rules.dedup_by_key(|item| item.rule_id);
    for item in rules {
        let file_grants = granting[item.rule.origin.span.file.index()];
        let mut dropped = Vec::new();
        for (index, except) in item.exceptions().enumerate().rev() {
            if let Some((facts, finding)) = finding_on_exception(checker, except, index, &dropped, file_grants) {
                dropped.push(index);
                checker.report_if_unanimous(votes, except, facts, finding);
            }
        }
    }
}

fn changes_nothing(checker: &Checker, item: RulePattern, within: &Formula, before: &View, after: &View) -> bool {
    let within = within.and(&checker.model.fits(before.verb, item.near()));
    [Effect::Ask, Effect::Allow].into_iter().all(|effect| {
        let (before, after) = (before.at_most(effect), after.at_most(effect));
        before == after || checker.is_impossible(item, &within.and(&before.without(&after).or(&after.without(&before))))
    })
}

/// The finding on a grant that changes no answer. `None` if another check reports the reason.
fn finding_on_grant<'a>(checker: &Checker<'a>, grant: RulePattern<'a>, others: &View) -> Option<(Redundant, Finding)> {
    let verb = others.verb;
    let part = checker.part(grant, verb);
    if checker.is_impossible(grant, &part.matches) {
        let facts = Redundant::AllExcepted { pattern: grant.written() };
        return Some((facts.clone(), Finding::new(grant.span(), facts)));
    }
    let holds = part.holds.and(&checker.model.fits(verb, grant.near()));
    if !checker.is_possible(grant, &holds)
        || grant
            .verbs()
            .map(|verb| checker.view(grant, if verb == Verb::Connect { Verb::Http } else { verb }))
            .any(|view| dead_allow::is_dead(checker, grant, &view))
    {
        return None;
    }
    let facts = Redundant::AlreadyGranted { pattern: grant.written(), needs_approval: part.needs_approval };
    let grants = others.parts.iter().filter(|part| part.effect == Effect::Allow);
    let finding = checker.involving(Finding::new(grant.span(), facts.clone()), grants, &holds, Role::Grants);
    let witness = checker.witness(verb, &holds.and(&others.at_most(Effect::Ask)), |answer| answer != Effect::Deny);
    Some((facts, finding.shown_by(witness)))
}

/// The finding on the `except` at `index`, if it changes no answer once those in `dropped` are gone. In a file that
/// grants nothing, only the rule itself is looked at, since the file's importers bring the grants.
fn finding_on_exception<'a>(
    checker: &Checker<'a>,
    except: RulePattern<'a>,
    index: usize,
    dropped: &[usize],
    file_grants: bool,
) -> Option<(Redundant, Finding)> {
    let model = checker.model;
    let source = Source::Rule(except.rule_id);
    let facts = |reason| Redundant::Exception { pattern: except.written(), reason };
    let finding = |reason| Finding::new(except.span(), facts(reason));
    let views = |verb| {
        let view = checker.view(except, verb);
        let with = |dropped: &[usize]| {
            let part = |part: &Rc<Part<'a>>| Rc::new(model.part(source, part.target, verb, dropped));
            View {
                verb,
                parts: view
                    .parts
                    .iter()
                    .map(|other| if other.source == source { part(other) } else { other.clone() })
                    .collect(),
            }
        };
        let (before, after) = (with(dropped), with(&[dropped, &[index]].concat()));
        let matched = |view: &View| {
            Formula::any(view.parts.iter().filter(|part| part.source == source).map(|part| part.matches.clone()))
        };
        (matched(&after).without(&matched(&before)), before, after)
    };
    let views: Vec<_> = except.concerned().map(views).collect();
    if views.iter().all(|(freed, ..)| checker.is_impossible(except, freed)) {
        return Some((facts(NeedlessException::Unmatched), finding(NeedlessException::Unmatched)));
    }
    if !file_grants
        || !views.iter().all(|(freed, before, after)| changes_nothing(checker, except, freed, before, after))
    {
        return None;
    }
    let (freed, before, _) = &views[0];
    let is_open = checker.is_possible(except, &freed.and(&before.at_most(Effect::Ask)));
    let (reason, effects, role): (_, &[Effect], _) = match (except.rule.effect, is_open) {
        (Effect::Allow, true) => (NeedlessException::GrantedElsewhere, &[Effect::Allow], Role::Grants),
        (Effect::Allow, false) => (NeedlessException::DeniedElsewhere, &[Effect::Deny], Role::Denies),
        (_, true) => (NeedlessException::StillAsked, &[Effect::Ask, Effect::Allow], Role::Decides),
        (_, false) => (NeedlessException::StillDenied, &[Effect::Deny], Role::Denies),
    };
    let others = before.parts.iter().filter(|part| part.source != source && effects.contains(&part.effect));
    Some((facts(reason), checker.involving(finding(reason), others, freed, role)))
}
