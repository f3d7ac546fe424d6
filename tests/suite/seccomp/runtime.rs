//! Compiles an OCI profile with libseccomp, as a runtime does.

use std::collections::BTreeSet;
use std::io::{Read, Seek};

use libseccomp::{ScmpAction, ScmpArch, ScmpArgCompare, ScmpCompareOp, ScmpFilterContext, ScmpSyscall};
use polc_core::linux::Arch;
use serde_json::Value;

use super::interpreter::Program;

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    List = 1,
    BinaryTree = 2,
}

fn scmp_arch(arch: Arch) -> ScmpArch {
    if arch == Arch::X86_64 { ScmpArch::X8664 } else { ScmpArch::Aarch64 }
}

/// libseccomp's own number for a syscall, if it knows the name on this architecture.
pub fn number(name: &str, arch: Arch) -> Option<u32> {
    ScmpSyscall::from_name_by_arch(name, scmp_arch(arch)).ok()?.as_raw_syscall().try_into().ok()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn action(name: &Value, errno: &Value) -> ScmpAction {
    ScmpAction::from_str(name.as_str().unwrap(), errno.as_i64().map(|errno| errno as i32)).unwrap()
}

fn comparison(argument: &Value) -> ScmpArgCompare {
    let (index, value) = (argument["index"].as_u64().unwrap() as u32, argument["value"].as_u64().unwrap());
    match argument["op"].as_str().unwrap().parse().unwrap() {
        ScmpCompareOp::MaskedEqual(_) => {
            ScmpArgCompare::new(index, ScmpCompareOp::MaskedEqual(value), argument["valueTwo"].as_u64().unwrap_or(0))
        }
        operator => ScmpArgCompare::new(index, operator, value),
    }
}

/// Fails where runtimes differ: on a rule with the default action, and on one that compares an argument twice.
pub fn compile(profile: &Value, arch: Arch, layout: Layout) -> Program {
    let mut filter = ScmpFilterContext::new(action(&profile["defaultAction"], &profile["defaultErrnoRet"])).unwrap();
    if scmp_arch(arch) != ScmpArch::native() {
        filter.add_arch(scmp_arch(arch)).unwrap().remove_arch(ScmpArch::Native).unwrap();
    }
    filter.set_ctl_optimize(layout as u32).unwrap();
    for rule in list(&profile["syscalls"]) {
        let indexes: BTreeSet<_> = list(&rule["args"]).iter().map(|argument| argument["index"].as_u64()).collect();
        let comparisons: Vec<_> = list(&rule["args"]).iter().map(comparison).collect();
        assert_eq!(indexes.len(), comparisons.len(), "{rule}");
        let names = list(&rule["names"]).iter().map(|name| name.as_str().unwrap());
        for name in names.filter(|name| number(name, arch).is_some()) {
            let (action, syscall) = (action(&rule["action"], &rule["errnoRet"]), ScmpSyscall::from_name(name).unwrap());
            filter
                .add_rule_conditional(action, syscall, &comparisons)
                .unwrap_or_else(|error| panic!("{error}: {rule}"));
        }
    }
    let (mut file, mut bytes) = (tempfile::tempfile().unwrap(), Vec::new());
    filter.export_bpf(&file).unwrap();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    Program::new(&bytes)
}

#[test]
fn a_denial_of_clone3_that_would_stop_every_thread_is_warned_of() {
    for (denial, is_warned) in
        [("", false), ("with errno ENOSYS", false), ("with errno EPERM", true), ("with kill", true)]
    {
        let scratch =
            crate::support::Scratch::with_policy(&format!("import \"std/base\"\ndeny syscall clone3 {denial}"));
        scratch.polc(&["build", "--target", "seccomp"]).success();
        assert_eq!(scratch.read("polc-out/coverage.json").contains("can start no thread"), is_warned, "{denial}");
    }
}
