//! Recorded calls with their answers, and a summary by rule.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::Effect;
use polc_runtime::monitor::{Citation, Event, Reply};
use polc_syntax::text::{self, visible};
use serde::Serialize;

#[derive(Serialize)]
pub struct DecidedCall<'a> {
    trace: &'a str,
    index: usize,
    tool: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<&'a str>,
    #[serde(flatten)]
    pub reply: Reply,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    old_rules: Option<Vec<Citation>>,
    #[serde(skip)]
    old_reason: Option<String>,
}

impl<'a> DecidedCall<'a> {
    pub fn new(trace: &'a str, index: usize, event: &'a Event, reply: Reply, old: Option<Reply>) -> Self {
        let (tool, request) = (event.tool.as_deref(), event.request.as_deref());
        let (old, old_rules, old_reason) =
            old.map_or((None, None, None), |old| (Some(old.decision), Some(old.rules), old.reason));
        Self { trace, index, tool, request, reply, old, old_rules, old_reason }
    }

    pub fn text(&self, event: &Event) -> String {
        let Reply { decision, reason, events, .. } = &self.reply;
        let decision = self.old.map_or(decision.to_string(), |old| format!("{old} → {decision}"));
        let mut lines = vec![format!("{} #{}: {decision} {}", self.trace, self.index, event.outline())];
        lines.extend(reason.iter().map(|reason| format!("  {reason}")));
        if !events.is_empty() {
            lines.push(format!("  after {}", events.join(", ")));
        }
        lines.extend(self.old_reason.iter().map(|reason| format!("  before: {reason}")));
        lines.iter().map(|line| visible(line) + "\n").collect()
    }
}

pub struct Summary {
    compares: bool,
    decisions: BTreeMap<Effect, usize>,
    findings: usize,
    by_rule: BTreeMap<String, usize>,
}

impl Summary {
    pub fn new(compares: bool) -> Self {
        Self { compares, decisions: BTreeMap::new(), findings: 0, by_rule: BTreeMap::new() }
    }

    /// Counts a call. A changed decision is attributed to the rules on its stricter side.
    pub fn count(&mut self, DecidedCall { reply, old, old_rules, .. }: &DecidedCall, is_finding: bool) {
        *self.decisions.entry(reply.decision).or_default() += 1;
        if !is_finding {
            return;
        }
        self.findings += 1;
        let (decision, rules) = old
            .zip(old_rules.as_ref())
            .filter(|(old, _)| *old > reply.decision)
            .unwrap_or((reply.decision, &reply.rules));
        let deciding = rules.iter().filter(|rule| rule.effect == decision);
        let mut rules: BTreeSet<String> =
            deciding.map(|rule| format!("{}: {}", rule.location(), text::shorten(&rule.statement, 100))).collect();
        if rules.is_empty() {
            rules
                .insert(if reply.error.is_some() { "the call cannot be read" } else { "nothing grants it" }.to_owned());
        }
        for rule in rules {
            *self.by_rule.entry(rule).or_default() += 1;
        }
    }

    pub fn text(&self, traces: usize) -> String {
        let mut rules: Vec<_> = self.by_rule.iter().collect();
        rules.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let rules: String = rules.into_iter().map(|(rule, count)| format!("{count:>6}  {rule}\n")).collect();
        let count = |effect| self.decisions.get(&effect).copied().unwrap_or(0);
        let totals = match self.compares {
            true => format!("{} decided differently", self.findings),
            false => format!(
                "{} allowed, {} asked, {} denied",
                count(Effect::Allow),
                count(Effect::Ask),
                count(Effect::Deny)
            ),
        };
        let heading = if rules.is_empty() { String::new() } else { format!("\n calls  by rule\n{rules}\n") };
        format!(
            "{heading}{} in {}: {totals}\n",
            text::count(self.decisions.values().sum(), "call"),
            text::count(traces, "trace")
        )
    }
}
