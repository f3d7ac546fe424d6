//! Changes that give the same answers, and yet record other approvals, labels or refusals for a condition to read.

use std::collections::{BTreeSet, HashSet};

use polc_core::eval::reachable_labels;
use polc_core::policy::{Effect, Rule, Scope, Verb};
use polc_solver::{Formula, SearchResult};
use polc_syntax::text::Word;

use super::answers::view;
use super::readings::{Readings, Record, Sway, is_within_reach, name_of, records};
use super::{Aspect, Pair, Side, Weakening, approvals, deeds, phrase, refusals};

pub fn weakenings(pair: Pair) -> Vec<Weakening> {
    let readings = Readings::of(pair);
    let approvals = [Sway::More, Sway::Fewer].into_iter().flat_map(|sway| other_approvals(pair, &readings, sway));
    deeds::weakenings(pair, &readings)
        .chain(approvals)
        .chain(further_reach(pair, &readings))
        .chain(lost_reach(pair, &readings))
        .chain(refusals::weakening(pair, &readings))
        .collect()
}

fn other_approvals(Pair { loose, strict, .. }: Pair, readings: &Readings, sway: Sway) -> Vec<Weakening> {
    let [side, other] = if sway == Sway::More { [loose, strict] } else { [strict, loose] };
    let names: BTreeSet<&str> = side.policy.rules.iter().filter_map(|rule| name_of(rule, side.policy)).collect();
    let weakening = |name: &str| {
        // Each account that takes part is a record of its own.
        let [own, others] = [side, other].map(|side| side.policy.approvals.iter().find(|it| it.name == name));
        let larger = own.filter(|own| others.is_some_and(|other| own.quorum > other.quorum));
        let origin = larger.map(|it| &it.origin).or_else(|| Some(&asks_only_in(side, other, name)?.origin))?;
        let name = phrase::quoted(name);
        let amounts = if sway == Sway::More { ["more", "fewer"] } else { ["fewer", "more"] };
        let summaries = amounts.map(|amount| format!("records {amount} approvals by {name}, which a condition reads"));
        let weakening = Weakening {
            shown: SearchResult::Unproved("its quorum or the requests that need it have changed".to_owned()),
            ..Weakening::new(Aspect::Approval, format!("the approval {name}"), 42, summaries)
        };
        Some(if sway == Sway::More { weakening.loose(origin) } else { weakening.strict(origin) })
    };
    names.into_iter().filter(|name| readings.eases(Record::Approval, name, sway)).filter_map(weakening).collect()
}

/// A rule that needs this approval, and has no twin on the other side.
fn asks_only_in<'a>(side: Side<'a>, other: Side<'a>, name: &str) -> Option<&'a Rule> {
    Verb::ALL.iter().find_map(|verb| {
        let needs = |side: Side<'a>| {
            let parts = side.model.parts_where(*verb, |rule| name_of(rule, side.policy) == Some(name)).into_iter();
            parts.map(move |part| (approvals::needs(&part, &view(side, *verb, Some(part.target))), part))
        };
        let known: HashSet<Formula> = needs(other).map(|(needed, _)| needed).chain([Formula::FALSE]).collect();
        needs(side).find(|(needed, _)| !known.contains(needed))?.1.rule(side.policy)
    })
}

/// A command carries the labels of all that is granted and not always denied, whatever the conditions.
fn further_reach(pair: Pair, readings: &Readings) -> Option<Weakening> {
    let reach = |side: Side, verb: Verb| {
        let matched = |is_wanted: fn(&Rule) -> bool| {
            Formula::any(side.model.parts_where(verb, is_wanted).iter().map(|part| part.matches.clone()))
        };
        let denied = matched(|rule| rule.effect == Effect::Deny && rule.condition.is_none());
        matched(|rule| rule.effect == Effect::Allow).without(&denied)
    };
    Verb::ALL.iter().copied().filter(|verb| is_within_reach(*verb)).find_map(|verb| {
        let opens =
            |(record, name): &(Record, &str)| *record == Record::Label && readings.eases(*record, name, Sway::More);
        let name = phrase::quoted(records(pair.loose.policy, verb).find(opens)?.1);
        let further = pair.sessions.and(&reach(pair.loose, verb)).without(&reach(pair.strict, verb));
        let summaries = ["gives", "no longer gives"]
            .map(|it| format!("{it} commands the label {name}, which a condition may accept"));
        (pair.loose.model.is_possible(&further, None) != Ok(false)).then(|| Weakening {
            shown: SearchResult::Unproved(format!("they are taken to {verb} more")),
            ..Weakening::new(Aspect::Label, format!("the label {name}"), 48, summaries)
        })
    })
}

/// A command loses the label of a file or a host that it is no longer granted, and so may no longer hold a later request
/// back. Whether the command really cannot reach it is up to a sandbox, which a hook or a monitor does not have.
fn lost_reach(Pair { loose, strict, sessions, .. }: Pair, readings: &Readings) -> Option<Weakening> {
    let is_missed = |name: &str| readings.eases(Record::Label, name, Sway::Fewer);
    let runs = Formula::any(
        loose.model.parts_where(Verb::Run, |rule| rule.effect == Effect::Allow).iter().map(|part| part.holds.clone()),
    );
    if runs == Formula::FALSE || !records(strict.policy, Verb::Run).any(|(_, name)| is_missed(name)) {
        return None;
    }
    let tasks = std::iter::once(None).chain(loose.policy.tasks.keys().map(Some));
    let blocks = || loose.policy.tools.keys().filter(|tool| loose.policy.tools[*tool].has_block).map(Some);
    let mut scopes = tasks.flat_map(|task| std::iter::once(None).chain(blocks()).map(move |tool| Scope { task, tool }));
    scopes.find_map(|scope| {
        let before = Scope {
            task: scope.task.and_then(|task| strict.policy.tasks.position(|it| *it == loose.policy.tasks[task])),
            tool: scope.tool.and_then(|tool| strict.policy.tool_block_around(&loose.policy.tools[tool].names)),
        };
        let kept = reachable_labels(loose.policy, scope);
        let lost =
            reachable_labels(strict.policy, before).into_iter().find(|it| !kept.contains(it) && is_missed(it))?;
        let commands = Formula::all([sessions.clone(), loose.model.scope(scope), runs.clone()]);
        let unlabelled = commands.without(&loose.model.marked(&lost, Verb::Run, None));
        let name = phrase::quoted(&lost);
        let summaries = ["no longer gives", "gives"]
            .map(|it| format!("{it} commands the label {name}, which holds later requests back"));
        (loose.model.is_possible(&unlabelled, None) != Ok(false)).then(|| Weakening {
            shown: SearchResult::Unproved("they are no longer granted anything that has it".to_owned()),
            ..Weakening::new(Aspect::Label, format!("the label {name}"), 48, summaries)
        })
    })
}
