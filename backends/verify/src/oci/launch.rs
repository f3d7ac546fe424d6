//! The policy of `--launcher`. The launcher bounds all that the mounts show, so its policy is what is proved.

use polc_core::policy::{Effect, Verb};
use polc_syntax::source::Authorship;
use polc_syntax::text::quote;
use polc_targets::gate::TRUST_DIRECTORY;
use polc_targets::job::Job;
use polc_targets::monitor::{Bundle, BundleError};
use serde_json::{Value, json};

use crate::checker::Checker;
use crate::monitor;

#[derive(Debug, thiserror::Error)]
enum LauncherPolicyError {
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("it holds no policy")]
    NoPolicy,
    #[error("its first file does not end with the statements that polc adds")]
    LacksAdditions,
}

/// `has_gate` is for a target that comes with a gate.
pub fn verify_policy(checker: &mut Checker, name: &'static str, has_gate: bool) {
    let own = checker.text(name).map(|text| without_additions(checker.job, has_gate, text));
    if let Some(own) = own.and_then(|own| checker.or_unproved(own)) {
        monitor::verify_text(checker, &own);
    }
}

/// The launcher's policy ends with statements that close the build to the command, and open a gate's certificates.
fn without_additions(job: &Job, has_gate: bool, text: &str) -> Result<String, LauncherPolicyError> {
    // The strict parser comes first, since a `Value` keeps only the last of a repeated key.
    Bundle::parse(text).transpose()?;
    let mut bundle: Value = serde_json::from_str(text)?;
    let statements = bundle.pointer_mut("/files/0/statements").and_then(Value::as_array_mut);
    let statements = statements.ok_or(LauncherPolicyError::NoPolicy)?;

    let guard = job.options.output.as_ref().map(|directory| {
        let pattern = directory.replace(['*', '[', ']', '{', '}', '$', '\\'], "?");
        format!("deny write {} because \"the next start reads this build\"", quote(&pattern))
    });
    let uses_gate =
        has_gate && job.rules().any(|(_, it)| it.effect == Effect::Allow && it.selector.concerns(Verb::Http));
    let trust = uses_gate.then(|| format!("allow read {}", quote(TRUST_DIRECTORY)));
    for text in trust.into_iter().chain(guard) {
        if statements.pop() != Some(json!({"line": 1, "text": text, "wording": Authorship::Implied})) {
            return Err(LauncherPolicyError::LacksAdditions);
        }
    }
    Ok(bundle.to_string())
}
