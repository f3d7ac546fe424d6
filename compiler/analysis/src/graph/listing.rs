//! The graph as plain data, which is also its JSON form.

use std::collections::{BTreeMap, HashMap, HashSet};

use petgraph::visit::EdgeRef;
use polc_core::policy::{Block, Scope, Verb};
use polc_syntax::source::Sources;
use serde::Serialize;

use super::{ApprovalShare, EdgeKind, Graph, NodeKind};

/// The graph without the edges that nothing gets through, and without the nodes that are then unreachable.
#[derive(Serialize)]
pub struct Listing {
    version: u32,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

#[derive(Serialize)]
pub struct Node {
    /// Its index among the nodes.
    id: usize,
    pub kind: NodeKind,
    pub name: String,
}

#[derive(Serialize, Clone, PartialEq, Eq, Hash)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub kind: EdgeKind,
    /// This field and those below are for an edge that a grant makes.
    pub verb: Option<Verb>,
    pub approval: ApprovalShare,
    pub taint: bool,
    pub file: Option<String>,
    pub line: Option<usize>,
    #[serde(skip)]
    pub is_std: bool,
    #[serde(skip)]
    pub is_new: bool,
}

impl Listing {
    /// Marks the edges that an earlier graph lacks, or has with more in their way.
    pub fn marked_against(mut self, earlier: &Listing) -> Self {
        let key = |listing: &Listing, edge: &Edge| {
            let [from, to] =
                [edge.from, edge.to].map(|node| (listing.nodes[node].kind, listing.nodes[node].name.clone()));
            (from, to, edge.kind, edge.verb)
        };
        let mut barriers: HashMap<_, Vec<(ApprovalShare, bool)>> = HashMap::new();
        for edge in &earlier.edges {
            barriers.entry(key(earlier, edge)).or_default().push((edge.approval, edge.taint));
        }
        for index in 0..self.edges.len() {
            let edge = &self.edges[index];
            let mut known = barriers.get(&key(&self, edge)).into_iter().flatten();
            self.edges[index].is_new =
                !known.any(|(approval, taint)| *approval <= edge.approval && *taint <= edge.taint);
        }
        self
    }

    /// With a scope, other tasks are left out, and so are other tools' blocks if it names a tool.
    pub fn of(graph: &Graph, sources: &Sources, only: Option<Scope>) -> Self {
        let policy = graph.policy();
        let is_shown = |block| {
            only.is_none_or(|scope| scope.includes(block) || matches!(block, Block::Tool(_)) && scope.tool.is_none())
        };
        let mut edges = Vec::new();
        for edge in graph.nodes.edge_references() {
            let (from, to, weight) = (edge.source().index(), edge.target().index(), edge.weight());
            let plain = Edge {
                from,
                to,
                kind: weight.link,
                verb: None,
                approval: ApprovalShare::None,
                taint: false,
                file: None,
                line: None,
                is_std: false,
                is_new: false,
            };
            let Some(grant) = weight.grant else {
                let task = policy
                    .tasks
                    .position(|task| weight.link == EdgeKind::Extend && *task == graph.nodes[edge.source()].name);
                if task.is_none_or(|task| is_shown(Block::Task(task))) {
                    edges.push(plain);
                }
                continue;
            };
            let rule = &policy.rules[grant.rule];
            let (span, verbs) = (rule.origin.span, &rule.selector.verbs);
            let is_implied = !verbs.contains(&grant.verb) || grant.verb == Verb::Delete && verbs.contains(&Verb::Write);
            let barrier = |verb| graph.barrier(super::Grant { verb, ..grant }, &graph.nodes[edge.target()]);
            // A `connect` grant that an `http` restriction narrows still lets requests through.
            let open = || barrier(grant.verb).or_else(|| barrier(Verb::Http).filter(|_| grant.verb == Verb::Connect));
            if let Some(barrier) = (is_shown(rule.block) && !is_implied).then(open).flatten() {
                let file = sources.file(span.file);
                let (approval, taint, is_std) = (barrier.approval, barrier.taint, file.is_std);
                edges.push(Edge {
                    verb: Some(grant.verb),
                    approval,
                    taint,
                    file: Some(file.name.clone()),
                    line: Some(sources.line(span)),
                    is_std,
                    ..plain
                });
            }
        }

        let kept = reachable(graph, &edges);
        let new_ids: HashMap<usize, usize> =
            (0..graph.nodes.node_count()).filter(|node| kept.contains(node)).zip(0..).collect();
        let mut nodes: Vec<Node> = (graph.nodes.node_weights().enumerate())
            .filter_map(|(old, node)| Some(Node { id: *new_ids.get(&old)?, kind: node.kind, name: node.name.clone() }))
            .collect();
        nodes.sort_by_key(|node| node.id);
        let edges = edges
            .into_iter()
            .filter_map(|edge| Some(Edge { from: *new_ids.get(&edge.from)?, to: *new_ids.get(&edge.to)?, ..edge }));
        Self { version: 1, nodes, edges: edges.collect() }
    }
}

/// What the agent and the tasks lead to. A relation also brings what it is derived from.
fn reachable(graph: &Graph, edges: &[Edge]) -> HashSet<usize> {
    let mut next: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    let is_relation = |node: usize| graph.nodes.raw_nodes()[node].weight.kind == NodeKind::Relation;
    for edge in edges {
        let (from, to) = if edge.kind == EdgeKind::Derive && is_relation(edge.to) {
            (edge.to, edge.from)
        } else {
            (edge.from, edge.to)
        };
        next.entry(from).or_default().push(to);
    }
    let tasks = edges.iter().filter(|edge| edge.kind == EdgeKind::Extend).map(|edge| edge.from);
    let (mut pending, mut kept): (Vec<usize>, _) = (tasks.chain([0]).collect(), HashSet::new());
    while let Some(node) = pending.pop() {
        if kept.insert(node) {
            pending.extend(next.get(&node).into_iter().flatten());
        }
    }
    kept
}
