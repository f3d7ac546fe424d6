//! The formats that a policy may come in.

polc_syntax::words! {
    /// A value of `--from`.
    pub enum Format {
        Pol = "pol", Native = "native", OpenShell = "openshell", ClaudeCode = "claude-code", Srt = "srt",
        Codex = "codex", CodexRules = "codex-rules", Seccomp = "seccomp", OpenCode = "opencode",
        Gemini = "gemini",
    }
}

impl Format {
    /// The tool that merges several files of this format by its own rules. For other formats, the files' statements add
    /// up.
    pub fn tool(self) -> Option<&'static str> {
        match self {
            Self::Pol | Self::Native | Self::OpenShell | Self::Seccomp => None,
            Self::Codex | Self::CodexRules => Some("Codex"),
            Self::ClaudeCode => Some("Claude Code"),
            Self::Srt => Some("srt"),
            Self::OpenCode => Some("OpenCode"),
            Self::Gemini => Some("Gemini CLI"),
        }
    }

    /// Whether a grant can make an exception to a denial. The reader of such a format reports overridden entries itself.
    pub fn has_ordered_rules(self) -> bool {
        matches!(self, Self::OpenCode | Self::Gemini)
    }
}
