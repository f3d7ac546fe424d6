//! The `claude-code` target: settings whose sandbox confines commands, and whose hook decides every tool call.

pub(crate) mod format;

use polc_core::policy::Verb;

use self::format::{INSTALLATION, read, write};
use super::config::SandboxConfig;
use super::network::Destination;
use super::{Attachment, Export, ExportError, hook, srt};
use crate::emitted::Emitted;
use crate::enforcement::Enforcement;
use crate::files::{Layout, Purpose};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::subject::Subject;
use crate::warning::Warning;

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
    lower,
    write,
    read,
};

fn lower(job: &Job, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    let guarded = INSTALLATION.guarded(job);
    let layout = Layout::guarded(job, &guarded, Purpose::Build)?;
    let config = srt::lower(job, &layout, true, out)?;
    INSTALLATION.record_coverage(job, &layout, &config, out)?;
    if config.allowed_hosts.keys().any(Destination::is_wide) {
        out.coverage.record(
            Subject::Default,
            Verb::Connect,
            Enforcement::gap(GapCause::WildcardResolvesPrivately, None, &["grant each name in full"]),
        );
    } else if !config.allowed_hosts.is_empty() {
        out.warnings.push(Warning::NamesResolvePrivately);
    }
    Ok(config)
}
