//! Draws the edges that a policy's statements make.

use std::collections::{HashMap, HashSet};

use petgraph::graph::{DiGraph, NodeIndex};
use polc_core::policy::{Block, Condition, Effect, NETWORK_LABELS, Pattern, Verb};
use polc_solver::{Formula, Model, Source};

use super::{Edge, EdgeKind, Grant, Graph, Node, NodeKind};

impl<'a> Graph<'a> {
    /// The graph with only the edges that grants make, which are all that reachability and flow need.
    pub(crate) fn of_grants(model: &'a Model<'a>) -> Self {
        let mut graph = Self { model, nodes: DiGraph::new(), indices: HashMap::new(), grants: HashMap::new() };
        let policy = model.policy;
        let agent = graph.intern(graph.node_of(Block::Top));
        for task in policy.tasks.keys() {
            let task = graph.intern(graph.node_of(Block::Task(task)));
            graph.nodes.add_edge(task, agent, Edge { link: EdgeKind::Extend, grant: None });
        }
        for (id, rule) in policy.rules.iter_enumerated().filter(|(_, rule)| rule.effect == Effect::Allow) {
            for pattern in &rule.selector.patterns {
                let is_connection = rule.selector.verbs == [Verb::Connect];
                for verb in rule.selector.verbs.iter().copied().chain(is_connection.then_some(Verb::Http)) {
                    let grant = Grant { rule: id, pattern, verb };
                    graph.grants.entry(rule.block).or_default().push(grant);
                    let Some(link) = edge_kind(verb) else { continue };
                    let from = graph.intern(graph.node_of(rule.block));
                    for node in graph.nodes_for(verb, pattern) {
                        let to = graph.intern(node);
                        graph.nodes.add_edge(from, to, Edge { link, grant: Some(grant) });
                    }
                }
            }
        }
        graph
    }

    /// The graph with all its edges: also what requests require, and what labels and relations are derived from.
    pub fn whole(model: &'a Model<'a>) -> Self {
        let mut graph = Self::of_grants(model);
        let mut links = Vec::new();
        for edge in graph.nodes.raw_edges() {
            let node = &graph.nodes[edge.target()];
            if let Some(grant) = edge.weight.grant {
                links.extend(graph.needs(grant, node).into_iter().map(|(link, other)| (node.clone(), link, other)));
            }
        }
        for relation in &model.policy.relations {
            let node = Node { kind: NodeKind::Relation, name: relation.name.clone() };
            let sources = relation.clauses.iter().flat_map(|clause| graph.read_by(&clause.body));
            links.extend(
                sources.filter(|source| *source != node).map(|source| (source, EdgeKind::Derive, node.clone())),
            );
        }
        let mut seen = HashSet::new();
        for (from, link, to) in links.into_iter().filter(|link| seen.insert(link.clone())) {
            let (from, to) = (graph.intern(from), graph.intern(to));
            graph.nodes.add_edge(from, to, Edge { link, grant: None });
        }
        graph
    }

    fn intern(&mut self, node: Node) -> NodeIndex {
        *self.indices.entry(node).or_insert_with_key(|node| self.nodes.add_node(node.clone()))
    }

    fn nodes_for(&self, verb: Verb, pattern: &Pattern) -> Vec<Node> {
        let kind = match verb {
            Verb::Call => NodeKind::Tool,
            Verb::Run => NodeKind::Commands,
            _ if verb.is_outbound() => NodeKind::Hosts,
            Verb::Listen => return vec![Node { kind: NodeKind::Hosts, name: format!("port {}", pattern.written) }],
            _ => NodeKind::Files,
        };
        let mut names = vec![pattern.written.clone()];
        if verb == Verb::Call {
            let declared = self.model.declarations(Some(pattern)).into_iter().map(|tool| &self.policy().tools[tool]);
            let matched = declared.filter(|tool| {
                tool.written != pattern.written && pattern.region().and(&tool.pattern().region()).find() != Ok(None)
            });
            names.extend(matched.map(|tool| tool.written.clone()));
        }
        names.into_iter().map(|name| Node { kind, name }).collect()
    }

    fn read_by(&self, condition: &Condition) -> Vec<Node> {
        let reads = self.model.reads(condition);
        let relations = reads
            .relations
            .into_iter()
            .map(|relation| (NodeKind::Relation, self.policy().relations[relation].name.clone()));
        let tools = reads.tools.into_iter().map(|tool| (NodeKind::Tool, tool));
        let labels = reads.labels.into_iter().flatten().map(|label| (NodeKind::Label, label));
        relations.chain(tools).chain(labels).map(|(kind, name)| Node { kind, name }).collect()
    }

    /// What the requests of a grant to this node require, and the labels that they derive.
    fn needs(&self, grant: Grant, node: &Node) -> Vec<(EdgeKind, Node)> {
        let (model, policy, verb) = (self.model, self.policy(), grant.verb);
        let permitted = self.through_to(grant, node);
        let meets = |formula: &Formula| model.is_possible(&permitted.and(formula), Some(grant.pattern)) != Ok(false);
        let mut needs = Vec::new();
        for part in &model.view(verb, Some(grant.pattern)).parts {
            let Source::Rule(rule) = part.source else { continue };
            let rule = &policy.rules[rule];
            let bears = (part.effect != Effect::Allow || part.is_of(grant.pattern))
                && (rule.approver.is_some() || rule.condition.is_some());
            if bears && meets(&part.matches) {
                let required = rule.approver.map(|approver| self.approval(approver)).into_iter();
                let required = required.chain(rule.condition.iter().flat_map(|condition| self.read_by(condition)));
                needs.extend(required.filter(|other| other != node).map(|other| (EdgeKind::Require, other)));
            }
        }
        for credential in &policy.credentials {
            let mut selectors = credential.applies_to.iter();
            if selectors.any(|selector| meets(&model.block(credential.block).and(&Formula::of(selector.region(verb)))))
            {
                needs.push((EdgeKind::Require, Node { kind: NodeKind::Credential, name: credential.name.clone() }));
            }
        }
        let own = policy.labels.iter().filter(|label| label.selector.concerns(verb)).map(|label| &*label.name);
        let mut names: Vec<&str> = own.chain(NETWORK_LABELS.into_iter().filter(|_| verb.is_outbound())).collect();
        names.sort_unstable();
        names.dedup();
        for name in names.into_iter().filter(|name| meets(&model.marked(name, verb, Some(grant.pattern)))) {
            needs.push((EdgeKind::Derive, Node { kind: NodeKind::Label, name: name.to_owned() }));
        }
        needs
    }
}

/// Syscalls, capabilities and variables lead nowhere.
fn edge_kind(verb: Verb) -> Option<EdgeKind> {
    match verb {
        Verb::Read => Some(EdgeKind::Read),
        Verb::Write | Verb::Delete => Some(EdgeKind::Write),
        Verb::Exec | Verb::Run => Some(EdgeKind::Run),
        Verb::Connect | Verb::Http | Verb::Udp | Verb::Listen | Verb::Socket => Some(EdgeKind::Reach),
        Verb::Call => Some(EdgeKind::Call),
        Verb::Syscall | Verb::Capability | Verb::Env => None,
    }
}
