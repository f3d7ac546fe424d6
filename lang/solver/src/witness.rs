//! A request and the session before it, which the evaluator can replay.

use std::fmt;

use polc_core::eval::{Answer, Session};
use polc_core::policy::{Approver, Effect, Policy, Scope, ToolFailure};
use polc_core::request::Request;
use polc_syntax::text::quote;
use polc_syntax::value::{Decimal, Value};

use crate::model::Model;

#[derive(Clone, Debug)]
pub struct Witness {
    pub request: Request,
    pub task: Option<String>,
    pub tool: Option<String>,
    pub given: Vec<Given>,
}

/// A step of the history that a witness needs.
#[derive(Clone, Debug, PartialEq)]
pub enum Given {
    Message {
        role: String,
        text: String,
    },
    Time(Decimal),
    Role(String),
    Agent(String),
    /// A label that the host attaches to the next event.
    Label(String),
    Refused(Request),
    /// The result of the earliest such call that has none yet.
    Result(Request, Result<Value, ToolFailure>),
    /// A request that went ahead, with the approval and the account that let it.
    Approved(Request, (String, String)),
    /// A request that went ahead, the tool in whose block it was made, and a call's result or failure.
    Request {
        request: Request,
        tool: Option<String>,
        result: Option<Result<Value, ToolFailure>>,
    },
}

impl fmt::Display for Given {
    /// As it follows `given` in a test.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Message { role, text } => write!(f, "{role} {}", quote(text)),
            Self::Time(time) => write!(f, "time \"{}\"", Value::Time(*time)),
            Self::Refused(request) => write!(f, "refused {request}"),
            Self::Approved(request, (approval, account)) => {
                write!(f, "approved {request} by {approval} as {}", quote(account))
            }
            Self::Role(role) => write!(f, "role {}", quote(role)),
            Self::Agent(agent) => write!(f, "agent {}", quote(agent)),
            Self::Label(label) => write!(f, "label {}", quote(label)),
            Self::Result(request, result) => {
                write!(
                    f,
                    "result of {}",
                    Self::Request { request: request.clone(), tool: None, result: Some(result.clone()) }
                )
            }
            Self::Request { request, tool: Some(tool), result } => {
                let step = Self::Request { request: request.clone(), tool: None, result: result.clone() };
                write!(f, "{step}  # by the tool {}", quote(tool))
            }
            Self::Request { request, result: None, .. } => write!(f, "{request}"),
            Self::Request { request, result: Some(Ok(value)), .. } => write!(f, "{request} returns {value}"),
            Self::Request { request, result: Some(Err(ToolFailure(text))), .. } => {
                write!(f, "{request} fails {}", quote(text))
            }
        }
    }
}

impl Witness {
    /// A session of the policy in this scope, after this history. A block that the policy lacks adds nothing.
    pub fn session<'p>(&self, policy: &'p Policy) -> Session<'p> {
        self.replay(policy, |_, _, _| {})
    }

    pub fn answer(&self, policy: &Policy) -> Answer {
        self.session(policy).decide(&self.request)
    }

    /// Whether the policy admits each step from the `first` on: a request is allowed, or asks for the approval that it
    /// has, a refused one is not allowed, and a result has its call.
    pub(crate) fn is_admitted(&self, model: &Model, first: usize) -> bool {
        // A step may leave its approval out only if nothing reads approvals.
        let strictest = if model.reads_approvals { Effect::Allow } else { Effect::Ask };
        let policy = model.policy;
        let mut is_admitted = true;
        self.replay(policy, |session, index, step| {
            is_admitted = is_admitted
                && (index < first
                    || match step {
                        Given::Request { request, .. } => session.decide(request).effect <= strictest,
                        Given::Approved(request, by) => is_approval(policy, &session.decide(request), by),
                        Given::Refused(request) => session.decide(request).effect != Effect::Allow,
                        Given::Result(call, _) => session.pending_call(call).is_some(),
                        _ => true,
                    });
        });
        is_admitted
    }

    /// `inspect` sees the session before each step.
    fn replay<'p>(&self, policy: &'p Policy, mut inspect: impl FnMut(&Session, usize, &Given)) -> Session<'p> {
        let task = policy.tasks.position(|task| Some(task) == self.task.as_ref());
        let scope = |tool: Option<&String>| Scope { task, tool: tool.and_then(|tool| policy.tool_block(tool)) };
        let mut session = Session::new(policy, scope(None));
        for (index, step) in self.given.iter().enumerate() {
            session.context.scope = scope(if let Given::Request { tool, .. } = step { tool.as_ref() } else { None });
            inspect(&session, index, step);
            step.enter(&mut session);
        }
        session.context.scope = scope(self.tool.as_ref());
        session
    }
}

/// Whether this one account, by this approval, is all that an answer waits for.
fn is_approval(policy: &Policy, answer: &Answer, (name, account): &(String, String)) -> bool {
    let is_enough = |approver: &Approver| match approver {
        Approver::Named(approval) => {
            let approval = &policy.approvals[*approval];
            approval.quorum <= 1 && (!approval.groups.is_empty() || approval.users.contains(account))
        }
        _ => true,
    };
    answer.effect == Effect::Ask && answer.approvers.iter().all(|it| it.name(policy) == name && is_enough(it))
}

impl Given {
    pub(crate) fn enter(&self, session: &mut Session) {
        match self {
            Self::Message { role, text } => session.record_message(role, text),
            Self::Time(time) => session.context.now = *time,
            Self::Refused(request) => session.record_refusal(request),
            Self::Approved(request, by) => session.record(request, Some(by), None),
            Self::Role(role) => session.add_role(role),
            Self::Agent(agent) => session.context.agent.clone_from(agent),
            Self::Label(label) => session.add_label(label),
            Self::Request { request, result, .. } => session.record(request, None, result.as_ref()),
            Self::Result(call, result) => session.record_result(call, result),
        }
    }
}
