//! Gets an `ask` answered: by a form in the client if its user's approval is enough, and otherwise through `polc
//! approve`.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::error::Denial;
use super::json::{CAPABILITIES_KEY, Object};
use super::peer::OwnRequest;
use super::proxy::{GatedCall, Input, Proxy};
use crate::approvals::{Ballot, POLL_INTERVAL, Person};
use crate::monitor::{ABANDONED, MonitorError, Reply};
use crate::system;

pub(crate) const INPUT_KEY: &str = "polc_approval";

/// A client that names no mode has the form mode alone.
pub(crate) fn shows_forms(capabilities: &Object) -> bool {
    capabilities.get::<Object>("elicitation").is_some_and(|modes| modes.0.is_empty() || modes.has("form"))
}

impl Proxy {
    pub(super) fn seek_approval(
        self: &Arc<Self>,
        request: Object,
        call: GatedCall,
        ticket: String,
    ) -> Result<(), Denial> {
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
                system::warn(format!("a call waits for approval; see it with `polc approve` ({ticket})"));
                self.await_approval(request, call, ticket, None)
            }
        }
    }

    /// The form for a ticket, if the client's user can settle it. That user counts as whoever started the proxy.
    fn form(&self, ticket: &str) -> Result<Option<Object>, Denial> {
        let pending_request = self.transaction(|transaction| transaction.prompt(ticket))?;
        let approve = json!({"type": "boolean", "title": "Approve this call", "default": false});
        let schema = json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]});
        Ok(pending_request.map(|pending_request| {
            Object::of(
                json!({"message": format!("polc asks for your approval.\n{}", pending_request.text()), "requestedSchema": schema}),
            )
        }))
    }

    /// Counts the response to a form as a vote. Anything but an explicit yes is a rejection.
    pub(super) fn count_response(&self, ticket: &str, response: &Object) {
        let approves = response.get::<String>("action").as_deref() == Some("accept")
            && response.child("content").get("approve") == Some(true);
        let ballot = Ballot { ticket: ticket.to_owned(), approves, seconds: None, reason: None };
        // If the vote comes too late, the ticket's final answer says so.
        _ = self.transaction(|transaction| transaction.vote(&Person::operator(), &ballot));
    }

    pub(super) fn await_approval(
        self: &Arc<Self>,
        request: Object,
        call: GatedCall,
        ticket: String,
        mut form: Option<OwnRequest>,
    ) -> Result<(), Denial> {
        let proxy = self.clone();
        system::detach(move || {
            let result = proxy.wait_for_reply(&request, &ticket, &mut form);
            // The client's user would otherwise be left with a form that no longer counts.
            if let Some(form) = form {
                proxy.client.cancel(form);
            }
            if let Err(reason) =
                result.map_err(Denial::Monitor).and_then(|reply| proxy.forward_if_allowed(&request, call, reply))
            {
                proxy.respond(&request.denial(&reason));
            }
        })?;
        Ok(())
    }

    /// Polls a ticket until it has a final answer. `form` is set to `None` once the client has responded to it.
    fn wait_for_reply(
        &self,
        request: &Object,
        ticket: &str,
        form: &mut Option<OwnRequest>,
    ) -> Result<Reply, MonitorError> {
        let start = Instant::now();
        loop {
            if let Some(response) = form.as_ref().and_then(|form| form.response.try_recv().ok()) {
                *form = None;
                // If the client cannot show the form after all, the ticket is left to `polc approve`.
                if let Some(result) = response.get("result") {
                    self.count_response(ticket, &result);
                }
            }
            if !self.is_held(request) {
                return self.transaction(|transaction| transaction.withdraw(ticket, ABANDONED));
            }
            if let Some(reply) = self
                .transaction(|transaction| transaction.poll(ticket, start.elapsed() > self.options.approval_timeout))?
            {
                return Ok(reply);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
