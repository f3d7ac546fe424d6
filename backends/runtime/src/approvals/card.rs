//! What an approver is shown.

use polc_core::eval::{Answer, Cause, CauseKind};
use polc_core::policy::Effect;
use polc_core::request::Request;
use polc_syntax::text::{self, quote, visible};
use polc_syntax::value::Value;
use serde::{Deserialize, Serialize};

use crate::monitor::Loaded;

#[derive(Clone, Serialize, Deserialize)]
pub struct Card {
    pub ticket: String,
    pub session: String,
    pub agent: String,
    /// Whole, with all its arguments.
    pub request: String,
    /// The requests that it amounts to.
    pub does: Vec<String>,
    pub reason: String,
    /// The earlier events that the asking rules read.
    pub events: Vec<String>,
    /// The last few of its untrusted and its private ancestors.
    pub depends_on: Vec<Dependency>,
    pub needs: Vec<Need>,
    pub seconds_left: Option<u64>,
    /// The changes to the policy after which it would not ask.
    pub permanent: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Dependency {
    pub id: String,
    pub labels: Vec<String>,
    pub what: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Need {
    /// `None` stands for whoever started polc.
    pub approval: Option<String>,
    pub quorum: u64,
    pub approved_by: Vec<String>,
}

impl Card {
    /// Lines in which nothing that the agent wrote can act.
    pub fn text(&self) -> String {
        let what = [("request", self.request.clone())]
            .into_iter()
            .chain(self.does.iter().map(|part| ("which does", part.clone())));
        let title =
            format!("{}  from {} in session {}", visible(&self.ticket), quote(&self.agent), quote(&self.session));
        format!("{title}\n{}{}", lines(what), self.grounds())
    }

    /// The lines after the request.
    pub fn grounds(&self) -> String {
        let mut fields = vec![("why", self.reason.clone())];
        fields.extend((!self.events.is_empty()).then(|| ("rule read", self.events.join(", "))));
        for Dependency { id, labels, what } in &self.depends_on {
            fields.push(("depends on", format!("{}: {what} ({id})", labels.join(" and "))));
        }
        for Need { approval, quorum, approved_by } in &self.needs {
            let so_far = (!approved_by.is_empty()).then(|| format!("; has {}", text::list(approved_by, "and")));
            let who =
                approval.as_ref().map_or("whoever started polc".to_owned(), |name| format!("{quorum} of `{name}`"));
            fields.push(("needs", who + &so_far.unwrap_or_default()));
        }
        fields.extend(self.seconds_left.map(|seconds| ("expires in", format!("{}m {}s", seconds / 60, seconds % 60))));
        lines(fields)
    }
}

fn lines(fields: impl IntoIterator<Item = (&'static str, String)>) -> String {
    fields.into_iter().map(|(name, value)| format!("  {name:<12}{}\n", visible(&value))).collect()
}

/// For each rule that asks, the edit that exempts this request.
pub fn permanent_change(answer: &Answer, loaded: &Loaded) -> Vec<String> {
    let change = |cause: &Cause| {
        let CauseKind::Rule(rule) = cause.kind else { return None };
        let (rule, selector) = (&loaded.policy().rules[rule], cause.request.as_selector());
        let (place, tests) = (loaded.sources.location(rule.origin.span), argument_tests(&cause.request, loaded));
        let target = selector.split_once(' ').map_or("", |(_, target)| target);
        Some(match (rule.effect, tests) {
            (Effect::Allow, Some(tests)) => format!("beside {place}, add: allow {selector} if {tests}"),
            (Effect::Allow, None) => format!("beside {place}, add: allow {selector}"),
            (_, Some(tests)) => format!("at {place}, add to the condition: not ({tests})"),
            (_, None) => format!("at {place}, add after the targets: except {target}"),
        })
    };
    answer.causes.iter().filter(|cause| cause.effect == Effect::Ask).filter_map(change).collect()
}

/// That a declared tool's plain arguments are what they are now.
fn argument_tests(request: &Request, loaded: &Loaded) -> Option<String> {
    let Request::Call(tool, Value::Object(arguments)) = request else { return None };
    let declaration = loaded.policy().declarations_of(tool).next()?;
    let test = |(name, value): (&String, &Value)| {
        let (parameter, field) = (declaration.parameter(name)?, format!("args[{}]", quote(name)));
        let presence = if parameter.is_optional { format!("has {field}, ") } else { String::new() };
        // A `$` would be read as the start of a param.
        let is_plain = !matches!(value, Value::List(_) | Value::Object(_)) && !value.to_string().contains('$');
        is_plain.then(|| format!("{presence}{field} == {value}"))
    };
    Some(arguments.iter().filter_map(test).collect::<Vec<_>>().join(", ")).filter(|tests| !tests.is_empty())
}
