//! The `seatbelt` target: a profile for macOS, in which the last rule that matches decides.

use std::collections::BTreeSet;

use polc_core::pattern::path;
use polc_core::policy::{Isolation, Verb};
use polc_syntax::text::{self, quote};

use super::design::{Design, Place, Places, rights_above, rights_at};
use super::places::{self, Outcome, pinned};
use super::{Export, gate, process};
use crate::files::{Layout, Rights};
use crate::job::{Emitted, Job};
use crate::ledger::Verdict;

pub const EXPORT: Export = Export {
    documents: &["seatbelt/profile.sb"],
    attachments: &[],
    verbs: {
        use Verb::*;
        &[Read, Write, Delete, Exec, Connect, Http, Udp, Listen, Socket]
    },
    monitored: &gate::VERBS,
    has_settings: true,
    assumptions: &[
        "macOS reads the profile as its own profiles suggest; the language is undocumented, and no test runs it",
        "a path is spelt in the case and the Unicode form that the volume has it in, and not through /System/Volumes/Data",
        "with --gate, that gate enforces this policy, and the command's variables name it as their proxy",
    ],
    baseline: &[
        "looking up any path, listing /, and reading /System/Library and the system's shared libraries",
        "starting processes, signalling and inspecting those of the sandbox, and reading sysctl values",
    ],
    design,
    write,
    read,
};

const LIBRARIES: [&str; 3] = ["/System/Library", "/System/Volumes/Preboot/Cryptexes", "/private/var/db/dyld"];
/// Links into /private. The kernel knows a file by its real name only.
const LINKED: [&str; 3] = ["/etc", "/tmp", "/var"];

/// The operations of each verb. The first is enough to tell the verb by.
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
const PINS: [(Verb, &str, &str); 2] =
    [(Verb::Delete, "file-write-unlink", "renamed"), (Verb::Write, "file-write-create", "created")];

fn real(name: &str) -> String {
    if LINKED.iter().any(|link| path::is_within(name, link)) { format!("/private{name}") } else { name.to_owned() }
}

/// The name that a policy is likely to have for a path.
fn usual(name: &str) -> &str {
    name.strip_prefix("/private").filter(|rest| LINKED.iter().any(|link| path::is_within(rest, link))).unwrap_or(name)
}

fn design(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    let layout = Layout::new(job)?;
    let baseline = places::listed(LIBRARIES.map(|path| (path, Rights::READABLE)));
    let names = layout.marks.keys().chain(baseline.keys()).map(|name| real(name)).chain(LINKED.map(real));
    let mut places = Places::new();
    for name in names.collect::<BTreeSet<_>>() {
        if name.chars().any(text::is_invisible) {
            return Err(format!("a profile cannot spell the path {}", quote(&name)));
        }
        let [own, other] = [&name, usual(&name)];
        let granted = layout.rights_at(own) | layout.rights_at(other) | rights_at(&baseline, own);
        let excepted = |name: &str| {
            let marks = path::ancestors(name).filter_map(|above| layout.marks.get(above));
            marks.fold(Rights::NONE, |lost, mark| lost | mark.lost()) - layout.rights_at(name)
        };
        let rights =
            granted - layout.restricted_at(own) - layout.restricted_at(other) - excepted(own) - excepted(other);
        places.extend((rights != rights_at(&places, &name)).then(|| (name.clone(), Place::Host(rights))));
    }
    // Under each name that the policy has for it, a path is as open as under its real one.
    let named = layout.marks.keys().map(String::as_str).chain(LINKED).filter(|name| real(name) != *name);
    let mut seen: Places = named.map(|name| (name.to_owned(), Place::Host(rights_at(&places, &real(name))))).collect();
    seen.extend(
        places
            .iter()
            .filter(|(name, _)| usual(name) == *name || layout.marks.contains_key(*name))
            .map(|(name, it)| (name.clone(), *it)),
    );
    let wider =
        |_: &str, _| "on macOS /etc, /tmp and /var are within /private, and the policy grants it under the other name";
    let narrower = "on macOS it is within /private, and the policy restricts it under the other name";
    Outcome { layout: &layout, places: &seen, baseline: &baseline, skips: |_| false, wider: &wider, narrower }
        .account(job, out)?;
    for (verb, _, loss) in PINS {
        layout.blame_grants(&mut out.ledger, verb, pinned(&places, verb).into_iter().map(usual), |path| {
            Verdict::stricter(format!("{} leads to a restricted path, so it cannot be {loss}", quote(path)))
        });
    }
    match job.options.gate {
        Some(gate) if gate.ip().is_loopback() => gate::account(job, &mut out.ledger),
        Some(gate) => return Err(format!("a profile can name no host but this one, and --gate {gate} is on another")),
        None => process::shut(job, &gate::VERBS, "a profile cannot name a host; build with --gate", &mut out.ledger),
    }
    process::shut(
        job,
        &[Verb::Udp, Verb::Listen, Verb::Socket],
        "the profile opens only the gate's port",
        &mut out.ledger,
    );
    process::settle(job, Isolation::Native, &mut out.ledger, process::left_to_starter);
    Ok(Design { places, ..Design::default() })
}

fn write(job: &Job, design: &Design) -> Vec<String> {
    let mut lines: Vec<String> = [
        "; Written by polc. `polc verify` rejects any edit.",
        "(version 1)",
        "(deny default)",
        "(allow process-fork sysctl-read file-read-metadata)",
        // Either of these would tell the environment of a process outside, and the default denial leaves the second open.
        "(deny sysctl-read (sysctl-name-prefix \"kern.procargs\"))",
        "(deny process-info* nvram* iokit-get-properties)",
        // F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open for reading, and the default leaves them too.
        "(deny system-fcntl (fcntl-command 80 110))",
        "(deny mach-lookup (xpc-service-name-prefix \"\"))",
        "(allow process-info* (target same-sandbox))",
        "(allow signal (target same-sandbox))",
        "(allow file-read-data (literal \"/\"))",
    ]
    .map(str::to_owned)
    .into();
    for (name, place) in &design.places {
        let outer = rights_above(&design.places, name);
        for (effect, changed) in [("allow", place.rights() - outer), ("deny", outer - place.rights())] {
            let operations: Vec<&str> =
                OPERATIONS.iter().filter(|(verb, _)| changed.has(*verb)).map(|it| it.1).collect();
            lines.extend(
                (!operations.is_empty())
                    .then(|| format!("({effect} {} (subpath {}))", operations.join(" "), quote(name))),
            );
        }
    }
    for (verb, operation, _) in PINS {
        let pins = pinned(&design.places, verb).into_iter();
        lines.extend(pins.map(|name| format!("(deny {operation} (literal {}))", quote(name))));
    }
    lines.extend(
        job.options.gate.map(|gate| format!("(allow network-outbound (remote tcp \"localhost:{}\"))", gate.port())),
    );
    vec![lines.join("\n") + "\n"]
}

fn read(documents: &[&str]) -> Result<Design, String> {
    let mut places = Places::new();
    // The same words after a quote are part of a path.
    let rules = documents[0].lines().filter_map(|line| line.split_once(" (subpath "));
    for (rule, filter) in rules.filter(|(rule, _)| !rule.contains('"')) {
        let name: String =
            serde_json::from_str(filter.trim_end_matches(')')).map_err(|_| format!("cannot read {filter}"))?;
        let is_named = |operations: &str| rule.split(' ').any(|word| operations.split(' ').next() == Some(word));
        let verbs: Rights = OPERATIONS.into_iter().filter(|(_, it)| is_named(it)).map(|(verb, _)| verb).collect();
        let before = rights_at(&places, &name);
        places.insert(name, Place::Host(if rule.starts_with("(deny") { before - verbs } else { before | verbs }));
    }
    Ok(Design { places, ..Design::default() })
}
