//! `unreachable-tool`: a granted tool whose required earlier calls can never happen.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_core::pattern::Language;
use polc_core::policy::{Block, Effect, Pattern, PatternKind, TaskId, Verb};
use polc_core::region::Field;
use polc_solver::{Formula, HistoryAssumption};

use super::checker::Checker;
use super::facts::UnreachableTool;
use super::finding::{Finding, Role, Step};
use crate::rule_pattern::RulePattern;

/// The calls of a tool that the rules permit, and the tools that they wait for.
type Needs = (Formula, BTreeSet<String>);

pub fn run(checker: &Checker) {
    let model = checker.model;
    let mut known = BTreeMap::new();
    let mut impossible = HashMap::new();
    let conditional = checker
        .patterns(&[Effect::Allow, Effect::Deny])
        .filter(|item| item.has(Verb::Call) && item.rule.condition.as_ref().is_some_and(|it| it.reads_relations()));
    for item in conditional {
        let part = checker.part(item, Verb::Call);
        if model.tools_awaited(&part.holds).is_empty() {
            continue;
        }
        for grant in checker.grants_near(Verb::Call, item.pattern) {
            // Where the rule does not apply, the grant is as good as any other.
            let is_bound = item.rule.block == Block::Top || item.rule.block == grant.rule.block;
            if !is_bound || item.rule.effect == Effect::Allow && item.pattern.id() != grant.pattern.id() {
                continue;
            }
            // Another grant of the same calls may wait for nothing.
            let permitted = model.at_most(&checker.view(grant, Verb::Call).uncounted(), grant.near(), Effect::Ask);
            let calls = Formula::all([checker.part(grant, Verb::Call).matches, part.matches.clone(), permitted]);
            let awaited = model.tools_awaited(&calls);
            let tasks: Vec<Option<TaskId>> = match grant.rule.block {
                Block::Task(task) => vec![Some(task)],
                _ => [None].into_iter().chain(checker.policy.tasks.keys().map(Some)).collect(),
            };
            let mut never = BTreeSet::new();
            let is_stuck = |task: &Option<TaskId>| {
                let key = (*task, awaited.clone());
                never.clone_from(
                    impossible.entry(key).or_insert_with(|| never_called(checker, *task, &awaited, &mut known)),
                );
                checker.is_impossible(
                    grant,
                    &model.assuming(&calls.and(&model.task(*task)), HistoryAssumption::Without(&never)),
                )
            };
            if checker.is_possible(grant, &calls) && tasks.iter().rev().all(is_stuck) {
                report(checker, grant, item, chain(&awaited, &never, &known));
            }
        }
    }
}

/// The tools that can never be called, as a greatest fixed point: it starts from "none is ever called", and takes out
/// each tool that can be called even so.
fn never_called(
    checker: &Checker,
    task: Option<TaskId>,
    awaited: &BTreeSet<String>,
    known: &mut BTreeMap<String, Needs>,
) -> BTreeSet<String> {
    let model = checker.model;
    let (mut never, mut pending) = (BTreeSet::new(), Vec::from_iter(awaited.iter().cloned()));
    let mut order = Vec::new();
    while let Some(tool) = pending.pop() {
        if never.insert(tool.clone()) {
            let (_, awaited) = known.entry(tool.clone()).or_insert_with(|| {
                let kind = PatternKind::Texts(Field::Name, Language::literal(&tool));
                let pattern = Pattern::new(Default::default(), tool.clone(), kind);
                let permitted =
                    model.at_most(&model.view(Verb::Call, Some(&pattern)).uncounted(), Some(&pattern), Effect::Ask);
                let calls = permitted.and(&Formula::of(&pattern.region()));
                (calls.clone(), model.tools_awaited(&calls))
            });
            pending.extend(awaited.iter().cloned());
            order.push(tool);
        }
    }
    loop {
        let before = never.len();
        // The tools that are waited for come first, so that a chain takes one pass.
        for tool in order.iter().rev() {
            let calls = || model.assuming(&known[tool].0.and(&model.task(task)), HistoryAssumption::Without(&never));
            if never.contains(tool) && model.is_possible(&calls(), None) != Ok(false) {
                never.remove(tool);
            }
        }
        if never.len() == before {
            return never;
        }
    }
}

/// Tools that each wait for the next, up to one that waits for none or that comes round again.
fn chain(awaited: &BTreeSet<String>, never: &BTreeSet<String>, known: &BTreeMap<String, Needs>) -> Vec<String> {
    let mut chain = Vec::new();
    let mut next = awaited.intersection(never).next();
    while let Some(tool) = next.filter(|_| chain.len() < 20) {
        next = known[tool].1.intersection(never).next().filter(|_| !chain.contains(tool));
        chain.push(tool.clone());
    }
    chain
}

fn report<'a>(checker: &Checker<'a>, grant: RulePattern<'a>, rule: RulePattern<'a>, chain: Vec<String>) {
    let Some((last, before)) = chain.split_last() else { return };
    let is_narrower = matches!(&rule.pattern.kind, PatternKind::Texts(_, names) if names.as_literal().is_some());
    let tool = &if is_narrower { rule.pattern } else { grant.pattern }.written;
    let is_cycle = before.contains(last) || last == tool;
    let shown = &chain[..chain.iter().position(|other| other == tool).map_or(chain.len(), |at| at + 1)];
    let waiting = std::iter::once(tool).chain(shown).zip(shown);
    let mut path: Vec<Step> =
        waiting.map(|(tool, earlier)| Step::Awaits { tool: tool.clone(), earlier: earlier.clone() }).collect();
    let facts = if is_cycle {
        UnreachableTool::Cycle { tool: tool.clone() }
    } else {
        path.push(Step::AlwaysDenied { tool: last.clone() });
        UnreachableTool::NeedsDenied { tool: tool.clone(), denied: last.clone() }
    };
    let mut finding = Finding::new(grant.span(), facts).along(path);
    if rule.rule_id != grant.rule_id {
        finding = finding.related(rule.rule.origin.span, Role::RequiresEarlierCall);
    }
    checker.report(finding, &[]);
}
