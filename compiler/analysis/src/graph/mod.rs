//! The dependency graph: what may call, read, write, reach, require or derive what.

mod build;
pub(crate) mod flow;
pub mod listing;
pub(crate) mod reachability;

use std::collections::HashMap;

use petgraph::graph::{DiGraph, NodeIndex};
use polc_core::policy::{Approver, Block, Effect, Pattern, Policy, RuleId, Scope, Verb};
use polc_solver::{Formula, Model};

pub struct Graph<'a> {
    pub model: &'a Model<'a>,
    pub nodes: DiGraph<Node, Edge<'a>>,
    indices: HashMap<Node, NodeIndex>,
    /// Includes the grants that make no edge, since any request can have a label.
    grants: HashMap<Block, Vec<Grant<'a>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: NodeKind,
    pub name: String,
}

polc_syntax::words! {
    pub enum NodeKind {
        /// The top level.
        Agent = "agent",
        Task = "task",
        Tool = "tool",
        Approval = "approval",
        Credential = "credential",
        Label = "label",
        Relation = "relation",
        Files = "files",
        Hosts = "hosts",
        Commands = "commands",
    }
}

polc_syntax::words! {
    pub enum EdgeKind {
        /// A task has all that the top level has.
        Extend = "extend",
        Call = "call",
        Read = "read",
        Write = "write",
        Run = "run",
        Reach = "reach",
        Require = "require",
        Derive = "derive",
    }
}

pub struct Edge<'a> {
    pub link: EdgeKind,
    /// The grant that the edge stands for, if it stands for one.
    pub grant: Option<Grant<'a>>,
}

#[derive(Clone, Copy)]
pub struct Grant<'a> {
    pub rule: RuleId,
    pub pattern: &'a Pattern,
    pub verb: Verb,
}

polc_syntax::words! {
    /// How many of an edge's requests wait for a person.
    pub enum ApprovalShare { None = "none", Some = "some", All = "all" }
}

/// What stands in the way of an edge, in the scope of its own block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Barrier {
    pub approval: ApprovalShare,
    pub taint: bool,
}

impl<'a> Graph<'a> {
    pub fn policy(&self) -> &'a Policy {
        self.model.policy
    }

    fn node_of(&self, block: Block) -> Node {
        match block {
            Block::Top => Node { kind: NodeKind::Agent, name: "agent".to_owned() },
            Block::Task(task) => Node { kind: NodeKind::Task, name: self.policy().tasks[task].clone() },
            Block::Tool(tool) => Node { kind: NodeKind::Tool, name: self.policy().tools[tool].written.clone() },
        }
    }

    fn approval(&self, approver: Approver) -> Node {
        let name = match approver {
            Approver::Operator => "whoever started polc",
            Approver::Named(approval) => &self.policy().approvals[approval].name,
        };
        Node { kind: NodeKind::Approval, name: name.to_owned() }
    }

    /// The grants that stand in a block, in their order.
    pub(crate) fn grants_in(&self, block: Block) -> Vec<Grant<'a>> {
        self.grants.get(&block).cloned().unwrap_or_default()
    }

    /// The grants by which a scope differs from the one that starts it: for the agent, all of its grants.
    pub(crate) fn grants_of(&self, scope: Scope) -> Vec<Grant<'a>> {
        let blocks = match scope.tool {
            Some(tool) => vec![Block::Tool(tool)],
            None => [Block::Top].into_iter().chain(scope.task.map(Block::Task)).collect(),
        };
        blocks.into_iter().flat_map(|block| self.grants_in(block)).collect()
    }

    /// The requests that this grant lets through with this answer or a looser one.
    pub fn through(&self, grant: Grant, effect: Effect) -> Formula {
        self.model.through(grant.pattern, grant.verb, effect)
    }

    /// The requests that a grant permits and that lead to a node. A pattern has an edge to each declared tool that it matches.
    fn through_to(&self, grant: Grant, node: &Node) -> Formula {
        let permitted = self.through(grant, Effect::Ask);
        if node.kind != NodeKind::Tool || node.name == grant.pattern.written {
            return permitted;
        }
        let declared = self.model.declarations(Some(grant.pattern)).into_iter().map(|tool| &self.policy().tools[tool]);
        permitted.and(&Formula::any(
            declared.filter(|tool| tool.written == node.name).map(|tool| Formula::of(&tool.pattern().region())),
        ))
    }

    /// `None` if nothing gets through. A search that runs out of budget finds no barrier.
    pub(crate) fn barrier(&self, grant: Grant, to: &Node) -> Option<Barrier> {
        let (model, near) = (self.model, Some(grant.pattern));
        let scope = Scope::from(self.policy().rules[grant.rule].block);
        let permitted = model.in_scope(&self.through_to(grant, to), scope);
        let view = model.view(grant.verb, near);
        let allowed = permitted.and(&model.in_scope(&view.at_most(Effect::Allow), scope));
        if model.is_possible(&permitted, near) == Ok(false) {
            return None;
        }
        let approval = match (model.is_possible(&allowed, near), model.is_possible(&permitted.without(&allowed), None))
        {
            (Ok(false), _) => ApprovalShare::All,
            (_, Ok(true)) => ApprovalShare::Some,
            _ => ApprovalShare::None,
        };
        let restrictions = view.parts.iter().filter(|part| part.effect != Effect::Allow || part.is_of(grant.pattern));
        let mut on_labels = restrictions.filter(|part| model.reads_labels(&part.holds));
        let taint = on_labels
            .any(|part| model.is_possible(&permitted.and(&model.in_scope(&part.matches, scope)), None) == Ok(true));
        Some(Barrier { approval, taint })
    }
}
