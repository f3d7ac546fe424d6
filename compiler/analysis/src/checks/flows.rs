//! A flow of labelled data as a finding: its path, its fix and its witness.

use polc_core::policy::{Effect, Verb};
use polc_solver::{Given, SearchResult, Witness};
use polc_syntax::source::Span;

use super::checker::Checker;
use super::facts::{FlowFix, SimpleSelector};
use super::finding::{Finding, Role, Step};
use crate::graph::flow::Flow;
use crate::graph::reachability::Hop;
use crate::rule_pattern::span_in;

pub fn span(checker: &Checker, hop: &Hop) -> Span {
    span_in(&checker.policy.rules[hop.grant.rule].origin, hop.grant.pattern)
}

/// Adds a flow's path and its grants to a finding.
pub(crate) fn with_path(checker: &Checker, mut finding: Finding, flow: &Flow, [from, to]: [&str; 2]) -> Finding {
    for (index, hop) in flow.hops.iter().enumerate() {
        let ends = [(flow.source, from), (flow.hops.len() - 1, to)].into_iter().filter(|(end, _)| *end == index);
        let labels: Vec<String> = ends.map(|(_, label)| label.to_owned()).collect();
        finding.path.push(Step::of(hop, labels.clone()));
        finding.relate_once(span(checker, hop), Role::OnPath(labels));
    }
    finding
}

/// `taints` are the labels that a taint rule at the sink would see.
pub fn fix(flow: &Flow, taints: &[&str]) -> FlowFix {
    let (source, sink) = (&flow.hops[flow.source], &flow.hops[flow.hops.len() - 1]);
    let verb = if sink.grant.verb == Verb::Http && !sink.grant.pattern.written.contains("://") {
        Verb::Connect
    } else {
        sink.grant.verb
    };
    let selector = SimpleSelector::new(verb, sink.grant.pattern);
    if flow.source + 1 == flow.hops.len() {
        FlowFix::AskAlways { sink: selector }
    } else if source.scope.task != sink.scope.task {
        FlowFix::SeparateTasks { sink: selector, label: taints[0].to_owned() }
    } else {
        FlowFix::AskIfTainted { sink: selector, labels: taints.iter().map(|label| (*label).to_owned()).collect() }
    }
}

/// Finds a witness for each hop, and returns the last hop's. Later hops in the source's session have the source's
/// request and `also_given` in their history.
pub fn replay(checker: &Checker, flow: &Flow, also_given: &[Given]) -> SearchResult {
    let confirms = |witness: &Witness| witness.answer(checker.policy).effect == Effect::Allow;
    let (mut history, mut last) = (Vec::new(), SearchResult::None);
    for (index, hop) in flow.hops.iter().enumerate() {
        if hop.scope.task != flow.hops[flow.source].scope.task {
            history.clear();
        }
        last = checker.model.find_witness_after(
            &history,
            hop.grant.verb,
            &hop.requests.and(&checker.model.scope(hop.scope)),
            &confirms,
        );
        let SearchResult::Found(witness) = &last else { return last };
        if index == flow.source {
            let source = Given::Request { request: witness.request.clone(), tool: witness.tool.clone(), result: None };
            history = [&witness.given[..], &[source], also_given].concat();
        }
    }
    last
}
