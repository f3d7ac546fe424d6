//! The files of a runsc bundle, and the translation between its `config.json` and runc's.

use std::collections::BTreeMap;

use polc_core::linux::ENOSYS;
use polc_core::pattern::path;
use serde_json::{Value, json};

use crate::json::{text_of, texts};
use crate::path_map::nearest;
use crate::shell;

pub const DIRECTORY: &str = "gvisor/";

pub const CONFIG: &str = "gvisor/config.json";

pub const SCRIPT: &str = "gvisor/run.sh";

const PROFILE: &str = "/linux/seccomp";

/// runsc refuses the recursive mount options, and needs none: its own kernel applies a mount's options to all that is
/// beneath the mount.
const RECURSIVE: [&str; 4] = ["rro", "rnoexec", "rnosuid", "rnodev"];

pub const ASSUMPTIONS: [&str; 4] = [
    "runsc is started by run.sh, as root",
    "gVisor's own /sys, /dev/fuse and /dev/net, which every sandbox has, tell and give nothing of the host",
    "the sandbox does not run as root, which could make files in its private /dev",
    LOOSE_DENIALS,
];

pub const LOOSE_DENIALS: &str =
    "a denied syscall fails with EPERM or ENOSYS whatever errno the policy names, and `kill` ends only the thread";

/// The text of `run.sh`. The script stops if a mount point in a writable bind is missing, since runsc would make it on
/// the host.
pub fn script(config: &Value) -> String {
    let mut script = shell::header("CONTAINER-ID") + shell::HERE + "\n";
    let mounts = || config["mounts"].as_array().into_iter().flatten();
    let is_host = |mount: &Value| mount["source"] == mount["destination"];
    let is_writable_bind = |mount: &Value| is_host(mount) && !texts(&mount["options"]).any(|option| option == "ro");
    let is_writable_at: BTreeMap<String, bool> =
        mounts().map(|mount| (text_of(&mount["destination"]).to_owned(), is_writable_bind(mount))).collect();
    for point in mounts().filter(|mount| !is_host(mount)).map(|mount| text_of(&mount["destination"])) {
        if path::parent(point).and_then(|parent| nearest(&is_writable_at, parent)) == Some(&true) {
            script += &format!("ls -d {} >/dev/null\n", shell::word(point));
        }
    }
    let flags = "--oci-seccomp --network=none";
    script + &format!("exec runsc {flags} ${{RUNSC_ROOT+--root \"$RUNSC_ROOT\"}} run --bundle \"$here\" -- \"$1\"\n")
}

fn each<'v>(config: &'v mut Value, pointer: &str) -> impl Iterator<Item = &'v mut serde_json::Map<String, Value>> {
    config.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

/// In gVisor no device on a read-only mount can be written, not even /dev/null.
fn is_dev(mount: &serde_json::Map<String, Value>) -> bool {
    mount.get("destination").is_some_and(|path| path == "/dev")
}

/// runsc mounts a writable and executable /tmp of its own, unless something is mounted there.
pub fn has_tmp(config: &Value) -> bool {
    let mounts = config["mounts"].as_array().into_iter().flatten();
    mounts.filter_map(|mount| mount["destination"].as_str()).any(|name| path::is_within(name, "/tmp"))
}

fn closed_tmp() -> Value {
    json!({"destination": "/tmp", "type": "tmpfs", "source": "tmpfs", "options": ["ro", "noexec", "nosuid"]})
}

pub(super) fn for_runsc(mut config: Value) -> Value {
    // Of two mounts on one path runsc may show either, so only the last is kept.
    if let Some(mounts) = config["mounts"].as_array_mut() {
        mounts.reverse();
        mounts.dedup_by(|earlier, later| earlier["destination"] == later["destination"]);
        mounts.reverse();
    }
    let mask = (!has_tmp(&config)).then(closed_tmp);
    if let Some(mounts) = config["mounts"].as_array_mut() {
        mounts.extend(mask);
    }
    for mount in each(&mut config, "/mounts") {
        let has_devices = is_dev(mount);
        let options = mount.get_mut("options").and_then(Value::as_array_mut);
        let is_dropped = |option: &Value| RECURSIVE.iter().any(|it| option == it) || has_devices && option == "ro";
        if let Some(options) = options {
            options.retain(|option| !is_dropped(option));
        }
    }
    if let Some(profile) = config.pointer_mut(PROFILE) {
        profile_for_runsc(profile);
    }
    config
}

/// runsc answers every errno with EPERM, on which glibc does not fall back from `clone3`. A call that is left to a
/// tracer fails with ENOSYS if there is none.
pub fn profile_for_runsc(profile: &mut Value) {
    for rule in each(profile, "/syscalls") {
        if rule.get("action").is_some_and(|action| action == "SCMP_ACT_KILL_PROCESS") {
            rule.insert("action".to_owned(), "SCMP_ACT_KILL".into());
        } else if rule.get("errnoRet").is_some_and(|errno| *errno == ENOSYS) {
            rule.remove("errnoRet");
            rule.insert("action".to_owned(), "SCMP_ACT_TRACE".into());
        }
    }
}

/// Translates a `config.json` for runsc into the one that means the same under runc.
pub fn from_runsc(mut config: Value) -> Value {
    config
        .get_mut("mounts")
        .and_then(Value::as_array_mut)
        .and_then(|mounts| mounts.pop_if(|last| *last == closed_tmp()));
    for mount in each(&mut config, "/mounts").filter(|mount| is_dev(mount)) {
        if let Some(options) = mount.get_mut("options").and_then(Value::as_array_mut) {
            options.insert(0, "ro".into());
        }
    }
    for mount in each(&mut config, "/mounts").filter(|mount| mount.get("type").is_some_and(|kind| kind == "bind")) {
        if let Some(options) = mount.get_mut("options").and_then(Value::as_array_mut) {
            let recursive = RECURSIVE.into_iter().filter(|it| options.iter().any(|option| option == &it[1..]));
            options.extend(recursive.map(Value::from).collect::<Vec<_>>());
        }
    }
    if let Some(profile) = config.pointer_mut(PROFILE) {
        profile_from_runsc(profile);
    }
    config
}

pub fn profile_from_runsc(profile: &mut Value) {
    for rule in each(profile, "/syscalls") {
        match rule.get("action").and_then(Value::as_str) {
            Some("SCMP_ACT_KILL") => _ = rule.insert("action".to_owned(), "SCMP_ACT_KILL_PROCESS".into()),
            Some("SCMP_ACT_TRACE") => {
                rule.extend([("action".to_owned(), "SCMP_ACT_ERRNO".into()), ("errnoRet".to_owned(), ENOSYS.into())])
            }
            _ => {}
        }
    }
}
