//! The `seatbelt` target: a profile for macOS, in which the last rule that matches decides.

pub(crate) mod format;

use std::collections::BTreeSet;

use polc_core::pattern::path;
use polc_core::policy::{Isolation, Verb};
use polc_syntax::text::{self, quote};

use self::format::{PINS, read, write};
use super::config::{PathAccess, PathTable, SandboxConfig, pinned, rights_at};
use super::path_lists::{self, PathListCoverage};
use super::{Export, ExportError, process};
use crate::approximation::deny_all;
use crate::emitted::Emitted;
use crate::enforcement::Enforcement;
use crate::files::{Layout, Rights};
use crate::gap_cause::GapCause;
use crate::gate;
use crate::gate::coverage::record_external_gate;
use crate::job::Job;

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
    lower,
    write,
    read,
};

const LIBRARIES: [&str; 3] = ["/System/Library", "/System/Volumes/Preboot/Cryptexes", "/private/var/db/dyld"];
/// Links into /private. The kernel knows a file by its real name only.
const LINKED: [&str; 3] = ["/etc", "/tmp", "/var"];

fn real(name: &str) -> String {
    if LINKED.iter().any(|link| path::is_within(name, link)) { format!("/private{name}") } else { name.to_owned() }
}

/// The name that a policy is likely to have for a path.
fn usual(name: &str) -> &str {
    name.strip_prefix("/private").filter(|rest| LINKED.iter().any(|link| path::is_within(rest, link))).unwrap_or(name)
}

fn lower(job: &Job, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    let layout = Layout::new(job)?;
    let baseline = path_lists::listed(LIBRARIES.map(|path| (path, Rights::READABLE)));
    let names = layout.boundaries.keys().chain(baseline.keys()).map(|name| real(name)).chain(LINKED.map(real));
    let mut paths = PathTable::new();
    for name in names.collect::<BTreeSet<_>>() {
        if name.chars().any(text::is_invisible) {
            return Err(ExportError::SeatbeltPath(name));
        }
        let [own, other] = [&name, usual(&name)];
        let granted = layout.rights_at(own) | layout.rights_at(other) | rights_at(&baseline, own);
        let excepted = |name: &str| {
            let boundaries = path::ancestors(name).filter_map(|above| layout.boundaries.get(above));
            boundaries.fold(Rights::NONE, |lost, boundary| lost | boundary.lost()) - layout.rights_at(name)
        };
        let rights =
            granted - layout.restricted_at(own) - layout.restricted_at(other) - excepted(own) - excepted(other);
        if rights != rights_at(&paths, &name) {
            paths.insert(name, PathAccess::Host(rights));
        }
    }
    // Under each name that the policy has for it, a path has the rights of its real name.
    let named = layout.boundaries.keys().map(String::as_str).chain(LINKED).filter(|name| real(name) != *name);
    let mut seen: PathTable =
        named.map(|name| (name.to_owned(), PathAccess::Host(rights_at(&paths, &real(name))))).collect();
    seen.extend(
        paths
            .iter()
            .filter(|(name, _)| usual(name) == *name || layout.boundaries.contains_key(*name))
            .map(|(name, it)| (name.clone(), *it)),
    );
    let wider = |_: &str, _| GapCause::SeatbeltPrivateAlias;
    let narrower = "on macOS it is within /private, and the policy restricts it under the other name";
    PathListCoverage { layout: &layout, paths: &seen, baseline: &baseline, skips: |_| false, wider: &wider, narrower }
        .record_coverage(job, out)?;
    for (verb, _, loss) in PINS {
        layout.record_on_grants(&mut out.coverage, verb, pinned(&paths, verb).into_iter().map(usual), |path| {
            Enforcement::stricter(format!("{} leads to a restricted path, so it cannot be {loss}", quote(path)))
        });
    }
    match job.options.gate {
        Some(gate) if gate.ip().is_loopback() => record_external_gate(job, &mut out.coverage),
        Some(gate) => return Err(ExportError::SeatbeltRemoteGate(gate)),
        None => deny_all(job, &gate::VERBS, "a profile cannot name a host; build with --gate", &mut out.coverage),
    }
    deny_all(
        job,
        &[Verb::Udp, Verb::Listen, Verb::Socket],
        "the profile opens only the gate's port",
        &mut out.coverage,
    );
    process::record_settings(job, Isolation::Native, &mut out.coverage, process::left_to_starter);
    Ok(SandboxConfig { paths, ..SandboxConfig::default() })
}
