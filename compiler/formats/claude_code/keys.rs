//! The keys of `settings.json` that bear on permissions.

use polc_lang::policy::Loss::{Behaviour, Grant, Restriction};
use polc_lang::policy::Verb::{Call, Connect, Http, Read, Run, Write};

use crate::formats::srt::settings::Kind::{Compared, Flag, Other, Section, Text, Texts, Unmodelled, Weakens};
use crate::formats::srt::settings::Schema;
use crate::formats::srt::{CREDENTIAL_KEYS, FILESYSTEM_KEYS, NETWORK_KEYS, SANDBOX_KEYS};

pub const SCHEMA: Schema = Schema {
    tool: "Claude Code",
    is_open: true,
    keys: &[
        (
            "",
            &[
                ("permissions", Section),
                ("sandbox", Section),
                ("hooks", Other),
                ("disableAllHooks", Flag),
                ("allowManagedHooksOnly", Flag),
                ("allowManagedPermissionRulesOnly", Flag),
                ("disableAutoMode", Compared(Call, Restriction)),
                ("autoMode", Compared(Call, Grant)),
                ("enableAllProjectMcpServers", Compared(Call, Grant)),
                ("enabledMcpjsonServers", Compared(Call, Grant)),
                ("disabledMcpjsonServers", Compared(Call, Restriction)),
                ("allowedMcpServers", Compared(Call, Restriction)),
                ("deniedMcpServers", Compared(Call, Restriction)),
                ("allowManagedMcpServersOnly", Compared(Call, Restriction)),
                ("managedMcpServers", Compared(Call, Grant)),
                ("enabledPlugins", Compared(Call, Grant)),
                ("useAutoModeDuringPlan", Flag),
                // Directories that are written without a prompt.
                ("autoMemoryDirectory", Compared(Write, Grant)),
                ("plansDirectory", Compared(Write, Grant)),
                // Commands that run outside every rule.
                ("apiKeyHelper", Compared(Run, Behaviour)),
                ("awsAuthRefresh", Compared(Run, Behaviour)),
                ("awsCredentialExport", Compared(Run, Behaviour)),
                ("fileSuggestion", Compared(Run, Behaviour)),
                ("gcpAuthRefresh", Compared(Run, Behaviour)),
                ("otelHeadersHelper", Compared(Run, Behaviour)),
                ("policyHelper", Compared(Run, Behaviour)),
                ("processWrapper", Compared(Run, Behaviour)),
                ("statusLine", Compared(Run, Behaviour)),
                ("subagentStatusLine", Compared(Run, Behaviour)),
                ("allowedTools", Other),
                ("disallowedTools", Other),
            ],
        ),
        (
            "permissions",
            &[
                ("allow", Texts),
                ("ask", Texts),
                ("deny", Texts),
                ("defaultMode", Text),
                ("additionalDirectories", Texts),
                ("disableBypassPermissionsMode", Compared(Call, Restriction)),
                ("disableAutoMode", Compared(Call, Restriction)),
                ("denyInsteadOfPrompting", Flag),
                ("blockReadsOutsideWorkingDirectories", Flag),
                ("blockWritesOutsideWorkingDirectories", Flag),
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
                ("enabled", Flag),
                ("autoAllowBashIfSandboxed", Flag),
                ("allowUnsandboxedCommands", Flag),
                ("failIfUnavailable", Compared(Run, Restriction)),
                ("enabledPlatforms", Unmodelled(Run, Grant)),
                ("excludedCommands", Unmodelled(Run, Grant)),
                ("allowManagedExcludedCommandsOnly", Compared(Run, Restriction)),
                ("allowNewRepositories", Weakens(Write)),
                ("limits", Unmodelled(Write, Grant)),
            ],
        ),
        ("sandbox.network", NETWORK_KEYS),
        (
            "sandbox.network",
            &[
                ("allowManagedDomainsOnly", Flag),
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
                ("allowManagedReadPathsOnly", Flag),
                ("allow", Unmodelled(Write, Grant)),
                ("ask", Unmodelled(Write, Restriction)),
                ("deny", Unmodelled(Write, Restriction)),
            ],
        ),
        ("sandbox.credentials", CREDENTIAL_KEYS),
        ("sandbox.credentials", &[("preset", Unmodelled(Read, Restriction))]),
    ],
};

/// The built-in tools that may ask, and the names that earlier releases had.
#[rustfmt::skip]
const OTHER_TOOLS: &[&str] = &[
    "Artifact", "Bash", "BashOutput", "Cd", "Edit", "ExitPlanMode", "Glob", "Grep", "KillShell", "LS",
    "ListMcpResourcesTool", "Monitor", "MultiEdit", "NotebookEdit", "NotebookRead", "PowerShell", "PushNotification",
    "Read", "ReadMcpResourceTool", "RemoteTrigger", "ShareOnboardingGuide", "Skill", "SlashCommand", "TeamCreate",
    "TeamDelete", "TodoRead", "WebFetch", "WebSearch", "Workflow", "Write",
];

pub fn built_in_tools() -> impl Iterator<Item = &'static str> {
    super::unasked::TOOLS.iter().chain(OTHER_TOOLS).copied()
}
