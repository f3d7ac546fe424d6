//! A policy compiled for the monitor, with its sources, scope and redactor.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use polc_core::eval::PathFields;
use polc_core::policy::{Policy, Scope};
use polc_core::request::{Request, RequestError};
use polc_monitor::Engine;
use polc_syntax::source::{FileId, Sources};

use crate::audit::{Log, Redactor};
use crate::system::{FileError, locked, sha256};

const MAX_CACHED: usize = 256;
const MAX_CACHED_LENGTH: usize = 1_024;

pub struct RuntimePolicy {
    pub(super) engine: Arc<Engine>,
    pub sources: Sources,
    pub scope: Scope,
    /// The SHA-256 of the text of all the policy's files, its params and its scope.
    pub(crate) digest: String,
    /// The paths of the policy's files.
    pub files: Vec<PathBuf>,
    pub redactor: Redactor,
    pub(super) reads_event_times: bool,
    /// The name of the task, or the empty text for none, if a session has to keep to one task. A replay under another task
    /// would give its events other labels, and a proof takes all events of a session to be under one.
    pub(super) task: Option<String>,
    path_fields: OnceLock<PathFields>,
    /// A cache of parsed requests by their text, since hosts repeat requests.
    requests: Mutex<HashMap<String, Request>>,
}

impl RuntimePolicy {
    pub fn new(policy: Policy, sources: Sources, scope: Scope, files: Vec<PathBuf>) -> Self {
        let texts: Vec<&str> = sources.files.iter().map(|file| &*file.text).collect();
        let whole = serde_json::json!([texts, policy.params, scope.task, scope.tool]);
        let (digest, redactor) = (sha256(whole.to_string()), Redactor::new(&policy));
        let engine = Arc::new(Engine::new(policy));
        let tasks = &engine.policy.tasks;
        let task = (!tasks.is_empty() && engine.reads_history())
            .then(|| scope.task.map_or_else(String::new, |task| tasks[task].clone()));
        Self {
            task,
            path_fields: OnceLock::new(),
            reads_event_times: engine.reads_event_times(),
            engine,
            sources,
            scope,
            digest,
            files,
            redactor,
            requests: Mutex::default(),
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.engine.policy
    }

    pub(super) fn path_fields(&self) -> &PathFields {
        self.path_fields.get_or_init(|| PathFields::of(self.policy()))
    }

    pub(super) fn request(&self, text: &str) -> Result<Request, RequestError> {
        let mut known = locked(&self.requests);
        if let Some(request) = known.get(text) {
            return Ok(request.clone());
        }
        let request = Request::parse(text, &self.policy().anchors)?;
        if known.len() >= MAX_CACHED {
            known.clear();
        }
        if text.len() <= MAX_CACHED_LENGTH {
            known.insert(text.to_owned(), request.clone());
        }
        Ok(request)
    }

    /// Adds a record under this policy to the audit log, if there is one.
    pub(super) fn audit(&self, log: Option<&Log>, kind: &str, details: serde_json::Value) -> Result<(), FileError> {
        log.map_or(Ok(()), |log| log.append(kind, &self.digest, &self.redactor, details))
    }

    pub fn name(&self) -> &str {
        &self.sources.file(FileId::ROOT).name
    }
}
