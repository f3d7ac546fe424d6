use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{Built, list};
use crate::support::seeded;

const FILE: &str = "config.json";
const POLICY: &str = r#"allow read "/srv"
allow read, write "/work", "/tmp"
deny write "/work/.git/hooks"
deny read, write "/work/.env"
allow syscall read, execve
allow capability CHOWN
allow env "PATH"
sandbox { user 1000:1000  memory 1GiB  cpus 2  processes 64  files 256  scratch "/tmp" 1MiB }
"#;

fn built() -> Built {
    Built::new(POLICY, "--target oci")
}

fn index_of(config: &mut Value, destination: &str) -> usize {
    list(&mut config["mounts"]).iter().position(|mount| mount["destination"] == destination).unwrap()
}

fn mount<'c>(config: &'c mut Value, destination: &str) -> &'c mut Value {
    let at = index_of(config, destination);
    &mut config["mounts"][at]
}

fn take(config: &mut Value, destination: &str) -> Value {
    let at = index_of(config, destination);
    list(&mut config["mounts"]).remove(at)
}

#[test]
fn equivalent_bundles_hold() {
    let built = built();
    let reorder = |config: &mut Value| {
        let first = take(config, "/tmp");
        list(&mut config["mounts"]).insert(0, first);
        list(&mut config["mounts"]).iter_mut().for_each(|mount| list(&mut mount["options"]).reverse());
        list(&mut config["linux"]["namespaces"]).reverse();
        config["linux"]["resources"]["cpu"] = json!({"quota": 100_000, "period": 50_000});
    };
    built.with_json(FILE, reorder).holds();
}

#[test]
fn a_mount_that_allows_more_or_less_is_shown() {
    let built = built();
    let option = |path: &'static str, option: &'static str| {
        move |it: &mut Value| list(&mut mount(it, path)["options"]).push(json!(option))
    };
    built.with_json(FILE, option("/srv", "rrw")).shows("widens", "write \"/srv\"");
    built.with_json(FILE, option("/work", "exec")).shows("widens", "exec \"/work\"");
    built.with_json(FILE, option("/work", "ro")).shows("narrows", "write \"/work\"");
    built.with_json(FILE, option("/srv", "rshared")).says("unproved", "rshared");
    built.with_json(FILE, option("/tmp", "size=2097152")).says("widens", "more than its size");
    built.with_json(FILE, |it| mount(it, "/srv")["source"] = json!("/etc")).shows("widens", "read \"/etc\"");
    built.with_json(FILE, |it| drop(take(it, "/work/.env"))).says("unproved", "makes it on the host");
    let unmask = |it: &mut Value| list(&mut it["mounts"]).retain(|mount| mount["source"] != "empty");
    built.with_json(FILE, unmask).shows("widens", "read \"/work/.env\"");
    built.with_json(FILE, |it| drop(take(it, "/work/.git"))).shows("widens", "write \"/work/.git/hooks\"");
    built.with_json(FILE, |it| drop(take(it, "/srv"))).shows("narrows", "read \"/srv\"");
    let over_the_masks = |it: &mut Value| {
        let work = take(it, "/work");
        list(&mut it["mounts"]).push(work);
    };
    built.with_json(FILE, over_the_masks).shows("widens", "read \"/work/.env\"");
}

#[test]
fn the_process_gets_nothing_further() {
    let built = built();
    let with = |pointer: &str, value: Value| built.with_json(FILE, |it| *it.pointer_mut(pointer).unwrap() = value);
    with("/process/capabilities/bounding", json!(["CAP_CHOWN", "CAP_NET_RAW"])).shows("widens", "capability NET_RAW");
    with("/process/capabilities/ambient", json!([])).shows("narrows", "capability CHOWN");
    with("/process/env", json!(["LD_PRELOAD=/work/x"])).shows("widens", "env \"LD_PRELOAD\"");
    with("/linux/seccomp/syscalls/1/names", json!(["execve", "read", "ptrace"])).shows("widens", "syscall ptrace");
    for (pointer, value, text) in [
        ("/process/user/uid", json!(0), "1000:1000"),
        ("/process/noNewPrivileges", json!(false), "privileges"),
        ("/process/rlimits/0/hard", json!(257), "files"),
        ("/linux/resources/memory/swap", json!(-1), "memory"),
        ("/linux/resources/cpu/period", json!(99_999), "cpus"),
        ("/linux/resources/pids/limit", json!(0), "processes"),
        ("/linux/resources/devices/0/allow", json!(true), "devices"),
        ("/linux/namespaces", json!([{"type": "mount"}]), "network namespace"),
        ("/linux/maskedPaths", json!([]), "/proc/kcore"),
        ("/root/path", json!("/"), "root"),
    ] {
        with(pointer, value).says("widens", text);
    }
    built.with_json(FILE, |it| it["hooks"] = json!({})).says("unproved", "hooks");
    built.with_json(FILE, |it| it["linux"]["devices"] = json!([])).says("unproved", "devices");
    built.with_json(FILE, |it| it["linux"]["namespaces"][0]["path"] = json!("/proc/1/ns/mnt")).says("unproved", "path");
}

#[test]
fn the_files_of_the_bundle_count() {
    let built = built();
    built.with_bytes("empty", "a secret").says("unproved", "not an empty file");
    symlink("/work", built.scratch.path("polc-out/rootfs/srv")).unwrap();
    built.write("rootfs/etc/ld.so.preload", "/work/x");
    built.verify().says("widens", "rootfs/etc/ld.so.preload");
    built.verify().says("widens", "diverts a mount");
}

#[test]
fn no_random_mount_or_flag_can_be_dropped() {
    let built = built();
    let mutate = |(at, option): (usize, usize)| {
        let report = built.with_json(FILE, |it| {
            let mounts = list(&mut it["mounts"]);
            let at = at % mounts.len();
            let options = list(&mut mounts[at]["options"]);
            // An empty mount has nothing to execute, and the owner of a private one is no right.
            let is_flag = |it: &Value| !it.as_str().unwrap().contains('=') && !it.as_str().unwrap().ends_with("noexec");
            if options.get(option).is_some_and(is_flag) {
                options.remove(option)
            } else {
                mounts.remove(at)
            };
        });
        assert!(!report.has_no_finding());
        Ok(())
    };
    seeded(40).run(&(0..100_usize, 0..10_usize), mutate).unwrap();
}

#[test]
fn rules_on_what_the_container_gets_afresh_raise_no_false_alarm() {
    Built::new("allow read \"/w\"\ndeny write \"/dev/absent\"\n", "--target landlock,oci,nftables --abi 2");
    Built::new("allow read \"/proc/b/c\"\nallow write \"/proc/[ab]\"\n", "--target oci --root .");
}
