//! The filter's length and speed beside those of libseccomp's binary tree, for the same container profile.

use polc_core::linux::{self, Arch};
use serde_json::{Value, json};

use super::interpreter::audit_arch;
use super::libseccomp::{self, Layout};
use crate::formats::seccomp::{as_libseccomp_gets_it, compiled};
use crate::support::shared;

const ARCH: Arch = Arch::X86_64;

fn compare(title: &str, profile: &Value) {
    let ours = compiled(&profile.to_string(), ARCH);
    let theirs = libseccomp::compile(&as_libseccomp_gets_it(profile, ARCH), ARCH, Layout::BinaryTree);
    let numbers: Vec<u32> =
        linux::syscalls().iter().filter_map(|syscall| libseccomp::number(syscall.name, ARCH)).collect();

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
#[ignore = "needs libseccomp and POLC_SHARED"]
fn dockers_default_profile_is_a_quarter_of_libseccomps() {
    let path = shared("corpus/seccomp/moby__profiles--seccomp_default.json");
    compare("Docker", &serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap());
}

#[test]
#[ignore = "needs libseccomp"]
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
