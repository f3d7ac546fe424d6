//! The `srt` target: the settings of Anthropic's sandbox-runtime, whose lists Claude Code's sandbox has too.

use std::collections::BTreeSet;

use polc_core::pattern::{address, path};
use polc_core::policy::{Isolation, Verb};
use polc_core::ranges::Ranges;
use polc_syntax::text;
use serde_json::{Value, json};

use super::design::{Design, Place, Places, rights_above, rights_at, texts};
use super::hosts::{self, Dialect};
use super::places::{self, Outcome};
use super::reach::{Door, Passage, networks};
use super::{Export, process};
use crate::files::{Layout, Rights, beneath};
use crate::job::{Emitted, Job};
use crate::oci::kernel;

pub const LATE_PATHS: &str =
    "a restricted path that is missing at the start is not made from outside while a command runs";
pub const LOST_WRITES: &str = "a write to a hidden directory may seem to succeed, and is thrown away with the sandbox";
pub const OWN_FILES: &str = "reading /proc, listing /, and reading and writing /tmp/claude and a private /dev";

pub const EXPORT: Export = Export {
    documents: &["srt/settings.json"],
    attachments: &[],
    verbs: &[Verb::Read, Verb::Write, Verb::Delete, Verb::Connect, Verb::Http, Verb::Udp],
    monitored: &[],
    has_settings: true,
    assumptions: &[
        "srt is 0.0.84 or later, on Linux, and is installed in a directory that the policy lets be read",
        "the sandbox cannot write this file",
        LATE_PATHS,
        LOST_WRITES,
    ],
    baseline: &[OWN_FILES, "the sandbox's own loopback, and the variables that tell programs of the proxy"],
    design: |job, out| design(job, &Layout::new(job)?, false, out),
    write,
    read: |documents| Ok(read(&serde_json::from_str(documents[0]).map_err(|error| error.to_string())?)),
};

const TEMPORARY: &str = "/tmp/claude";
/// The sandbox reaches its proxy through sockets in the starter's TMPDIR, which a denial of reading would hide. They
/// are opened by name from outside, so no command may be able to replace them.
const SOCKETS: &str = ".cache/srt-sockets";
/// The sandbox makes these writable if they can be read.
const LOGS: [&str; 2] = [".npm/_logs", ".claude/debug"];

const DIALECT: Dialect = Dialect {
    fit: |door| (door.program.is_none() && door.domain().is_some()).then_some(door),
    inspects: false,
    wider: "the sandbox's entry for this host is wider than its grant",
    narrower: "the sandbox lists whole domains and ports, and has no entry for some of this that would not open more",
};

/// `opens_workspace` is for a tool that makes the workspace writable by itself.
pub fn design(job: &Job, layout: &Layout, opens_workspace: bool, out: &mut Emitted) -> Result<Design, String> {
    let (mut design, workspace) = (Design::default(), &*job.policy.anchors.workspace);
    // The tool opens paths in these by itself, and no entry with a pattern's characters would close them again.
    let opened = [Some(&*job.policy.anchors.home), opens_workspace.then_some(workspace)];
    if let Some(directory) = opened.into_iter().flatten().find(|directory| !places::is_plain(directory)) {
        return Err(format!("the sandbox would take {} for a pattern", text::quote(directory)));
    }
    hosts::design(job, &DIALECT, &mut design, &mut out.ledger);
    process::shut(job, &[Verb::Udp], "the sandbox carries no UDP", &mut out.ledger);
    process::settle(job, Isolation::Native, &mut out.ledger, process::left_to_starter);
    let sockets = (!design.doors.is_empty()).then(|| path::join(&job.policy.anchors.home, SOCKETS));
    let mut baseline = places::listed([(TEMPORARY, Rights::WRITABLE)]);
    if let Some(sockets) = &sockets {
        baseline.insert(sockets.clone(), Place::host(false));
        out.baseline.push(format!("reading ~/{SOCKETS}"));
        out.warnings.push(format!("make ~/{SOCKETS} and start it with that as TMPDIR, or its proxy is not reached"));
    }
    // A denial wins over every allowance beneath it, so the workspace can be denied only if nothing in it is written.
    let has_writable_part = beneath(&layout.marks, workspace).any(|(_, mark)| mark.rights.has(Verb::Write));
    baseline.extend(opens_workspace.then(|| (workspace.to_owned(), Place::Host(Rights::NONE))));
    design.places = places::weigh(layout, &baseline, |choice| {
        let is_denied = |above: &str| {
            rights_above(choice.above, above).has(Verb::Write) && !rights_at(choice.above, above).has(Verb::Write)
        };
        let logs = LOGS.map(|log| path::join(&job.policy.anchors.home, log));
        let is_kept = logs.iter().chain(&sockets).any(|kept| path::is_within(choice.path, kept));
        match choice.path {
            _ if !places::is_plain(choice.path) || kernel::owns(choice.path) => choice.outer,
            _ if is_kept || path::ancestors(choice.path).skip(1).any(is_denied) => choice.wanted & Rights::READABLE,
            TEMPORARY => Rights::WRITABLE,
            path if opens_workspace && path == workspace && has_writable_part => Rights::WRITABLE,
            path if opens_workspace && path == workspace => choice.wanted | Rights::READABLE,
            _ => choice.wanted,
        }
    });
    let wider = |path: &str, verb| match verb {
        _ if opens_workspace && path == workspace && verb != Verb::Delete => "the sandbox always opens the workspace",
        Verb::Delete => "whatever can be written can be deleted",
        _ => "the sandbox has no way to list it",
    };
    let narrower = "the sandbox lists plain paths, writes only what it can read, and opens nothing in a `denyWrite`";
    Outcome { layout, places: &design.places, baseline: &baseline, skips: kernel::owns, wider: &wider, narrower }
        .account(job, out)?;
    kernel::account(job, layout, &[], &mut out.ledger);
    let within = beneath(&layout.marks, workspace).map(|(path, _)| &**path).collect::<Vec<_>>();
    let why = "the sandbox keeps shell, git, editor and agent settings in the workspace read-only";
    places::blame_writers(layout, within.into_iter().chain([workspace]), why, &mut out.ledger);
    open_links(layout, &mut design.places);
    Ok(design)
}

/// A link that a grant leads through must be seen too.
fn open_links(layout: &Layout, places: &mut Places) {
    for (link, text) in &layout.links {
        let target = path::join(path::parent(link).unwrap_or("/"), text);
        let is_bare = beneath(places, &target).all(|(_, place)| place.rights().has(Verb::Read));
        let is_plain = places::is_plain(link) && !kernel::owns(link);
        if is_plain && is_bare && rights_at(places, link).is_empty() && rights_at(places, &target).has(Verb::Read) {
            places.insert(link.clone(), Place::host(false));
        }
    }
}

/// The `filesystem` and the `network` of a design. The tool would make each of `opened` writable by itself.
pub fn lists(job: &Job, design: &Design, opened: Option<&str>) -> Value {
    let changed = |verb, is_gained: bool| {
        let changes = |(name, place): &(&String, &Place)| {
            place.rights().has(verb) == is_gained && rights_above(&design.places, name).has(verb) != is_gained
        };
        design.places.iter().filter(changes).map(|(name, _)| name.clone()).collect::<Vec<_>>()
    };
    // Reading is open unless it is denied, and a denial of the root passes over /sys.
    let is_closed = |name: &&str| [name, "/"].iter().all(|it| !rights_at(&design.places, it).has(Verb::Read));
    let root = ["/", "/sys"].into_iter().filter(is_closed).map(str::to_owned);
    let logs = LOGS.map(|log| path::join(&job.policy.anchors.home, log)).into_iter();
    let logs = logs.filter(|log| rights_at(&design.places, log) == Rights::READABLE);
    let unwritten = opened.filter(|name| !rights_at(&design.places, name).has(Verb::Write)).map(str::to_owned);
    let deny_write: BTreeSet<String> = changed(Verb::Write, false).into_iter().chain(logs).chain(unwritten).collect();
    let domains = |doors: &mut dyn Iterator<Item = &Door>| {
        let spelt = |door: &Door| Some(door.domain()? + &door.port.map_or(String::new(), |port| format!(":{port}")));
        doors.filter_map(spelt).collect::<Vec<_>>()
    };
    json!({
        "filesystem": {
            "denyRead": root.chain(changed(Verb::Read, false)).collect::<Vec<_>>(),
            "allowRead": changed(Verb::Read, true),
            "allowWrite": changed(Verb::Write, true),
            "denyWrite": deny_write,
        },
        "network": {"allowedDomains": domains(&mut design.doors.keys()), "deniedDomains": domains(&mut design.denied.iter())},
    })
}

fn write(job: &Job, design: &Design) -> Vec<String> {
    let mut settings = lists(job, design, None);
    // Otherwise a granted name may resolve to a private address.
    settings["network"]["deniedResolvedAddresses"] = networks(&private()).into();
    vec![text::json(&settings, true)]
}

/// The range that holds the IPv4-mapped addresses is left out, since it would deny every IPv4 one.
fn private() -> Ranges {
    let ranges = ["0.0.0.0/0", "::/127", "64:ff9b::/32", "2000::/3", "fc00::/6"].into_iter();
    ranges.filter_map(address::parse_range).collect::<Ranges>().without(address::public())
}

pub fn read(settings: &Value) -> Design {
    let list = |key: &str| texts(&settings["filesystem"][key]).collect::<BTreeSet<_>>();
    let [deny_read, allow_read, allow_write, deny_write] =
        ["denyRead", "allowRead", "allowWrite", "denyWrite"].map(list);
    let mut places = Places::new();
    let named = [&deny_read, &allow_read, &allow_write, &deny_write].into_iter().flatten().copied().chain(["/"]);
    for name in named.collect::<BTreeSet<_>>() {
        let is_listed = |list: &BTreeSet<&str>| path::ancestors(name).any(|above| list.contains(above));
        let decisive = path::ancestors(name)
            .find(|it| allow_read.contains(it) || allow_write.contains(it) || deny_read.contains(it));
        let is_readable = decisive.is_none_or(|it| allow_read.contains(it) || allow_write.contains(it));
        let rights = match (is_readable, is_listed(&allow_write) && !is_listed(&deny_write)) {
            (_, true) => Rights::WRITABLE,
            (true, false) => Rights::READABLE,
            (false, false) => Rights::NONE,
        };
        places.extend((rights != rights_at(&places, name)).then(|| (name.to_owned(), Place::Host(rights))));
    }
    let doors = |key: &str| texts(&settings["network"][key]).map(Door::of_domain).collect::<Vec<_>>();
    Design {
        places,
        doors: doors("allowedDomains").into_iter().map(|door| (door, Passage::default())).collect(),
        denied: doors("deniedDomains").into_iter().collect(),
        ..Design::default()
    }
}
