//! The `codex` target: a permission profile that confines commands, and the hook that decides every tool call.
//!
//! It writes no `.rules` file, since an `allow` there runs the command outside the sandbox.

use polc_core::pattern::path;
use polc_core::policy::{Isolation, TargetName, Verb};
use polc_syntax::text;
use serde_json::json;

use super::design::{Design, Place, rights_above, rights_at, texts};
use super::hook::{self, Installation};
use super::hosts::{self, Dialect};
use super::places::{self, Outcome};
use super::reach::{Door, Passage};
use super::yaml::quoted;
use super::{Attachment, Export, process};
use crate::files::{self, Layout, Rights, links};
use crate::job::{Emitted, Job};
use crate::oci::kernel;

pub const EXPORT: Export = Export {
    documents: &["codex/config.toml", "codex/hooks.json"],
    attachments: &[("codex/monitor.json", Attachment::Monitor)],
    verbs: {
        use Verb::*;
        &[Read, Write, Delete, Connect, Http, Udp, Env, Call, Run]
    },
    monitored: &hook::VERBS,
    has_settings: true,
    assumptions: &[
        "the three files are in the workspace's .codex, and Codex 0.177 or later trusts the project and its hooks",
        "no other layer or flag sets `sandbox_mode`, adds to this profile, or has a .rules file that allows a command",
        "Codex is installed in a directory that the policy lets be read, and the polc on PATH in none that is writable",
        "Codex itself and its MCP servers are outside the sandbox",
        "a restricted path that is missing at the start is not made from outside while a command runs",
    ],
    baseline: &[
        "reading /bin, /sbin, /usr, /etc, /lib, /lib64, /nix/store and /run/current-system/sw, unless it is restricted",
        "reading /proc, listing /dev, and reading and writing the standard devices",
        "a granted variable in another case, and those that Codex sets for the sandbox and its proxy",
    ],
    design,
    write,
    read,
};

const INSTALLATION: Installation = Installation { agent: TargetName::Codex, directory: ".codex" };
/// What `:minimal` stands for. Without it no command starts.
const MINIMAL: [&str; 8] = ["/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store", "/run/current-system/sw"];
const ACCESS: [(&str, Rights); 3] = [("deny", Rights::NONE), ("read", Rights::READABLE), ("write", Rights::WRITABLE)];

const DIALECT: Dialect = Dialect {
    fit: |door| (door.program.is_none() && door.domain().is_some()).then_some(Door { port: None, ..door }),
    inspects: false,
    wider: "Codex drops the port of a domain, so every port of it is open",
    narrower: "Codex lists whole domains, and has no entry for some of this that would not open more",
};

fn design(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    let mut design = Design { variables: process::variables(job, false, &mut out.ledger), ..Design::default() };
    hosts::design(job, &DIALECT, &mut design, &mut out.ledger);
    process::shut(job, &[Verb::Udp], "the sandbox carries no UDP", &mut out.ledger);
    process::settle(job, Isolation::Native, &mut out.ledger, process::left_to_starter);
    let guarded = INSTALLATION.guarded(job);
    let layout = Layout::guarded(job, &guarded)?;
    let baseline = places::listed(MINIMAL.map(|path| (path, Rights::READABLE)));
    design.places = places::weigh(&layout, &baseline, |choice| match choice.path {
        _ if !places::is_plain(choice.path) || kernel::owns(choice.path) => choice.outer,
        path if MINIMAL.contains(&path) => choice.wanted | Rights::READABLE,
        // Codex looks for .git inside whatever is writable, and does not start if that is a file.
        _ if !choice.may_be_directory() && choice.wanted != choice.outer => choice.wanted & Rights::READABLE,
        _ => choice.wanted,
    });
    // Each writable path becomes a mount point, which cannot be renamed.
    let pinned: Vec<String> = places::pinned(&design.places, Verb::Delete).into_iter().map(str::to_owned).collect();
    design.places.extend(pinned.into_iter().map(|path| (path, Place::host(true))));
    let wider = |_: &str, verb| {
        if verb == Verb::Delete { "whatever can be written can be deleted" } else { "Codex has no way to list it" }
    };
    let narrower = "Codex lists plain paths, and writes only in directories that it can read";
    Outcome {
        layout: &layout,
        places: &design.places,
        baseline: &baseline,
        skips: kernel::owns,
        wider: &wider,
        narrower,
    }
    .account(job, out)?;
    kernel::account(job, &layout, &[], &mut out.ledger);
    let writable = design.places.iter().filter(|(_, place)| place.is_writable()).map(|(path, _)| &**path);
    let why = "Codex keeps .git, .agents, .codex and .aws read-only at the top of each writable directory";
    places::blame_writers(&layout, writable, why, &mut out.ledger);
    INSTALLATION.account(job, &layout, &design, out)?;
    // `:minimal` says these, and some of them are links or missing.
    let all = design.places.clone();
    let is_in_writable = |name: &str| rights_above(&all, name).has(Verb::Write);
    design.places.retain(|name, place| !MINIMAL.contains(&&**name) || place.is_writable() || is_in_writable(name));
    // Where /lib is a link into /usr, Codex mounts it as a second copy, which no entry for /usr reaches.
    for (name, place) in all.iter().filter(|(name, place)| name.starts_with("/usr/") && !place.is_writable()) {
        let is_copied = |other: &String| MINIMAL.iter().any(|copy| path::is_within(other, copy));
        let is_same = |other: &String| job.root.is_none_or(|tree| files::real(tree, other) == files::real(tree, name));
        design.places.extend(links::alias(name).filter(is_copied).filter(is_same).map(|other| (other, *place)));
    }
    Ok(design)
}

fn write(job: &Job, design: &Design) -> Vec<String> {
    // An empty `include_only` would pass every variable.
    let inherit = if design.variables.is_empty() { "none" } else { "all" };
    let variables: Vec<String> = design.variables.iter().map(|name| quoted(name)).collect();
    let mut config = format!(
        "# Written by polc. `polc verify` rejects any edit.\n\
         approval_policy = \"never\"\n\
         default_permissions = \"polc\"\n\
         web_search = \"disabled\"\n\n\
         [features]\nhooks = true\nnetwork_proxy = true\n\n\
         [shell_environment_policy]\ninherit = \"{inherit}\"\nignore_default_excludes = true\ninclude_only = [{}]\n\n\
         [permissions.polc.filesystem]\n\":minimal\" = \"read\"\n",
        variables.join(", ")
    );
    for path in design.places.keys() {
        let access = ACCESS.iter().find(|(_, rights)| *rights == rights_at(&design.places, path));
        config += &format!("{} = \"{}\"\n", quoted(path), access.map_or("deny", |(word, _)| word));
    }
    config += &format!("\n[permissions.polc.network]\nenabled = {}\n", !design.doors.is_empty());
    // The proxy would relay UDP to the listed hosts.
    config += "enable_socks5_udp = false\n";
    config.extend((!design.doors.is_empty()).then_some("\n[permissions.polc.network.domains]\n"));
    let allowed = design.doors.keys().map(|door| (door, "allow"));
    for (door, word) in allowed.chain(design.denied.iter().map(|door| (door, "deny"))) {
        config += &format!("{} = \"{word}\"\n", quoted(&door.domain().unwrap_or_default()));
    }
    vec![config, text::json(&json!({"hooks": INSTALLATION.events(job)}), true)]
}

fn read(documents: &[&str]) -> Result<Design, String> {
    let config: serde_json::Value = toml::from_str(documents[0]).map_err(|error| error.message().to_owned())?;
    let (profile, mut design) = (&config["permissions"]["polc"], Design::default());
    let entries = |table: &serde_json::Value| table.as_object().cloned().unwrap_or_default();
    design.variables = texts(&config["shell_environment_policy"]["include_only"]).map(str::to_owned).collect();
    for (path, access) in entries(&profile["filesystem"]).into_iter().filter(|(path, _)| path != ":minimal") {
        let rights = ACCESS.iter().find(|(word, _)| access == *word).map_or(Rights::WRITABLE, |(_, rights)| *rights);
        design.places.insert(if path == ":root" { "/".to_owned() } else { path }, Place::Host(rights));
    }
    for (domain, word) in entries(&profile["network"]["domains"]) {
        let door = Door { port: None, ..Door::of_domain(&domain) };
        if word == "deny" {
            design.denied.insert(door);
        } else {
            design.doors.insert(door, Passage::default());
        }
    }
    Ok(design)
}
