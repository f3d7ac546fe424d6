//! Writes and reads a Seatbelt profile.

use polc_core::policy::Verb;
use polc_syntax::text::quote;

use crate::export::ReadError;
use crate::export::config::{PathAccess, PathTable, SandboxConfig, pinned, rights_above, rights_at};
use crate::files::Rights;
use crate::job::Job;

/// The operations of each verb. The reader recognises a verb by its first operation.
const OPERATIONS: [(Verb, &str); 4] = [
    (Verb::Read, "file-read-data file-read-xattr"),
    (
        Verb::Write,
        "file-write-data file-write-create file-write-mode file-write-times file-write-xattr file-write-flags",
    ),
    (Verb::Delete, "file-write-unlink"),
    (Verb::Exec, "process-exec"),
];

/// What is denied for each directory above a restricted path.
pub(super) const PINS: [(Verb, &str, &str); 2] =
    [(Verb::Delete, "file-write-unlink", "renamed"), (Verb::Write, "file-write-create", "created")];

pub(super) fn write(job: &Job, config: &SandboxConfig) -> Vec<String> {
    let mut lines: Vec<String> = [
        "; Written by polc. `polc verify` rejects any edit.",
        "(version 1)",
        "(deny default)",
        "(allow process-fork sysctl-read file-read-metadata)",
        // Either of the next two would reveal the environment of an outside process, and `(deny default)` leaves the
        // second open.
        "(deny sysctl-read (sysctl-name-prefix \"kern.procargs\"))",
        "(deny process-info* nvram* iokit-get-properties)",
        // F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open for reading, and `(deny default)` leaves
        // them open.
        "(deny system-fcntl (fcntl-command 80 110))",
        "(deny mach-lookup (xpc-service-name-prefix \"\"))",
        "(allow process-info* (target same-sandbox))",
        "(allow signal (target same-sandbox))",
        "(allow file-read-data (literal \"/\"))",
    ]
    .map(str::to_owned)
    .into();
    for (name, access) in &config.paths {
        let outer = rights_above(&config.paths, name);
        for (effect, changed) in [("allow", access.rights() - outer), ("deny", outer - access.rights())] {
            let operations: Vec<&str> =
                OPERATIONS.iter().filter(|(verb, _)| changed.has(*verb)).map(|it| it.1).collect();
            if !operations.is_empty() {
                lines.push(format!("({effect} {} (subpath {}))", operations.join(" "), quote(name)));
            }
        }
    }
    for (verb, operation, _) in PINS {
        let pins = pinned(&config.paths, verb).into_iter();
        lines.extend(pins.map(|name| format!("(deny {operation} (literal {}))", quote(name))));
    }
    if let Some(gate) = job.options.gate {
        lines.push(format!("(allow network-outbound (remote tcp \"localhost:{}\"))", gate.port()));
    }
    vec![lines.join("\n") + "\n"]
}

pub(super) fn read(documents: &[&str]) -> Result<SandboxConfig, ReadError> {
    let mut paths = PathTable::new();
    // A ` (subpath ` that follows a quote is part of a path.
    let rules = documents[0].lines().filter_map(|line| line.split_once(" (subpath "));
    for (rule, filter) in rules.filter(|(rule, _)| !rule.contains('"')) {
        let name: String = serde_json::from_str(filter.trim_end_matches(')'))
            .map_err(|_| ReadError::SeatbeltFilter(filter.to_owned()))?;
        let is_named = |operations: &str| rule.split(' ').any(|word| operations.split(' ').next() == Some(word));
        let verbs: Rights = OPERATIONS.into_iter().filter(|(_, it)| is_named(it)).map(|(verb, _)| verb).collect();
        let before = rights_at(&paths, &name);
        paths.insert(name, PathAccess::Host(if rule.starts_with("(deny") { before - verbs } else { before | verbs }));
    }
    Ok(SandboxConfig { paths, ..SandboxConfig::default() })
}
