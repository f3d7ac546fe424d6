//! A flow of labelled data as a finding: its path, its remedy and its witness.

use polc_core::policy::{Effect, Verb};
use polc_solver::{Given, SearchResult, Witness};
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::Span;
use polc_syntax::text::quote;

use super::checker::{Checker, selector, span_in};
use crate::graph::flow::Flow;
use crate::graph::reach::Hop;

pub fn span(checker: &Checker, hop: &Hop) -> Span {
    span_in(&checker.policy.rules[hop.grant.rule].origin, hop.grant.target)
}

/// Adds a flow's path and its grants to a finding.
pub fn describe(checker: &Checker, mut finding: Diagnostic, flow: &Flow, [from, to]: [&str; 2]) -> Diagnostic {
    let mut path = Vec::new();
    for (place, hop) in flow.hops.iter().enumerate() {
        let ends = [(flow.source, from), (flow.hops.len() - 1, to)].into_iter().filter(|(at, _)| *at == place);
        let label = ends.map(|(_, label)| label.to_owned()).reduce(|from, to| format!("both {from} and {to}"));
        path.push(
            checker.graph().sentence(hop.scope, hop.grant)
                + &label.as_ref().map(|label| format!(", which is {label}")).unwrap_or_default(),
        );
        let span = span(checker, hop);
        if span != finding.span && finding.related.iter().all(|(other, _)| *other != span) {
            finding = finding.related(span, label.as_deref().unwrap_or("on the way"));
        }
    }
    finding.along(path)
}

pub fn remedy(flow: &Flow, taints: &[&str]) -> String {
    let (source, sink) = (&flow.hops[flow.source], &flow.hops[flow.hops.len() - 1]);
    let verb = if sink.grant.verb == Verb::Http && !sink.grant.target.written.contains("://") {
        Verb::Connect
    } else {
        sink.grant.verb
    };
    let selector = selector(verb, sink.grant.target);
    if flow.source + 1 == flow.hops.len() {
        return format!(
            "one call takes the data and passes it on, before any taint rule sees it; add `ask {selector}`"
        );
    }
    if source.scope.task != sink.scope.task {
        return format!("keep the tasks' files apart, label the shared path `{}`, or add `ask {selector}`", taints[0]);
    }
    let guard: Vec<String> = taints.iter().map(|label| format!("tainted({})", quote(label))).collect();
    let trust = if verb.is_outbound() {
        format!("; if the host may see the data, `label trusted {selector}`")
    } else {
        String::new()
    };
    format!("add `ask {selector} if {}`{trust}", guard.join(", "))
}

/// Replays each hop, those in the source's session after the source. The witness is the last one's.
pub fn replay(checker: &Checker, flow: &Flow, also_given: &[Given]) -> SearchResult {
    let confirms = |witness: &Witness| witness.answer(checker.policy).effect == Effect::Allow;
    let (mut history, mut last) = (Vec::new(), SearchResult::None);
    for (place, hop) in flow.hops.iter().enumerate() {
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
        if place == flow.source {
            let source = Given::Request { request: witness.request.clone(), tool: witness.tool.clone(), result: None };
            history = [&witness.given[..], &[source], also_given].concat();
        }
    }
    last
}
