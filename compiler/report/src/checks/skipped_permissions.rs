//! The page and the messages of `skipped-permissions`.

use polc_analysis::checks::facts::SkippedPermissions;
use polc_formats::Format;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;

pub(crate) const PAGE: Page = Page {
    code: Code::SkippedPermissions,
    finds: "a mode that turns off an agent's prompts or its sandbox",
    about: "Claude Code's `bypassPermissions` allows every tool and command that no rule restricts. Codex's `danger-full-access` \
runs every command with no sandbox, and so has nothing to ask about. In a shared file, such a setting holds for everyone who \
opens the project.

Remove it. Where a container confines the agent, pass the mode on the command line there.",
    examples: [
        r#"{"permissions": {"defaultMode": "bypassPermissions"}}"#,
        r#"{"permissions": {"defaultMode": "acceptEdits"}}"#,
    ],
};

pub fn describe(facts: &SkippedPermissions, context: Context) -> Diagnostic {
    let message = match facts {
        SkippedPermissions::Prompts => {
            "this skips the permission prompts: the agent may run any command and use any tool"
        }
        SkippedPermissions::Sandbox => {
            "this turns the sandbox off: any command may write any file and reach any host, without a prompt"
        }
    };
    context.diagnostic(message).help(match context.format() {
        Some(Format::ClaudeCode) => "write \"default\" or \"acceptEdits\", and allow the commands that are needed",
        Some(Format::Codex) => {
            "use `sandbox_mode = \"workspace-write\"`, with `writable_roots` and `network_access` as needed"
        }
        _ => "allow the tools and commands that are needed, and let the rest ask",
    })
}
