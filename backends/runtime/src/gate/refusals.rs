//! What the gate did not let through: for the client, for the log and for the list at the end.

use std::sync::Mutex;

use hyper::StatusCode;
use polc_core::request::Request;
use polc_syntax::text::shorten;
use serde_json::json;

use super::Gate;
use crate::audit::Summary;
use crate::system::locked;

#[derive(Clone)]
pub struct Failure {
    pub status: StatusCode,
    pub reason: String,
}

#[derive(Default)]
pub struct Refusals(Mutex<Summary>);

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
        locked(&self.refusals.0).add(&self.loaded.redactor, what, &failure.reason);
        failure
    }

    /// A few lines on what was refused, if anything was.
    pub fn summary(&self) -> Option<String> {
        locked(&self.refusals.0).lines("the gate")
    }
}
