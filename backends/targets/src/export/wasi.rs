//! The `wasi` target: a script that starts a WebAssembly module under wasmtime.

use polc_core::policy::{Isolation, Resource, Setting, Verb};

use super::design::{Design, Place, Places};
use super::places::{self, Outcome};
use super::script::{self, word};
use super::{Export, container, process};
use crate::files::{Found, Layout, Rights, nearest};
use crate::job::{Emitted, Job};
use crate::ledger::Verdict;
use crate::oci::{kernel, scratch};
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
    design,
    write,
    read,
};

const MEMORY: &str = "max-memories=1,max-memory-size=";

fn design(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    let (layout, scratches, none) = (Layout::new(job)?, scratch::collect(job)?, Places::new());
    let places = places::weigh(&layout, &none, |choice| {
        let is_directory = matches!(choice.found, Found::Unknown | Found::Entry(Entry::Directory));
        // The host's directory of that name is not a private one. wasmtime splits its argument at `::`.
        let is_scratch = nearest(&scratches, choice.path).is_some();
        let can_open = is_directory && !is_scratch && !kernel::owns(choice.path) && !choice.path.contains("::");
        let can_open = can_open && !choice.path.ends_with(':');
        if can_open && choice.wanted.has(Verb::Write) { Rights::WRITABLE } else { choice.outer }
    });
    let wider = |_: &str, _| "wasmtime cannot close anything inside a directory that it opens";
    let narrower = "wasmtime opens only directories of the host, and only for reading and writing together";
    Outcome { layout: &layout, places: &places, baseline: &none, skips: |_| false, wider: &wider, narrower }
        .account(job, out)?;
    let (account, user) = process::account(job);
    process::settle(job, Isolation::Native, &mut out.ledger, |setting| match setting {
        Setting::User(_) => user.clone(),
        Setting::Limit(Resource::Cpus, ..1_000) => Verdict::gap("a module can use one whole processor", None, &[]),
        Setting::Limit(Resource::Cpus | Resource::Processes, _) => Verdict::stricter("a module has one thread"),
        Setting::Scratch { .. }
            if scratches.iter().any(|(path, it)| !it.settings.is_empty() && nearest(&places, path).is_some()) =>
        {
            Verdict::gap("wasmtime has no private directories, and one is inside a grant", None, &[])
        }
        Setting::Scratch { .. } => Verdict::stricter("wasmtime has no private directories, so it is left out"),
        Setting::Limit(..) | Setting::Isolation(_) => Verdict::exact(),
    });
    process::shut(job, &ABSENT, "a module cannot do this at all", &mut out.ledger);
    process::shut(job, &NETWORK, "wasmtime opens the whole network or none of it, so it is closed", &mut out.ledger);
    out.requires.extend(places.keys().cloned());
    let limits = container::limits(job, &[Resource::Memory, Resource::Files, Resource::Timeout]);
    Ok(Design {
        places,
        limits,
        account,
        variables: process::variables(job, false, &mut out.ledger),
        ..Design::default()
    })
}

fn write(_: &Job, design: &Design) -> Vec<String> {
    // wasmtime would load native code from its cache, which a grant may let a module write.
    let mut lines =
        vec!["run -C cache=n -S inherit-env=y,inherit-network=n,allow-ip-name-lookup=n,tcp=n,udp=n".to_owned()];
    lines.extend(design.limits.get(&Resource::Memory).map(|bytes| format!("-W {MEMORY}{bytes}")));
    lines.extend(design.places.keys().map(|path| format!("--dir {}", word(path))));
    lines.push("-- \"$@\"".to_owned());
    vec![script::write(design, "MODULE [ARGUMENT...]", &[], "wasmtime", lines)]
}

fn read(documents: &[&str]) -> Result<Design, String> {
    let (mut design, arguments) = script::read(documents[0])?;
    for (option, operand) in arguments.iter().zip(arguments.iter().skip(1)) {
        design.places.extend((option == "--dir").then(|| (operand.clone(), Place::host(true))));
        let bytes = operand.strip_prefix(MEMORY).and_then(|bytes| bytes.parse().ok());
        design.limits.extend(bytes.map(|bytes| (Resource::Memory, bytes)));
    }
    Ok(design)
}
