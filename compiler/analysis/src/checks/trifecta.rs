use std::collections::HashSet;

use polc_core::policy::Effect;
use polc_core::region::OverBudget;
use polc_solver::Given;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::Check;
use super::checker::Checker;
use super::flows::{describe, remedy, replay, span};
use crate::finding::ShownBy;
use crate::graph::flow::{Flow, Question, Spread};
use crate::graph::reach::{Hop, Reach};

pub const CHECK: Check = Check {
    code: Code::Trifecta,
    finds: "private data, untrusted content and a way out, with nothing in between",
    about: "Text that an attacker wrote can tell an agent to send what it has read. The check looks for a \
[path](../graph.md#flow) from a request labelled `private` to one labelled `outbound`, through a task that can also take in \
something `untrusted`. The path may cross tasks through a file that one writes and another reads. A network grant is both \
`untrusted` and `outbound` unless it is labelled `trusted`.

Put an approval or a taint rule on the way out, split the work into tasks, or label a host `trusted`.",
    examples: [
        r#"allow read "./customers"
allow call read_ticket, send_email
label private read "./customers"
label untrusted call read_ticket
label outbound call send_email"#,
        r#"allow read "./customers"
allow call read_ticket, send_email
label private read "./customers"
label untrusted call read_ticket
label outbound call send_email
ask call send_email if tainted("private"), tainted("untrusted")"#,
    ],
    run,
};

const TAINTS: &[&str] = &["private", "untrusted"];

fn run(checker: &Checker) {
    let Some(label) = checker.policy.labels.iter().find(|label| label.name == TAINTS[0]) else { return };
    let Some(reach) = checker.reach() else { return };
    // A waiver closes one way, and there may be another behind it.
    loop {
        let waivers_before = checker.waivers.count_in_use();
        let Some(leaks) = checker.decided(label.origin.span, leaks(checker, reach)) else { return };
        for hop in leaks.iter().flat_map(|leak| leak.flow.hops.iter().chain(&leak.untrusted)) {
            _ = checker.waivers.subtract(
                Code::Trifecta,
                hop.grant.verb,
                &hop.requests.and(&checker.model.scope(hop.scope)),
            );
        }
        if checker.waivers.count_in_use() == waivers_before {
            let mut seen = HashSet::new();
            let ends = |flow: &Flow| [flow.source, flow.hops.len() - 1].map(|at| span(checker, &flow.hops[at]));
            return leaks.iter().filter(|leak| seen.insert(ends(&leak.flow))).for_each(|leak| report(checker, leak));
        }
    }
}

struct Leak<'a> {
    flow: Flow<'a>,
    /// The way by which untrusted content comes to one of its tasks.
    untrusted: Vec<Hop<'a>>,
    /// The labels that a taint rule would see.
    taints: &'static [&'static str],
}

fn leaks<'a>(checker: &Checker<'a>, reach: &Reach<'a>) -> Result<Vec<Leak<'a>>, OverBudget> {
    let exempt = |verb| checker.waivers.in_use(Code::Trifecta, verb);
    let question = |taints: &'static [&'static str]| Question { from: taints[0], taints, exempt: &exempt };
    let content = question(&TAINTS[1..]);
    let content = Spread::of(checker.graph(), reach, &content)?;
    let mut leaks = Vec::new();
    // Content that comes through a file with no label leaves no taint.
    for (taints, is_unseen) in [(TAINTS, false), (&TAINTS[..1], true)] {
        if reach.unattended.keys().all(|scope| content.way_to(scope.task, is_unseen).is_none()) {
            break;
        }
        for flow in Spread::of(checker.graph(), reach, &question(taints))?.flows_to("outbound", &|_| true)? {
            let untrusted = flow.hops.iter().rev().find_map(|hop| content.way_to(hop.scope.task, is_unseen));
            leaks.extend(untrusted.map(|untrusted| Leak { flow, untrusted, taints }));
        }
    }
    Ok(leaks)
}

fn report(checker: &Checker, Leak { flow, untrusted, taints }: &Leak) {
    let (sink, content) = (&flow.hops[flow.hops.len() - 1], &untrusted[0]);
    let message = "private data can leave this way, and untrusted content can ask for it";
    let mut finding =
        describe(checker, Diagnostic::new(Code::Trifecta, span(checker, sink), message), flow, ["private", "outbound"]);
    let taken_in = untrusted.iter().enumerate().map(|(place, hop)| {
        checker.graph().sentence(hop.scope, hop.grant) + if place == 0 { ", which is untrusted" } else { "" }
    });
    finding.context.path.splice(0..0, taken_in);
    if span(checker, content) != finding.span {
        finding = finding.related(span(checker, content), "untrusted");
    }
    let requests = content.requests.and(&checker.model.scope(content.scope));
    let seen = checker
        .witness(content.grant.verb, &requests, |answer| answer == Effect::Allow)
        .filter(|_| content.scope.task == sink.scope.task);
    let given: Vec<Given> =
        seen.map(|seen| Given::Request { request: seen.request, tool: seen.tool, result: None }).into_iter().collect();
    let witness = replay(checker, flow, &given).witness();
    checker.report(finding.help(remedy(flow, taints)).shown_by(witness.as_ref()), &[]);
}
