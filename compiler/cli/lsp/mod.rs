//! The language server. It reads policies and nothing else, and runs nothing.
//!
//! One thread reads messages and answers those that only take parsing. Another checks the open policies after each
//! change, and a third answers the requests that take searches. Both work on a copy of the [`Workspace`], and drop
//! what they are doing once it is out of date.

mod diagnostics;
mod fixes;
mod formatting;
mod hover;
mod library;
mod names;
mod positions;
pub mod transport;
mod workspace;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Weak};

use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::positions::Position;
use self::transport::Incoming;
use self::workspace::{Buffer, Workspace};
use crate::{disk, report};

pub enum Ending {
    AfterShutdown,
    Abrupt,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    Serving,
    ShutDown,
}

struct Failure(ErrorCode, String);

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self(ErrorCode::RequestFailed, message)
    }
}

type Answer = Result<Value, Failure>;

/// A request, with the buffers as they were when it came.
struct Question {
    params: Value,
    workspace: Workspace,
    is_cancelled: Arc<AtomicBool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct About {
    text_document: Identifier,
}

#[derive(Deserialize)]
struct Identifier {
    uri: String,
    version: Option<i64>,
    text: Option<String>,
}

fn parse<T: DeserializeOwned>(params: &Value) -> Result<T, Failure> {
    T::deserialize(params).map_err(|error| Failure(ErrorCode::InvalidParams, error.to_string()))
}

impl Question {
    fn buffer(&self) -> Result<&Buffer, Failure> {
        let uri = parse::<About>(&self.params)?.text_document.uri;
        self.workspace.buffer(&uri).ok_or_else(|| Failure(ErrorCode::InvalidParams, "that document is not open".into()))
    }

    /// An edit of any other text than the editor's would damage it.
    fn buffer_to_edit(&self) -> Result<&Buffer, Failure> {
        let obstacle = match self.buffer()? {
            Buffer { is_in_step: false, .. } => {
                "a change to this document may have been lost; edit it or open it again"
            }
            Buffer { has_lone_return: true, .. } => "this document has a carriage return with no line feed; remove it",
            buffer => return Ok(buffer),
        };
        Err(obstacle.to_owned().into())
    }

    fn position(&self) -> Result<Position, Failure> {
        parse(&self.params["position"])
    }

    fn is_still_wanted(&self) -> Result<(), Failure> {
        match (self.is_cancelled.load(Ordering::Relaxed), self.workspace.is_outdated()) {
            (true, _) => Err(Failure(ErrorCode::RequestCanceled, "it was cancelled".into())),
            (_, true) => Err(Failure(ErrorCode::ContentModified, "a document has changed since".into())),
            (false, false) => Ok(()),
        }
    }
}

type Handler = fn(&Question) -> Answer;

struct Server {
    phase: Phase,
    workspace: Workspace,
    checker: Sender<Workspace>,
    searcher: Sender<(RequestId, Handler, Question)>,
    /// Whether each request that the searcher still has is cancelled.
    pending: HashMap<RequestId, Weak<AtomicBool>>,
}

pub fn serve() -> Result<Ending, String> {
    let cannot_start = |error| format!("cannot start a thread: {error}");
    let (checker, changes) = mpsc::channel();
    polc_runtime::system::spawn(move || diagnostics::publish_after_each(&changes)).map_err(cannot_start)?;
    let (searcher, questions) = mpsc::channel::<(RequestId, Handler, Question)>();
    let search = |(id, handler, question): (RequestId, Handler, Question)| {
        let answer = question.is_still_wanted().and_then(|()| guarded(handler, &question));
        respond(id, question.is_still_wanted().and(answer));
    };
    polc_runtime::system::spawn(move || questions.into_iter().for_each(search)).map_err(cannot_start)?;

    let workspace = Workspace::default();
    let mut server = Server { phase: Phase::Starting, workspace, checker, searcher, pending: HashMap::new() };
    let served = server.listen();
    server.workspace.library.remove();
    served.map_err(|error| format!("cannot read the editor's messages: {}", disk::reason(&error)))?;
    Ok(if server.phase == Phase::ShutDown { Ending::AfterShutdown } else { Ending::Abrupt })
}

/// The editor waits for an answer even if polc has a fault.
fn guarded(handler: Handler, question: &Question) -> Answer {
    catch_unwind(AssertUnwindSafe(|| handler(question)))
        .unwrap_or_else(|_| Err(Failure(ErrorCode::InternalError, "this is a fault in polc".into())))
}

fn respond(id: RequestId, answer: Answer) {
    transport::send(match answer {
        Ok(result) => Response::new_ok(id, result),
        Err(Failure(code, message)) => Response::new_err(id, code as i32, message),
    });
}

fn capabilities() -> Value {
    const WHOLE_TEXT: u8 = 1;
    json!({
        "serverInfo": {"name": "polc", "version": env!("CARGO_PKG_VERSION")},
        "capabilities": {
            "positionEncoding": "utf-16",
            "textDocumentSync": {"openClose": true, "change": WHOLE_TEXT, "save": true},
            "hoverProvider": true,
            "completionProvider": {"triggerCharacters": [".", "\"", "/", "{", "@"]},
            "definitionProvider": true,
            "documentFormattingProvider": true,
            "codeActionProvider": {"codeActionKinds": [fixes::KIND]},
        },
    })
}

impl Server {
    fn listen(&mut self) -> std::io::Result<()> {
        let mut input = std::io::stdin().lock();
        loop {
            match transport::receive(&mut input)? {
                Incoming::End => return Ok(()),
                Incoming::Message(Message::Notification(it)) if it.method == "exit" => return Ok(()),
                Incoming::Message(Message::Request(request)) => self.answer(request),
                Incoming::Message(Message::Notification(notification)) if self.phase == Phase::Serving => {
                    if let Err(Failure(_, reason)) = self.notice(&notification) {
                        report::error(&format!("cannot follow {}: {reason}", notification.method));
                        self.workspace.fall_out_of_step();
                    }
                }
                Incoming::Message(Message::Notification(_) | Message::Response(_)) => {}
                Incoming::Unreadable(code, reason) => {
                    transport::refuse(code, &reason);
                    self.workspace.fall_out_of_step();
                }
            }
        }
    }

    fn answer(&mut self, Request { id, method, params }: Request) {
        let refusal = |code, reason: &str| Err(Failure(code, reason.to_owned()));
        let question = Question { params, workspace: self.workspace.clone(), is_cancelled: Arc::default() };
        let answer = match (self.phase, &*method) {
            (Phase::Starting, "initialize") => {
                self.phase = Phase::Serving;
                Ok(capabilities())
            }
            (Phase::Starting, _) => refusal(ErrorCode::ServerNotInitialized, "`initialize` comes first"),
            (Phase::ShutDown, _) => refusal(ErrorCode::InvalidRequest, "only `exit` may follow `shutdown`"),
            (_, "initialize") => refusal(ErrorCode::InvalidRequest, "`initialize` comes only once"),
            (_, "shutdown") => {
                self.phase = Phase::ShutDown;
                self.workspace.advance();
                Ok(Value::Null)
            }
            (_, "textDocument/completion") => guarded(names::completions, &question),
            (_, "textDocument/definition") => guarded(names::definitions, &question),
            (_, "textDocument/formatting") => guarded(formatting::edits, &question),
            (_, "textDocument/hover") => return self.queue(id, hover::hover, question),
            (_, "textDocument/codeAction") => return self.queue(id, fixes::actions, question),
            _ => refusal(ErrorCode::MethodNotFound, "polc has no such method"),
        };
        respond(id, answer);
    }

    fn queue(&mut self, id: RequestId, handler: Handler, question: Question) {
        self.pending.retain(|_, is_cancelled| is_cancelled.strong_count() > 0);
        self.pending.insert(id.clone(), Arc::downgrade(&question.is_cancelled));
        _ = self.searcher.send((id, handler, question));
    }

    fn notice(&mut self, Notification { method, params }: &Notification) -> Result<(), Failure> {
        let document = || parse::<About>(params).map(|about| about.text_document);
        let no_text = || Failure(ErrorCode::InvalidParams, "it lacks the document's whole text".into());
        match &**method {
            "textDocument/didOpen" => {
                let Identifier { uri, version, text } = document()?;
                self.workspace.open(uri, version, &text.ok_or_else(no_text)?);
            }
            "textDocument/didChange" => {
                let last = params["contentChanges"].as_array().and_then(|changes| changes.last());
                let text = last.filter(|change| change["range"].is_null()).and_then(|change| change["text"].as_str());
                let Identifier { uri, version, .. } = document()?;
                self.workspace.open(uri, version, text.ok_or_else(no_text)?);
            }
            "textDocument/didClose" => self.workspace.close(&document()?.uri),
            // An import may have changed on disk.
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => {}
            "$/cancelRequest" => {
                let flag = parse(&params["id"]).ok().and_then(|id: RequestId| self.pending.get(&id)?.upgrade());
                flag.into_iter().for_each(|is_cancelled| is_cancelled.store(true, Ordering::Relaxed));
                return Ok(());
            }
            _ => return Ok(()),
        }
        _ = self.checker.send(self.workspace.clone());
        Ok(())
    }
}
