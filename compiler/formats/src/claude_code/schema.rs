//! The types that Claude Code requires of its settings. For one value of another type it drops the whole file, denials
//! included.
//!
//! A key that is not listed is either unknown to Claude Code, or one whose wrong value it ignores without dropping the
//! file.

use crate::srt::schema::{
    AWS_PAIR, CLAIMS, DECODE, EXTRACT, MACH_SERVICES, NO_MATCH, SIGV4, SOME_TEXTS, VARIABLE, has, masking, word,
};
use crate::srt::types::Type::{
    self, Any, Either, Flag, Integer, List, Map, NumberWhere, Object, OrNull, Refined, Required, Tagged, Text,
    TextWhere, Word,
};
use crate::srt::types::{MAX_SAFE_INTEGER, NON_EMPTY_TEXT, NUMBER, PORT, POSITIVE_INTEGER, REQUIRED_TEXT, TEXTS, URL};
use crate::tree::Node;

#[rustfmt::skip]
pub(crate) const SETTINGS: Type = Object(&[
    ("permissions", PERMISSIONS),
    ("sandbox", SANDBOX),
    ("env", Map(&Any)),
    ("$schema advisorModel agent apiKeyHelper attributionProject autoMemoryDirectory awsAuthRefresh awsCredentialExport \
      claudeMd customHeadersHelper downloadsMirrorUrl gcpAuthRefresh language minimumVersion model modelCatalogPublicKey \
      modelCatalogUrl otelHeadersHelper outputStyle plansDirectory pluginTrustMessage prUrlTemplate processWrapper \
      proxyAuthHelper requiredMaximumVersion requiredMinimumVersion timeFormat timeZone", Text),
    ("agentPushNotifEnabled allowAllClaudeAiMcps allowClaudeInChromeWithManagedMcp allowNestedModelAccessUnderForceLogin \
      alwaysThinkingEnabled autoCompactEnabled autoDreamEnabled autoMemoryEnabled autoScrollEnabled awaySummaryEnabled \
      bashEditDiffEnabled clawdFileProgressEnabled disableAllHooks disableReplyCheck doneMeansMerged \
      emojiCompletionEnabled fastMode forceRemoteSettingsRefresh idleCompaction includeCoAuthoredBy \
      includeGitInstructions inputNeededNotifEnabled keepAwakeWhileWorking precomputeCompactionEnabled \
      prefersReducedMotion promptSuggestionEnabled respectGitignore respondToBashCommands sessionTitleUpdatesEnabled \
      showClearContextOnPlanAccept showMessageTimestamps showThinkingSummaries showTurnDuration spinnerTipsEnabled \
      switchModelsOnFlag syntaxHighlightingDisabled terminalProgressBarEnabled terminalTitleFromRename \
      todoFeatureEnabled totalTokensReminderAfterUserTurn verbose voiceEnabled wheelScrollAccelerationEnabled \
      workflowKeywordTriggerEnabled wslInheritsWindowsSettings", Flag),
    ("allowManagedHooksOnly allowManagedMcpServersOnly allowManagedPermissionRulesOnly autoContinueAtUsageLimit \
      autoUploadSessions channelsEnabled disableAgentView disableArtifact disableBundledSkills disableClaudeAiConnectors \
      disableCommandPluginSources disableLocalMcpServers disableRemoteControl disableSideloadFlags \
      disableSkillShellExecution disableWindowsBashCommandSplit disableWorkflows enableAllProjectMcpServers \
      enableArtifact enableWorkflows enforceAvailableModels fastModePerSessionOptIn fileCheckpointingEnabled \
      isolatePeerMachines remoteControlAtStartup responseComparisonEnabled skipAutoPermissionPrompt \
      skipDangerousModePermissionPrompt skipWebFetchPreflight skipWorkflowUsageWarning syncClaudeAiPlugins \
      syncClaudeAiSkills useAutoModeDuringPlan", OrNull(&Flag)),
    ("allowedHttpHookUrls availableModels claudeMdExcludes companyAnnouncements fallbackModel \
      httpHookAllowedEnvVars pluginSuggestionMarketplaces", TEXTS),
    ("cleanupPeriodDays skillListingMaxDescChars totalTokensReminderBudget", POSITIVE_INTEGER),
    ("desktopSessionCleanupPeriodDays", Integer(0, MAX_SAFE_INTEGER)),
    ("feedbackSurveyRate", NumberWhere(|rate| (0.0..=1.0).contains(&rate), "a number from 0 to 1")),
    ("skillListingBudgetFraction", NumberWhere(|part| part > 0.0 && part <= 1.0, "a number above 0, and at most 1")),
    ("autoUpdatesChannel", Word(&["latest", "stable", "rc"])),
    ("daemonColdStart", Word(&["transient", "ask"])),
    ("defaultShell", SHELL),
    ("defaultView", Word(&["chat", "transcript"])),
    ("disableAutoMode", OrNull(&DISABLE)),
    ("disableDeepLinkRegistration", OrNull(&Either(&[Flag, DISABLE]))),
    ("feedbackDrafts", OrNull(&Word(&["notify", "quiet", "off"]))),
    ("managedSourcesBehavior parentSettingsBehavior", Word(&["first-wins", "merge"])),
    ("totalTokensReminder", Word(&["off", "infinite", "fixed", "countdown", "padded-countdown"])),
    ("tui", Word(&["default", "fullscreen"])),
    ("workflowSizeGuideline", Word(&["unrestricted", "small", "medium", "large"])),
    ("allowedChannelPlugins", List(&Object(&[("marketplace plugin", REQUIRED_TEXT)]))),
    ("attribution", Either(&[Flag, Object(&[("commit pr", Text), ("sessionUrl", Flag)])])),
    ("autoMode", Object(&[("allow soft_deny hard_deny environment", TEXTS), ("classifyAllShell", Flag)])),
    ("breakReminder",
        Object(&[("enabled", Flag), ("intervalMinutes breakThresholdMinutes", POSITIVE_INTEGER), ("message", Text)])),
    ("enabledMcpjsonServers disabledMcpjsonServers", Either(&[TEXTS, TextWhere(is_server_name, "a list of names")])),
    ("enabledPlugins", Map(&Either(&[Flag, TEXTS]))),
    ("extraKnownMarketplaces additionalMarketplaces", Refined(&Any, unknown_marketplace)),
    ("strictKnownMarketplaces allowedMarketplaces blockedMarketplaces", OrNull(&List(&Tagged("source", MARKETPLACES)))),
    ("fileSuggestion", Object(&[COMMAND_TYPE, ("command", REQUIRED_TEXT)])),
    ("forceLoginOrgUUID", Either(&[Text, TEXTS])),
    ("modelOverrides", Map(&Text)),
    ("pluginConfigs", Map(&Object(&[("options", PLUGIN_OPTIONS), ("mcpServers", Map(&PLUGIN_OPTIONS))]))),
    ("quietHours", Object(&[("enabled", Flag), ("start end", TextWhere(is_time, "a time such as \"22:00\""))])),
    ("remote", Object(&[("defaultEnvironmentId", Text)])),
    ("remoteTools", Object(&[("allowUnattendedServing allowWithoutSandbox", Flag), ("chatTools", TEXTS)])),
    ("skillOverrides", Map(&Word(&["on", "name-only", "user-invocable-only", "off"]))),
    ("spinnerVerbs", Object(&[("mode", Required(&Word(&["append", "replace"]))), ("verbs", Required(&TEXTS))])),
    ("sshConfigs", List(&Object(&[
        ("id name sshHost", REQUIRED_TEXT),
        ("sshPort", Integer(-MAX_SAFE_INTEGER, MAX_SAFE_INTEGER)),
        ("sshIdentityFile startDirectory", Text),
    ]))),
    ("statusLine",
        Object(&[COMMAND_TYPE, ("command", REQUIRED_TEXT), ("padding", NUMBER), ("hideVimModeIndicator", Flag)])),
    ("voice", Object(&[("enabled autoSubmit", Flag), ("mode", Word(&["hold", "tap"]))])),
    ("worktree", Object(&[("symlinkDirectories sparsePaths", TEXTS), ("baseRef", Word(&["fresh", "head"]))])),
]);

const DISABLE: Type = Word(&["disable"]);
const SHELL: Type = Word(&["bash", "powershell"]);
const COMMAND_TYPE: (&str, Type) = ("type", Required(&Word(&["command"])));
const PLUGIN_OPTIONS: Type = Map(&Either(&[Text, NUMBER, Flag, TEXTS]));

const PERMISSIONS: Type = Object(&[
    ("allow ask deny", List(&Any)),
    ("additionalDirectories", TEXTS),
    ("defaultMode", Word(&["default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"])),
    ("disableBypassPermissionsMode disableAutoMode", DISABLE),
    ("blockReadsOutsideWorkingDirectories blockFileToolReadsOutsideWorkingDirectories", Flag),
    ("blockWritesOutsideWorkingDirectories denyInsteadOfPrompting webFetchAllowRulesSkipAsk", Flag),
]);

const SANDBOX: Type = Object(&[
    ("enabled failIfUnavailable autoAllowBashIfSandboxed allowUnsandboxedCommands allowNewRepositories", Flag),
    ("enableWeakerNestedSandbox allowNestedUserNamespaces enableWeakerNetworkIsolation allowAppleEvents", Flag),
    ("allowManagedExcludedCommandsOnly", Flag),
    ("excludedCommands", TEXTS),
    ("ignoreViolations", Map(&TEXTS)),
    ("ripgrep", Object(&[("command", REQUIRED_TEXT), ("args", TEXTS)])),
    ("windows", Object(&[("backend", Word(&["sandboxuser", "mxc"]))])),
    ("network", NETWORK),
    ("filesystem", FILESYSTEM),
    ("credentials", CREDENTIALS),
]);

const NETWORK: Type = Object(&[
    ("allowedDomains deniedDomains trustGitOverSsh allowUnixSockets", TEXTS),
    ("strictAllowlist allowManagedDomainsOnly allowAllUnixSockets allowLocalBinding", Flag),
    ("allowLocalPorts", List(&PORT)),
    ("allowMachLookup", MACH_SERVICES),
    ("httpProxyPort socksProxyPort", NUMBER),
    // Only on macOS.
    ("ask deny", List(&Any)),
    (
        "tlsTerminate",
        Object(&[
            ("caCertPath caKeyPath", NON_EMPTY_TEXT),
            ("excludeDomains", TEXTS),
            ("onlyWhereNeeded", Flag),
            ("extraCaCertPaths", List(&NON_EMPTY_TEXT)),
        ]),
    ),
]);

const FILESYSTEM: Type = Object(&[
    ("allowWrite denyWrite denyRead allowRead", TEXTS),
    ("allowManagedReadPathsOnly disabled", Flag),
    ("deny", List(&Either(&[Text, Object(&[("path", Required(&SOME_TEXTS))])]))),
]);

const CREDENTIALS: Type = Object(&[
    ("preset", Word(&["standard", "none"])),
    ("files", List(&Refined(&Tagged("mode", &[("deny", &[PATH]), ("mask", MASKED_FILE)]), masked))),
    ("envVars", List(&Refined(&Tagged("mode", &[("deny", &[NAME]), ("mask", MASKED_VARIABLE)]), masked))),
    ("allowPlaintextInject", Flag),
    ("awsPairs", List(&Object(AWS_PAIR))),
    ("sigv4", Object(SIGV4)),
]);
const PATH: (&str, Type) = ("path", Required(&NON_EMPTY_TEXT));
const NAME: (&str, Type) = ("name", Required(&VARIABLE));
const MASKED_FILE: &[(&str, Type)] =
    &[PATH, EXTRACT, NO_MATCH, DECODE, CLAIMS, ("injectHosts", TEXTS), ("maskDuplicates", Flag)];
const MASKED_VARIABLE: &[(&str, Type)] = &[NAME, EXTRACT, NO_MATCH, DECODE, CLAIMS, ("injectHosts", TEXTS)];

fn masked(credential: &Node) -> Option<&'static str> {
    if word(credential, "mode") != Some("mask") {
        return None;
    }
    let extracts = has(credential, "extract") || word(credential, "onExtractNoMatch").is_some_and(|it| it != "warn");
    let is_conflict = has(credential, "name") && has(credential, "decode") && extracts;
    masking(credential).or(is_conflict.then_some("cannot both decode a variable and extract from it"))
}

const REPOSITORY: [(&str, Type); 3] = [("ref path", Text), ("sparsePaths", TEXTS), ("skipLfs", Flag)];
const MARKETPLACES: &[(&str, &[(&str, Type)])] = &[
    ("url", &[("url", Required(&URL)), ("headers", Map(&Text)), ("headersHelper", Text)]),
    ("github", &[("repo", REQUIRED_TEXT), REPOSITORY[0], REPOSITORY[1], REPOSITORY[2]]),
    ("git", &[("url", REQUIRED_TEXT), REPOSITORY[0], REPOSITORY[1], REPOSITORY[2]]),
    ("npm", &[("package", REQUIRED_TEXT), ("version", Text), ("registry", URL)]),
    ("file", &[("path", REQUIRED_TEXT)]),
    ("directory", &[("path", REQUIRED_TEXT)]),
    ("skills-dir", &[]),
    ("hostPattern", &[("hostPattern", REQUIRED_TEXT)]),
    ("pathPattern", &[("pathPattern", REQUIRED_TEXT)]),
    ("settings", &[("name", REQUIRED_TEXT), ("plugins", Required(&List(&Map(&Any))))]),
];

/// Claude Code skips a faulty marketplace, unless it does not know its kind of source, or that of one of its plugins.
fn unknown_marketplace(marketplaces: &Node) -> Option<&'static str> {
    const PLUGIN_SOURCES: [&str; 6] = ["npm", "url", "github", "git-subdir", "archive", "command"];
    fn kind(entry: &Node) -> Option<&str> {
        let is_string = |kind: &&str| kind.parse::<f64>().is_err() && kind.parse::<bool>().is_err();
        word(entry.entry("source")?.1, "source").filter(is_string)
    }
    let is_unknown = |entry: &Node| {
        let plugins = entry.entry("source").and_then(|(_, source)| source.entry("plugins"));
        let mut plugins = plugins.into_iter().flat_map(|(_, plugins)| plugins.items()).filter_map(kind);
        kind(entry).is_some_and(|kind| MARKETPLACES.iter().all(|(known, _)| *known != kind))
            || kind(entry) == Some("settings") && plugins.any(|kind| !PLUGIN_SOURCES.contains(&kind))
    };
    let entries = crate::srt::types::members(marketplaces);
    entries.into_iter().any(|(.., entry)| is_unknown(entry)).then_some("has a `source` of an unknown kind")
}

fn is_server_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn is_time(text: &str) -> bool {
    let is_below =
        |digits: &str, limit: u8| !digits.starts_with('+') && digits.parse::<u8>().is_ok_and(|it| it < limit);
    text.split_once(':').is_some_and(|(hour, minute)| {
        hour.len() <= 2 && minute.len() == 2 && is_below(hour, 24) && is_below(minute, 60)
    })
}

/// An entry of a hook event's list, without the hooks in it.
pub(crate) const HOOK_GROUP: Type = Object(&[("matcher", Text), ("hooks", Required(&List(&Any)))]);

pub const HOOK: Type = Tagged(
    "type",
    &[
        (
            "command",
            &[
                ("command", REQUIRED_TEXT),
                ("args", TEXTS),
                ("shell", SHELL),
                ("async asyncRewake holdsTools", Flag),
                ("rewakeMessage rewakeSummary", NON_EMPTY_TEXT),
                ON_FAILURE,
                TIMEOUT,
                NOTES,
                ONCE,
            ],
        ),
        ("prompt", &[("prompt", REQUIRED_TEXT), ("model", Text), ("continueOnBlock", Flag), TIMEOUT, NOTES, ONCE]),
        ("agent", &[("prompt", REQUIRED_TEXT), ("model", Text), TIMEOUT, NOTES, ONCE]),
        ("mcp_tool", &[("server tool", REQUIRED_TEXT), ("input", Map(&Any)), TIMEOUT, NOTES, ONCE]),
        (
            "http",
            &[
                ("url", Required(&URL)),
                ("headers", Map(&Text)),
                ("allowedEnvVars", TEXTS),
                ON_FAILURE,
                TIMEOUT,
                NOTES,
                ONCE,
            ],
        ),
    ],
);
const ON_FAILURE: (&str, Type) = ("onFailure", Word(&["continue", "block"]));
const TIMEOUT: (&str, Type) = ("timeout", NumberWhere(|seconds| seconds > 0.0, "a number above 0"));
const NOTES: (&str, Type) = ("if statusMessage", Text);
const ONCE: (&str, Type) = ("once", Flag);
