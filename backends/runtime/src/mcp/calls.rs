//! Decides a request of the client. Any method but `tools/call` is decided as a call of a tool with the method's name.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use polc_core::policy::{Effect, Verb};
use polc_core::request::Request;
use serde_json::value::RawValue;

use super::json::Object;
use super::{Phase, Proxy};
use crate::monitor::{Event, Reply, exact, raw};
use crate::system::token;

const MOST_RESUMPTIONS: usize = 1_024;

#[derive(Clone)]
pub struct Gated {
    /// Its id in the session.
    pub id: String,
    /// Its tool and arguments.
    pub identity: String,
}

/// A call that the client was asked to send again with some input.
pub struct Resumption {
    pub call: Gated,
    pub waits_for: Input,
}

pub enum Input {
    Approval {
        ticket: String,
    },
    /// With the server's own `requestState`.
    Server(Option<Box<RawValue>>),
}

impl Proxy {
    pub(super) fn gate(self: &Arc<Self>, request: Object) {
        if let Err(reason) = self.decide(&request) {
            self.respond(&request.denial(&reason));
        }
    }

    fn decide(self: &Arc<Self>, request: &Object) -> Result<(), String> {
        let mut params = request.child("params");
        let mut event = self.event(request, &params)?;
        let arguments = event.args.as_deref().map(exact).transpose()?;
        let call =
            Gated { id: event.id.clone().unwrap_or_default(), identity: format!("{:?} {arguments:?}", event.tool) };
        // The rules and history have the arguments as the client wrote them.
        let mut misdirection = Ok(());
        if let (Some(tool), Some(given), Some("tools/call")) =
            (&event.tool, &event.args, request.get::<String>("method").as_deref())
        {
            match self.with_decided_paths(tool, given) {
                Ok(sent) => params.0.extend(sent.map(|sent| ("arguments".to_owned(), sent))),
                Err(why) => misdirection = Err(why),
            }
        }
        if params.has("requestState") {
            misdirection?;
            let resumption =
                params.get::<String>("requestState").and_then(|state| self.state().resumptions.shift_remove(&state));
            let Resumption { call, waits_for } = (resumption.filter(|resumed| resumed.call.identity == call.identity))
                .ok_or("its `requestState` was not given for this very call, or has been used")?;
            params.0.remove("requestState");
            return match waits_for {
                Input::Approval { ticket } => {
                    let response = params.child("inputResponses").child(super::approval::INPUT_KEY);
                    params.0.remove("inputResponses");
                    self.count_response(&ticket, &response);
                    self.await_approval(request.clone().with("params", &params), call, ticket, None)
                }
                Input::Server(state) => {
                    params.0.extend(state.map(|state| ("requestState".to_owned(), state)));
                    self.forward(&request.clone().with("params", &params), call);
                    Ok(())
                }
            };
        }

        let objection = self
            .objection(request, &params)
            .and(misdirection)
            .and_then(|()| self.is_held_to_its_block(event.tool.as_deref().unwrap_or_default()))
            .and_then(|()| self.options.protected.examine(&mut event, &self.loaded))
            .err();
        if !self.is_held(request) {
            return Err("it was cancelled".to_owned());
        }
        let reply = self.turn(|turn| turn.answer(event, objection))?;
        let request = if request.has("params") { request.clone().with("params", &params) } else { request.clone() };
        match reply.waiting().map(str::to_owned) {
            Some(ticket) => self.seek_approval(request, call, ticket),
            None => self.obey(&request, call, reply),
        }
    }

    /// One server has one sandbox. A tool's own restrictions hold only if they are that, or if it declares what it does.
    fn is_held_to_its_block(&self, tool: &str) -> Result<(), String> {
        let policy = self.loaded.policy();
        let other =
            policy.tool_block(tool).filter(|block| self.options.sandbox.is_some_and(|it| it.tool != Some(*block)));
        let Some(block) = other.filter(|_| policy.declarations_of(tool).all(|it| it.does.is_empty())) else {
            return Ok(());
        };
        let restrictions = policy.rules.iter().filter(|rule| rule.effect != Effect::Allow).map(|rule| rule.block);
        let mut restricted =
            restrictions.chain(policy.limits.iter().map(|it| it.block)).chain(policy.sandbox.iter().map(|it| it.block));
        match restricted.any(|it| it == polc_core::policy::Block::Tool(block)) {
            true => {
                Err("its block has restrictions, and is not the server's sandbox; name that with --prefix or --tool"
                    .to_owned())
            }
            false => Ok(()),
        }
    }

    pub(super) fn obey(&self, request: &Object, call: Gated, reply: Reply) -> Result<(), String> {
        if reply.decision != Effect::Allow {
            return Err(reply.reason.unwrap_or_default());
        }
        self.forward(request, call);
        Ok(())
    }

    fn event(&self, request: &Object, params: &Object) -> Result<Event, String> {
        let method: String = request.get("method").unwrap_or_default();
        if request.has("params") && request.get::<Object>("params").is_none() {
            return Err("`params` must be an object".to_owned());
        }
        if method == "tools/call" {
            let name: String = params.get("name").ok_or("the tool's `name` must be a string")?;
            let arguments = params.0.get("arguments").filter(|arguments| arguments.get() != "null");
            return self.call_of(&name, arguments.cloned());
        }
        let mut arguments = params.clone();
        arguments.0.retain(|key, _| !matches!(&**key, "_meta" | "requestState" | "inputResponses"));
        let mut event = self.call_of(&method, Some(raw(&arguments)))?;
        event.also.extend(params.get::<String>("uri").map(|uri| file_reads(&uri)).transpose()?.into_iter().flatten());
        Ok(event)
    }

    pub(super) fn call_of(&self, name: &str, arguments: Option<Box<RawValue>>) -> Result<Event, String> {
        Ok(Event::call(format!("mcp-{}", &token()?[..12]), format!("{}{name}", self.options.prefix), arguments))
    }

    /// Why a call must be refused whatever the rules say.
    fn objection(&self, request: &Object, params: &Object) -> Result<(), String> {
        let method: String = request.get("method").unwrap_or_default();
        match params.get::<String>("name").filter(|_| method == "tools/call") {
            _ if params.has("task") => Err("the result of a task could not be recorded; make a plain call".to_owned()),
            Some(name) if name.contains('/') => Err("a tool's name cannot hold `/`, which marks a method".to_owned()),
            Some(name) => self.check_pin(&name, params),
            None if !method.contains('/') => Err("this is no method of the protocol".to_owned()),
            None => Ok(()),
        }
    }

    pub(super) fn is_held(&self, request: &Object) -> bool {
        let state = self.state();
        !state.is_ending
            && request
                .identity("id")
                .is_some_and(|id| state.flights.get(&id).is_some_and(|flight| !flight.is_cancelled))
    }

    fn forward(&self, request: &Object, call: Gated) {
        let mut state = self.state();
        if let Some(flight) =
            request.identity("id").and_then(|id| state.flights.get_mut(&id)).filter(|flight| !flight.is_cancelled)
        {
            flight.phase = Phase::Allowed(call);
            self.server.send(request);
        }
    }

    /// The `requestState` under which the client may go on with a call.
    pub(super) fn resumable(&self, call: Gated, waits_for: Input) -> Result<String, String> {
        let (token, resumptions) = (token()?, &mut self.state().resumptions);
        if resumptions.len() >= MOST_RESUMPTIONS {
            resumptions.shift_remove_index(0);
        }
        resumptions.insert(token.clone(), Resumption { call, waits_for });
        Ok(token)
    }
}

/// What a `file:` resource reads, both as servers that parse a URI take it and as those do that only cut its start off.
fn file_reads(uri: &str) -> Result<Vec<String>, String> {
    // URL parsers drop tabs and line breaks, and blanks around the whole.
    let plain = uri.trim_matches(|c: char| c <= ' ').replace(['\t', '\n', '\r'], "");
    let Some((_, rest)) = plain.split_at_checked(5).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file:")) else {
        return Ok(Vec::new());
    };
    let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
    let decoded = percent_decode_str(path.split(['?', '#']).next().unwrap_or(path))
        .decode_utf8()
        .map_err(|_| "the URI is not UTF-8")?;
    if plain != uri || !path.starts_with('/') || path.contains('\\') || decoded.split('/').any(|part| part == "..") {
        return Err("a `file:` URI must be a plain absolute path on this machine".to_owned());
    }
    Ok([path, &decoded].map(|path| Request::Path(Verb::Read, path.to_owned()).to_string()).into())
}
