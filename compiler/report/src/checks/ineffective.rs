//! The page of `ineffective`. The reader of each format words its own findings.

use polc_syntax::diagnostic::Code;

use super::page::Page;

pub(crate) const PAGE: Page = Page {
    code: Code::Ineffective,
    finds: "in another tool's file, an entry that does not do what it appears to",
    about: "Other tools accept some entries and then ignore them, or let another entry undo them. polc gives the file the \
meaning that its tool does, and reports each such entry. They are listed for [OpenShell](../openshell.md#what-check-reports), \
[Claude Code](../claude-code.md#what-check-reports), [srt](../srt.md#what-check-reports), \
[Codex](../codex.md#what-check-reports) and [seccomp profiles](../seccomp-profiles.md#what-check-reports).",
    examples: [
        "version: 1
filesystem_policy:
  read_only: [/usr, /srv/app/config]
  read_write: [/srv/app]",
        "version: 1
filesystem_policy:
  read_only: [/usr, /srv/config]
  read_write: [/srv/app]",
    ],
};
