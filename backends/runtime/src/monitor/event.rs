//! The lines that a host sends.

use polc_core::eval::{CallResult, Context};
use polc_core::policy::Scope;
use polc_core::request::Request;
use polc_syntax::text::{quote, shorten};
use polc_syntax::value::{self, Decimal, Value};
use polc_syntax::{limits, parse_json};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Loaded;

polc_syntax::words! {
    pub enum Kind { Message = "message", Call = "call", Result = "result", Request = "request", Ticket = "ticket" }
}

/// A misspelt `labels` or `after` would change answers silently, so an unknown key is an error. So is a repeated one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub error: bool,
    /// The host has a result that it cannot pass on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unreadable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket: Option<String>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
}

/// What an event says has happened, or asks to.
pub enum Body {
    Message,
    Request(Request),
    Result(CallResult),
}

pub const DEFAULT_SESSION: &str = "default";

/// Not for an object whose keys come from outside, since serde_json refuses one that starts with a key of its own.
pub fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("polc's own types have only string keys")
}

/// JSON with exact numbers and no repeated keys.
pub fn exact(json: &RawValue) -> Result<Value, String> {
    parse_json(json.get()).unwrap_or_else(|| Err("it is not JSON".to_owned()))
}

impl Event {
    pub fn new(kind: Kind) -> Self {
        let (id, role, text, tool, args, request, call, value, error, unreadable, ticket) = Default::default();
        let (session, agent, roles, time, labels, after, cwd, also) = Default::default();
        Self {
            kind,
            id,
            role,
            text,
            tool,
            args,
            request,
            call,
            value,
            error,
            unreadable,
            ticket,
            session,
            agent,
            roles,
            time,
            labels,
            after,
            cwd,
            also,
        }
    }

    pub fn message(role: &str, text: String) -> Self {
        Self { role: Some(role.to_owned()), text: Some(text), ..Self::new(Kind::Message) }
    }

    pub fn call(id: String, tool: String, args: Option<Box<RawValue>>) -> Self {
        Self { id: Some(id), tool: Some(tool), args, ..Self::new(Kind::Call) }
    }

    pub fn result(call: String, value: Box<RawValue>, error: bool) -> Self {
        Self { call: Some(call), value: Some(value), error, ..Self::new(Kind::Result) }
    }

    pub fn parse(line: &str) -> Result<Self, String> {
        if line.len() > limits::EVENT_BYTES {
            return Err(format!("the event is longer than the limit of {} MiB", limits::EVENT_BYTES >> 20));
        }
        if !line.trim_start().starts_with('{') {
            return Err("an event is a JSON object".to_owned());
        }
        serde_json::from_str(line)
            .map_err(|error| format!("this is not an event: {}", shorten(&error.to_string(), 400)))
    }

    /// The id of a line that is no event, if it has just one.
    pub(super) fn id_in(line: &str) -> Option<String> {
        #[derive(Deserialize)]
        struct Identified {
            id: String,
        }
        serde_json::from_str(line).ok().map(|Identified { id }| id)
    }

    pub fn session(&self) -> &str {
        self.session.as_deref().unwrap_or(DEFAULT_SESSION)
    }

    pub(super) fn needs<'a>(&self, key: &str, value: &'a Option<String>) -> Result<&'a str, String> {
        value.as_deref().ok_or_else(|| format!("a {} needs `{key}`", self.kind))
    }

    pub(crate) fn body(&self, loaded: &Loaded) -> Result<Body, String> {
        let names = [&self.id, &self.session, &self.agent, &self.tool].into_iter().flatten();
        if names.chain(&self.labels).any(|name| name.len() > limits::NAME_BYTES) {
            return Err(format!("an id or a name is longer than the limit of {} bytes", limits::NAME_BYTES));
        }
        Ok(match self.kind {
            Kind::Message => match (self.needs("role", &self.role)?, self.needs("text", &self.text)?) {
                ("user" | "assistant" | "system", _) => Body::Message,
                (other, _) => {
                    return Err(format!(
                        "a role is \"user\", \"assistant\" or \"system\", not {}",
                        quote(&shorten(other, 60))
                    ));
                }
            },
            Kind::Call => {
                let tool = self.needs("tool", &self.tool)?;
                let arguments = self.args.as_deref().map_or(Ok(Value::empty_object()), exact);
                match arguments.map_err(|why| format!("cannot read `args`: {}", shorten(&why, 200)))? {
                    _ if tool.is_empty() || tool.contains('\0') => {
                        return Err("a tool's name cannot be empty or hold a NUL character".into());
                    }
                    arguments @ Value::Object(_) => Body::Request(Request::Call(tool.to_owned(), arguments)),
                    other => return Err(format!("`args` must be an object, but is {}", other.kind())),
                }
            }
            Kind::Request => Body::Request(loaded.request(self.needs("request", &self.request)?)?),
            Kind::Result => Body::Result(match (self.value.as_deref().map_or(Ok(Value::Null), exact), &self.value) {
                (_, None) if self.unreadable => CallResult::Lost,
                _ if self.unreadable && self.error => CallResult::Lost,
                (Ok(Value::Text(text)), _) if self.error => CallResult::Failed(text.to_string()),
                (_, json) if self.error => CallResult::Failed(json.as_ref().map_or("", |json| json.get()).to_owned()),
                _ if self.unreadable => CallResult::Unreadable("the host could not pass it on".to_owned()),
                (Ok(value), _) => CallResult::Returned(value),
                (Err(why), _) => CallResult::Unreadable(shorten(&why, 200)),
            }),
            Kind::Ticket => return Err("a ticket is only asked about, and is no part of history".to_owned()),
        })
    }

    pub(super) fn time(&self) -> Result<Option<Decimal>, String> {
        let parse = |time: &String| value::parse_time(time).ok_or("`time` must be an RFC 3339 time".to_owned());
        self.time.as_ref().map(parse).transpose()
    }

    pub(crate) fn occasion(&self, loaded: &Loaded, now: Decimal, after: Option<Vec<usize>>) -> Result<Context, String> {
        if self.cwd.as_ref().is_some_and(|cwd| !cwd.starts_with('/') || cwd.contains('\0')) {
            return Err("`cwd` must be an absolute path".to_owned());
        }
        // A request that names a tool is one that the tool makes.
        let block =
            self.tool.as_ref().filter(|_| self.kind == Kind::Request).and_then(|it| loaded.policy().tool_block(it));
        let usual = Context::new(Scope { tool: block.or(loaded.scope.tool), ..loaded.scope });
        Ok(Context {
            agent: self.agent.clone().unwrap_or(usual.agent),
            now,
            clock_skew: usual.clock_skew,
            roles: self.roles.clone(),
            labels: self.labels.clone(),
            after,
            directory: self.cwd.clone(),
            also: self.also.iter().map(|text| loaded.request(text)).collect::<Result<_, _>>()?,
            scope: usual.scope,
        })
    }

    /// What it is, for a person, without any content that a tool or a user wrote.
    pub fn outline(&self) -> String {
        let tool = self
            .tool
            .as_deref()
            .map(|tool| format!("call {tool} {}", self.args.as_deref().map_or("{}", RawValue::get)));
        let what = tool
            .or_else(|| self.request.clone())
            .or_else(|| self.role.as_ref().map(|role| format!("a message from the {role}")));
        shorten(&what.unwrap_or_else(|| format!("the result of {}", self.call.as_deref().unwrap_or_default())), 200)
    }
}
