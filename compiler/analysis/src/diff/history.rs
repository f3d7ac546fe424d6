//! Changes that give the same answers, and yet record other approvals, labels or refusals for a condition to read.

use std::collections::{BTreeSet, HashSet};

use polc_core::eval::reachable_labels;
use polc_core::policy::{Effect, Rule, Scope, Verb};
use polc_solver::Formula;
use polc_syntax::text::Word;

use super::answers::view;
use super::change::ChangeKind;
use super::pair::{Pair, Side, Weakening};
use super::polarity::{Polarities, Polarity, Record, is_within_reach, name_of, records};
use super::{approvals, declared_effects, refusals};
use crate::unproved::UnprovedReason;

pub(crate) fn weakenings(pair: Pair) -> Vec<Weakening> {
    let polarities = Polarities::of(pair);
    let approvals = [Polarity::Positive, Polarity::Negative]
        .into_iter()
        .flat_map(|polarity| other_approvals(pair, &polarities, polarity));
    declared_effects::weakenings(pair, &polarities)
        .chain(approvals)
        .chain(new_command_label(pair, &polarities))
        .chain(lost_command_label(pair, &polarities))
        .chain(refusals::weakening(pair, &polarities))
        .collect()
}

fn other_approvals(Pair { loose, strict, .. }: Pair, polarities: &Polarities, polarity: Polarity) -> Vec<Weakening> {
    let [side, other] = if polarity == Polarity::Positive { [loose, strict] } else { [strict, loose] };
    let names: BTreeSet<&str> = side.policy.rules.iter().filter_map(|rule| name_of(rule, side.policy)).collect();
    let weakening = |name: &str| {
        // Each account that takes part is a record of its own.
        let [own, others] = [side, other].map(|side| side.policy.approvals.iter().find(|it| it.name == name));
        let larger = own.filter(|own| others.is_some_and(|other| own.quorum > other.quorum));
        let origin = larger.map(|it| &it.origin).or_else(|| Some(&asks_only_in(side, other, name)?.origin))?;
        let approval = name.to_owned();
        let weakening = match polarity {
            Polarity::Positive => Weakening::new(ChangeKind::MoreApprovalRecords { approval }, 42).loose(origin),
            Polarity::Negative => Weakening::new(ChangeKind::FewerApprovalRecords { approval }, 42).strict(origin),
        };
        Some(weakening.unproved(UnprovedReason::ApprovalChanged))
    };
    names
        .into_iter()
        .filter(|name| polarities.may_loosen(Record::Approval, name, polarity))
        .filter_map(weakening)
        .collect()
}

/// A rule that needs this approval, and has no equivalent on the other side.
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
fn new_command_label(pair: Pair, polarities: &Polarities) -> Option<Weakening> {
    let reach = |side: Side, verb: Verb| {
        let matched = |is_wanted: fn(&Rule) -> bool| {
            Formula::any(side.model.parts_where(verb, is_wanted).iter().map(|part| part.matches.clone()))
        };
        let denied = matched(|rule| rule.effect == Effect::Deny && rule.condition.is_none());
        matched(|rule| rule.effect == Effect::Allow).without(&denied)
    };
    Verb::ALL.iter().copied().filter(|verb| is_within_reach(*verb)).find_map(|verb| {
        let opens = |(record, name): &(Record, &str)| {
            *record == Record::Label && polarities.may_loosen(*record, name, Polarity::Positive)
        };
        let label = records(pair.loose.policy, verb).find(opens)?.1.to_owned();
        let further = pair.sessions.and(&reach(pair.loose, verb)).without(&reach(pair.strict, verb));
        let weakening =
            Weakening::new(ChangeKind::NewCommandLabel { label }, 48).unproved(UnprovedReason::MoreGranted(verb));
        (pair.loose.model.is_possible(&further, None) != Ok(false)).then_some(weakening)
    })
}

/// A command loses the label of a file or a host that it is no longer granted, and so may no longer hold a later request
/// back. Whether the command really cannot reach it is up to a sandbox, which a hook or a monitor does not have.
fn lost_command_label(Pair { loose, strict, sessions, .. }: Pair, polarities: &Polarities) -> Option<Weakening> {
    let is_missed = |name: &str| polarities.may_loosen(Record::Label, name, Polarity::Negative);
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
        let weakening =
            Weakening::new(ChangeKind::LostCommandLabel { label: lost }, 48).unproved(UnprovedReason::LabelNotGranted);
        (loose.model.is_possible(&unlabelled, None) != Ok(false)).then_some(weakening)
    })
}
