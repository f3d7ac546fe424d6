//! The state that the proxy's threads share: the two peers, and the client's requests that have no response yet.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::error::NoResponse;
use super::json::{INTERNAL_ERROR, Object};
use super::peer::Peer;
use super::pins::Pins;
use super::secrets::Secrets;
use crate::monitor::{MonitorError, RuntimePolicy, SharedMonitor, Transaction};
use crate::paths::Protected;
use crate::system::locked;

pub struct Options {
    pub session: String,
    /// The prefix that this server's tools and methods have in the policy.
    pub prefix: String,
    pub pins: Option<Pins>,
    pub secrets: Secrets,
    pub elicits: bool,
    /// How long a call may wait for approval.
    pub approval_timeout: Duration,
    pub protected: Protected,
    /// The scope in which the server is confined, if it is.
    pub sandbox: Option<polc_core::policy::Scope>,
}

pub struct Proxy {
    pub(super) monitor: SharedMonitor,
    pub(super) loaded: Arc<RuntimePolicy>,
    pub(super) options: Options,
    pub(super) client: Peer,
    pub(super) server: Peer,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The client's requests that have no response yet, by id.
    pub(super) pending: HashMap<String, PendingRequest>,
    /// Keyed by the `requestState` that the client was given. Each can be used once.
    pub(super) resumptions: IndexMap<String, Resumption>,
    /// Whether the client said in the handshake that it can show a form.
    pub(super) shows_forms: bool,
    /// For each tool that the server has listed, whether it was always as pinned.
    pub(super) pinned: HashMap<String, bool>,
    /// The names on the pages of the server's list so far.
    pub(super) listed: BTreeSet<String>,
    /// The misspelt names in the policy for which a warning has been printed.
    pub(super) misspelt: BTreeSet<String>,
    pub(super) unmatched: Vec<UnmatchedResponse>,
    /// How many requests the client has made.
    pub(super) requests: u64,
    pub(super) is_ending: bool,
}

pub(crate) struct PendingRequest {
    pub(super) request: Object,
    /// Tells this request from a later one with the same id.
    pub(super) serial: u64,
    pub(super) phase: Phase,
    /// A cancelled request keeps its id until it has a response, which could otherwise pass for that of a later
    /// request.
    pub(super) is_cancelled: bool,
}

pub enum Phase {
    /// The request is being decided, and the server has not seen it.
    Held,
    /// The request needs no decision, and has been forwarded.
    Passed,
    Allowed(GatedCall),
    /// The response has come, and is being recorded.
    Answered,
}

impl PendingRequest {
    pub(super) fn is_at_server(&self) -> bool {
        matches!(self.phase, Phase::Passed | Phase::Allowed(_))
    }
}

#[derive(Clone)]
pub(crate) struct GatedCall {
    /// The call's id in the session.
    pub id: String,
    /// The tool and the arguments. A resumed call must have the same.
    pub identity: (Option<String>, Option<polc_syntax::value::Value>),
}

/// A call that the client was asked to send again with some input.
pub(crate) struct Resumption {
    pub call: GatedCall,
    pub waits_for: Input,
}

pub enum Input {
    Approval {
        ticket: String,
    },
    /// With the server's own `requestState`.
    Server(Option<Box<RawValue>>),
}

/// A response whose id is that of no request which the server has.
pub(crate) struct UnmatchedResponse {
    /// The requests that the response could be for, each by its id and its serial number.
    pub(super) candidates: Vec<(String, u64)>,
    /// The response, or why there is none to pass on.
    pub(super) answer: Result<Object, NoResponse>,
    pub(super) since: Instant,
}

impl Proxy {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    pub(super) fn transaction<T>(
        &self,
        work: impl FnOnce(&mut Transaction) -> Result<T, MonitorError>,
    ) -> Result<T, MonitorError> {
        self.monitor.transaction(&self.options.session, work)
    }

    /// Sends the response to a request of the client, unless that was cancelled.
    pub(super) fn respond(&self, response: &Object) {
        if response.identity("id").is_some_and(|id| {
            self.state().pending.remove(&id).is_some_and(|pending_request| !pending_request.is_cancelled)
        }) {
            self.client.send(response);
        }
    }

    /// Gives an error to each request that still has no response.
    pub(super) fn fail_pending(&self) {
        self.resolve_unmatched(true);
        let open = |(id, pending_request): (&String, &PendingRequest)| {
            let is_open = !pending_request.is_cancelled && !matches!(pending_request.phase, Phase::Answered);
            is_open.then(|| (id.clone(), pending_request.request.failure(INTERNAL_ERROR, NoResponse::ServerEnded)))
        };
        let unanswered: Vec<_> = self.state().pending.iter().filter_map(open).collect();
        for (id, failure) in unanswered {
            if !self.conclude(&id, None, Err(NoResponse::ServerEnded)) {
                self.respond(&failure);
            }
        }
    }
}
