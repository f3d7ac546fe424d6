//! Requests that get a looser answer.
//!
//! Rules that are the same on both sides cancel. A looser answer then needs a grant that only the loose side has, a
//! restriction or an error that only the strict side has, or a declaration that differs. Only those are searched.

use std::collections::HashSet;
use std::rc::Rc;

use polc_core::policy::{Effect, Pattern, Rule, Scope, Verb};
use polc_solver::{Formula, Model, Part, SearchResult, View, Witness};
use polc_syntax::source::{Authorship, Origin};
use polc_syntax::text::Word;

use super::{Aspect, Pair, Side, Weakening, phrase};

/// One change is shown in at most this many scopes.
const MOST_SCOPES: usize = 16;

/// Some requests for which the sides may differ, and the statement that makes it so.
struct Suspect<'a> {
    /// One for which all the requests hold or fail.
    rule: Option<&'a Rule>,
    origin: Origin,
    is_loose: bool,
    target: Pattern,
    /// The grant through which the loose side would have to allow them.
    grant: Option<*const Pattern>,
    requests: Formula,
}

/// What a suspect came to for one verb.
struct Found<'a> {
    suspect: Rc<Suspect<'a>>,
    verbs: Vec<Verb>,
    /// The strict side's answer, and the loose one's.
    answers: (Effect, Effect),
    is_partial: bool,
    outcome: SearchResult,
}

/// Limits that count are compared by themselves.
pub fn view<'a>(side: Side<'a>, verb: Verb, near: Option<&Pattern>) -> View<'a> {
    side.model.view(verb, near).uncounted()
}

/// For each verb, the parts of the loose side and of the strict one that may not be the other's too.
pub fn apart(pair: Pair<'_>) -> Vec<[View<'_>; 2]> {
    Verb::ALL.iter().map(|verb| pair.loose.model.views_apart(pair.strict.model, *verb)).collect()
}

pub fn weakenings<'a>(pair: Pair<'a>, apart: &[[View<'a>; 2]]) -> Vec<Weakening> {
    let mut found: Vec<Found> = Vec::new();
    let mut places = std::collections::HashMap::new();
    for views in apart {
        let verb = views[0].verb;
        for suspect in suspects(pair, views).into_iter().map(Rc::new) {
            for new in examine(pair, verb, &suspect) {
                // Another tool's entry may become several targets on one host, such as one for each scheme.
                let name = if suspect.origin.authorship == Authorship::Written || !verb.is_outbound() {
                    suspect.target.written.clone()
                } else {
                    phrase::subject(verb, &suspect.target)
                };
                let scope = if let SearchResult::Found(witness) = &new.outcome {
                    Some((witness.task.clone(), witness.tool.clone()))
                } else {
                    None
                };
                let key =
                    (suspect.is_loose, suspect.origin.span, suspect.origin.text.clone(), name, new.answers, scope);
                match places.get(&key).map(|place: &usize| &mut found[*place]) {
                    Some(known) => {
                        let is_implied =
                            verb.is_outbound() || verb == Verb::Delete && known.verbs.contains(&Verb::Write);
                        known.verbs.extend((!is_implied && !known.verbs.contains(&verb)).then_some(verb));
                    }
                    None => {
                        places.insert(key, found.len());
                        found.push(new);
                    }
                }
            }
        }
    }
    // A new grant and a restriction that is gone may open the same request between them.
    let mut seen = HashSet::new();
    found.retain(|found| match &found.outcome {
        SearchResult::Found(witness) => seen.insert((
            witness.request.to_string(),
            witness.task.clone(),
            witness.tool.clone(),
            found.answers,
            found.verbs.clone(),
        )),
        _ => true,
    });
    found.into_iter().map(|found| weakening(pair, found)).collect()
}

fn suspects<'a>(pair: Pair<'a>, apart: &[View<'a>; 2]) -> Vec<Suspect<'a>> {
    let (verb, [loose, strict]) = (apart[0].verb, apart.each_ref().map(View::uncounted));

    let mut suspects = Vec::new();
    for grant in only_in(&loose, &strict).filter(|part| part.effect == Effect::Allow) {
        suspects.extend(by_exception(pair, verb, grant, true, grant.holds.clone()));
    }
    for part in only_in(&strict, &loose) {
        let restricted = if part.effect == Effect::Allow { part.fails.clone() } else { part.holds.or(&part.fails) };
        suspects.extend(by_exception(pair, verb, part, false, restricted));
    }
    for (side, other, is_loose) in
        [(pair.loose, pair.strict, true), (pair.strict, pair.loose, false)].into_iter().filter(|_| verb == Verb::Call)
    {
        let known: HashSet<_> = other.policy.tools.iter().map(Model::signature).collect();
        for tool in side.policy.tools.iter().filter(|tool| !known.contains(&Model::signature(tool))) {
            let (target, fits) = (tool.pattern(), |side: Side| side.model.fits(verb, Some(&tool.pattern())));
            let does = |side: Side| {
                side.model.declarations(Some(&target)).into_iter().any(|tool| !side.policy.tools[tool].does.is_empty())
            };
            // Unless what the tool does may differ, only a call that did not fit can have gained by its declaration.
            let gained = if does(pair.strict) { Formula::TRUE } else { fits(pair.strict).negated() };
            suspects.push(Suspect {
                rule: None,
                origin: tool.origin.clone(),
                is_loose,
                requests: Formula::of(&target.region()).and(&gained),
                target,
                grant: None,
            });
        }
    }
    suspects.retain(|suspect| suspect.requests != Formula::FALSE);
    suspects
}

fn only_in<'v, 'a>(view: &'v View<'a>, other: &'v View<'a>) -> impl Iterator<Item = &'v Rc<Part<'a>>> {
    let known: HashSet<_> = other.parts.iter().map(|part| part.signature()).collect();
    view.parts.iter().filter(move |part| !known.contains(&part.signature()))
}

/// Where the other side has the same rule with further exceptions, each of them is a change of its own.
fn by_exception<'a>(pair: Pair<'a>, verb: Verb, part: &Part, is_loose: bool, requests: Formula) -> Vec<Suspect<'a>> {
    let (own, other) = if is_loose { (pair.loose, pair.strict) } else { (pair.strict, pair.loose) };
    let rule = part.rule(own.policy);
    let grant = (is_loose).then_some(std::ptr::from_ref(part.target));
    let suspect = |target: &Pattern, requests| Suspect {
        rule,
        origin: part.origin.clone(),
        is_loose,
        target: target.clone(),
        grant,
        requests,
    };
    let near = other.model.view_like(verb, rule, part.target).uncounted();
    let alike =
        near.parts.iter().filter(|twin| twin.effect == part.effect && twin.target.written == part.target.written);
    let rules =
        alike.filter_map(|twin| twin.rule(other.policy)).filter(|rule| rule.origin.authorship == Authorship::Written);
    let (mut suspects, mut rest) = (Vec::new(), requests);
    for (selector, except) in
        rules.flat_map(|rule| rule.selector.except.iter().map(|except| (&rule.selector, except))).take(256)
    {
        let freed = Formula::of(&selector.freed_by(except, verb));
        suspects.push(suspect(except, rest.and(&freed)));
        rest = rest.without(&freed);
    }
    suspects.push(suspect(part.target, rest));
    suspects
}

fn examine<'a>(pair: Pair, verb: Verb, suspect: &Rc<Suspect<'a>>) -> Vec<Found<'a>> {
    let Pair { loose, strict, .. } = pair;
    let near = Some(&suspect.target);
    let [here, there] =
        [loose, strict].map(|side| side.model.view_like(verb, suspect.rule, &suspect.target).uncounted());
    let through = here.granting(|part| suspect.grant.is_none_or(|grant| std::ptr::eq(part.target, grant)));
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
        let requests = Formula::all([pair.scopes.clone(), suspect.requests.clone(), differs]);
        for outcome in in_each_scope(
            loose.model,
            verb,
            &requests,
            &|witness| matches!(effects(witness), (strict, loose) if loose < strict && loose <= answers.1),
        ) {
            let answers = if let SearchResult::Found(witness) = &outcome { effects(witness) } else { answers };
            let named = Formula::all([
                Formula::of(&suspect.target.region()),
                loose.model.fits(verb, near),
                scope_of(pair, &outcome),
            ]);
            let is_partial = gives_some(pair, verb, near, &named, answers.1);
            found.push(Found { suspect: suspect.clone(), verbs: vec![verb], answers, is_partial, outcome });
        }
    }
    // Once a widening is shown, that it may go further in the same place tells a reviewer nothing.
    let is_shown = found.iter().any(|found| matches!(found.outcome, SearchResult::Found(_)));
    let mut is_first = !is_shown;
    found.retain(|found| matches!(found.outcome, SearchResult::Found(_)) || std::mem::take(&mut is_first));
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

fn scope_of(pair: Pair, outcome: &SearchResult) -> Formula {
    let SearchResult::Found(witness) = outcome else { return Formula::TRUE };
    pair.loose.model.named_scope(witness.task.as_deref(), witness.tool.as_deref())
}

/// A request at the top level, which stands for every scope. Failing that, one for each scope that has any.
pub fn in_each_scope(
    model: &Model,
    verb: Verb,
    requests: &Formula,
    confirms: &dyn Fn(&Witness) -> bool,
) -> Vec<SearchResult> {
    if model.is_possible(requests, None) == Ok(false) {
        return Vec::new();
    }
    let mut outcomes = Vec::new();
    let mut left = requests.clone();
    for preferred in [model.scope(Scope::default()), model.runner(None), Formula::TRUE] {
        while outcomes.len() < MOST_SCOPES {
            let outcome = model.find_witness(verb, &left.and(&preferred), confirms);
            let SearchResult::Found(witness) = &outcome else {
                outcomes
                    .extend((preferred == Formula::TRUE && !matches!(outcome, SearchResult::None)).then_some(outcome));
                break;
            };
            let covered = model.scopes_including(witness.task.as_deref(), witness.tool.as_deref());
            left = left.without(&covered);
            outcomes.push(outcome);
        }
    }
    outcomes
}

fn weakening(pair: Pair, Found { suspect, verbs, answers, is_partial, outcome }: Found) -> Weakening {
    let action = phrase::action(&verbs, &suspect.target, is_partial);
    let (summaries, weight) = match answers {
        (Effect::Ask, _) => ([format!("needs no approval for {action}"), format!("needs approval for {action}")], 95),
        (_, Effect::Ask) => {
            ([format!("allows {action}, with approval"), format!("denies {action}, even with approval")], 50)
        }
        _ => ([format!("allows {action}"), format!("denies {action}")], 100),
    };
    let witness = if let SearchResult::Found(witness) = &outcome { Some(&**witness) } else { None };
    let gravity = verbs
        .iter()
        .map(|verb| {
            phrase::gravity(*verb, &suspect.target, witness.map(|witness| &witness.request), &pair.loose.policy.anchors)
        })
        .max();
    let mut weakening = Weakening::new(
        Aspect::Answer,
        phrase::subject(verbs[0], &suspect.target),
        gravity.unwrap_or(0) * weight / 100,
        summaries,
    );
    weakening.origins[usize::from(!suspect.is_loose)].push(suspect.origin.clone());
    for (origins, side) in weakening.origins.iter_mut().zip([pair.loose, pair.strict]) {
        let Some(answer) = witness.map(|witness| witness.answer(side.policy)) else { continue };
        let deciding = answer.causes.iter().filter(|cause| cause.effect == answer.effect);
        origins.extend(deciding.filter_map(|cause| cause.origin(side.policy)).take(3).cloned());
    }
    Weakening { shown: outcome, ..weakening }
}
