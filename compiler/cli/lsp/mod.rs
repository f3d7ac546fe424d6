//! The language server. It reads policies and nothing else, and runs nothing.
//!
//! One thread reads messages and answers those that only take parsing. Another checks the open policies after each
//! change, and a third answers the requests that take searches. Those two work on a copy of the [`Workspace`], and
//! abandon their work once the copy is out of date.

mod diagnostics;
mod fixes;
mod formatting;
mod hover;
mod positions;
mod request;
mod std_files;
mod symbols;
pub mod transport;
mod workspace;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Weak};

use lsp_server::{Message, Notification, Request, RequestId, Response};
use serde_json::{Value, json};

use self::request::{HandlerResult, RequestContext, RequestError, TextDocument, parse, text_document};
use self::transport::Incoming;
use self::workspace::Workspace;
use crate::{disk, report};

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot start a thread: {0}")]
    Thread(#[source] std::io::Error),
    #[error("cannot read the editor's messages: {}", disk::reason(.0))]
    Input(#[source] std::io::Error),
}

/// How the editor ended the conversation.
pub enum Exit {
    AfterShutdown,
    Abrupt,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    Serving,
    ShutDown,
}

type Handler = fn(&RequestContext) -> HandlerResult;

struct Server {
    phase: Phase,
    workspace: Workspace,
    checker: Sender<Workspace>,
    searcher: Sender<(RequestId, Handler, RequestContext)>,
    /// Whether each request that the searcher still has is cancelled.
    pending: HashMap<RequestId, Weak<AtomicBool>>,
}

pub fn serve() -> Result<Exit, ServeError> {
    let (checker, changes) = mpsc::channel();
    polc_runtime::system::spawn(move || diagnostics::publish_after_each(&changes)).map_err(ServeError::Thread)?;
    let (searcher, requests) = mpsc::channel::<(RequestId, Handler, RequestContext)>();
    let search = move || {
        for (id, handler, request) in requests {
            let result = request.check_cancelled().and_then(|()| catching_panics(handler, &request));
            respond(id, request.check_cancelled().and(result));
        }
    };
    polc_runtime::system::spawn(search).map_err(ServeError::Thread)?;

    let workspace = Workspace::default();
    let mut server = Server { phase: Phase::Starting, workspace, checker, searcher, pending: HashMap::new() };
    let served = server.listen();
    server.workspace.std_files.remove();
    served.map_err(ServeError::Input)?;
    Ok(if server.phase == Phase::ShutDown { Exit::AfterShutdown } else { Exit::Abrupt })
}

/// Runs a handler. The editor waits for a response even if the handler panics.
fn catching_panics(handler: Handler, request: &RequestContext) -> HandlerResult {
    catch_unwind(AssertUnwindSafe(|| handler(request))).unwrap_or(Err(RequestError::Panicked))
}

fn respond(id: RequestId, result: HandlerResult) {
    transport::send(match result {
        Ok(result) => Response::new_ok(id, result),
        Err(error) => Response::new_err(id, error.code() as i32, error.to_string()),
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
                Incoming::Message(Message::Notification(notification)) if notification.method == "exit" => {
                    return Ok(());
                }
                Incoming::Message(Message::Request(request)) => self.handle_request(request),
                Incoming::Message(Message::Notification(notification)) if self.phase == Phase::Serving => {
                    if let Err(error) = self.handle_notification(&notification) {
                        report::error(&format!("cannot follow {}: {error}", notification.method));
                        self.workspace.mark_unsynchronized();
                    }
                }
                Incoming::Message(Message::Notification(_) | Message::Response(_)) => {}
                Incoming::Malformed(error) => {
                    transport::refuse(&error);
                    self.workspace.mark_unsynchronized();
                }
            }
        }
    }

    fn handle_request(&mut self, Request { id, method, params }: Request) {
        let request = RequestContext { params, workspace: self.workspace.clone(), is_cancelled: Arc::default() };
        let result = match (self.phase, &*method) {
            (Phase::Starting, "initialize") => {
                self.phase = Phase::Serving;
                Ok(capabilities())
            }
            (Phase::Starting, _) => Err(RequestError::NotInitialized),
            (Phase::ShutDown, _) => Err(RequestError::ShutDown),
            (_, "initialize") => Err(RequestError::AlreadyInitialized),
            (_, "shutdown") => {
                self.phase = Phase::ShutDown;
                self.workspace.advance();
                Ok(Value::Null)
            }
            (_, "textDocument/completion") => catching_panics(symbols::completions, &request),
            (_, "textDocument/definition") => catching_panics(symbols::definitions, &request),
            (_, "textDocument/formatting") => catching_panics(formatting::edits, &request),
            (_, "textDocument/hover") => return self.queue(id, hover::hover, request),
            (_, "textDocument/codeAction") => return self.queue(id, fixes::actions, request),
            _ => Err(RequestError::UnknownMethod),
        };
        respond(id, result);
    }

    fn queue(&mut self, id: RequestId, handler: Handler, request: RequestContext) {
        self.pending.retain(|_, is_cancelled| is_cancelled.strong_count() > 0);
        self.pending.insert(id.clone(), Arc::downgrade(&request.is_cancelled));
        _ = self.searcher.send((id, handler, request));
    }

    fn handle_notification(&mut self, Notification { method, params }: &Notification) -> Result<(), RequestError> {
        match &**method {
            "textDocument/didOpen" => {
                let TextDocument { uri, version, text } = text_document(params)?;
                self.workspace.open(uri, version, &text.ok_or(RequestError::NoText)?);
            }
            "textDocument/didChange" => {
                let last = params["contentChanges"].as_array().and_then(|changes| changes.last());
                let text = last.filter(|change| change["range"].is_null()).and_then(|change| change["text"].as_str());
                let TextDocument { uri, version, .. } = text_document(params)?;
                self.workspace.open(uri, version, text.ok_or(RequestError::NoText)?);
            }
            "textDocument/didClose" => self.workspace.close(&text_document(params)?.uri),
            // An import may have changed on disk.
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => {}
            "$/cancelRequest" => {
                let flag = parse(&params["id"]).ok().and_then(|id: RequestId| self.pending.get(&id)?.upgrade());
                if let Some(is_cancelled) = flag {
                    is_cancelled.store(true, Ordering::Relaxed);
                }
                return Ok(());
            }
            _ => return Ok(()),
        }
        _ = self.checker.send(self.workspace.clone());
        Ok(())
    }
}
