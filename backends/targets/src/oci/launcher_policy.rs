//! `launcher.json` in a container: the policy as in `monitor.json`, with a few statements that polc adds.

use polc_syntax::source::Authorship;
use polc_syntax::text::{self, quote};
use serde_json::{Value, json};

use crate::container_launcher::inside;
use crate::job::Job;
use crate::monitor::{self, BundleError};
use crate::{gate, landlock};

pub const ASSUMPTIONS: [&str; 2] = [
    "the kernel has Landlock, and the file rules hold on the assumptions of `polc run --artifacts`",
    "what is mounted in /.polc is polc and its libraries",
];

/// The statements that the launcher's policy has beyond the job's. They close the build to the command, and open a
/// gate's certificates.
fn added_statements(job: &Job, has_gate: bool) -> Vec<String> {
    let mut statements = Vec::new();
    if let Some(output) = &job.options.output {
        let pattern = output.replace(['*', '[', ']', '{', '}', '$', '\\'], "?");
        statements.push(format!("deny write {} because \"the next start reads this build\"", quote(&pattern)));
    }
    if has_gate && gate::is_needed(job) {
        statements.push(format!("allow read {}", quote(gate::TRUST_DIRECTORY)));
    }
    statements
}

#[derive(Debug, thiserror::Error)]
pub enum LauncherPolicyError {
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("it holds no policy")]
    NoPolicy,
    #[error("its first file does not end with the statements that polc adds")]
    AdditionsMissing,
}

/// The text of `launcher.json`. `has_gate` is for a target that comes with a gate.
pub fn text(job: &Job, has_gate: bool) -> String {
    text::json(&json!(monitor::bundle_of(job, &added_statements(job, has_gate))), true)
}

/// A `launcher.json` without the statements that [`text()`] adds.
pub fn without_additions(job: &Job, has_gate: bool, text: &str) -> Result<String, LauncherPolicyError> {
    // Read strictly first, since a `Value` keeps only the last of a repeated key.
    monitor::Bundle::parse(text).transpose()?;
    let mut bundle: Value = serde_json::from_str(text)?;
    let statements = bundle.pointer_mut("/files/0/statements").and_then(Value::as_array_mut);
    let statements = statements.ok_or(LauncherPolicyError::NoPolicy)?;
    let implied = |text: String| json!({"line": 1, "text": text, "wording": Authorship::Implied});
    let added: Vec<Value> = added_statements(job, has_gate).into_iter().map(implied).collect();
    if !statements.ends_with(&added) {
        return Err(LauncherPolicyError::AdditionsMissing);
    }
    statements.truncate(statements.len() - added.len());
    Ok(bundle.to_string())
}

pub(crate) fn policy_path() -> String {
    inside(landlock::POLICY_FILE)
}
