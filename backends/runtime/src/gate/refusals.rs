//! What the gate did not let through: for the client, for the log and for the list at the end.

use std::sync::Mutex;

use hyper::StatusCode;
use indexmap::IndexMap;
use polc_lang::request::Request;
use polc_lang::text::{count, shorten, visible};
use serde_json::json;

use super::Gate;
use crate::system::locked;

const MOST_KEPT: usize = 10;

#[derive(Clone)]
pub struct Failure {
    pub status: StatusCode,
    pub reason: String,
}

#[derive(Default)]
pub struct Refusals(Mutex<List>);

#[derive(Default)]
struct List {
    /// How often each request was refused for each reason.
    kept: IndexMap<(String, String), usize>,
    others: usize,
}

impl Gate {
    /// For a denial that the monitor has logged.
    pub(super) fn denied(&self, request: &Request, reason: String) -> Failure {
        self.listed(&request.to_string(), Failure { status: StatusCode::FORBIDDEN, reason })
    }

    /// For what no rule decides. `what` is the request, or as much as is known of it.
    pub(super) fn refuse(&self, status: StatusCode, what: &str, reason: impl Into<String>) -> Failure {
        let reason = reason.into();
        // It is refused whether or not the log can take it.
        _ = self.audit("gate", json!({"request": shorten(what, 2_000), "decision": "deny", "reason": reason}));
        self.listed(what, Failure { status, reason })
    }

    /// For a request that was allowed, and that the network or the server let down.
    pub(super) fn unreachable(&self, request: &Request, reason: String) -> Failure {
        _ = self.audit("gate", json!({"request": request.to_string(), "error": reason}));
        Failure { status: StatusCode::BAD_GATEWAY, reason }
    }

    fn listed(&self, what: &str, failure: Failure) -> Failure {
        let shown = |text, most| visible(&shorten(&self.loaded.redactor.text(text), most));
        let key = (shown(what, 120), shown(&failure.reason, 300));
        let mut list = locked(&self.refusals.0);
        if list.kept.len() < MOST_KEPT || list.kept.contains_key(&key) {
            *list.kept.entry(key).or_default() += 1;
        } else {
            list.others += 1;
        }
        failure
    }

    /// A few lines on what was refused, if anything was.
    pub fn summary(&self) -> Option<String> {
        let List { kept, others } = &*locked(&self.refusals.0);
        let total = kept.values().sum::<usize>() + others;
        let mut lines = vec![format!("the gate refused {}", count(total, "request"))];
        for ((what, reason), times) in kept {
            let times = if *times > 1 { format!(" ({times} times)") } else { String::new() };
            lines.push(if reason.contains(what) {
                format!("  {reason}{times}")
            } else {
                format!("  {what}: {reason}{times}")
            });
        }
        lines.extend(
            (*others > 0).then(|| format!("  and {others} more, which `polc audit show --decision deny` lists")),
        );
        (total > 0).then(|| lines.join("\n"))
    }
}
