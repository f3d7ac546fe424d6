//! Reads recorded runs: the monitor's own events, or a chat transcript in OpenAI's or Anthropic's form.

use std::collections::{HashMap, VecDeque};

use polc_formats::syntax_hints;
use polc_runtime::monitor::{Event, EventError, raw};
use polc_syntax::text::quote;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::disk::ReadError;

type Json = Box<RawValue>;

/// Why a whole trace cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("it is empty")]
    Empty,
    #[error("it holds a transcript on each line; give each a file of its own")]
    SeveralTranscripts,
    #[error("it is neither events nor a transcript: {source}{}", hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default())]
    UnknownFormat { source: serde_json::Error, hint: Option<String> },
    #[error("cannot read its `output`, which may hold calls: {0}")]
    Output(#[source] serde_json::Error),
    #[error(transparent)]
    SystemPrompt(MessageError),
    #[error("message {number}: {source}")]
    Message { number: usize, source: MessageError },
}

/// Why one message of a transcript cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum MessageError {
    #[error("the role {} is unknown", quote(.0))]
    UnknownRole(String),
    #[error("it has no `role`")]
    NoRole,
    #[error("events stand one a line, and in no list")]
    EventInList,
    #[error("the type {} is unknown, and may be a call", quote(.0))]
    UnknownType(String),
    #[error("cannot read its content: {0}")]
    Content(#[source] serde_json::Error),
    #[error("a result's `status` is no string that polc knows, and may mean a failure")]
    UnknownStatus,
    #[error("a block of the type {} is unknown, and may be a call", quote(.0))]
    UnknownBlock(String),
    #[error("a call has no name")]
    UnnamedCall,
    #[error("no call {} lacks its result", quote(.0))]
    UnmatchedResult(String),
}

/// A line that is not an event. The other lines of its trace are still read.
#[derive(Debug, thiserror::Error)]
#[error("line {number}: {source}")]
pub struct LineError {
    number: usize,
    source: EventError,
}

/// The body of a request. The aliases are those of OpenAI's Responses API.
#[derive(Deserialize)]
struct Transcript {
    #[serde(alias = "instructions")]
    system: Option<Json>,
    #[serde(alias = "input")]
    messages: Vec<Message>,
    /// A recorder may keep the response beside its request.
    output: Option<Json>,
}

/// In the Responses API, a call and its result are items of the list too.
#[derive(Deserialize)]
struct Message {
    #[serde(rename = "type")]
    kind: Option<String>,
    role: Option<String>,
    #[serde(alias = "output")]
    content: Option<Json>,
    tool_calls: Option<Vec<ToolCall>>,
    function_call: Option<ToolCall>,
    #[serde(alias = "call_id")]
    tool_call_id: Option<String>,
    id: Option<String>,
    error: Option<bool>,
    name: Option<String>,
    arguments: Option<Json>,
    input: Option<Json>,
}

#[derive(Deserialize)]
struct ToolCall {
    id: Option<String>,
    #[serde(alias = "custom")]
    function: Option<Box<ToolCall>>,
    name: Option<String>,
    arguments: Option<Json>,
    /// The free text that a custom tool takes in the place of arguments.
    input: Option<Json>,
}

#[derive(Deserialize)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Json>,
    tool_use_id: Option<String>,
    content: Option<Json>,
    is_error: Option<bool>,
    status: Option<serde_json::Value>,
}

/// Anthropic's blocks that mention tools and are not calls.
const LISTINGS: [&str; 3] = ["mcp_tool_listing", "tool_addition", "tool_removal"];

pub fn read(text: &str) -> Result<Vec<Result<Event, LineError>>, TraceError> {
    let lines = || (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let (_, first) = lines().next().ok_or(TraceError::Empty)?;
    let keys: Option<HashMap<String, IgnoredAny>> = serde_json::from_str(first).ok();
    let has = |key: &str| keys.as_ref().is_some_and(|keys| keys.contains_key(key));
    let is_whole = has("messages") || has("input") && !has("type");
    let transcript = if is_whole && lines().nth(1).is_some() {
        return Err(TraceError::SeveralTranscripts);
    } else if text.trim_start().starts_with('[') {
        serde_json::from_str(text).map(|messages| Transcript { system: None, messages, output: None })
    } else if is_whole || keys.is_none() {
        serde_json::from_str(text)
    } else if has("role") && !has("type") {
        let messages = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>();
        messages.map(|messages| Transcript { system: None, messages, output: None })
    } else {
        let event = |(number, line)| Event::parse(line).map_err(|source| LineError { number, source });
        return Ok(lines().map(event).collect());
    };
    let Transcript { system, messages, output } = transcript.map_err(|source| {
        let hint = syntax_hints::in_json(text, &source).1.map(|hint| hint.to_string());
        TraceError::UnknownFormat { source, hint }
    })?;
    let is_prose = |output: &RawValue| {
        serde_json::from_str::<String>(output.get()).is_ok_and(|text| !text.trim_start().starts_with(['[', '{']))
    };
    let output: Vec<Message> =
        serde_json::from_str(output.as_deref().filter(|output| !is_prose(output)).map_or("[]", RawValue::get))
            .map_err(TraceError::Output)?;
    let mut reader = Reader::default();
    reader.content("system", system.as_deref()).map_err(TraceError::SystemPrompt)?;
    for (number, message) in (1..).zip(messages.into_iter().chain(output)) {
        reader.message(message).map_err(|source| TraceError::Message { number, source })?;
    }
    Ok(reader.events.into_iter().map(Ok).collect())
}

#[derive(Default)]
struct Reader {
    events: Vec<Event>,
    calls: usize,
    /// For each id in the transcript, the calls that still lack a result. Ids may repeat, so only the calls of the last
    /// turn that used the id are kept.
    open: HashMap<String, VecDeque<usize>>,
    /// The first call of the current turn.
    turn: usize,
}

impl Reader {
    fn message(&mut self, message: Message) -> Result<(), MessageError> {
        self.turn = self.calls;
        let Message { kind, role, content, tool_call_id, id, name, arguments, input, .. } = message;
        let id = tool_call_id.or(id);
        let role = match (role.as_deref(), kind.as_deref()) {
            (Some("tool" | "function"), _) | (None, Some("function_call_output" | "custom_tool_call_output")) => {
                return self.result(&id.unwrap_or_default(), content, message.error == Some(true));
            }
            (Some("developer"), _) => "system",
            (Some(role @ ("user" | "assistant" | "system")), _) => role,
            (Some(other), _) => return Err(MessageError::UnknownRole(other.to_owned())),
            (None, Some("function_call" | "custom_tool_call")) => {
                return self.openai_call(ToolCall { id, function: None, name, arguments, input });
            }
            (None, Some("reasoning" | "compaction")) => return Ok(()),
            (None, Some("call" | "result" | "request")) => {
                return Err(MessageError::EventInList);
            }
            (None, Some(other)) => return Err(MessageError::UnknownType(other.to_owned())),
            (None, None) => return Err(MessageError::NoRole),
        };
        self.content(role, content.as_deref())?;
        for call in message.tool_calls.into_iter().flatten().chain(message.function_call) {
            self.openai_call(call)?;
        }
        Ok(())
    }

    fn openai_call(&mut self, mut call: ToolCall) -> Result<(), MessageError> {
        let id = call.id.take();
        let ToolCall { name, arguments, input, .. } = call.function.take().map_or(call, |function| *function);
        // The arguments are JSON within a string. A string that is not JSON stays a string, and the monitor refuses
        // that call.
        let inner = |arguments: &Json| match serde_json::from_str::<String>(arguments.get()).ok()? {
            text if text.trim().is_empty() => RawValue::from_string("{}".to_owned()).ok(),
            text => RawValue::from_string(text).ok(),
        };
        let free_text = || input.map(|input| raw(&HashMap::from([("input", input)])));
        self.call(id, name, arguments.as_ref().and_then(inner).or(arguments).or_else(free_text))
    }

    fn content(&mut self, role: &str, content: Option<&RawValue>) -> Result<(), MessageError> {
        let Some(content) = content else { return Ok(()) };
        if let Ok(text) = serde_json::from_str::<String>(content.get()) {
            self.text(role, text);
            return Ok(());
        }
        let blocks: Vec<Block> = serde_json::from_str(content.get()).map_err(MessageError::Content)?;
        for Block { kind, text, id, name, input, tool_use_id, content, is_error, status } in blocks {
            if kind.ends_with("tool_use") {
                self.call(id, name, input)?;
            } else if kind.ends_with("tool_result") {
                let is_marked_failed = match status.as_ref().map(serde_json::Value::as_str) {
                    Some(Some("running")) => continue,
                    None | Some(Some("completed" | "success")) => false,
                    Some(Some("failed" | "error")) => true,
                    Some(_) => {
                        return Err(MessageError::UnknownStatus);
                    }
                };
                // A tool that Anthropic runs says that it failed by the type of its result.
                let inner = content.as_ref().and_then(|content| serde_json::from_str::<Block>(content.get()).ok());
                let has_failed = is_marked_failed
                    || kind != "tool_result" && inner.is_some_and(|inner| inner.kind.ends_with("_error"));
                self.result(&tool_use_id.unwrap_or_default(), content, is_error == Some(true) || has_failed)?;
            } else if LISTINGS.contains(&&*kind) {
                continue;
            } else if ["tool", "function", "call"].iter().any(|word| kind.to_lowercase().contains(word)) {
                return Err(MessageError::UnknownBlock(kind));
            } else {
                self.text(role, text.unwrap_or_default());
            }
        }
        Ok(())
    }

    fn text(&mut self, role: &str, text: String) {
        if !text.is_empty() {
            self.events.push(Event::message(role, text));
        }
    }

    fn call(&mut self, id: Option<String>, tool: Option<String>, arguments: Option<Json>) -> Result<(), MessageError> {
        let open = self.open.entry(id.unwrap_or_default()).or_default();
        open.retain(|call| *call >= self.turn);
        open.push_back(self.calls);
        self.events.push(Event::call(
            format!("call {}", self.calls),
            tool.ok_or(MessageError::UnnamedCall)?,
            arguments,
        ));
        self.calls += 1;
        Ok(())
    }

    fn result(&mut self, id: &str, content: Option<Json>, is_error: bool) -> Result<(), MessageError> {
        let call = self
            .open
            .get_mut(id)
            .and_then(VecDeque::pop_front)
            .ok_or_else(|| MessageError::UnmatchedResult(id.to_owned()))?;
        let text = |content: &Json| {
            let blocks: Vec<Block> = serde_json::from_str(content.get()).ok()?;
            let texts: Vec<String> = blocks
                .into_iter()
                .filter(|block| block.kind.ends_with("text"))
                .filter_map(|block| block.text)
                .collect();
            (!texts.is_empty()).then(|| raw(&texts.join("\n")))
        };
        let value = content.as_ref().and_then(text).or(content).unwrap_or_else(|| raw(&""));
        self.events.push(Event {
            id: Some(format!("result {call}")),
            ..Event::result(format!("call {call}"), value, is_error)
        });
        Ok(())
    }
}
