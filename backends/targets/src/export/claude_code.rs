//! The `claude-code` target: settings whose sandbox confines commands, and whose hook decides every tool call.

use polc_core::policy::{TargetName, Verb};
use polc_syntax::text;
use serde_json::{Value, json};

use super::design::Design;
use super::hook::{self, Installation};
use super::reach::Door;
use super::{Attachment, Export, srt};
use crate::files::Layout;
use crate::job::{Emitted, Job};
use crate::ledger::{Subject, Verdict};

pub const EXPORT: Export = Export {
    documents: &["claude-code/settings.json"],
    attachments: &[("claude-code/monitor.json", Attachment::Monitor)],
    verbs: &[Verb::Read, Verb::Write, Verb::Delete, Verb::Connect, Verb::Http, Verb::Udp, Verb::Call, Verb::Run],
    monitored: &hook::VERBS,
    has_settings: true,
    assumptions: &[
        "both files are in the workspace's .claude, and Claude Code is started there with --settings; no test runs it",
        "no other settings file adds to the sandbox's lists, grants an `Edit` or a `WebFetch`, or switches hooks off",
        "the polc on PATH is outside every writable path",
        "Claude Code itself, its MCP servers and the files that `@` pulls in are outside the sandbox",
        "a granted name resolves to a public address",
        srt::LATE_PATHS,
        srt::LOST_WRITES,
    ],
    baseline: &[srt::OWN_FILES, "the sandbox's own loopback, and the variables that tell programs of the proxy"],
    design,
    write,
    read,
};

const INSTALLATION: Installation = Installation { agent: TargetName::ClaudeCode, directory: ".claude" };

fn design(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    let guarded = INSTALLATION.guarded(job);
    let layout = Layout::guarded(job, &guarded)?;
    let design = srt::design(job, &layout, true, out)?;
    INSTALLATION.account(job, &layout, &design, out)?;
    let reason = "Claude Code has no setting that keeps a granted name from resolving to a private address";
    if design.doors.keys().any(Door::is_wide) {
        let reason = format!("{reason}, and anyone may own a name that a wildcard matches");
        out.ledger.record(Subject::Default, Verb::Connect, Verdict::gap(reason, None, &["grant each name in full"]));
    } else if !design.doors.is_empty() {
        out.warnings.push(reason.to_owned());
    }
    Ok(design)
}

fn write(job: &Job, design: &Design) -> Vec<String> {
    let mut sandbox = srt::lists(job, design, Some(&job.policy.anchors.workspace));
    // By default Claude Code runs a command unconfined if the sandbox does not start, or if the model asks to.
    (sandbox["enabled"], sandbox["failIfUnavailable"]) = (true.into(), true.into());
    sandbox["allowUnsandboxedCommands"] = false.into();
    sandbox["network"]["strictAllowlist"] = true.into();
    let permissions = json!({"disableBypassPermissionsMode": "disable"});
    vec![text::json(&json!({"sandbox": sandbox, "permissions": permissions, "hooks": INSTALLATION.events(job)}), true)]
}

fn read(documents: &[&str]) -> Result<Design, String> {
    let settings: Value = serde_json::from_str(documents[0]).map_err(|error| error.to_string())?;
    Ok(srt::read(&settings["sandbox"]))
}
