//! The filter's length and speed beside those of libseccomp's binary tree, for the same container profile.

use polc_lang::linux::{self, Arch};
use serde_json::{Value, json};

use super::Built;
use super::interpreter::{Program, audit_arch};
use super::runtime::{self, Layout, list};
use crate::support::shared;

const ARCH: Arch = Arch::X86_64;

/// What Docker gives a container unless told otherwise.
#[rustfmt::skip]
const DEFAULT_CAPABILITIES: &[&str] = &[
    "CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
    "CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
];

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    list(value).iter().map(|text| text.as_str().unwrap())
}

fn applies_by_default(rule: &Value) -> bool {
    let is_held = |capability| DEFAULT_CAPABILITIES.contains(&capability);
    let names_amd64 = |side: &str| texts(&rule[side]["arches"]).any(|arch| arch == "amd64");
    let is_included = names_amd64("includes") || list(&rule["includes"]["arches"]).is_empty();
    let is_excluded = names_amd64("excludes") || texts(&rule["excludes"]["caps"]).any(is_held);
    is_included && texts(&rule["includes"]["caps"]).all(is_held) && !is_excluded
}

fn statement(rule: &Value) -> String {
    let names: Vec<&str> = texts(&rule["names"]).filter(|name| linux::syscall(name).is_some()).collect();
    let test = |argument: &Value| {
        let (index, value) = (&argument["index"], &argument["value"]);
        match argument["op"].as_str().unwrap() {
            "SCMP_CMP_EQ" => format!("arg{index} == {value}"),
            "SCMP_CMP_LT" => format!("arg{index} < {value}"),
            "SCMP_CMP_GT" => format!("arg{index} > {value}"),
            "SCMP_CMP_MASKED_EQ" => format!("arg{index} & {value} == {}", argument["valueTwo"].as_u64().unwrap_or(0)),
            other => panic!("{other}"),
        }
    };
    let tests: Vec<String> = list(&rule["args"]).iter().map(test).collect();
    let guard = if tests.is_empty() { String::new() } else { format!(" if {}", tests.join(", ")) };
    match (rule["action"].as_str().unwrap(), rule["errnoRet"].as_u64()) {
        ("SCMP_ACT_ALLOW", None) => format!("allow syscall {}{guard}\n", names.join(", ")),
        ("SCMP_ACT_ERRNO", Some(errno)) => {
            format!("deny syscall {}{guard} with errno {}\n", names.join(", "), linux::errno_name(errno as u16))
        }
        other => panic!("{other:?}"),
    }
}

fn compare(title: &str, profile: &Value) {
    let ours = Built::new(&list(&profile["syscalls"]).iter().map(statement).collect::<String>(), ARCH).program();
    let theirs = runtime::compile(profile, ARCH, Layout::BinaryTree);
    let numbers: Vec<u32> =
        linux::syscalls().iter().filter_map(|syscall| runtime::number(syscall.name, ARCH)).collect();

    let arguments = list(&profile["syscalls"]).iter().flat_map(|rule| list(&rule["args"]));
    let constants = arguments.map(|argument| argument["value"].as_u64().unwrap() as u32);
    for value in constants.flat_map(|value| [value.wrapping_sub(1), value, value.wrapping_add(1)]) {
        for number in &numbers {
            let action = |program: &Program| program.run(audit_arch(ARCH), *number, [value.into(); 6]).action;
            assert_eq!(action(&ours), action(&theirs), "syscall {number} with {value}");
        }
    }

    let [ours, theirs] = [("polc", ours), ("libseccomp", theirs)].map(|(compiler, program)| {
        let executed = || numbers.iter().map(|number| program.run(audit_arch(ARCH), *number, [0; 6]).executed);
        let (length, mean) = (program.length(), executed().sum::<usize>() as f64 / numbers.len() as f64);
        let (most, syscalls) = (executed().max().unwrap(), numbers.len());
        println!(
            "{title}, {compiler}: length {length}, executed {mean:.1} on average and {most} at most of {syscalls}"
        );
        (length as f64, mean)
    });
    assert!(ours.0 <= 0.25 * theirs.0 && ours.1 <= 0.7 * theirs.1, "{ours:?} against {theirs:?}");
}

#[test]
fn dockers_default_profile_is_a_quarter_of_libseccomps() {
    let Some(path) = shared("corpus/seccomp/moby__profiles--seccomp_default.json") else { return };
    let mut profile: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    profile["syscalls"].as_array_mut().unwrap().retain(applies_by_default);
    compare("Docker", &profile);
}

#[test]
fn a_container_profile_is_a_quarter_of_libseccomps() {
    let members = linux::SyscallGroup::Default.members();
    let names = members.numbers().map(|index| linux::syscalls()[index as usize].name).filter(|name| *name != "clone");
    let allow_if = |name: &str, op: &str, value: u64| json!({"names": [name], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "op": op, "value": value}]});
    let syscalls = json!([
        {"names": names.collect::<Vec<_>>(), "action": "SCMP_ACT_ALLOW"},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38},
        allow_if("clone", "SCMP_CMP_MASKED_EQ", 0x1002_0000),
        allow_if("socket", "SCMP_CMP_LT", 3),
        allow_if("socket", "SCMP_CMP_EQ", 10),
        allow_if("socket", "SCMP_CMP_EQ", 16),
        allow_if("personality", "SCMP_CMP_EQ", 0),
        allow_if("personality", "SCMP_CMP_EQ", 0xffff_ffff),
    ]);
    compare("container", &json!({"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 1, "syscalls": syscalls}));
}
