//! Recorded runs: the monitor's own events, or a chat transcript in OpenAI's or Anthropic's form.

use std::collections::{HashMap, VecDeque};

use polc_lang::text::quote;
use polc_runtime::monitor::{Event, raw};
use serde::Deserialize;
use serde_json::value::RawValue;

type Json = Box<RawValue>;

#[derive(Deserialize)]
struct Transcript {
    system: Option<Json>,
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: Option<Json>,
    tool_calls: Option<Vec<ToolCall>>,
    function_call: Option<ToolCall>,
    tool_call_id: Option<String>,
    id: Option<String>,
    error: Option<bool>,
}

#[derive(Deserialize)]
struct ToolCall {
    id: Option<String>,
    function: Option<Box<ToolCall>>,
    name: Option<String>,
    arguments: Option<Json>,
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
}

/// An error within the list is a line that is no event.
pub fn read(text: &str) -> Result<Vec<Result<Event, String>>, String> {
    #[derive(Deserialize)]
    struct Start {
        messages: Option<serde::de::IgnoredAny>,
    }
    let lines = || (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let is_list = text.trim_start().starts_with('[');
    let is_event =
        |(_, line): (usize, &str)| serde_json::from_str(line).is_ok_and(|Start { messages }| messages.is_none());
    let first = lines().next().ok_or("it is empty")?;
    if !is_list && is_event(first) {
        return Ok(lines()
            .map(|(number, line)| Event::parse(line).map_err(|why| format!("line {number}: {why}")))
            .collect());
    }
    let transcript = if is_list {
        serde_json::from_str(text).map(|messages| Transcript { system: None, messages })
    } else {
        serde_json::from_str(text)
    };
    let Transcript { system, messages } =
        transcript.map_err(|error| format!("it is neither events nor a transcript: {error}"))?;
    let mut reader = Reader::default();
    reader.content("system", system.as_deref())?;
    for (number, message) in (1..).zip(messages) {
        reader.message(message).map_err(|why| format!("message {number}: {why}"))?;
    }
    Ok(reader.events.into_iter().map(Ok).collect())
}

#[derive(Default)]
struct Reader {
    events: Vec<Event>,
    calls: usize,
    /// By the transcript's ids, which may repeat: the calls of the last turn with that id that lack a result.
    open: HashMap<String, VecDeque<usize>>,
    /// The first call of the current turn.
    turn: usize,
}

impl Reader {
    fn message(&mut self, message: Message) -> Result<(), String> {
        self.turn = self.calls;
        let role = match &*message.role {
            "tool" | "function" => {
                let id = message.tool_call_id.or(message.id).unwrap_or_default();
                return self.result(&id, message.content, message.error == Some(true));
            }
            "developer" => "system",
            role @ ("user" | "assistant" | "system") => role,
            other => return Err(format!("the role {} is unknown", quote(other))),
        };
        self.content(role, message.content.as_deref())?;
        for mut call in message.tool_calls.into_iter().flatten().chain(message.function_call) {
            let id = call.id.take();
            let ToolCall { name, arguments, .. } = call.function.take().map_or(call, |function| *function);
            // OpenAI gives them as a string of JSON. One that is not JSON stays a string, which no call may have.
            let inner = |arguments: &Json| match serde_json::from_str::<String>(arguments.get()).ok()? {
                text if text.trim().is_empty() => RawValue::from_string("{}".to_owned()).ok(),
                text => RawValue::from_string(text).ok(),
            };
            self.call(id, name, arguments.as_ref().and_then(inner).or(arguments))?;
        }
        Ok(())
    }

    fn content(&mut self, role: &str, content: Option<&RawValue>) -> Result<(), String> {
        let Some(content) = content else { return Ok(()) };
        if let Ok(text) = serde_json::from_str::<String>(content.get()) {
            self.say(role, text);
            return Ok(());
        }
        let blocks: Vec<Block> =
            serde_json::from_str(content.get()).map_err(|error| format!("cannot read its content: {error}"))?;
        for Block { kind, text, id, name, input, tool_use_id, content, is_error } in blocks {
            if kind.ends_with("tool_use") {
                self.call(id, name, input)?;
            } else if kind.ends_with("tool_result") {
                self.result(&tool_use_id.unwrap_or_default(), content, is_error == Some(true))?;
            } else if ["tool", "function", "call"].iter().any(|word| kind.to_lowercase().contains(word)) {
                return Err(format!("a block of the type {} is unknown, and may be a call", quote(&kind)));
            } else {
                self.say(role, text.unwrap_or_default());
            }
        }
        Ok(())
    }

    fn say(&mut self, role: &str, text: String) {
        self.events.extend((!text.is_empty()).then(|| Event::message(role, text)));
    }

    fn call(&mut self, id: Option<String>, tool: Option<String>, arguments: Option<Json>) -> Result<(), String> {
        let open = self.open.entry(id.unwrap_or_default()).or_default();
        open.retain(|call| *call >= self.turn);
        open.push_back(self.calls);
        self.events.push(Event::call(format!("call {}", self.calls), tool.ok_or("a call has no name")?, arguments));
        self.calls += 1;
        Ok(())
    }

    fn result(&mut self, id: &str, content: Option<Json>, is_error: bool) -> Result<(), String> {
        let call = self
            .open
            .get_mut(id)
            .and_then(VecDeque::pop_front)
            .ok_or_else(|| format!("no call {} lacks its result", quote(id)))?;
        let text = |content: &Json| {
            let blocks: Vec<Block> = serde_json::from_str(content.get()).ok()?;
            let texts: Vec<String> =
                blocks.into_iter().filter(|block| block.kind == "text").filter_map(|block| block.text).collect();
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
