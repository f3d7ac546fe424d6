use std::collections::HashSet;
use std::rc::Rc;

use polc_core::policy::{Effect, Pattern, Verb};
use polc_solver::{Formula, Part, Source, View};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{Authorship, FileId, Span};

use super::checker::{Checker, Item, quoted, span_in};
use super::{Check, dead_allow};
use crate::finding::ShownBy;

pub const CHECK: Check = Check {
    code: Code::Redundant,
    finds: "a grant or an `except` that changes nothing",
    about: "Removing it would change no answer in any scope, so it misleads a reader about what is narrow and what is broad. An \
`except` that another grant undoes is the case to look at: what it names is allowed after all. Of two grants that cover \
each other, the later is reported. Restrictions that repeat one another are not reported.

Remove it, or narrow the grant that covers it.",
    examples: [
        r#"allow read "/srv" except "/srv/app/keys"
allow read, exec "/srv/app""#,
        r#"allow read "/srv" except "/srv/app/keys"
allow exec "/srv/app/bin""#,
    ],
    run,
};

fn run(checker: &Checker) {
    let mut grants: Vec<Item> = checker.grants().rev().collect();
    // The line to remove is the policy's own, rather than one that other policies import too.
    grants.sort_by_key(|grant| grant.rule.origin.span.file != FileId::ROOT);
    let mut removed: HashSet<*const Pattern> = HashSet::new();
    for grant in grants {
        let is_shared = |verb| checker.neighbours(grant, verb).flatten().any(|rule| rule.effect == Effect::Allow);
        if grant.rule.selector.except.is_empty() && !grant.concerned().any(is_shared) {
            continue;
        }
        let views = |verb| {
            let before = checker
                .model
                .view_of(verb, grant.target)
                .without(|part| removed.contains(&std::ptr::from_ref(part.target)));
            // Another approval is another answer.
            let is_alike =
                |part: &Part| part.rule(checker.policy).is_some_and(|rule| rule.approver == grant.rule.approver);
            let after =
                before.without(|part| part.is_of(grant.target)).granting(|part| !part.needs_approval || is_alike(part));
            (before.granting(|part| !part.needs_approval || is_alike(part)), after)
        };
        let is_needless = |verb| {
            let (before, after) = views(verb);
            let part = checker.part(grant, verb);
            changes_nothing(checker, grant, &part.holds.or(&part.fails), &before, &after)
        };
        if !grant.concerned().all(is_needless) || is_customary(grant) {
            continue;
        }
        let Some(finding) = finding_on_grant(checker, grant, &views(grant.rule.selector.verbs[0]).1) else { continue };
        removed.insert(grant.target);
        // One entry of another format may become several targets, and can only be removed whole.
        let mut targets = grant.rule.selector.patterns.iter();
        if grant.rule.origin.authorship == Authorship::Written
            || targets.all(|target| removed.contains(&std::ptr::from_ref(target)))
        {
            checker.report_on(grant, finding);
        }
    }

    let granting = checker.files_that_grant();
    let mut items: Vec<Item> = checker.items(&[Effect::Allow, Effect::Ask, Effect::Deny]).collect();
    items.retain(|item| {
        item.rule.origin.authorship == Authorship::Written && !removed.contains(&std::ptr::from_ref(item.target))
    });
    items.dedup_by_key(|item| item.place);
    for item in items {
        let mut dropped = Vec::new();
        for (place, except) in item.rule.selector.except.iter().enumerate().rev() {
            let Some(why) =
                needless_exception(checker, item, place, &dropped, granting[item.rule.origin.span.file.index()])
            else {
                continue;
            };
            dropped.push(place);
            let finding = Diagnostic::new(
                Code::Redundant,
                span_in(&item.rule.origin, except),
                format!("`except {}` changes nothing: {}", quoted(except), why.0),
            );
            checker.report_on(Item { target: except, ..item }, Diagnostic { related: why.1, ..finding }.help(why.2));
        }
    }
}

fn changes_nothing(checker: &Checker, item: Item, within: &Formula, before: &View, after: &View) -> bool {
    let within = within.and(&checker.model.fits(before.verb, item.near()));
    [Effect::Ask, Effect::Allow].into_iter().all(|effect| {
        let (before, after) = (before.at_most(effect), after.at_most(effect));
        before == after || checker.is_impossible(item, &within.and(&before.without(&after).or(&after.without(&before))))
    })
}

/// OpenShell's `GET` includes `HEAD`, but its own presets list both.
fn is_customary(grant: Item) -> bool {
    let methods = grant.target.endpoint().and_then(|endpoint| endpoint.methods.as_deref());
    grant.rule.origin.authorship == Authorship::Translated && methods.is_some_and(|methods| methods == ["HEAD"])
}

/// `None` if it is another check's finding.
fn finding_on_grant<'a>(checker: &Checker<'a>, grant: Item<'a>, others: &View) -> Option<Diagnostic> {
    let verb = others.verb;
    let part = checker.part(grant, verb);
    if checker.is_impossible(grant, &part.matches) {
        let finding = grant
            .finding(Code::Redundant, format!("this grants nothing: its `except` takes out all of {}", grant.quoted()));
        return Some(
            finding.help("remove the target, or narrow the `except`; an `except` with no port covers every port"),
        );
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
    let what = if part.needs_approval { "is granted already, so this asks for nothing" } else { "is granted already" };
    let finding = grant.finding(Code::Redundant, format!("{} {what}", grant.quoted()));
    let finding = checker.involving(
        finding,
        others.parts.iter().filter(|part| part.effect == Effect::Allow),
        &holds,
        "granted here",
    );
    let help = if part.needs_approval {
        "a plain grant wins over one `with approval`; write `ask` to restrict it"
    } else {
        "remove it, or narrow the other grant"
    };
    let witness = checker.witness(verb, &holds.and(&others.at_most(Effect::Ask)), |answer| answer != Effect::Deny);
    Some(finding.help(help).shown_by(witness.as_ref()))
}

type Why = (&'static str, Vec<(Span, String)>, &'static str);

/// In a library of restrictions, only what the rule itself shows counts: its importers bring the grants.
fn needless_exception<'a>(
    checker: &Checker<'a>,
    item: Item<'a>,
    place: usize,
    dropped: &[usize],
    file_grants: bool,
) -> Option<Why> {
    let (model, selector) = (checker.model, &item.rule.selector);
    let except = Item { target: &selector.except[place], ..item };
    let source = Source::Rule(item.place);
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
        let (before, after) = (with(dropped), with(&[dropped, &[place]].concat()));
        let matched = |view: &View| {
            Formula::any(view.parts.iter().filter(|part| part.source == source).map(|part| part.matches.clone()))
        };
        (matched(&after).without(&matched(&before)), before, after)
    };
    let views: Vec<_> = item.concerned().map(views).collect();
    if views.iter().all(|(freed, ..)| checker.is_impossible(except, freed)) {
        return Some(("the rule does not match that anyway", Vec::new(), "check its spelling, or remove it"));
    }
    if !file_grants
        || !views.iter().all(|(freed, before, after)| changes_nothing(checker, except, freed, before, after))
    {
        return None;
    }
    let (freed, before, _) = &views[0];
    let is_open = checker.is_possible(except, &freed.and(&before.at_most(Effect::Ask)));
    let (effects, label, why, help): (&[Effect], _, _, _) = match (item.rule.effect, is_open) {
        (Effect::Allow, true) => (
            &[Effect::Allow],
            "granted here",
            "another grant allows it",
            "an `except` narrows its own rule only; write a `deny`",
        ),
        (Effect::Allow, false) => (&[Effect::Deny], "denied here", "it is denied anyway", "remove it"),
        (_, true) => (
            &[Effect::Ask, Effect::Allow],
            "this decides it",
            "it needs approval anyway",
            "remove it, or grant it plainly",
        ),
        (_, false) => (
            &[Effect::Deny],
            "denied here",
            "it is denied anyway",
            "an `except` grants nothing; add an `allow`, or remove it",
        ),
    };
    let others = before.parts.iter().filter(|part| part.source != source && effects.contains(&part.effect));
    Some((why, checker.involving(except.finding(Code::Redundant, ""), others, freed, label).related, help))
}
