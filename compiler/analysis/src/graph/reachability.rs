//! Which scopes can come into play without anyone's approval: reachability in the call graph, as a Datalog query.

use std::collections::{BTreeMap, HashMap};

use ascent::ascent_run;
use polc_core::policy::{Block, Effect, Scope, TaskId, Verb};
use polc_core::region::OverBudget;
use polc_solver::Formula;

use super::{Grant, Graph};

/// Some requests of one grant, made in one scope.
#[derive(Clone)]
pub struct Hop<'a> {
    pub scope: Scope,
    pub grant: Grant<'a>,
    /// Requests that are allowed with no approval. The formula is already specialised to `scope`.
    pub requests: Formula,
}

pub(crate) struct Reachability<'a> {
    /// The calls that start a tool's block, by caller and callee.
    pub calls: BTreeMap<(Scope, Scope), Vec<Hop<'a>>>,
    /// Each task's agent, and each tool block that it reaches by calls with no approval, with the block's first caller.
    pub unattended: BTreeMap<Scope, Option<Scope>>,
}

impl<'a> Reachability<'a> {
    pub fn of(graph: &Graph<'a>) -> Result<Self, OverBudget> {
        let (model, policy) = (graph.model, graph.policy());
        let blocks = policy.tools.keys().filter(|tool| policy.tools[*tool].has_block);
        let callers =
            [Block::Top].into_iter().chain(policy.tasks.keys().map(Block::Task)).chain(blocks.map(Block::Tool));
        let tasks: Vec<Option<TaskId>> = [None].into_iter().chain(policy.tasks.keys().map(Some)).collect();
        let mut calls: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for caller in callers {
            let Scope { task: own_task, tool } = caller.into();
            for grant in graph.grants_in(caller).into_iter().filter(|grant| grant.verb == Verb::Call) {
                for callee in
                    model.declarations(Some(grant.pattern)).into_iter().filter(|tool| policy.tools[*tool].has_block)
                {
                    let allowed =
                        graph.through(grant, Effect::Allow).and(&Formula::of(&policy.tools[callee].pattern().region()));
                    let mut known = HashMap::new();
                    for task in
                        own_task.map_or(&tasks[..], |task| &tasks[task.index() + 1..=task.index() + 1]).iter().copied()
                    {
                        let scope = Scope { task, tool };
                        let requests = model.in_scope(&allowed, scope);
                        if (*known
                            .entry(requests.clone())
                            .or_insert_with(|| model.is_possible(&requests, Some(grant.pattern))))?
                        {
                            calls.entry((scope, Scope { task, tool: Some(callee) })).or_default().push(Hop {
                                scope,
                                grant,
                                requests,
                            });
                        }
                    }
                }
            }
        }

        let reached = ascent_run! {
            relation starts(Scope) = tasks.iter().map(|task| (Scope { task: *task, tool: None },)).collect();
            relation calls(Scope, Scope) = calls.keys().copied().collect();
            relation unattended(Scope, Option<Scope>);

            unattended(agent, None) <-- starts(agent);
            unattended(callee, Some(*caller)) <-- unattended(caller, _before), calls(caller, callee);
        };
        // Rows come in the order in which they were derived, so a first caller never leads round in a circle.
        let unattended = reached.unattended.into_iter().rev().collect();
        Ok(Self { calls, unattended })
    }

    /// The calls that lead from the agent to a scope.
    pub(crate) fn path_to(&self, scope: Scope) -> Vec<Hop<'a>> {
        let callers = std::iter::successors(Some(scope), |scope| *self.unattended.get(scope)?);
        let scopes: Vec<Scope> = callers.take(self.unattended.len()).collect();
        scopes.windows(2).rev().map(|pair| self.calls[&(pair[1], pair[0])][0].clone()).collect()
    }

    /// The unattended scopes that include a block. Outside tool blocks, an agent's scope stands for those
    /// of its tools too, since they have no more of the outer grants than the agent has.
    pub(crate) fn scopes_with(&self, block: Block) -> impl Iterator<Item = Scope> {
        let is_own =
            move |scope: &Scope| scope.includes(block) && scope.tool.is_some() == matches!(block, Block::Tool(_));
        self.unattended.keys().copied().filter(is_own)
    }
}
