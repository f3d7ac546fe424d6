use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_core::pattern::Language;
use polc_core::policy::{Block, Effect, Pattern, PatternKind, TaskId, Verb};
use polc_core::region::Field;
use polc_solver::{Formula, HistoryAssumption};
use polc_syntax::diagnostic::Code;
use polc_syntax::text;

use super::Check;
use super::checker::{Checker, Item};

pub const CHECK: Check = Check {
    code: Code::UnreachableTool,
    finds: "a granted tool whose required earlier calls can never happen",
    about: "A rule can make a call wait for an earlier one. If that one is denied, or waits in turn for the first, the tool can \
never be used. A session has one task, so the earlier call must be possible in the same task.

Grant the earlier call there, or break the cycle.",
    examples: [
        r#"allow call deploy
deny call deploy unless returned(_, "run_tests", _, _)"#,
        r#"allow call deploy, run_tests
deny call deploy unless returned(_, "run_tests", _, _)"#,
    ],
    run,
};

/// The calls of a tool that the rules permit, and the tools that they wait for.
type Needs = (Formula, BTreeSet<String>);

fn run(checker: &Checker) {
    let model = checker.model;
    let mut known = BTreeMap::new();
    let mut impossible = HashMap::new();
    let conditional = checker
        .items(&[Effect::Allow, Effect::Deny])
        .filter(|item| item.has(Verb::Call) && item.rule.condition.as_ref().is_some_and(|it| it.reads_relations()));
    for item in conditional {
        let part = checker.part(item, Verb::Call);
        if model.tools_awaited(&part.holds).is_empty() {
            continue;
        }
        for grant in checker.grants_near(Verb::Call, item.target) {
            // Where the rule does not apply, the grant is as good as any other.
            let is_bound = item.rule.block == Block::Top || item.rule.block == grant.rule.block;
            if !is_bound || item.rule.effect == Effect::Allow && !std::ptr::eq(item.target, grant.target) {
                continue;
            }
            // Another grant of the same calls may wait for nothing.
            let permitted = model.at_most(&checker.view(grant, Verb::Call), grant.near(), Effect::Ask);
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

/// Starts from "none is ever called", and takes out each tool that can be called even so.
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
                let things = PatternKind::Texts(Field::Name, Language::literal(&tool));
                let target =
                    Pattern { span: Default::default(), written: tool.clone(), kind: things, is_direct: false };
                let permitted = model.at_most(&model.view(Verb::Call, Some(&target)), Some(&target), Effect::Ask);
                let calls = permitted.and(&Formula::of(&target.region()));
                (calls.clone(), model.tools_awaited(&calls))
            });
            pending.extend(awaited.iter().cloned());
            order.push(tool);
        }
    }
    loop {
        let before = never.len();
        // Those that are waited for come first, so that a chain takes one pass.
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

fn report<'a>(checker: &Checker<'a>, grant: Item<'a>, rule: Item<'a>, chain: Vec<String>) {
    let Some((last, before)) = chain.split_last() else { return };
    let is_narrower = matches!(&rule.target.kind, PatternKind::Texts(_, names) if names.as_literal().is_some());
    let tool = &if is_narrower { rule.target } else { grant.target }.written;
    let is_cycle = before.contains(last) || last == tool;
    let name = |tool: &str| format!("`{}`", text::shorten(tool, 80));
    let shown = &chain[..chain.iter().position(|other| other == tool).map_or(chain.len(), |at| at + 1)];
    let waiting = std::iter::once(tool).chain(shown).zip(shown);
    let mut path: Vec<String> =
        waiting.map(|(tool, awaited)| format!("{} needs an earlier call of {}", name(tool), name(awaited))).collect();
    path.extend((!is_cycle).then(|| format!("every call of {} is denied", name(last))));
    let why = if is_cycle {
        "the calls that it needs wait for one another".to_owned()
    } else {
        format!("it needs {}, which is denied", name(last))
    };
    let help = if is_cycle {
        "let one of them go first".to_owned()
    } else {
        format!("grant {} in the same task, or drop the requirement", name(last))
    };
    let mut finding = grant
        .finding(Code::UnreachableTool, format!("{} can never be called: {why}", name(tool)))
        .help(help)
        .along(path);
    if rule.place != grant.place {
        finding = finding.related(rule.rule.origin.span, "required here");
    }
    checker.report(finding, &[]);
}
