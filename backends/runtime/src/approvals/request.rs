//! A request that waits for approval, as an approver is shown it.

use polc_core::eval::{Answer, Cause, CauseKind};
use polc_core::policy::{Effect, Policy};
use polc_core::request::Request;
use polc_syntax::source::Sources;
use polc_syntax::text::{self, quote, visible};
use polc_syntax::value::Value;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct ApprovalRequest {
    pub ticket: String,
    pub session: String,
    pub agent: String,
    /// The whole request, with all its arguments.
    pub request: String,
    /// The request's primitive requests.
    pub does: Vec<String>,
    pub reason: String,
    /// The earlier events that the asking rules read.
    pub events: Vec<String>,
    /// The request's last few untrusted ancestors and last few private ones.
    pub depends_on: Vec<Dependency>,
    pub needs: Vec<RequiredApproval>,
    pub seconds_left: Option<u64>,
    /// The edits after which the policy would not ask about this request.
    pub permanent: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Dependency {
    pub id: String,
    pub labels: Vec<String>,
    pub what: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RequiredApproval {
    /// `None` stands for whoever started polc.
    pub approval: Option<String>,
    pub quorum: u64,
    pub approved_by: Vec<String>,
}

impl ApprovalRequest {
    /// The request and its explanation. Control characters that the agent wrote are escaped.
    pub fn text(&self) -> String {
        let what = [("request", self.request.clone())]
            .into_iter()
            .chain(self.does.iter().map(|part| ("which does", part.clone())));
        let title =
            format!("{}  from {} in session {}", visible(&self.ticket), quote(&self.agent), quote(&self.session));
        format!("{title}\n{}{}", lines(what), self.explanation())
    }

    /// The lines that follow the request: why it is asked about, and whose approval it needs.
    pub(crate) fn explanation(&self) -> String {
        let mut fields = vec![("why", self.reason.clone())];
        if !self.events.is_empty() {
            fields.push(("rule read", self.events.join(", ")));
        }
        for Dependency { id, labels, what } in &self.depends_on {
            fields.push(("depends on", format!("{}: {what} ({id})", labels.join(" and "))));
        }
        for RequiredApproval { approval, quorum, approved_by } in &self.needs {
            let so_far = (!approved_by.is_empty()).then(|| format!("; has {}", text::list(approved_by, "and")));
            let who =
                approval.as_ref().map_or("whoever started polc".to_owned(), |name| format!("{quorum} of `{name}`"));
            fields.push(("needs", who + &so_far.unwrap_or_default()));
        }
        if let Some(seconds) = self.seconds_left {
            fields.push(("expires in", format!("{}m {}s", seconds / 60, seconds % 60)));
        }
        lines(fields)
    }
}

fn lines(fields: impl IntoIterator<Item = (&'static str, String)>) -> String {
    fields.into_iter().map(|(name, value)| format!("  {name:<12}{}\n", visible(&value))).collect()
}

/// For each rule that asks, the edit that exempts this request.
pub(crate) fn permanent_change(answer: &Answer, policy: &Policy, sources: &Sources) -> Vec<String> {
    let change = |cause: &Cause| {
        let CauseKind::Rule(rule) = cause.kind else { return None };
        let (rule, selector) = (&policy.rules[rule], cause.request.as_selector());
        let (location, tests) = (sources.location(rule.origin.span), argument_tests(&cause.request, policy));
        let pattern = selector.split_once(' ').map_or("", |(_, pattern)| pattern);
        Some(match (rule.effect, tests) {
            (Effect::Allow, Some(tests)) => format!("beside {location}, add: allow {selector} if {tests}"),
            (Effect::Allow, None) => format!("beside {location}, add: allow {selector}"),
            (_, Some(tests)) => format!("at {location}, add to the condition: not ({tests})"),
            (_, None) => format!("at {location}, add after the targets: except {pattern}"),
        })
    };
    answer.causes.iter().filter(|cause| cause.effect == Effect::Ask).filter_map(change).collect()
}

/// A condition that a declared tool's scalar arguments have the values of this request.
fn argument_tests(request: &Request, policy: &Policy) -> Option<String> {
    let Request::Call(tool, Value::Object(arguments)) = request else { return None };
    let declaration = policy.declarations_of(tool).next()?;
    let test = |(name, value): (&String, &Value)| {
        let (parameter, field) = (declaration.parameter(name)?, format!("args[{}]", quote(name)));
        let presence = if parameter.is_optional { format!("has {field}, ") } else { String::new() };
        // A `$` would be read as the start of a param.
        let is_plain = !matches!(value, Value::List(_) | Value::Object(_)) && !value.to_string().contains('$');
        is_plain.then(|| format!("{presence}{field} == {value}"))
    };
    Some(arguments.iter().filter_map(test).collect::<Vec<_>>().join(", ")).filter(|tests| !tests.is_empty())
}
