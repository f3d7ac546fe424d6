//! How each key of `settings.json` is handled. A key that is not listed is compared as written.

use polc_core::policy::Loss::{Grant, Restriction};
use polc_core::policy::Verb::{Connect, Http, Read, Write};
use polc_core::policy::{EntryKind, Meaning, Risk};
use polc_syntax::text::quote;

use super::schema;
use super::source::Source;
use crate::programs;
use crate::srt::keys::Kind::{
    self, Compared, Cosmetic, Disables, Forbids, Modelled, Runs, RunsEach, Section, Unmodelled, Variables, Weakens,
};
use crate::srt::keys::Schema;
use crate::srt::{CREDENTIAL_KEYS, FILESYSTEM_KEYS, NETWORK_KEYS, SANDBOX_KEYS};

/// The keys that choose the model, the look of the terminal, and what is kept or signed.
#[rustfmt::skip]
const COSMETIC_KEYS: &[(&str, Kind)] = &[
    ("alwaysThinkingEnabled", Cosmetic), ("attribution", Cosmetic), ("cleanupPeriodDays", Cosmetic),
    ("companyAnnouncements", Cosmetic), ("editorMode", Cosmetic), ("effortLevel", Cosmetic),
    ("feedbackSurveyRate", Cosmetic), ("includeCoAuthoredBy", Cosmetic), ("language", Cosmetic), ("model", Cosmetic),
    ("outputStyle", Cosmetic), ("preferredNotifChannel", Cosmetic),
    ("prefersReducedMotion", Cosmetic), ("showThinkingSummaries", Cosmetic),
    ("showTurnDuration", Cosmetic), ("spinnerTipsEnabled", Cosmetic), ("spinnerVerbs", Cosmetic),
    ("syntaxHighlightingDisabled", Cosmetic), ("terminalProgressBarEnabled", Cosmetic), ("theme", Cosmetic),
    ("tui", Cosmetic), ("verbose", Cosmetic), ("availableModels", Cosmetic), ("includeGitInstructions", Cosmetic),
];

pub const SCHEMA: Schema = Schema {
    tool: "Claude Code",
    types: schema::SETTINGS,
    refusal: |file| match Source::of(file) {
        Source::Managed => "Claude Code does not apply it",
        _ => "Claude Code drops the whole file, with its denials",
    },
    is_open: true,
    keys: &[
        ("", COSMETIC_KEYS),
        (
            "",
            &[
                ("permissions", Section),
                ("sandbox", Section),
                ("hooks", Modelled),
                ("env", Variables),
                ("disableAllHooks", Compared),
                ("allowManagedHooksOnly", Compared),
                ("allowManagedPermissionRulesOnly", Compared),
                ("disableAutoMode", Disables("the mode in which a model answers prompts")),
                ("autoMode", Compared),
                ("useAutoModeDuringPlan", Compared),
                ("disabledMcpjsonServers", Forbids("the MCP server")),
                ("allowedMcpServers", Compared),
                ("deniedMcpServers", Forbids("the MCP server")),
                ("allowManagedMcpServersOnly", Compared),
                ("managedMcpServers", Compared),
                ("autoMemoryDirectory", Compared),
                ("plansDirectory", Compared),
                ("allowedTools", Compared),
                ("disallowedTools", Compared),
                ("enableAllProjectMcpServers", RunsEach(|_| approved("every MCP server of the project"))),
                ("enabledMcpjsonServers", RunsEach(|name| approved(&format!("the MCP server {}", quote(name))))),
                ("enabledPlugins", RunsEach(programs::plugin)),
                ("extraKnownMarketplaces", RunsEach(marketplace)),
                ("apiKeyHelper", Runs),
                ("awsAuthRefresh", Runs),
                ("awsCredentialExport", Runs),
                ("customHeadersHelper", Runs),
                ("fileSuggestion", Runs),
                ("gcpAuthRefresh", Runs),
                ("otelHeadersHelper", Runs),
                ("policyHelper", Runs),
                ("policyHelpers", Runs),
                ("processWrapper", Runs),
                ("proxyAuthHelper", Runs),
                ("statusLine", Runs),
                ("subagentStatusLine", Runs),
            ],
        ),
        (
            "permissions",
            &[
                ("allow", Modelled),
                ("ask", Modelled),
                ("deny", Modelled),
                ("defaultMode", Modelled),
                ("additionalDirectories", Modelled),
                ("disableBypassPermissionsMode", Disables("the mode that skips permission prompts")),
                ("disableAutoMode", Disables("the mode in which a model answers prompts")),
                ("denyInsteadOfPrompting", Modelled),
                ("blockReadsOutsideWorkingDirectories", Modelled),
                ("blockFileToolReadsOutsideWorkingDirectories", Unmodelled(Read, Restriction)),
                ("blockWritesOutsideWorkingDirectories", Modelled),
                ("blockReadsExemptPaths", Unmodelled(Read, Grant)),
                ("workingDirectoriesAsGiven", Unmodelled(Read, Grant)),
                ("workingDirectoriesExclude", Unmodelled(Read, Restriction)),
                ("webFetchAllowRulesSkipAsk", Weakens(Http)),
            ],
        ),
        ("sandbox", SANDBOX_KEYS),
        (
            "sandbox",
            &[
                ("enabled", Modelled),
                ("autoAllowBashIfSandboxed", Modelled),
                ("allowUnsandboxedCommands", Modelled),
                ("failIfUnavailable", Compared),
                ("enabledPlatforms", Modelled),
                ("excludedCommands", Modelled),
                ("allowManagedExcludedCommandsOnly", Compared),
                ("allowNewRepositories", Weakens(Write)),
                ("limits", Unmodelled(Write, Grant)),
            ],
        ),
        ("sandbox.network", NETWORK_KEYS),
        (
            "sandbox.network",
            &[
                ("strictAllowlist", Modelled),
                ("allowManagedDomainsOnly", Compared),
                ("covers", Unmodelled(Http, Restriction)),
                ("allow", Unmodelled(Http, Grant)),
                ("ask", Unmodelled(Http, Restriction)),
                ("deny", Unmodelled(Http, Restriction)),
                ("trustGitOverSsh", Unmodelled(Connect, Grant)),
            ],
        ),
        ("sandbox.filesystem", FILESYSTEM_KEYS),
        (
            "sandbox.filesystem",
            &[
                ("allowManagedReadPathsOnly", Compared),
                ("allow", Unmodelled(Write, Grant)),
                // An `ask` entry can turn a denial into a prompt, so it is a grant.
                ("ask", Unmodelled(Write, Grant)),
                ("deny", Unmodelled(Write, Restriction)),
            ],
        ),
        ("sandbox.credentials", CREDENTIAL_KEYS),
        ("sandbox.credentials", &[("preset", Unmodelled(Read, Restriction))]),
    ],
};

fn approved(servers: &str) -> Meaning {
    Meaning::new(EntryKind::Grant, servers, format!("starts {servers} without asking")).with_risk(Risk::AnyCode)
}

fn marketplace(name: &str) -> Meaning {
    let subject = format!("the marketplace {}", quote(name));
    Meaning::new(EntryKind::Grant, &subject, format!("installs plugins from {subject}")).with_risk(Risk::AnyCode)
}

/// The built-in tools that may ask, and the names that earlier releases had.
#[rustfmt::skip]
const OTHER_TOOLS: &[&str] = &[
    "Artifact", "Bash", "BashOutput", "Cd", "Edit", "ExitPlanMode", "Glob", "Grep", "KillShell", "LS",
    "ListMcpResourcesTool", "Monitor", "MultiEdit", "NotebookEdit", "NotebookRead", "PowerShell", "PushNotification",
    "Read", "ReadMcpResourceTool", "RemoteTrigger", "ShareOnboardingGuide", "Skill", "SlashCommand", "TeamCreate",
    "TeamDelete", "TodoRead", "WebFetch", "WebSearch", "Workflow", "Write",
];

pub(crate) fn built_in_tools() -> impl Iterator<Item = &'static str> {
    super::unasked::TOOLS.iter().chain(OTHER_TOOLS).copied()
}
