//! Handles the server's messages. A result enters history before the client sees it.

use std::sync::Arc;

use polc_core::policy::Effect;
use serde_json::json;
use serde_json::value::RawValue;

use super::error::{Denial, NoResponse, ResponseError, UnreadableLine};
use super::json::{INTERNAL_ERROR, Object, REFUSED};
use super::lines::{Envelope, Line};
use super::proxy::{GatedCall, Input, PendingRequest, Phase, Proxy};
use crate::monitor::{Event, Kind, exact, raw};
use crate::system::warn;

/// Requests of the server that need no decision. Sampling, and a URL for the user to open, are decided as a call.
const UNDECIDED: [&str; 3] = ["ping", "roots/list", "elicitation/create"];
const RESULT_KEYS: [&str; 5] = ["resultType", "inputRequests", "content", "structuredContent", "isError"];

/// The messages of a line, which has several if it is a batch.
fn messages(line: &str) -> Result<Vec<Object>, UnreadableLine> {
    let parsed = match line.starts_with('[') {
        true => serde_json::from_str::<Vec<Object>>(line),
        false => serde_json::from_str::<Object>(line).map(|message| vec![message]),
    };
    // Some servers write their log here, in JSON.
    let is_message = |message: &Object| {
        let has_outcome = message.has("result") || message.has("error");
        message.has("method") || message.has("jsonrpc") || (has_outcome && message.has("id"))
    };
    match parsed {
        Ok(messages) if messages.iter().all(is_message) => Ok(messages),
        // serde_json's own message could quote a secret.
        Err(error) if !error.is_data() => Err(UnreadableLine::InvalidJson { column: error.column() }),
        _ => Err(UnreadableLine::NotMessage),
    }
}

/// A response in the form that every client reads: with the request's own id, and with either a result or an error.
fn well_formed(request: &Object, response: &Object) -> Result<Object, ResponseError> {
    let given = |key: &str| response.0.get(key).filter(|value| value.get() != "null");
    let (key, value) = match (given("error"), given("result")) {
        (Some(error), _) => {
            let fields = response.checked_child("error", &[])?;
            if fields.get::<i64>("code").is_none()
                || !fields.0.get("message").is_some_and(|it| it.get().starts_with('"'))
            {
                let message = fields.get("message").or_else(|| response.get("error"));
                let error =
                    json!({"code": INTERNAL_ERROR, "message": message.unwrap_or_else(|| error.get().to_owned())});
                return Ok(request.response().with("error", &error));
            }
            ("error", error)
        }
        (None, Some(result)) if result.get().starts_with(['{', '[']) => ("result", result),
        (None, Some(_)) => return Err(ResponseError::ResultNotObject),
        (None, None) => return Err(ResponseError::Empty),
    };
    Ok(request.response().with(key, value))
}

impl Proxy {
    pub(super) fn handle_server_line(&self, Line { text, envelopes }: Line) {
        self.options.secrets.read_files_again();
        match text.as_deref().map_err(|error| UnreadableLine::Line(*error)).and_then(messages) {
            Ok(messages) => {
                for message in messages {
                    self.handle_message(message);
                }
            }
            Err(why) => {
                warn(format!("a line from the server was dropped, since {why}"));
                for envelope in &envelopes {
                    self.handle_unreadable(envelope, why);
                }
                if let Some(end) = text.ok().as_deref().and_then(Envelope::at_end_of)
                    && !envelopes.iter().any(|envelope| envelope.has_version || envelope.has_method)
                {
                    self.handle_unreadable(&end, why);
                }
            }
        }
    }

    fn handle_message(&self, mut message: Object) {
        let is_given = |key: &str| message.0.get(key).is_some_and(|value| value.get() != "null");
        let is_request = is_given("method") && !is_given("result") && !is_given("error");
        let keys: &[&str] =
            if is_request { &["jsonrpc", "id", "method", "params"] } else { &["jsonrpc", "id", "result", "error"] };
        message.0.retain(|key, _| keys.contains(&&**key));
        if is_request {
            return self.pass_request(message);
        }
        let Some(response) = self.server.claim(message) else { return };
        match response.identity("id").and_then(|id| self.take_pending(&id, None)) {
            Some(pending_request) => self.answer(pending_request, Ok(response)),
            None => self.handle_unmatched(response),
        }
    }

    /// Marks the request with this id as answered, and returns it with its call. Only a request that the server has
    /// been sent can be answered: otherwise a response might be taken for that of a call which is being held.
    fn take_pending(&self, id: &str, serial: Option<u64>) -> Option<(Object, Option<GatedCall>)> {
        let mut state = self.state();
        let is_meant = |pending_request: &&mut PendingRequest| {
            pending_request.is_at_server() && serial.is_none_or(|it| it == pending_request.serial)
        };
        let pending_request = state.pending.get_mut(id).filter(is_meant)?;
        let call = match std::mem::replace(&mut pending_request.phase, Phase::Answered) {
            Phase::Allowed(call) => Some(call),
            _ => None,
        };
        Some((pending_request.request.clone(), call))
    }

    /// Ends a request with the server's response, or with the reason why there is none. Returns whether the server had
    /// the request.
    pub(super) fn conclude(&self, id: &str, serial: Option<u64>, answer: Result<Object, NoResponse>) -> bool {
        self.take_pending(id, serial).map(|pending_request| self.answer(pending_request, answer)).is_some()
    }

    fn answer(&self, (request, call): (Object, Option<GatedCall>), answer: Result<Object, NoResponse>) {
        let passed = answer.and_then(|response| {
            self.pass_response(&request, &response, call.clone()).map_err(|error| NoResponse::Withheld(Arc::new(error)))
        });
        let response = passed.unwrap_or_else(|why| {
            // The call has been made, so a rule that looks for its result must not find that there is none.
            if let Some(GatedCall { id, .. }) = call
                && !matches!(self.transaction(|transaction| Ok(transaction.awaits_result(&id))), Ok(false))
            {
                let lost = Event { call: Some(id), unreadable: true, ..Event::new(Kind::Result) };
                _ = self.monitor.record(&self.options.session, lost);
            }
            request.failure(INTERNAL_ERROR, &why)
        });
        self.respond(&response);
    }

    fn pass_response(
        &self,
        request: &Object,
        response: &Object,
        call: Option<GatedCall>,
    ) -> Result<Object, ResponseError> {
        let response = well_formed(request, response)?;
        let shown = match request.get::<String>("method").as_deref() {
            Some("tools/list") if response.has("result") => request.success(&self.offered(response.child("result"))?),
            Some("initialize" | "server/discover") => {
                response.child("result").checked_child("capabilities", &["tasks"])?;
                response.without_tasks(&["result", "capabilities"])
            }
            _ => response,
        };
        // Secrets are removed first, since a refusal quotes what it refuses.
        let response = self.options.secrets.message(&shown).into_owned();
        let result = response.checked_child("result", &RESULT_KEYS)?;
        let response = self.decide_urls(self.decide_inputs(response, &result, call.is_some())?)?;
        match call {
            Some(call) => self.record(call, response, result),
            None => Ok(response),
        }
    }

    /// Decides the requests for input in a result. Such a result is serialized anew, since only the last of a repeated
    /// key was read.
    fn decide_inputs(&self, response: Object, result: &Object, is_of_call: bool) -> Result<Object, ResponseError> {
        let Some(written) = result.0.get("inputRequests") else { return Ok(response) };
        exact(written)?;
        let requests = result.checked_child("inputRequests", &[])?;
        let may_ask = is_of_call && result.get::<String>("resultType").as_deref() == Some("input_required");
        if !may_ask && !requests.0.is_empty() {
            return Err(ResponseError::UnexpectedInputRequest);
        }
        for key in requests.0.keys() {
            self.decide_request(&requests.checked_child(key, &["method", "params"])?)?;
        }
        Ok(response.with("result", result))
    }

    /// Decides the URLs that an error asks the user to open. Such an error is serialized anew, as in
    /// [`Self::decide_inputs`].
    fn decide_urls(&self, response: Object) -> Result<Object, ResponseError> {
        let mut error = response.checked_child("error", &["data"])?;
        let Some(written) = error.0.get("data") else { return Ok(response) };
        if written.get().starts_with('{') {
            let data = error.checked_child("data", &["elicitations"])?;
            let asked: Option<Vec<&RawValue>> =
                serde_json::from_str(data.0.get("elicitations").map_or("null", |it| it.get()))
                    .map_err(|_| ResponseError::InvalidElicitations)?;
            for params in asked.into_iter().flatten() {
                exact(params)?;
                self.decide_request(&Object::default().with("method", &"elicitation/create").with("params", &params))?;
            }
            error = error.with("data", &data);
        }
        Ok(response.with("error", &error))
    }

    fn pass_request(&self, message: Object) {
        let method: String = message.get("method").unwrap_or_default();
        if method == "notifications/tools/list_changed" {
            self.state().pinned.clear();
        }
        let is_notice = !message.has("id") && method.starts_with("notifications/");
        let shown = self.options.secrets.message(&message);
        match if is_notice { Ok(()) } else { self.decide_request(&shown) } {
            Ok(()) => self.client.send(&shown),
            Err(reason) if message.has("id") => {
                self.server.send(&message.failure(REFUSED, format!("denied: {reason}")))
            }
            Err(_) => {}
        }
    }

    fn decide_request(&self, request: &Object) -> Result<(), Denial> {
        let method: String = request.get("method").unwrap_or_default();
        let params = request.checked_child("params", &["mode", "url"])?;
        let offers_url = method == "elicitation/create"
            && (params.has("url") || params.get::<String>("mode").is_some_and(|mode| mode != "form"));
        if UNDECIDED.contains(&&*method) && !offers_url {
            return Ok(());
        }
        if !method.starts_with("sampling/") && !offers_url {
            return Err(Denial::NotForServer);
        }
        let event = self.call_of(&method, request.0.get("params").cloned())?;
        let reply = self.transaction(|transaction| {
            let reply = transaction.answer(event, None)?;
            let ticket = reply.waiting().map(str::to_owned);
            ticket.map_or(Ok(reply), |ticket| {
                transaction.withdraw(&ticket, "a server's request cannot wait for approval")
            })
        })?;
        if reply.decision == Effect::Allow { Ok(()) } else { Err(Denial::Policy(Box::new(reply))) }
    }

    fn record(&self, call: GatedCall, response: Object, result: Object) -> Result<Object, ResponseError> {
        let (value, is_error) = match result.get::<String>("resultType").as_deref() {
            _ if response.has("error") => {
                (response.child("error").0.remove("message").unwrap_or_else(|| raw(&"")), true)
            }
            Some("input_required") => {
                let state = self.resumable(call, Input::Server(result.0.get("requestState").cloned()))?;
                return Ok(response.with("result", &result.with("requestState", &state)));
            }
            None | Some("complete") => {
                let is_error = result.get("isError") == Some(true);
                let structured =
                    result.0.get("structuredContent").filter(|content| !is_error && content.get() != "null");
                let value = structured.cloned().map(Ok).or_else(|| result.get("content").map(texts)).transpose()?;
                (value.unwrap_or_else(|| raw(&result)), is_error)
            }
            Some(_) => return Err(ResponseError::UnknownResultType),
        };
        // The client may read another value from such a result than the proxy has, so no rule may rely on either.
        let is_flag_odd = result.0.get("isError").is_some_and(|flag| !matches!(flag.get(), "true" | "false" | "null"));
        let is_odd = is_flag_odd || response.0.get("result").is_some_and(|written| exact(written).is_err());
        let event = Event { unreadable: is_odd, ..Event::result(call.id, value, is_error && !is_odd) };
        self.monitor.record(&self.options.session, event)?;
        Ok(response)
    }
}

/// The text of a result's content blocks. Joining several blocks of JSON would give invalid JSON, so those become a
/// list.
fn texts(blocks: Vec<Object>) -> Result<Box<RawValue>, ResponseError> {
    let mut texts: Vec<String> = Vec::new();
    for block in blocks {
        let resource = block.checked_child("resource", &["text"])?;
        texts.extend(block.get("text").or_else(|| resource.get("text")));
    }
    let json =
        |text: &String| RawValue::from_string(text.clone()).ok().filter(|json| json.get().starts_with(['{', '[']));
    if texts.len() > 1 && texts.iter().any(|text| json(text).is_some()) {
        return Ok(raw(&texts.iter().map(|text| json(text).unwrap_or_else(|| raw(text))).collect::<Vec<_>>()));
    }
    Ok(raw(&texts.join("\n")))
}
