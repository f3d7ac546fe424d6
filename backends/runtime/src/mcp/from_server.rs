//! What the server sends. A result enters history before the client sees it.

use polc_core::policy::Effect;
use serde_json::json;
use serde_json::value::RawValue;

use super::calls::{Gated, Input};
use super::json::{INTERNAL_ERROR, Object, REFUSED};
use super::lines::{Envelope, Line};
use super::{Flight, Phase, Proxy};
use crate::monitor::{Event, Kind, exact, raw};
use crate::system::warn;

/// These ask the client or its user. Sampling, and a URL for the user to open, are decided as a call.
const UNDECIDED: [&str; 3] = ["ping", "roots/list", "elicitation/create"];
const RESULT_KEYS: [&str; 5] = ["resultType", "inputRequests", "content", "structuredContent", "isError"];

/// The messages of a line, which has several if it is a batch.
fn messages(line: &str) -> Result<Vec<Object>, String> {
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
        // The library's own words could quote a secret.
        Err(error) if !error.is_data() => Err(format!("it is not valid JSON at column {}", error.column())),
        _ => Err("it is no JSON-RPC message on one line".to_owned()),
    }
}

/// A response in the form that every client reads: with the request's own id, and with either a result or an error.
fn well_formed(request: &Object, response: &Object) -> Result<Object, String> {
    let given = |key: &str| response.0.get(key).filter(|value| value.get() != "null");
    let (key, value) = match (given("error"), given("result")) {
        (Some(error), _) => {
            let fields = response.legible("error", &[])?;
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
        (None, Some(_)) => return Err("its `result` is not an object".to_owned()),
        (None, None) => return Err("it has neither a result nor an error".to_owned()),
    };
    Ok(request.response().with(key, value))
}

impl Proxy {
    pub(super) fn hear_server(&self, Line { text, envelopes }: Line) {
        self.options.secrets.read_files_again();
        match text.as_deref().map_err(String::clone).and_then(messages) {
            Ok(messages) => {
                for message in messages {
                    self.hear_message(message);
                }
            }
            Err(why) => {
                warn(&format!("a line from the server was dropped, since {why}"));
                for envelope in &envelopes {
                    self.hear_unreadable(envelope, &why);
                }
                if let Some(end) = text.ok().as_deref().and_then(Envelope::at_end_of)
                    && !envelopes.iter().any(|envelope| envelope.has_version || envelope.has_method)
                {
                    self.hear_unreadable(&end, &why);
                }
            }
        }
    }

    fn hear_message(&self, mut message: Object) {
        let is_given = |key: &str| message.0.get(key).is_some_and(|value| value.get() != "null");
        let is_request = is_given("method") && !is_given("result") && !is_given("error");
        let keys: &[&str] =
            if is_request { &["jsonrpc", "id", "method", "params"] } else { &["jsonrpc", "id", "result", "error"] };
        message.0.retain(|key, _| keys.contains(&&**key));
        if is_request {
            return self.pass_request(message);
        }
        let Some(response) = self.server.claim(message) else { return };
        match response.identity("id").and_then(|id| self.take_flight(&id, None)) {
            Some(flight) => self.answer(flight, Ok(response)),
            None => self.hear_unmatched(response),
        }
    }

    /// The request with this id and its call, for the one answer that it gets. An answer to what was not sent is none: it
    /// might be taken for that of a call which is being held.
    fn take_flight(&self, id: &str, serial: Option<u64>) -> Option<(Object, Option<Gated>)> {
        let mut state = self.state();
        let is_meant = |flight: &&mut Flight| flight.is_at_server() && serial.is_none_or(|it| it == flight.serial);
        let flight = state.flights.get_mut(id).filter(is_meant)?;
        let call = match std::mem::replace(&mut flight.phase, Phase::Answered) {
            Phase::Allowed(call) => Some(call),
            _ => None,
        };
        Some((flight.request.clone(), call))
    }

    /// Ends a request with the server's response, or with why there is none. Says whether the server had the request.
    pub(super) fn conclude(&self, id: &str, serial: Option<u64>, answer: Result<Object, String>) -> bool {
        self.take_flight(id, serial).map(|flight| self.answer(flight, answer)).is_some()
    }

    fn answer(&self, (request, call): (Object, Option<Gated>), answer: Result<Object, String>) {
        let passed = answer.and_then(|response| {
            self.pass_response(&request, &response, call.clone())
                .map_err(|why| format!("the server's response is withheld: {why}"))
        });
        let response = passed.unwrap_or_else(|why| {
            // The call has been made, so a rule that looks for its result must not find that there is none.
            if let Some(Gated { id, .. }) = call
                && self.turn(|turn| Ok(turn.awaits_result(&id))) != Ok(false)
            {
                let lost = Event { call: Some(id), unreadable: true, ..Event::new(Kind::Result) };
                _ = self.monitor.record(&self.options.session, lost);
            }
            request.failure(INTERNAL_ERROR, &why)
        });
        self.respond(&response);
    }

    fn pass_response(&self, request: &Object, response: &Object, call: Option<Gated>) -> Result<Object, String> {
        let response = well_formed(request, response)?;
        let shown = match request.get::<String>("method").as_deref() {
            Some("tools/list") if response.has("result") => request.success(&self.offered(response.child("result"))?),
            Some("initialize" | "server/discover") => {
                response.child("result").legible("capabilities", &["tasks"])?;
                response.without_tasks(&["result", "capabilities"])
            }
            _ => response,
        };
        // Secrets go first, since a refusal quotes what it refuses.
        let response = self.options.secrets.message(&shown).into_owned();
        let result = response.legible("result", &RESULT_KEYS)?;
        let response = self.decide_urls(self.decide_inputs(response, &result, call.is_some())?)?;
        match call {
            Some(call) => self.record(call, response, result),
            None => Ok(response),
        }
    }

    /// A result may ask the client for input. It is then written anew, since of a repeated key only the last was read.
    fn decide_inputs(&self, response: Object, result: &Object, is_of_call: bool) -> Result<Object, String> {
        let Some(written) = result.0.get("inputRequests") else { return Ok(response) };
        let requests = exact(written).and_then(|_| result.legible("inputRequests", &[]))?;
        let may_ask = is_of_call && result.get::<String>("resultType").as_deref() == Some("input_required");
        if !may_ask && !requests.0.is_empty() {
            return Err("this result cannot ask the client for input".to_owned());
        }
        requests.0.keys().try_for_each(|key| self.decide_request(&requests.legible(key, &["method", "params"])?))?;
        Ok(response.with("result", result))
    }

    /// The same for an error, which may ask that the user open URLs.
    fn decide_urls(&self, response: Object) -> Result<Object, String> {
        let mut error = response.legible("error", &["data"])?;
        let Some(written) = error.0.get("data") else { return Ok(response) };
        if written.get().starts_with('{') {
            let data = error.legible("data", &["elicitations"])?;
            let asked: Option<Vec<&RawValue>> =
                serde_json::from_str(data.0.get("elicitations").map_or("null", |it| it.get()))
                    .map_err(|_| "its `elicitations` are no list")?;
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
                self.server.send(&message.failure(REFUSED, &format!("denied: {reason}")))
            }
            Err(_) => {}
        }
    }

    fn decide_request(&self, request: &Object) -> Result<(), String> {
        let method: String = request.get("method").unwrap_or_default();
        let params = request.legible("params", &["mode", "url"])?;
        let offers_url = method == "elicitation/create"
            && (params.has("url") || params.get::<String>("mode").is_some_and(|mode| mode != "form"));
        if UNDECIDED.contains(&&*method) && !offers_url {
            return Ok(());
        }
        if !method.starts_with("sampling/") && !offers_url {
            return Err("a server cannot ask this of a client".to_owned());
        }
        let event = self.call_of(&method, request.0.get("params").cloned())?;
        let reply = self.turn(|turn| {
            let reply = turn.answer(event, None)?;
            let ticket = reply.waiting().map(str::to_owned);
            ticket.map_or(Ok(reply), |ticket| turn.withdraw(&ticket, "a server's request cannot wait for approval"))
        })?;
        if reply.decision == Effect::Allow { Ok(()) } else { Err(reply.reason.unwrap_or_default()) }
    }

    fn record(&self, call: Gated, response: Object, result: Object) -> Result<Object, String> {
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
            Some(_) => return Err("its `resultType` is unknown".to_owned()),
        };
        // The client may read another value from such a result than the proxy has, so no rule may rely on either.
        let is_flag_odd = result.0.get("isError").is_some_and(|flag| !matches!(flag.get(), "true" | "false" | "null"));
        let is_odd = is_flag_odd || response.0.get("result").is_some_and(|written| exact(written).is_err());
        let event = Event { unreadable: is_odd, ..Event::result(call.id, value, is_error && !is_odd) };
        self.monitor.record(&self.options.session, event)?;
        Ok(response)
    }
}

/// The text of a result's blocks. Several that hold JSON would be none if they were joined, so they make a list.
fn texts(blocks: Vec<Object>) -> Result<Box<RawValue>, String> {
    let mut texts: Vec<String> = Vec::new();
    for block in blocks {
        let resource = block.legible("resource", &["text"])?;
        texts.extend(block.get("text").or_else(|| resource.get("text")));
    }
    let json =
        |text: &String| RawValue::from_string(text.clone()).ok().filter(|json| json.get().starts_with(['{', '[']));
    if texts.len() > 1 && texts.iter().any(|text| json(text).is_some()) {
        return Ok(raw(&texts.iter().map(|text| json(text).unwrap_or_else(|| raw(text))).collect::<Vec<_>>()));
    }
    Ok(raw(&texts.join("\n")))
}
