//! Gets an `ask` answered: by a form in the client if its user's word is enough, and otherwise through the queue.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::Proxy;
use super::calls::{Gated, Input};
use super::json::{CAPABILITIES_KEY, Object};
use super::peer::Asked;
use crate::approvals::{POLL, Person};
use crate::monitor::{ABANDONED, Ballot, Reply};
use crate::system;

pub const INPUT_KEY: &str = "polc_approval";

/// A client that names no mode has the form mode alone.
pub fn shows_forms(capabilities: &Object) -> bool {
    capabilities.get::<Object>("elicitation").is_some_and(|modes| modes.0.is_empty() || modes.has("form"))
}

impl Proxy {
    pub(super) fn seek_approval(self: &Arc<Self>, request: Object, call: Gated, ticket: String) -> Result<(), String> {
        let capabilities = request.child("params").child("_meta").child(CAPABILITIES_KEY);
        let can_show = if request.is_stateless() { shows_forms(&capabilities) } else { self.state().shows_forms };
        let form = if can_show && self.options.elicits { self.form(&ticket)? } else { None };
        match form {
            Some(form) if request.is_stateless() => {
                let state = self.resumable(call, Input::Approval { ticket })?;
                let inputs = json!({INPUT_KEY: {"method": "elicitation/create", "params": form.with("mode", &"form")}});
                self.respond(
                    &request.success(
                        &json!({"resultType": "input_required", "inputRequests": inputs, "requestState": state}),
                    ),
                );
                Ok(())
            }
            Some(form) => {
                self.await_approval(request, call, ticket, Some(self.client.ask("elicitation/create", &form)?))
            }
            None => {
                system::warn(&format!("a call waits for approval; see it with `polc approve` ({ticket})"));
                self.await_approval(request, call, ticket, None)
            }
        }
    }

    /// The client's user is whoever started the proxy.
    fn form(&self, ticket: &str) -> Result<Option<Object>, String> {
        let card = self.turn(|turn| turn.prompt(ticket))?;
        let approve = json!({"type": "boolean", "title": "Approve this call", "default": false});
        let schema = json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]});
        Ok(card.map(|card| {
            Object::of(
                json!({"message": format!("polc asks for your approval.\n{}", card.text()), "requestedSchema": schema}),
            )
        }))
    }

    /// Anything but a plain yes is a no.
    pub(super) fn count_response(&self, ticket: &str, response: &Object) {
        let approves = response.get::<String>("action").as_deref() == Some("accept")
            && response.child("content").get("approve") == Some(true);
        let ballot = Ballot { ticket: ticket.to_owned(), approves, seconds: None, reason: None };
        // If it comes too late, the ticket's outcome says so.
        _ = self.turn(|turn| turn.vote(&Person::operator(), &ballot));
    }

    pub(super) fn await_approval(
        self: &Arc<Self>,
        request: Object,
        call: Gated,
        ticket: String,
        mut form: Option<Asked>,
    ) -> Result<(), String> {
        let proxy = self.clone();
        system::detach(move || {
            let outcome = proxy.outcome(&request, &ticket, &mut form);
            // Its user would otherwise be left with a question that no longer counts.
            form.into_iter().for_each(|open| proxy.client.cancel(open));
            if let Err(reason) = outcome.and_then(|reply| proxy.obey(&request, call, reply)) {
                proxy.respond(&request.denial(&reason));
            }
        })
    }

    /// The form is taken once the client has responded to it.
    fn outcome(&self, request: &Object, ticket: &str, form: &mut Option<Asked>) -> Result<Reply, String> {
        let start = Instant::now();
        loop {
            if let Some(response) = form.as_ref().and_then(|form| form.response.try_recv().ok()) {
                *form = None;
                // A client that cannot show the form after all leaves it to the queue.
                response.get("result").into_iter().for_each(|result| self.count_response(ticket, &result));
            }
            if !self.is_held(request) {
                return self.turn(|turn| turn.withdraw(ticket, ABANDONED));
            }
            if let Some(reply) = self.turn(|turn| turn.poll(ticket, start.elapsed() > self.options.patience))? {
                return Ok(reply);
            }
            std::thread::sleep(POLL);
        }
    }
}
