//! Runs each part of the diff in both directions, and turns the weakenings into changes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use polc_core::policy::{Block, Policy, ScopeError, ScopeNames, TaskId};
use polc_solver::{Formula, Model};

use super::change::{Change, CitedStatement, Direction, Support, Verdict, Version};
use super::pair::{Pair, Side, Weakening};
use super::{answers, approvals, claims, entries, history, limits, restrictions, settings, subsumed};

pub struct Comparison {
    /// In the order in which they were found.
    pub changes: Vec<Change>,
    /// The indices of the old policy's assertions that the new policy's do not imply.
    pub lost_assertions: Vec<usize>,
}

impl Comparison {
    pub fn verdict(&self) -> Verdict {
        Verdict::of(self.changes.iter().map(|change| (change.direction, change.is_established())))
    }
}

/// Compares two policies in the scopes that `only` names, or in all. Fails if neither policy has such a scope.
pub fn compare(old: &Policy, new: &Policy, only: &ScopeNames) -> Result<Comparison, ScopeError> {
    let mut models = [old, new].map(Model::new);
    let reads_approvals = models.iter().any(|model| model.reads_approvals);
    for model in &mut models {
        model.reads_approvals = reads_approvals;
    }
    let sessions = scopes(&models, &ScopeNames { task: only.task.clone(), tool: None })?;
    let scopes = scopes(&models, only)?;
    let [before, after] = models.each_ref().map(Side::of);
    let widened = Pair { loose: after, strict: before, scopes: &scopes, sessions: &sessions, is_ceiling: false };
    let narrowed = Pair { loose: before, strict: after, ..widened };

    let mut differing = answers::differing_parts(widened);
    let mut changes = Vec::new();
    for (pair, loose) in [(widened, Version::New), (narrowed, Version::Old)] {
        let parts =
            [approvals::weakenings, limits::weakenings, settings::weakenings, claims::weakenings, history::weakenings];
        let weakenings = answers::weakenings(pair, &differing)
            .into_iter()
            .chain(restrictions::lost_over_possible_grants(pair, &differing))
            .chain(parts.into_iter().flat_map(|part| part(pair)));
        changes.extend(weakenings.map(|weakening| change(weakening, loose, [old, new])));
        for views in &mut differing {
            views.reverse();
        }
    }
    changes.extend(entries::of_policies(old, new));
    if changes.iter().all(|change| change.direction != Direction::Widens) {
        changes.extend(subsumed::weakenings(widened).into_iter().map(|found| change(found, Version::New, [old, new])));
    }
    Ok(Comparison { changes, lost_assertions: claims::lost_assertions(widened) })
}

/// A name need be known to one side only. On the other side it adds no block.
fn scopes(models: &[Model; 2], only: &ScopeNames) -> Result<Formula, ScopeError> {
    let either = |task: Option<&str>, tool: Option<&str>| {
        let [old, new] = models.each_ref().map(|model| {
            let scope = model.policy.scope(task, tool);
            scope.map(|scope| if task.is_some() { model.task(scope.task) } else { model.runner(scope.tool) })
        });
        new.or_else(|unknown| old.map_err(|_| unknown))
    };
    let tasks = only.task.iter().map(|task| either(Some(task), None));
    let tools = only.tool.iter().map(|tool| either(None, Some(tool)));
    tasks.chain(tools).collect::<Result<Vec<_>, _>>().map(Formula::all)
}

/// Gives a task that is gone the name of a new task with the very same statements.
pub fn follow_renamed_tasks(old: &mut Policy, new: &Policy) {
    let contents = |policy: &Policy, other: &Policy| {
        let known: HashSet<&String> = other.tasks.iter().collect();
        let rules = policy.rules.iter().map(|rule| (rule.block, &rule.origin));
        let mut tasks: BTreeMap<TaskId, BTreeSet<String>> = BTreeMap::new();
        for (block, origin) in rules.chain(policy.limits.iter().map(|limit| (limit.block, &limit.origin))) {
            if let Block::Task(task) = block
                && !known.contains(&policy.tasks[task])
            {
                tasks.entry(task).or_default().insert(origin.summary());
            }
        }
        tasks.into_iter().map(|(task, statements)| (statements, task)).collect::<BTreeMap<_, _>>()
    };
    let added = contents(new, old);
    for (statements, task) in contents(old, new) {
        if let Some(renamed) = added.get(&statements) {
            old.tasks[task].clone_from(&new.tasks[*renamed]);
        }
    }
}

/// `policies` are the old one and the new one.
fn change(weakening: Weakening, loose: Version, policies: [&Policy; 2]) -> Change {
    let Weakening { kind, severity, risk, support, block, loose_origins, strict_origins } = weakening;
    let (direction, strict) = match (loose, &support) {
        (Version::New, Support::Unproved(_)) => (Direction::Unproved, Version::Old),
        (Version::New, Support::Certain | Support::Witness(_)) => (Direction::Widens, Version::Old),
        (Version::Old, _) => (Direction::Narrows, Version::New),
    };
    let mut statements = Vec::new();
    for (version, origins) in [(loose, loose_origins), (strict, strict_origins)] {
        // The grants that stand for a library's importer have no text.
        for origin in origins.into_iter().filter(|origin| !origin.text.is_empty()) {
            let mut rules = policies[version as usize].rules.iter();
            let rule = rules.find(|rule| rule.origin.span == origin.span && rule.origin.text == origin.text);
            let because = rule.and_then(|rule| Some(rule.because.as_ref()?.written.clone()));
            statements.push(CitedStatement { version, span: origin.span, text: origin.summary(), because });
        }
    }
    let witness = support.witness();
    let effects = witness.map(|witness| policies.map(|policy| witness.answer(policy).effect));
    let scope = witness.map_or(block, |witness| ScopeNames { task: witness.task.clone(), tool: witness.tool.clone() });
    let culprit = if let Support::Unproved(reason) = &support { reason.culprit() } else { None };
    let has_culprit = |version: &Version| culprit.is_some_and(|it| it.policy == policies[*version as usize].serial);
    let culprit_version = [Version::New, Version::Old].into_iter().find(has_culprit);
    Change { direction, kind, loose, support, effects, scope, statements, culprit_version, severity, risk }
}
