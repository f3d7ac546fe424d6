//! A policy as the monitor holds it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use polc_core::policy::{Policy, Scope};
use polc_core::request::Request;
use polc_monitor::Engine;
use polc_syntax::source::{FileId, Sources};
use polc_syntax::text::shorten;

use crate::audit::Redactor;
use crate::system::{locked, sha256};

const MOST_REMEMBERED: usize = 256;
const LONGEST_REMEMBERED: usize = 1_024;

pub struct Loaded {
    pub(super) engine: Arc<Engine>,
    pub sources: Sources,
    pub scope: Scope,
    /// Of the text of all its files, its params and its scope.
    pub(crate) digest: String,
    /// Where those files are.
    pub files: Vec<PathBuf>,
    pub redactor: Redactor,
    pub(super) reads_event_times: bool,
    /// Recent requests by their text. The gate asks about each several times, and clients repeat themselves.
    requests: Mutex<HashMap<String, Request>>,
}

impl Loaded {
    pub fn new(policy: Policy, sources: Sources, scope: Scope, files: Vec<PathBuf>) -> Self {
        let texts: Vec<&str> = sources.files.iter().map(|file| &*file.text).collect();
        let whole = serde_json::json!([texts, policy.params, scope.task, scope.tool]);
        let (digest, redactor) = (sha256(whole.to_string()), Redactor::new(&policy));
        let engine = Arc::new(Engine::new(policy));
        Self {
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

    pub(super) fn request(&self, text: &str) -> Result<Request, String> {
        let mut known = locked(&self.requests);
        if let Some(request) = known.get(text) {
            return Ok(request.clone());
        }
        let request = Request::parse(text, &self.policy().anchors);
        let request = request.map_err(|why| format!("cannot read the request: {}", shorten(&why, 400)))?;
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.extend((text.len() <= LONGEST_REMEMBERED).then(|| (text.to_owned(), request.clone())));
        Ok(request)
    }

    pub fn name(&self) -> &str {
        &self.sources.file(FileId::ROOT).name
    }
}
