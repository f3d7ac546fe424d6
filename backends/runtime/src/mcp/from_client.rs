//! Sorts what the client sends. Only what is known to carry no content goes by undecided.

use std::collections::hash_map::Entry;
use std::sync::mpsc::Sender;

use polc_syntax::text::{quote, shorten};
use polc_syntax::value::Value;

use super::approval::shows_forms;
use super::json::{CAPABILITIES_KEY, INTERNAL_ERROR, INVALID_REQUEST, Object, PARSE_ERROR, RESERVED_KEY};
use super::lines::Line;
use super::{Flight, Phase, Proxy};
use crate::system::warn;

#[rustfmt::skip]
const UNDECIDED: &[&str] = &[
    "initialize", "server/discover", "ping", "logging/setLevel", "tools/list", "prompts/list", "resources/list",
    "resources/templates/list", "resources/unsubscribe",
];
const MOST_FLIGHTS: usize = 1_024;

/// The server must read from a message just what the proxy does, so one that could be read two ways is refused.
fn read(line: &str) -> Result<(), (i32, String)> {
    match polc_syntax::parse_json(line) {
        Some(Ok(message)) if has_reserved_key(&message) => {
            Err((INVALID_REQUEST, format!("the key {} is reserved", quote(RESERVED_KEY))))
        }
        Some(Ok(Value::Object(_))) => Ok(()),
        Some(Ok(Value::List(_))) => {
            Err((INVALID_REQUEST, "batches are not supported; send each message on a line of its own".into()))
        }
        Some(Ok(_)) => Err((INVALID_REQUEST, "a message is a JSON object".into())),
        Some(Err(why)) => Err((PARSE_ERROR, shorten(&why, 200))),
        None => Err((PARSE_ERROR, "this is not JSON".into())),
    }
}

fn has_reserved_key(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.contains_key(RESERVED_KEY) || fields.values().any(has_reserved_key),
        Value::List(items) => items.iter().any(has_reserved_key),
        _ => false,
    }
}

impl Proxy {
    pub(super) fn hear_client(&self, Line { text, envelopes }: Line, queue: &Sender<Object>) {
        let parsed = text.as_ref().ok().and_then(|line| serde_json::from_str::<Object>(line).ok());
        let checked = text.map_err(|why| (PARSE_ERROR, why)).and_then(|line| read(&line));
        let sorted =
            checked.and_then(|()| self.sort(parsed.ok_or((PARSE_ERROR, "this is not JSON".to_owned()))?, queue));
        let Err((code, why)) = sorted else { return };
        if envelopes.is_empty() {
            self.client.send(&Object::default().failure(code, &why));
        }
        for envelope in envelopes {
            let stub = envelope.stub();
            // JSON-RPC answers neither a notification nor a response, whose id could be that of one of the client's requests.
            if envelope.has_method && stub.has("id") || !envelope.has_method && !envelope.has_outcome {
                self.client.send(&stub.failure(code, &why));
                continue;
            }
            warn(&format!("a message from the client was dropped: {why}"));
            if stub.identity("id").is_some() {
                // Whoever asked gets an error in its place.
                let failure = stub.failure(INTERNAL_ERROR, &format!("the client's response cannot be read: {why}"));
                self.client.claim(failure).inspect(|failure| self.server.send(failure));
            }
        }
    }

    fn sort(&self, message: Object, queue: &Sender<Object>) -> Result<(), (i32, String)> {
        let invalid = |why: &str| Err((INVALID_REQUEST, why.to_owned()));
        let params = message.child("params");
        message
            .refuse_lookalikes(&["jsonrpc", "id", "method", "params", "result", "error"])
            .and_then(|()| {
                params.refuse_lookalikes(&["name", "arguments", "uri", "task", "requestState", "inputResponses"])
            })
            .map_err(|why| (INVALID_REQUEST, why))?;
        if !message.has("method") {
            self.client.claim(message).inspect(|response| self.server.send(response));
            return Ok(());
        }
        let Some(method) = message.get::<String>("method") else { return invalid("a method is a string") };
        if !message.has("id") {
            // Some servers would run any method that comes without an id.
            if method.starts_with("notifications/") && !self.cancels_held(&method, &params) {
                self.server.send(&message);
            }
            return Ok(());
        }
        let Some(id) = message.identity("id") else { return invalid("an id is a string or a whole number") };

        let message = message.without_tasks(&["params", "_meta", CAPABILITIES_KEY]);
        let message = if method == "initialize" { message.without_tasks(&["params", "capabilities"]) } else { message };

        let only_listens =
            method == "subscriptions/listen" && !params.child("notifications").has("resourceSubscriptions");
        let is_undecided = UNDECIDED.contains(&&*method) || only_listens;
        let mut state = self.state();
        if method == "initialize" {
            state.shows_forms = shows_forms(&params.child("capabilities"));
        }
        let is_full = state.flights.values().filter(|flight| !flight.is_cancelled).count() >= MOST_FLIGHTS;
        state.requests += 1;
        let serial = state.requests;
        let Entry::Vacant(vacancy) = state.flights.entry(id) else {
            return invalid("a request with this id has no response yet");
        };
        if is_full {
            return invalid(&format!("the limit of {MOST_FLIGHTS} requests have no response yet"));
        }
        vacancy.insert(Flight {
            request: message.clone(),
            serial,
            is_cancelled: false,
            phase: if is_undecided { Phase::Passed } else { Phase::Held },
        });
        if is_undecided {
            self.server.send(&message)
        } else {
            _ = queue.send(message)
        }
        Ok(())
    }

    /// Whether it cancels a request that the server has not seen.
    fn cancels_held(&self, method: &str, params: &Object) -> bool {
        let id = params.identity("requestId").filter(|_| method == "notifications/cancelled");
        let mut state = self.state();
        id.and_then(|id| state.flights.get_mut(&id)).is_some_and(|flight| {
            flight.is_cancelled = true;
            // A server need never respond to it, so it may be kept for long.
            flight.request.0.remove("params");
            matches!(flight.phase, Phase::Held)
        })
    }
}
