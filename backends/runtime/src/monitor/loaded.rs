//! A policy as the monitor holds it.

use std::path::PathBuf;
use std::sync::Arc;

use polc_lang::monitor::Engine;
use polc_lang::policy::{Policy, Scope};
use polc_lang::source::{FileId, Sources};

use crate::audit::Redactor;
use crate::system::sha256;

pub struct Loaded {
    pub engine: Arc<Engine>,
    pub sources: Sources,
    pub scope: Scope,
    /// Of the text of all its files, its params and its scope.
    pub digest: String,
    /// Where those files are.
    pub files: Vec<PathBuf>,
    pub redactor: Redactor,
}

impl Loaded {
    pub fn new(policy: Policy, sources: Sources, scope: Scope, files: Vec<PathBuf>) -> Self {
        let texts: Vec<&str> = sources.files.iter().map(|file| &*file.text).collect();
        let whole = serde_json::json!([texts, policy.params, scope.task, scope.tool]);
        let (digest, redactor) = (sha256(whole.to_string()), Redactor::new(&policy));
        Self { engine: Arc::new(Engine::new(policy)), sources, scope, digest, files, redactor }
    }

    pub fn policy(&self) -> &Policy {
        &self.engine.policy
    }

    pub fn name(&self) -> &str {
        &self.sources.file(FileId::ROOT).name
    }
}
