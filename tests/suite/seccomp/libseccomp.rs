//! Compiles an OCI profile with libseccomp, as a runtime does.
//!
//! The library is called through `tests/consumers/libseccomp.c`, so that the test suite links without it.

use std::collections::{BTreeSet, HashMap};
use std::process::Command;
use std::sync::LazyLock;

use polc_core::linux::Arch;
use polc_syntax::text::Word;
use serde_json::Value;

use super::interpreter::Program;
use crate::support::{Scratch, compiled, run, run_with_input};

/// The values of libseccomp's `SCMP_FLTATR_CTL_OPTIMIZE`.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    List = 1,
    BinaryTree = 2,
}

fn driver(arch: Arch) -> Command {
    let mut command = Command::new(compiled("tests/consumers/libseccomp.c", "cc", &["-Wall", "-Wextra", "-lseccomp"]));
    command.arg(arch.word());
    command
}

/// libseccomp's own number for a syscall, if it knows the name on this architecture.
pub fn number(name: &str, arch: Arch) -> Option<u32> {
    static TABLES: LazyLock<Vec<(Arch, HashMap<String, u32>)>> = LazyLock::new(|| {
        let row = |line: &str| line.split_once(' ').map(|(name, number)| (name.to_owned(), number.parse().unwrap()));
        let table = |arch| run(&mut driver(arch)).success().stdout.lines().filter_map(row).collect();
        Arch::ALL.iter().map(|&arch| (arch, table(arch))).collect()
    });
    TABLES.iter().find(|(of, _)| *of == arch)?.1.get(name).copied()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn action(name: &Value, errno: &Value) -> String {
    let name = name.as_str().unwrap();
    format!("{name} {}", if name == "SCMP_ACT_ERRNO" { errno.as_u64().unwrap() } else { 0 })
}

/// The filter as the kernel takes it.
///
/// Fails where runtimes differ: on a rule with the default action, and on one that compares an argument twice.
/// Beyond the OCI format, `names` may hold the numbers of native syscalls, and `badArchAction` sets the action for
/// other architectures.
pub fn export(profile: &Value, arch: Arch, layout: Layout) -> Vec<u8> {
    let default = action(&profile["defaultAction"], &profile["defaultErrnoRet"]);
    let bad_arch = profile["badArchAction"].as_str().unwrap_or("SCMP_ACT_KILL");
    let mut input = format!("{} {default} {bad_arch} 0\n", layout as u32);
    for rule in list(&profile["syscalls"]) {
        let arguments = list(&rule["args"]);
        let indexes: BTreeSet<_> = arguments.iter().map(|argument| argument["index"].as_u64()).collect();
        assert_eq!(indexes.len(), arguments.len(), "{rule}");
        let comparison = |argument: &Value| {
            let [index, value] = ["index", "value"].map(|key| argument[key].as_u64().unwrap());
            let (operator, second) = (argument["op"].as_str().unwrap(), argument["valueTwo"].as_u64().unwrap_or(0));
            format!(" {index} {operator} {value} {second}")
        };
        let comparisons: String = arguments.iter().map(comparison).collect();
        for syscall in list(&rule["names"]) {
            let syscall = match syscall.as_str() {
                Some(name) if number(name, arch).is_none() => continue,
                Some(name) => name.to_owned(),
                None => syscall.to_string(),
            };
            let action = action(&rule["action"], &rule["errnoRet"]);
            input += &format!("{syscall} {action} {}{comparisons}\n", arguments.len());
        }
    }
    let scratch = Scratch::new();
    run_with_input(driver(arch).arg(scratch.path("filter")), &input).success();
    std::fs::read(scratch.path("filter")).unwrap()
}

pub fn compile(profile: &Value, arch: Arch, layout: Layout) -> Program {
    Program::new(&export(profile, arch, layout))
}
