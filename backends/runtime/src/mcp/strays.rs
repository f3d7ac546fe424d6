//! Answers of the server that cannot be read, or that name no request exactly. Each request still gets a response.

use std::time::{Duration, Instant};

use polc_syntax::text::shorten;

use super::json::{INTERNAL_ERROR, METHOD_NOT_FOUND, Object, PARSE_ERROR};
use super::lines::Envelope;
use super::{Proxy, State};

/// How long a proper response may still come, and take the place of a stray one.
const PATIENCE: Duration = Duration::from_secs(1);
const MOST_STRAYS: usize = 1_024;

pub struct Stray {
    /// The requests that it could be for, each by its id and its serial number.
    candidates: Vec<(String, u64)>,
    /// The response, or why there is none to pass on.
    answer: Result<Object, String>,
    since: Instant,
}

impl State {
    /// The requests that the server has, of those whose id passes this test.
    fn at_server(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(String, u64)> {
        let flights = self.flights.iter().filter(|(id, flight)| flight.is_at_server() && is_wanted(id));
        flights.map(|(id, flight)| (id.clone(), flight.serial)).collect()
    }
}

impl Proxy {
    /// For a message of the server that could not be parsed.
    pub(super) fn hear_unreadable(&self, envelope: &Envelope, why: &str) {
        let (stub, why) = (envelope.stub(), format!("the server's message cannot be read: {why}"));
        let id = stub.identity("id");
        if envelope.has_method && !envelope.has_outcome {
            if id.is_some() && !envelope.follows_text {
                self.server.send(&stub.failure(PARSE_ERROR, &why));
            }
        } else if let Some(id) = id.as_ref().filter(|_| envelope.has_outcome && !envelope.follows_text) {
            if self.server.claim(stub.failure(INTERNAL_ERROR, &why)).is_some()
                && !self.conclude(id, None, Err(why.clone()))
            {
                self.keep_stray(id.as_str().into(), Err(why));
            }
        } else if (envelope.has_version && id.is_some())
            || (envelope.has_outcome && (envelope.has_version || id.is_some()))
        {
            self.keep_stray(id.as_deref(), Err(why));
        }
    }

    /// For a response whose id is that of no request which the server has.
    pub(super) fn hear_unmatched(&self, response: Object) {
        if let Some(id) = response.identity("id") {
            return self.keep_stray(Some(&id), Ok(response));
        }
        // Simple servers answer notifications too, with one of these.
        let error = response.child("error");
        let is_empty = !response.has("error") && response.child("result").0.is_empty();
        if !is_empty && error.get("code") != Some(METHOD_NOT_FOUND) {
            let message =
                error.get::<String>("message").map(|message| format!(": {}", self.options.secrets.text(&message)));
            let why =
                format!("the server answered without a request's id{}", shorten(&message.unwrap_or_default(), 400));
            self.keep_stray(None, Err(why));
        }
    }

    /// With an id, it is for the request that has the same as a string or as a number. Without, it may be for any.
    fn keep_stray(&self, id: Option<&str>, answer: Result<Object, String>) {
        let mut state = self.state();
        let candidates = state.at_server(|other| id.is_none_or(|id| id.trim_matches('"') == other.trim_matches('"')));
        if !candidates.is_empty() && state.strays.len() < MOST_STRAYS {
            state.strays.push(Stray { candidates, answer, since: Instant::now() });
        }
    }

    /// Answers each request for which nothing but a stray response has come.
    pub(super) fn settle_strays(&self, has_server_ended: bool) {
        let mut state = self.state();
        let mut strays = std::mem::take(&mut state.strays);
        for stray in &mut strays {
            let is_open = |(id, serial): &(String, u64)| {
                state.flights.get(id).is_some_and(|it| it.serial == *serial && it.is_at_server() && !it.is_cancelled)
            };
            stray.candidates.retain(is_open);
        }
        strays.retain(|stray| !stray.candidates.is_empty());
        // One that could be for several requests waits until those that are left are no more than such responses.
        let ambiguous = strays.iter().filter(|stray| stray.candidates.len() > 1).count();
        let is_due = |stray: &Stray| {
            (has_server_ended || stray.since.elapsed() >= PATIENCE) && stray.candidates.len() <= ambiguous.max(1)
        };
        let (due, waiting): (Vec<_>, _) = strays.into_iter().partition(is_due);
        state.strays = waiting;
        drop(state);
        for Stray { candidates, answer, .. } in due {
            for (id, serial) in candidates {
                self.conclude(&id, Some(serial), answer.clone());
            }
        }
    }
}
