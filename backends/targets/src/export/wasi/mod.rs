//! The `wasi` target: a script that starts a WebAssembly module under wasmtime.

pub(crate) mod format;

use polc_core::policy::{Isolation, Resource, Setting, Verb};

use self::format::{read, write};
use super::config::{PathTable, SandboxConfig};
use super::path_lists::{self, PathListCoverage};
use super::{Export, ExportError, container, process};
use crate::approximation::deny_all;
use crate::emitted::Emitted;
use crate::enforcement::Enforcement;
use crate::files::{Found, Layout, Rights};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::oci::{kernel, scratch};
use crate::path_map::nearest;
use crate::tree::Entry;

const ABSENT: [Verb; 4] = [Verb::Exec, Verb::Socket, Verb::Syscall, Verb::Capability];
const NETWORK: [Verb; 4] = [Verb::Connect, Verb::Http, Verb::Udp, Verb::Listen];

pub const EXPORT: Export = Export {
    documents: &["wasi/run.sh"],
    attachments: &[],
    verbs: {
        use Verb::*;
        &[Read, Write, Delete, Exec, Connect, Http, Udp, Listen, Socket, Syscall, Capability, Env]
    },
    monitored: &[],
    has_settings: true,
    assumptions: &[
        "the sandbox cannot write the script or the module, and the module is not precompiled",
        "`memory` bounds the module's linear memory, and not its tables or what wasmtime itself uses",
    ],
    baseline: &["the standard input, output and error, the clocks and random numbers"],
    lower,
    write,
    read,
};

fn lower(job: &Job, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    let (layout, scratches, none) = (Layout::new(job)?, scratch::collect(job)?, PathTable::new());
    let paths = path_lists::fit_paths(&layout, &none, |candidate| {
        let is_directory = matches!(candidate.found, Found::Unknown | Found::Entry(Entry::Directory));
        // A scratch directory must be private, so the host's directory of that name is not opened. wasmtime splits its
        // argument at `::`.
        let is_scratch = nearest(&scratches, candidate.path).is_some();
        let can_open = is_directory && !is_scratch && !kernel::owns(candidate.path) && !candidate.path.contains("::");
        let can_open = can_open && !candidate.path.ends_with(':');
        if can_open && candidate.wanted.has(Verb::Write) { Rights::WRITABLE } else { candidate.outer }
    });
    let wider = |_: &str, _| GapCause::WasmtimeOnlyAdds;
    let narrower = "wasmtime opens only directories of the host, and only for reading and writing together";
    PathListCoverage { layout: &layout, paths: &paths, baseline: &none, skips: |_| false, wider: &wider, narrower }
        .record_coverage(job, out)?;
    let (account, user) = process::account(job);
    process::record_settings(job, Isolation::Native, &mut out.coverage, |setting| match setting {
        Setting::User(_) => user.clone(),
        Setting::Limit(Resource::Cpus, ..1_000) => Enforcement::gap(GapCause::WasmtimeProcessor, None, &[]),
        Setting::Limit(Resource::Cpus | Resource::Processes, _) => Enforcement::stricter("a module has one thread"),
        Setting::Scratch { .. }
            if scratches.iter().any(|(path, it)| !it.settings.is_empty() && nearest(&paths, path).is_some()) =>
        {
            Enforcement::gap(GapCause::WasmtimeScratch, None, &[])
        }
        Setting::Scratch { .. } => Enforcement::stricter("wasmtime has no private directories, so it is left out"),
        Setting::Limit(..) | Setting::Isolation(_) => Enforcement::exact(),
    });
    deny_all(job, &ABSENT, "a module cannot do this at all", &mut out.coverage);
    deny_all(job, &NETWORK, "wasmtime opens the whole network or none of it, so it is closed", &mut out.coverage);
    out.requires.extend(paths.keys().cloned());
    let limits = container::limits(job, &[Resource::Memory, Resource::Files, Resource::Timeout]);
    Ok(SandboxConfig {
        paths,
        limits,
        account,
        variables: process::variables(job, false, &mut out.coverage),
        ..SandboxConfig::default()
    })
}
