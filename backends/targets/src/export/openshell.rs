//! The `openshell` target: a policy for NVIDIA's OpenShell in which every rule is enforced, and none only audited.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::{Language, address};
use polc_core::policy::{Isolation, Setting, Verb};
use polc_core::region::{Field, Region};
use serde_json::{Value, json};

use super::design::{Design, Place, account_of, items, rights_at, text_of, texts};
use super::hosts::{self, Dialect};
use super::places::{self, Outcome};
use super::reach::{ANY_PATH, Door, Passage, Requests, networks};
use super::{Export, process, yaml};
use crate::files::{Layout, Rights};
use crate::job::{Emitted, Job};
use crate::landlock;
use crate::ledger::{Ledger, Subject, Verdict};
use crate::oci::kernel;
use crate::oci::root::is_of_std_base;
use crate::standing::Standing;

pub const EXPORT: Export = Export {
    documents: &["openshell/policy.yaml"],
    attachments: &[],
    verbs: &[Verb::Read, Verb::Write, Verb::Delete, Verb::Connect, Verb::Http, Verb::Udp],
    monitored: &[],
    has_settings: true,
    assumptions: &[
        "OpenShell acts as its source of mid-2026 says; no test runs it",
        "no provider profile or preset is merged with this policy, and the runtime checks binaries",
        "OpenShell's proxy reads a request's path as the server does",
    ],
    baseline: &[
        "with any network policy, reading /usr, /lib, /etc, /app, /var/log, /proc, /dev/urandom and /tmp, and writing /dev/null",
        "requests to https://inference.local, which OpenShell passes to its gateway's model provider whatever the policy says",
    ],
    design,
    write,
    read,
};

/// What any network policy adds. /tmp is listed as read-only, or it would be writable.
const IMPLIED: [&str; 8] = ["/usr", "/lib", "/etc", "/app", "/var/log", "/proc", "/dev/urandom", "/tmp"];
/// The paths of `std/base` that every image has. OpenShell does not start if a listed one is missing.
#[rustfmt::skip]
const IN_EVERY_IMAGE: [&str; 16] = [
    "/usr", "/bin", "/sbin", "/lib", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", "/dev/null",
    "/dev/zero", "/dev/random", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/filesystems",
];
/// Listed if nothing else is, since OpenShell would then open every file.
const HARMLESS: &str = "/dev/null";
const MOST_PATHS: usize = 256;
const CONTROL_PLANE_PORTS: [u16; 5] = [2379, 2380, 6443, 10250, 10255];
const ANY_PROGRAM: &str = "/**";

const DIALECT: Dialect = Dialect {
    fit,
    inspects: true,
    wider: "OpenShell takes either scheme on a port, and a GET rule also for HEAD and a WebSocket upgrade",
    narrower: "OpenShell has no entry for some of it that would not open more",
};

fn fit(door: Door) -> Option<Door> {
    let labels: Vec<&str> = door.host.split('.').collect();
    let is_taken = |(index, label): (usize, &&str)| index == 0 || *label == "*" || !label.contains('*');
    let is_host = !door.is_wide() || labels.len() >= 3 && labels.iter().enumerate().all(is_taken);
    let is_blocked = door.is_address() && ["127.", "169.254.", "0."].iter().any(|start| door.host.starts_with(start));
    let is_program = door.program.as_deref().is_none_or(places::is_plain);
    let is_port = door.port.is_some_and(|port| !CONTROL_PLANE_PORTS.contains(&port));
    (is_host && !is_blocked && is_program && is_port).then_some(door)
}

fn design(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    let mut design = Design::default();
    hosts::design(job, &DIALECT, &mut design, &mut out.ledger);
    process::shut(job, &[Verb::Udp], "OpenShell carries no UDP", &mut out.ledger);
    let layout = Layout::new(job)?;
    let implied = IMPLIED.into_iter().filter(|_| !design.doors.is_empty());
    let mut baseline = places::listed(implied.map(|path| (path, Rights::READABLE)));
    let may_be_missing = |path: &str| {
        let grants = layout.marks.get(path).map_or(&[][..], |mark| &mark.grants);
        let is_of_base = !grants.is_empty() && grants.iter().all(|(grant, _)| is_of_std_base(job, *grant));
        job.root.is_none() && is_of_base && !IN_EVERY_IMAGE.contains(&path)
    };
    design.places = places::weigh(&layout, &baseline, |choice| {
        let implied = if baseline.contains_key(choice.path) { Rights::READABLE } else { Rights::NONE };
        let wanted = if choice.path == "/" || kernel::is_in_proc(choice.path) {
            choice.wanted & Rights::READABLE
        } else {
            choice.wanted
        };
        choice.outer | implied | if may_be_missing(choice.path) { Rights::NONE } else { wanted }
    });
    if design.places.is_empty() {
        baseline = places::listed([(HARMLESS, Rights::READABLE)]);
        design.places.clone_from(&baseline);
        out.baseline.push(format!("reading {HARMLESS}"));
        out.warnings.push("no file is granted, so no program will start; `import \"std/base\"` grants some".to_owned());
    }
    if layout.marks.keys().any(|path| may_be_missing(path) && rights_at(&design.places, path).is_empty()) {
        let warning = "the paths of std/base that an image may lack are left out, since a missing one stops the \
                       start; `--root DIR` lists those of an unpacked image";
        out.warnings.push(warning.to_owned());
    }
    account_for_unseen_writes(job, &mut out.ledger);
    let wider = |_: &str, _| "OpenShell's grants only add up, so it cannot close anything inside one";
    let narrower = "an image may lack it, or it is / or /proc and written, or it cannot be read";
    let has_proc = rights_at(&design.places, "/proc") != Rights::NONE;
    Outcome {
        layout: &layout,
        places: &design.places,
        baseline: &baseline,
        skips: if has_proc { kernel::is_in_proc } else { |_| false },
        wider: &wider,
        narrower,
    }
    .account(job, out)?;
    if has_proc {
        let within = layout.marks.keys().map(String::as_str).filter(|path| kernel::is_in_proc(path));
        places::blame_writers(&layout, within, narrower, &mut out.ledger);
        kernel::account_for_restrictions(job, &[], &mut out.ledger);
    }
    // A path that is listed is not added again, and OpenShell would add this one as writable.
    let tmp = Place::Host(rights_at(&design.places, "/tmp"));
    design.places.extend(baseline.contains_key("/tmp").then(|| ("/tmp".to_owned(), tmp)));
    design.places.retain(|path, _| path == "/tmp" || !IMPLIED.contains(&&**path) || !layout.rights_at(path).is_empty());
    if design.places.len() > MOST_PATHS {
        return Err(format!(
            "OpenShell takes at most {MOST_PATHS} paths, and this policy needs {}",
            design.places.len()
        ));
    }
    out.requires.extend(design.places.keys().cloned());
    let (account, user) = process::account(job);
    design.account = account.filter(|account| account.uid != 0 && account.gid != 0);
    process::settle(job, Isolation::Container, &mut out.ledger, |setting| match setting {
        Setting::User(_) if account != design.account => {
            Verdict::gap("OpenShell refuses root's user and group", None, &[])
        }
        Setting::User(_) => user.clone(),
        _ => process::left_to_starter(setting),
    });
    Ok(design)
}

/// No list of paths refuses these, so they are one gap, in the default denial, and one waiver accepts them alone.
fn account_for_unseen_writes(job: &Job, ledger: &mut Ledger) {
    let reason = "OpenShell cannot refuse changing a file's mode, owner or times, nor before 0.1 truncating it";
    let standing = Standing::new(job.policy, job.scope, Verb::Write);
    let leak = Region::any([standing.allowed(), Region::texts(Field::Path, &Language::literal(""))]).negated();
    if leak.find() != Ok(None) {
        ledger.record(Subject::Default, Verb::Write, Verdict::gap(reason, Some(leak), &[]));
    }
    for restriction in &standing.restrictions {
        let mut verdict = Verdict::exact();
        verdict.reason += landlock::BUT_FOR_DEFAULT;
        ledger.record(restriction.subject, Verb::Write, verdict);
    }
}

/// In OpenShell a final `/**` does not match the directory itself.
fn rules(all: &BTreeSet<Requests>) -> Vec<Value> {
    let with_parent = |it: &Requests| {
        let parent = it.path.strip_suffix(ANY_PATH).filter(|parent| !parent.is_empty());
        parent.into_iter().chain([&*it.path]).map(|path| (it.method.clone(), path.to_owned())).collect::<Vec<_>>()
    };
    let spelt: BTreeSet<(String, String)> = all.iter().flat_map(with_parent).collect();
    spelt.into_iter().map(|(method, path)| json!({"method": method, "path": path})).collect()
}

fn endpoint(door: &Door, passage: &Passage, public: &[String]) -> Value {
    let mut endpoint =
        json!({"host": door.host, "port": door.port, "allowed_ips": (!door.is_address()).then_some(public)});
    if !passage.allowed.is_empty() {
        (endpoint["protocol"], endpoint["enforcement"]) = ("rest".into(), "enforce".into());
        endpoint["rules"] = rules(&passage.allowed).into_iter().map(|rule| json!({"allow": rule})).collect();
        endpoint["deny_rules"] = Some(rules(&passage.refused)).filter(|rules| !rules.is_empty()).into();
    }
    endpoint
}

fn write(_: &Job, design: &Design) -> Vec<String> {
    // Without this list, a name that is given exactly may resolve to a private address.
    let public = networks(address::public());
    let plain: Vec<&Door> = design.doors.iter().filter(|(_, it)| it.allowed.is_empty()).map(|(door, _)| door).collect();
    let mut by_program: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for (door, passage) in &design.doors {
        let program = door.program.as_deref().unwrap_or(ANY_PROGRAM);
        let mut endpoint = endpoint(door, passage, &public);
        // OpenShell refuses an inspected endpoint that overlaps a plain one, unless its `path` is more specific.
        let may_overlap =
            |other: &&Door| other.port == door.port && (other.host == door.host || other.is_wide() || door.is_wide());
        if !passage.allowed.is_empty() && plain.iter().any(may_overlap) {
            endpoint["path"] = ANY_PATH.into();
        }
        by_program.entry(program).or_default().push(endpoint);
    }
    let policy = |(number, (program, endpoints)): (usize, (&str, Vec<Value>))| {
        let name = format!("polc_{}", number + 1);
        (name.clone(), json!({"name": name, "binaries": [{"path": program}], "endpoints": endpoints}))
    };
    let paths = |is_writable| {
        design
            .places
            .iter()
            .filter(|(_, place)| place.is_writable() == is_writable)
            .map(|(path, _)| path)
            .collect::<Vec<_>>()
    };
    vec![yaml::write(&json!({
        "version": 1,
        "filesystem_policy": {"include_workdir": false, "read_only": paths(false), "read_write": paths(true)},
        "landlock": {"compatibility": "hard_requirement"},
        "process": design.account.map(|it| json!({"run_as_user": it.uid.to_string(), "run_as_group": it.gid.to_string()})),
        "network_policies": by_program.into_iter().enumerate().map(policy).collect::<serde_json::Map<_, _>>(),
    }))]
}

fn read(documents: &[&str]) -> Result<Design, String> {
    let (policy, mut design) = (yaml::read(documents[0])?, Design::default());
    for (key, is_writable) in [("read_only", false), ("read_write", true)] {
        let paths = texts(&policy["filesystem_policy"][key]);
        design.places.extend(paths.map(|path| (path.to_owned(), Place::host(is_writable))));
    }
    let [user, group] = ["run_as_user", "run_as_group"].map(|key| text_of(&policy["process"][key]));
    design.account = account_of(&format!("{user}:{group}"));
    let requests =
        |rule: &Value| Requests { method: text_of(&rule["method"]).into(), path: text_of(&rule["path"]).into() };
    for network in policy["network_policies"].as_object().into_iter().flat_map(|policies| policies.values()) {
        let program =
            Some(text_of(&network["binaries"][0]["path"]).to_owned()).filter(|program| program != ANY_PROGRAM);
        for endpoint in items(&network["endpoints"]) {
            let port = endpoint["port"].as_u64().and_then(|port| port.try_into().ok());
            let allowed = items(&endpoint["rules"]).map(|rule| requests(&rule["allow"])).collect();
            let refused = items(&endpoint["deny_rules"]).map(requests).collect();
            let is_enforced = endpoint["protocol"] == "rest" && endpoint["enforcement"] == "enforce";
            let passage = if is_enforced { Passage { allowed, refused }.tidied() } else { Passage::default() };
            design
                .doors
                .insert(Door { host: text_of(&endpoint["host"]).into(), port, program: program.clone() }, passage);
        }
    }
    Ok(design)
}
