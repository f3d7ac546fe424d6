//! Decides a request again while its connection is open, since history may come to deny it.

use std::convert::Infallible;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use polc_core::pattern::address;
use polc_core::policy::{Condition, Effect, Input};
use polc_core::request::Request;

use super::host_rules::interpretations;
use super::state::Gate;
use crate::monitor::{Citation, Reply, Transaction};

/// How often an idle connection is decided again.
const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Recheck {
    request: Request,
    /// Whether a rule that may concern the request reads history.
    reads_history: bool,
    /// Whether such a rule reads `now`.
    reads_clock: bool,
    /// The rules for which the request was approved.
    approved: Vec<Citation>,
    /// How many events history had at the last decision, the request's own included.
    events: AtomicUsize,
}

fn asks(reply: &Reply) -> impl Iterator<Item = &Citation> {
    reply.rules.iter().filter(|rule| rule.effect == Effect::Ask)
}

impl Recheck {
    /// `reply` is the answer that admitted the request, and `events` the length of history just after it.
    pub fn new(gate: &Gate, request: &Request, reply: &Reply, events: usize) -> Self {
        let mut conditions: Vec<&Condition> = Vec::new();
        let mut points = None;
        for rule in gate.conditional_rules.iter().map(|index| &gate.loaded.policy().rules[*index]) {
            let points = points.get_or_insert_with(|| interpretations(request));
            // A connection to the unspecified address is also decided as one to loopback, so any rule may concern it.
            let region = rule.selector.region(request.verb());
            let is_unspecified =
                request.destination().is_some_and(|to| address::from_number(to.address).is_unspecified());
            if is_unspecified || points.iter().any(|point| region.contains(point)) {
                conditions.extend(&rule.condition);
            }
        }
        Self {
            request: request.clone(),
            reads_history: conditions.iter().any(|condition| condition.reads_relations()),
            reads_clock: conditions.iter().any(|condition| condition.uses.inputs.contains_key(&Input::Now)),
            approved: asks(reply).cloned().collect(),
            events: AtomicUsize::new(events),
        }
    }

    /// Why nothing more may be sent. Nothing is evaluated unless history has grown since the last decision.
    pub(crate) fn objection(&self, gate: &Gate) -> Option<String> {
        if self.reads_history { self.decide(gate, false) } else { None }
    }

    /// Completes, always with an error, once the request would be refused.
    pub(crate) async fn refusal(&self, gate: &Gate) -> io::Result<Infallible> {
        if !self.reads_history && !self.reads_clock {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Some(reason) = self.decide(gate, self.reads_clock) {
                return Err(gate.cut(&self.request.to_string(), reason));
            }
        }
    }

    fn decide(&self, gate: &Gate, even_if_unchanged: bool) -> Option<String> {
        let decide = |transaction: &mut Transaction| {
            if transaction.events() == self.events.load(Ordering::Relaxed) && !even_if_unchanged {
                return Ok(None);
            }
            let reply = transaction.reconsider(gate.event(self.request.clone()))?;
            let is_approved = |rule: &Citation| {
                self.approved.iter().any(|approved| (&approved.file, approved.line) == (&rule.file, rule.line))
            };
            let change = match reply.decision {
                Effect::Deny => "is denied",
                Effect::Ask if !asks(&reply).all(is_approved) => "needs approval",
                Effect::Ask | Effect::Allow => {
                    self.events.store(transaction.events(), Ordering::Relaxed);
                    return Ok(None);
                }
            };
            Ok(Some(format!("it was cut off, since it {change} by now: {}", reply.reason.unwrap_or_default())))
        };
        // An error of the monitor is a denial.
        gate.transaction(decide).unwrap_or_else(|error| Some(error.to_string()))
    }
}
