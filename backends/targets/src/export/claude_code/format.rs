//! Writes and reads Claude Code's `settings.json`.

use polc_core::policy::TargetName;
use polc_syntax::text;
use serde_json::{Value, json};

use crate::export::config::SandboxConfig;
use crate::export::hook::Installation;
use crate::export::{ReadError, srt};
use crate::job::Job;

pub(super) const INSTALLATION: Installation = Installation { agent: TargetName::ClaudeCode, directory: ".claude" };

pub(super) fn write(job: &Job, config: &SandboxConfig) -> Vec<String> {
    let mut sandbox = srt::lists(job, config, Some(&job.policy.anchors.workspace));
    // By default Claude Code runs a command unconfined if the sandbox does not start, or if the model asks to.
    (sandbox["enabled"], sandbox["failIfUnavailable"]) = (true.into(), true.into());
    sandbox["allowUnsandboxedCommands"] = false.into();
    sandbox["network"]["strictAllowlist"] = true.into();
    let permissions = json!({"disableBypassPermissionsMode": "disable"});
    vec![text::json(&json!({"sandbox": sandbox, "permissions": permissions, "hooks": INSTALLATION.events(job)}), true)]
}

pub(super) fn read(documents: &[&str]) -> Result<SandboxConfig, ReadError> {
    let settings: Value = serde_json::from_str(documents[0])?;
    Ok(srt::read_lists(&settings["sandbox"]))
}
