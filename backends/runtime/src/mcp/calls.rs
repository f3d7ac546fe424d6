//! Decides a request of the client. Any method but `tools/call` is decided as a call of a tool with the method's name.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use polc_core::policy::{Effect, Verb};
use polc_core::request::Request;
use serde_json::value::RawValue;

use super::error::Denial;
use super::json::Object;
use super::proxy::{GatedCall, Input, Phase, Proxy, Resumption};
use crate::monitor::{Event, FurtherRequest, Reply, exact, raw};
use crate::system::token;

const MAX_RESUMPTIONS: usize = 1_024;

impl Proxy {
    pub(super) fn gate(self: &Arc<Self>, request: Object) {
        if let Err(reason) = self.decide(&request) {
            self.respond(&request.denial(&reason));
        }
    }

    fn decide(self: &Arc<Self>, request: &Object) -> Result<(), Denial> {
        let mut params = request.child("params");
        let mut event = self.event(request, &params)?;
        let arguments = event.args.as_deref().map(exact).transpose()?;
        let call = GatedCall { id: event.id.clone().unwrap_or_default(), identity: (event.tool.clone(), arguments) };
        // The rules and history have the arguments as the client wrote them.
        let mut path_check = Ok(());
        if let (Some(tool), Some(given), Some("tools/call")) =
            (&event.tool, &event.args, request.get::<String>("method").as_deref())
        {
            match self.with_decided_paths(tool, given) {
                Ok(sent) => params.0.extend(sent.map(|sent| ("arguments".to_owned(), sent))),
                Err(why) => path_check = Err(why),
            }
        }
        if params.has("requestState") {
            path_check?;
            let resumption =
                params.get::<String>("requestState").and_then(|state| self.state().resumptions.shift_remove(&state));
            let Resumption { call, waits_for } = (resumption.filter(|resumed| resumed.call.identity == call.identity))
                .ok_or(Denial::UnknownRequestState)?;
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
            .check_request(request, &params)
            .and(path_check)
            .and_then(|()| self.check_tool_block(event.tool.as_deref().unwrap_or_default()))
            .and_then(|()| Ok(self.options.protected.examine(&mut event, &self.loaded)?))
            .err()
            .map(|denial| denial.to_string());
        if !self.is_held(request) {
            return Err(Denial::Cancelled);
        }
        let reply = self.transaction(|transaction| transaction.answer(event, objection))?;
        let request = if request.has("params") { request.clone().with("params", &params) } else { request.clone() };
        match reply.waiting().map(str::to_owned) {
            Some(ticket) => self.seek_approval(request, call, ticket),
            None => self.forward_if_allowed(&request, call, reply),
        }
    }

    /// One server has one sandbox. The restrictions in a tool's block are enforced only if that block is the sandbox,
    /// or if the tool declares its effects.
    fn check_tool_block(&self, tool: &str) -> Result<(), Denial> {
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
            true => Err(Denial::UnenforcedBlock),
            false => Ok(()),
        }
    }

    pub(super) fn forward_if_allowed(&self, request: &Object, call: GatedCall, reply: Reply) -> Result<(), Denial> {
        if reply.decision != Effect::Allow {
            return Err(Denial::Policy(Box::new(reply)));
        }
        self.forward(request, call);
        Ok(())
    }

    fn event(&self, request: &Object, params: &Object) -> Result<Event, Denial> {
        let method: String = request.get("method").unwrap_or_default();
        if request.has("params") && request.get::<Object>("params").is_none() {
            return Err(Denial::InvalidParams);
        }
        if method == "tools/call" {
            let name: String = params.get("name").ok_or(Denial::InvalidToolName)?;
            let arguments = params.0.get("arguments").filter(|arguments| arguments.get() != "null");
            return self.call_of(&name, arguments.cloned());
        }
        let mut arguments = params.clone();
        arguments.0.retain(|key, _| !matches!(&**key, "_meta" | "requestState" | "inputResponses"));
        let mut event = self.call_of(&method, Some(raw(&arguments)))?;
        event.also.extend(params.get::<String>("uri").map(|uri| file_reads(&uri)).transpose()?.into_iter().flatten());
        Ok(event)
    }

    pub(super) fn call_of(&self, name: &str, arguments: Option<Box<RawValue>>) -> Result<Event, Denial> {
        Ok(Event::call(format!("mcp-{}", &token()?[..12]), format!("{}{name}", self.options.prefix), arguments))
    }

    /// Fails if a call must be denied whatever the rules say.
    fn check_request(&self, request: &Object, params: &Object) -> Result<(), Denial> {
        let method: String = request.get("method").unwrap_or_default();
        match params.get::<String>("name").filter(|_| method == "tools/call") {
            _ if params.has("task") => Err(Denial::Task),
            Some(name) if name.contains('/') => Err(Denial::SlashInToolName),
            Some(name) => self.check_pin(&name, params),
            None if !method.contains('/') => Err(Denial::UnknownMethod),
            None => Ok(()),
        }
    }

    pub(super) fn is_held(&self, request: &Object) -> bool {
        let state = self.state();
        !state.is_ending
            && request
                .identity("id")
                .is_some_and(|id| state.pending.get(&id).is_some_and(|pending_request| !pending_request.is_cancelled))
    }

    fn forward(&self, request: &Object, call: GatedCall) {
        let mut state = self.state();
        if let Some(pending_request) = request
            .identity("id")
            .and_then(|id| state.pending.get_mut(&id))
            .filter(|pending_request| !pending_request.is_cancelled)
        {
            pending_request.phase = Phase::Allowed(call);
            self.server.send(request);
        }
    }

    /// The `requestState` under which the client may go on with a call.
    pub(super) fn resumable(&self, call: GatedCall, waits_for: Input) -> Result<String, Denial> {
        let (token, resumptions) = (token()?, &mut self.state().resumptions);
        if resumptions.len() >= MAX_RESUMPTIONS {
            resumptions.shift_remove_index(0);
        }
        resumptions.insert(token.clone(), Resumption { call, waits_for });
        Ok(token)
    }
}

/// The paths that a `file:` resource reads: both for servers that parse the URI and for those that only strip its
/// scheme.
fn file_reads(uri: &str) -> Result<Vec<FurtherRequest>, Denial> {
    // URL parsers drop tabs and line breaks, and blanks around the whole.
    let plain = uri.trim_matches(|c: char| c <= ' ').replace(['\t', '\n', '\r'], "");
    let Some((_, rest)) = plain.split_at_checked(5).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file:")) else {
        return Ok(Vec::new());
    };
    let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
    let decoded = percent_decode_str(path.split(['?', '#']).next().unwrap_or(path))
        .decode_utf8()
        .map_err(|_| Denial::UriNotUtf8)?;
    if plain != uri || !path.starts_with('/') || path.contains('\\') || decoded.split('/').any(|part| part == "..") {
        return Err(Denial::InvalidFileUri);
    }
    Ok([path, &decoded].map(|path| Request::Path(Verb::Read, path.to_owned()).into()).into())
}
