//! Requests that get a looser answer.
//!
//! Rules that are the same on both sides cancel. A looser answer then needs a grant that only the loose side has, a
//! restriction or an error that only the strict side has, or a declaration that differs. Only those are searched.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use polc_core::policy::{Effect, Pattern, PatternId, Policy, Risk, Rule, Scope, Verb};
use polc_solver::{Formula, Model, Part, SearchResult, View, Witness};
use polc_syntax::source::{Authorship, Origin};
use polc_syntax::text::Word;

use super::action::{Action, Novelty, Subject};
use super::change::{ChangeKind, Support};
use super::pair::{Pair, Side, Weakening};
use super::risk;
use crate::unproved::UnprovedReason;

/// One change is shown in at most this many scopes.
const MOST_SCOPES: usize = 16;

/// Some requests for which the sides may differ, and the statement that is the cause.
struct Candidate<'a> {
    /// A rule whose guard holds or is an error for all of the requests.
    rule: Option<&'a Rule>,
    origin: Origin,
    /// Whether the statement is the loose side's.
    is_loose: bool,
    pattern: Pattern,
    /// The grant through which the loose side would have to allow the requests.
    grant: Option<PatternId>,
    requests: Formula,
}

/// A candidate for which a search found a witness, or could not rule one out.
struct Difference<'a> {
    candidate: Rc<Candidate<'a>>,
    verbs: Vec<Verb>,
    /// The strict side's answer, and the loose side's.
    answers: (Effect, Effect),
    is_partial: bool,
    support: Support,
}

/// What tells the patterns of one statement apart.
#[derive(PartialEq, Eq, Hash)]
enum PatternKey {
    Written(String),
    /// Another tool's entry may become several patterns on one host, such as one for each scheme.
    Host(Subject),
}

/// A side's view without the limits that count, which are compared by themselves.
pub fn view<'a>(side: Side<'a>, verb: Verb, near: Option<&Pattern>) -> View<'a> {
    side.model.view(verb, near).uncounted()
}

/// For each verb, the parts of the loose side and of the strict one that may not be the other's too.
pub(crate) fn differing_parts(pair: Pair<'_>) -> Vec<[View<'_>; 2]> {
    Verb::ALL.iter().map(|verb| pair.loose.model.views_apart(pair.strict.model, *verb)).collect()
}

pub(crate) fn weakenings<'a>(pair: Pair<'a>, differing: &[[View<'a>; 2]]) -> Vec<Weakening> {
    let mut found: Vec<Difference> = Vec::new();
    let mut indices = HashMap::new();
    for views in differing {
        let verb = views[0].verb;
        for candidate in candidates(pair, views).into_iter().map(Rc::new) {
            for new in examine(pair, verb, &candidate) {
                let Candidate { origin, is_loose, pattern, .. } = &*candidate;
                let pattern = match origin.authorship == Authorship::Written || !verb.is_outbound() {
                    true => PatternKey::Written(pattern.written.clone()),
                    false => PatternKey::Host(Subject::of(pattern)),
                };
                let scope = new.support.witness().map(|witness| (witness.task.clone(), witness.tool.clone()));
                let key = (*is_loose, origin.span, origin.text.clone(), pattern, new.answers, scope);
                // A difference that was found for another verb of the statement takes this verb too.
                let index = *indices.entry(key).or_insert(found.len());
                match found.get_mut(index) {
                    Some(known) => {
                        let is_implied =
                            verb.is_outbound() || verb == Verb::Delete && known.verbs.contains(&Verb::Write);
                        if !is_implied && !known.verbs.contains(&verb) {
                            known.verbs.push(verb);
                        }
                    }
                    None => found.push(new),
                }
            }
        }
    }
    // A new grant and a removed restriction may together allow the same request.
    let mut seen = HashSet::new();
    found.retain(|found| {
        found.support.witness().is_none_or(|Witness { request, task, tool, .. }| {
            seen.insert((request.clone(), task.clone(), tool.clone(), found.answers, found.verbs.clone()))
        })
    });
    let protecting = OnceCell::new();
    found.into_iter().map(|found| weakening(pair, found, &protecting)).collect()
}

fn candidates<'a>(pair: Pair<'a>, differing: &[View<'a>; 2]) -> Vec<Candidate<'a>> {
    let (verb, [loose, strict]) = (differing[0].verb, differing.each_ref().map(View::uncounted));

    let mut candidates = Vec::new();
    for grant in only_in(&loose, &strict).filter(|part| part.effect == Effect::Allow) {
        candidates.extend(by_exception(pair, verb, grant, true, grant.holds.clone()));
    }
    for part in only_in(&strict, &loose) {
        let restricted = if part.effect == Effect::Allow { part.fails.clone() } else { part.holds.or(&part.fails) };
        candidates.extend(by_exception(pair, verb, part, false, restricted));
    }
    for (side, other, is_loose) in
        [(pair.loose, pair.strict, true), (pair.strict, pair.loose, false)].into_iter().filter(|_| verb == Verb::Call)
    {
        let known: HashSet<_> = other.policy.tools.iter().map(Model::signature).collect();
        for tool in side.policy.tools.iter().filter(|tool| !known.contains(&Model::signature(tool))) {
            let (pattern, fits) = (tool.pattern(), |side: Side| side.model.fits(verb, Some(&tool.pattern())));
            let does = |side: Side| {
                side.model.declarations(Some(&pattern)).into_iter().any(|tool| !side.policy.tools[tool].does.is_empty())
            };
            // Unless what the tool does may differ, only a call that did not fit can have gained by its declaration.
            let gained = if does(pair.strict) { Formula::TRUE } else { fits(pair.strict).negated() };
            candidates.push(Candidate {
                rule: None,
                origin: tool.origin.clone(),
                is_loose,
                requests: Formula::of(&pattern.region()).and(&gained),
                pattern,
                grant: None,
            });
        }
    }
    candidates.retain(|candidate| candidate.requests != Formula::FALSE);
    candidates
}

fn only_in<'v, 'a>(view: &'v View<'a>, other: &'v View<'a>) -> impl Iterator<Item = &'v Rc<Part<'a>>> {
    let known: HashSet<_> = other.parts.iter().map(|part| part.signature()).collect();
    view.parts.iter().filter(move |part| !known.contains(&part.signature()))
}

/// Where the other side has the same rule with further exceptions, each of them is a change of its own.
fn by_exception<'a>(pair: Pair<'a>, verb: Verb, part: &Part, is_loose: bool, requests: Formula) -> Vec<Candidate<'a>> {
    let (own, other) = if is_loose { (pair.loose, pair.strict) } else { (pair.strict, pair.loose) };
    let rule = part.rule(own.policy);
    let grant = is_loose.then_some(part.target.id());
    let candidate = |pattern: &Pattern, requests| Candidate {
        rule,
        origin: part.origin.clone(),
        is_loose,
        pattern: pattern.clone(),
        grant,
        requests,
    };
    let near = other.model.view_like(verb, rule, part.target).uncounted();
    let alike =
        near.parts.iter().filter(|twin| twin.effect == part.effect && twin.target.written == part.target.written);
    let rules =
        alike.filter_map(|twin| twin.rule(other.policy)).filter(|rule| rule.origin.authorship == Authorship::Written);
    let (mut candidates, mut rest) = (Vec::new(), requests);
    for (selector, except) in
        rules.flat_map(|rule| rule.selector.except.iter().map(|except| (&rule.selector, except))).take(256)
    {
        let freed = Formula::of(&selector.freed_by(except, verb));
        candidates.push(candidate(except, rest.and(&freed)));
        rest = rest.without(&freed);
    }
    candidates.push(candidate(part.target, rest));
    candidates
}

fn examine<'a>(pair: Pair, verb: Verb, candidate: &Rc<Candidate<'a>>) -> Vec<Difference<'a>> {
    let Pair { loose, strict, .. } = pair;
    let near = Some(&candidate.pattern);
    let [here, there] =
        [loose, strict].map(|side| side.model.view_like(verb, candidate.rule, &candidate.pattern).uncounted());
    let through = here.granting(|part| candidate.grant.is_none_or(|grant| part.target.id() == grant));
    let loose_gives = |effect| loose.model.at_most(&through, near, effect);
    let strict_gives = |effect| strict.model.at_most_beside(loose.model, &there, near, effect);
    let denied = strict_gives(Effect::Ask).negated();
    let transitions = [
        ((Effect::Deny, Effect::Allow), denied.and(&loose_gives(Effect::Allow))),
        (
            (Effect::Ask, Effect::Allow),
            strict_gives(Effect::Ask).without(&strict_gives(Effect::Allow)).and(&loose_gives(Effect::Allow)),
        ),
        (
            (Effect::Deny, Effect::Ask),
            denied.and(&loose_gives(Effect::Ask)).without(&here.at_most(Effect::Allow).and(&loose.model.at_most(
                &here,
                near,
                Effect::Allow,
            ))),
        ),
    ];
    let mut found = Vec::new();
    for (answers, differs) in transitions {
        let effects = |witness: &Witness| (witness.answer(strict.policy).effect, witness.answer(loose.policy).effect);
        let requests = Formula::all([pair.scopes.clone(), candidate.requests.clone(), differs]);
        let confirms =
            |witness: &Witness| matches!(effects(witness), (strict, loose) if loose < strict && loose <= answers.1);
        for support in in_each_scope(loose.model, verb, &requests, &confirms) {
            let answers = support.witness().map_or(answers, effects);
            let named = Formula::all([
                Formula::of(&candidate.pattern.region()),
                loose.model.fits(verb, near),
                scope_of(pair, &support),
            ]);
            let is_partial = gives_some(pair, verb, near, &named, answers.1);
            found.push(Difference { candidate: candidate.clone(), verbs: vec![verb], answers, is_partial, support });
        }
    }
    // Beside a widening with a witness, an unproved one for the same candidate tells a reviewer nothing.
    if found.iter().any(|found| found.support.witness().is_some()) {
        found.retain(|found| found.support.witness().is_some());
    } else {
        found.truncate(1);
    }
    found
}

/// Whether the strict side may already give this answer, or a looser one, to some of the requests.
fn gives_some(pair: Pair, verb: Verb, near: Option<&Pattern>, requests: &Formula, effect: Effect) -> bool {
    let Pair { loose, strict, .. } = pair;
    let is_met = |given: Formula| loose.model.is_possible(&requests.and(&given), near);
    // One grant usually shows it, where the whole view of a tool could hold a formula for each of its many thousands.
    let first = strict.model.grants_near(verb, near).next();
    first.is_some_and(|grant| is_met(strict.model.through(grant, verb, effect)) == Ok(true))
        || is_met(strict.model.at_most_beside(loose.model, &view(strict, verb, near), near, effect)) != Ok(false)
}

fn scope_of(pair: Pair, support: &Support) -> Formula {
    let Some(witness) = support.witness() else { return Formula::TRUE };
    pair.loose.model.named_scope(witness.task.as_deref(), witness.tool.as_deref())
}

/// A witness at the top level, which stands for every scope. Failing that, a witness for each scope that has one.
pub(crate) fn in_each_scope(
    model: &Model,
    verb: Verb,
    requests: &Formula,
    confirms: &dyn Fn(&Witness) -> bool,
) -> Vec<Support> {
    let has_scopes = model.speaks_of_scopes(requests);
    if has_scopes && model.is_possible(requests, None) == Ok(false) {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut left = requests.clone();
    let narrower = [model.scope(Scope::default()), model.runner(None)].into_iter().filter(|_| has_scopes);
    for preferred in narrower.chain([Formula::TRUE]) {
        while found.len() < MOST_SCOPES {
            match model.find_witness(verb, &left.and(&preferred), confirms) {
                SearchResult::Found(witness) => {
                    left = left.without(&model.scopes_including(witness.task.as_deref(), witness.tool.as_deref()));
                    found.push(Support::Witness(witness));
                }
                SearchResult::Unproved(reason) if preferred == Formula::TRUE => {
                    found.push(Support::Unproved(UnprovedReason::Search(reason)));
                    break;
                }
                SearchResult::Unproved(_) | SearchResult::None => break,
            }
        }
    }
    found
}

fn weakening(
    pair: Pair,
    Difference { candidate, verbs, answers, is_partial, mut support }: Difference,
    protecting: &OnceCell<Option<Policy>>,
) -> Weakening {
    let percent = match answers {
        (Effect::Ask, _) => 95,
        (_, Effect::Ask) => 50,
        _ => 100,
    };
    let severities =
        verbs.iter().map(|verb| risk::severity(*verb, &candidate.pattern, &pair.loose.policy.anchors.home));
    let mut severity = severities.max().unwrap_or(0) * percent / 100;
    let mut risk =
        (!candidate.is_loose && candidate.origin.authorship != Authorship::Implied).then_some(Risk::LostGuard);
    if let Support::Witness(witness) = &mut support {
        risk = risk::assess(pair, &verbs, &candidate.pattern, witness, protecting).or(risk);
    }
    // A format that has no word for sockets, variables or syscalls leaves them all open. That is no choice of the author's.
    if candidate.origin.authorship == Authorship::Implied
        && matches!(verbs[0], Verb::Socket | Verb::Env | Verb::Syscall)
    {
        (risk, severity) = (None, 0);
    }
    let is_translated = candidate.origin.authorship != Authorship::Written;
    let mut action = Action { is_partial, is_translated, ..Action::all(verbs[0], &candidate.pattern) };
    action.verbs = verbs;
    if candidate.is_loose {
        keep_new_programs(pair, &mut action, support.witness());
        let subject = Subject::of(&action.pattern);
        let is_on_host =
            |verb| pair.strict.model.grants_near(verb, Some(&action.pattern)).any(|it| Subject::of(it) == subject);
        if action.verbs == [Verb::Connect] && !action.is_partial && action.novelty.is_none() && is_on_host(Verb::Http) {
            action.novelty = Some(Novelty::Uninspected);
        }
    }
    let weakening = Weakening::new(ChangeKind::Answer { action, strict: answers.0, loose: answers.1 }, severity);
    let mut weakening =
        if candidate.is_loose { weakening.loose(&candidate.origin) } else { weakening.strict(&candidate.origin) };
    if let Some(witness) = support.witness() {
        for (origins, side) in
            [(&mut weakening.loose_origins, pair.loose), (&mut weakening.strict_origins, pair.strict)]
        {
            let answer = witness.answer(side.policy);
            let deciding = answer.causes.iter().filter(|cause| cause.effect == answer.effect);
            origins.extend(deciding.filter_map(|cause| cause.origin(side.policy)).take(3).cloned());
        }
    }
    Weakening { support, risk, ..weakening }
}

/// Where the strict side has the same grant for fewer programs, the change is about the others.
fn keep_new_programs(pair: Pair, action: &mut Action, witness: Option<&Witness>) {
    let Some(endpoint) = action.pattern.endpoint().filter(|_| action.is_partial && !action.programs.is_empty()) else {
        return;
    };
    let grants = pair.strict.model.grants_near(action.verbs[0], Some(&action.pattern));
    let twins = grants.filter(|grant| grant.written == action.pattern.written).filter_map(Pattern::endpoint);
    let known: Vec<_> =
        twins.filter(|twin| twin.methods == endpoint.methods).flat_map(|twin| twin.programs.iter().flatten()).collect();
    let mut new = action.programs.clone();
    new.retain(|program| known.iter().all(|known| known.language() != program.language()));
    let shown = witness.and_then(|witness| witness.request.destination()?.program.as_deref());
    if !known.is_empty() && shown.is_some_and(|shown| new.iter().any(|program| program.covers(shown))) {
        (action.programs, action.is_partial, action.novelty) = (new, false, Some(Novelty::Programs));
    }
}
