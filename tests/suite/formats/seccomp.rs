//! Docker's and OCI's seccomp profiles. The oracle is libseccomp, given the entries that Docker and runc would give it.

use std::collections::BTreeSet;

use polc_core::linux::{self, Arch};
use polc_syntax::text::Word;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Policy, diagnostics};
use crate::seccomp::interpreter::{ENOSYS, Program, audit_arch};
use crate::seccomp::libseccomp::{self, Layout, list};
use crate::support::{Scratch, seeded, shared};

#[rustfmt::skip]
const DOCKERS_CAPABILITIES: &[&str] = &[
    "CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
    "CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
];

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    list(value).iter().map(|text| text.as_str().unwrap())
}

/// Docker drops the entries for other hosts. runc drops those with the default action, and splits some.
pub fn as_libseccomp_gets_it(profile: &Value, arch: Arch) -> Value {
    let is_held = |capability| DOCKERS_CAPABILITIES.contains(&capability);
    let machine = if arch == Arch::X86_64 { "amd64" } else { "arm64" };
    let errno = |action: &Value, errno: &Value| {
        if action == "SCMP_ACT_ERRNO" { json!(errno.as_u64().unwrap_or(1)) } else { json!(null) }
    };
    let default_errno = errno(&profile["defaultAction"], &profile["defaultErrnoRet"]);
    let mut rules = Vec::new();
    for rule in list(&profile["syscalls"]) {
        let names_it = |side: &str| texts(&rule[side]["arches"]).any(|name| name == machine);
        let is_included = (names_it("includes") || list(&rule["includes"]["arches"]).is_empty())
            && texts(&rule["includes"]["caps"]).all(is_held);
        let is_excluded = names_it("excludes") || texts(&rule["excludes"]["caps"]).any(is_held);
        let errno = errno(&rule["action"], &rule["errnoRet"]);
        if is_included && !is_excluded && (&rule["action"], &errno) != (&profile["defaultAction"], &default_errno) {
            let all = list(&rule["args"]);
            let is_repeated = all.iter().map(|test| test["index"].as_u64()).collect::<BTreeSet<_>>().len() < all.len();
            let parts = if is_repeated { all.chunks(1).collect() } else { vec![all] };
            rules.extend(parts.iter().map(
                |args| json!({"names": rule["names"], "action": rule["action"], "errnoRet": errno, "args": args}),
            ));
        }
    }
    json!({"defaultAction": profile["defaultAction"], "defaultErrnoRet": default_errno, "syscalls": rules})
}

#[track_caller]
pub fn compiled(profile: &str, arch: Arch) -> Program {
    let scratch = Policy::named("profile.json", profile).scratch;
    scratch.polc(&["build", "profile.json", "--target", "seccomp", "--arch", arch.word()]).success();
    Program::new(&std::fs::read(scratch.path("polc-out/seccomp.bpf")).unwrap())
}

/// On every number, and on every combination of the values around the constants that a syscall is compared with.
#[track_caller]
fn agrees(profile: &Value, arch: Arch) {
    let (ours, loaded) = (compiled(&profile.to_string(), arch), as_libseccomp_gets_it(profile, arch));
    let theirs = libseccomp::compile(&loaded, arch, Layout::BinaryTree);
    for number in 0..1024 {
        let Some(syscall) = linux::syscalls().iter().find(|syscall| syscall.number(arch) == Some(number)) else {
            assert_eq!(ours.run(audit_arch(arch), number, [0; 6]).action, ENOSYS);
            continue;
        };
        let mut own: Vec<Value> = list(&loaded["syscalls"]).to_vec();
        own.retain(|rule| texts(&rule["names"]).any(|name| name == syscall.name));
        // A syscall that this libseccomp does not know is compiled under the name of one that it knows.
        let stand_in = libseccomp::number(syscall.name, arch).is_none().then(|| {
            own.iter_mut().for_each(|rule| rule["names"] = json!(["getpid"]));
            let mut renamed = loaded.clone();
            renamed["syscalls"] = json!(own);
            libseccomp::compile(&renamed, arch, Layout::List)
        });
        let (judge, its_number) =
            stand_in.as_ref().map_or((&theirs, number), |judge| (judge, libseccomp::number("getpid", arch).unwrap()));
        let mut calls = vec![[0; 6]];
        for index in 0..6 {
            let tests = own.iter().flat_map(|rule| list(&rule["args"])).filter(|test| test["index"] == index);
            let constants = tests.flat_map(|test| [&test["value"], &test["valueTwo"]]).filter_map(Value::as_u64);
            let around = |value: u64| {
                [value.wrapping_sub(1), value, value.wrapping_add(1), !value, value & value.wrapping_neg()]
            };
            let values: BTreeSet<u64> =
                constants.flat_map(around).chain([0]).map(|value| value & syscall.argument_mask(index)).collect();
            let with = |call: [u64; 6], value| std::array::from_fn(|at| if at == index { value } else { call[at] });
            calls = calls.into_iter().flat_map(|call| values.iter().map(move |value| with(call, *value))).collect();
        }
        for call in calls {
            let [ours, theirs] = [(&ours, number), (judge, its_number)]
                .map(|(program, number)| program.run(audit_arch(arch), number, call).action);
            assert_eq!(ours, theirs, "{}{call:x?} on {arch}: {own:?}", syscall.name);
        }
    }
}

#[test]
#[ignore = "needs libseccomp and POLC_SHARED"]
fn dockers_and_podmans_profiles_agree_with_libseccomp() {
    let directory = shared("corpus/seccomp");
    let paths: Vec<_> = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(paths.len() >= 2);
    for path in paths {
        let found = diagnostics(&Scratch::new(), path.to_str().unwrap());
        assert!(found.iter().all(|diagnostic| diagnostic["severity"] == "warning"), "{found:#?}");
        agrees(&serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap(), Arch::X86_64);
    }
}

/// Each syscall's conditional entries share one action, since libseccomp gives no order to those that do not.
#[test]
#[ignore = "needs libseccomp"]
fn random_profiles_agree_with_libseccomp() {
    let action = || {
        let actions = [("ALLOW", 1), ("ALLOW", 1), ("ERRNO", 1), ("ERRNO", 38), ("KILL_PROCESS", 1)];
        prop::sample::select(actions.map(|(name, errno)| (format!("SCMP_ACT_{name}"), errno)).to_vec())
    };
    let test = (0..2, prop::sample::select(vec!["EQ", "NE", "LT", "LE", "GT", "GE", "MASKED_EQ"]), prop::sample::select(vec![0, 3, 6, 0xffff_ffff, 0x1_0000_0003_u64]), 0..8)
        .prop_map(|(index, op, value, two)| json!({"index": index, "op": format!("SCMP_CMP_{op}"), "value": value, "valueTwo": two}));
    let is_merged_rightly = |tests: &Vec<Value>| {
        let is_wide = |test: &Value| test["value"].as_u64() > Some(u32::MAX.into());
        tests.len() == 1 || tests[0]["index"] != tests[1]["index"] || !tests.iter().any(is_wide)
    };
    let conditional = (action(), prop::collection::vec(test, 1..3).prop_filter("reported instead", is_merged_rightly));
    let entries = (conditional, prop::collection::vec((action(), 0..3_usize), 0..2));
    let profiles = (action(), prop::collection::vec(entries, 8), prop::sample::select(Arch::ALL));
    let names = ["socket", "mmap", "clone3", "kill", "ioctl", "munmap", "prctl", "read"];
    seeded(16)
        .run(&profiles, |((default, errno), entries, arch)| {
            let mut rules = Vec::new();
            for (name, (((action, errno), args), plain)) in names.iter().zip(entries) {
                let mut own = vec![json!({"names": [name], "action": action, "errnoRet": errno, "args": args})];
                for ((action, errno), at) in plain {
                    own.insert(at.min(own.len()), json!({"names": [name], "action": action, "errnoRet": errno}));
                }
                rules.extend(own);
            }
            agrees(&json!({"defaultAction": default, "defaultErrnoRet": errno, "syscalls": rules}), arch);
            Ok(())
        })
        .unwrap();
}

#[test]
#[ignore = "needs libseccomp"]
fn a_profile_that_polc_wrote_reads_back_as_the_same_filter() {
    let scratch = Scratch::with_policy(
        "import \"std/base\"\nimport \"std/protect/syscalls\"\ndeny syscall kill if arg0 == 1 with kill",
    );
    for &arch in Arch::ALL {
        scratch.polc(&["build", "policy.pol", "--target", "seccomp", "--arch", arch.word()]).success();
        let found = diagnostics(&scratch, "polc-out/seccomp.json");
        assert!(
            found.iter().all(|it| !["unmodelled", "ineffective"].contains(&it["code"].as_str().unwrap())),
            "{found:#?}"
        );
        agrees(&scratch.json("polc-out/seccomp.json"), arch);
    }
}

/// The entries stand one a line from line 2 on.
fn profile(default: &str, entries: &[&str]) -> Policy {
    let entries: Vec<String> = entries.iter().map(|entry| format!("{{{}}}", entry.replace('\'', "\""))).collect();
    Policy::named(
        "profile.json",
        format!("{{\"defaultAction\": \"SCMP_ACT_{default}\", \"syscalls\": [\n{}\n]}}", entries.join(",\n")),
    )
}

#[test]
fn entries_that_runc_or_libseccomp_ignores_are_reported() {
    profile("ERRNO", &[
        "'names': ['socket', 'read', 'wirte', 'socketcall'], 'action': 'SCMP_ACT_ALLOW'",
        "'names': ['socket'], 'action': 'SCMP_ACT_ERRNO', 'args': [{'index': 0, 'value': 40, 'op': 'SCMP_CMP_EQ'}]",
        "'name': 'read', 'Action': 'SCMP_ACT_KILL'",
        "'names': ['kill'], 'action': 'SCMP_ACT_ALLOW', 'arg': []",
        "'names': ['mmap'], 'action': 'SCMP_ACT_ALLOW', 'args': [{'index': 2, 'value': 1, 'valueTwo': 4, 'op': 'SCMP_CMP_MASKED_EQ'}]",
    ])
    .reports(&["2 ineffective \"wirte\"", "3 ineffective `socket` has no effect", "4 ineffective `read` has no effect", "5 ineffective key `arg`", "6 ineffective outside the mask"])
    .decides("allow syscall socket(40)\nallow syscall read\ndeny syscall write\nallow syscall mmap(0, 0, 2)\ndeny syscall mmap(0, 0, 1)");
}

#[test]
fn of_two_entries_that_overlap_the_stricter_is_taken_and_that_is_said() {
    profile(
        "ERRNO",
        &[
            "'names': ['socket'], 'action': 'SCMP_ACT_ALLOW', 'args': [{'index': 0, 'value': 2, 'op': 'SCMP_CMP_EQ'}]",
            "'names': ['socket'], 'action': 'SCMP_ACT_KILL', 'args': [{'index': 0, 'value': 9, 'op': 'SCMP_CMP_LT'}]",
            "'names': ['socket'], 'action': 'SCMP_ACT_ALLOW', 'args': [{'index': 0, 'value': 10, 'op': 'SCMP_CMP_EQ'}]",
        ],
    )
    .reports(&["2 unmodelled which libseccomp prefers"])
    .decides("deny syscall socket(2)\nallow syscall socket(10)");
}

#[test]
fn entries_that_libseccomp_merges_wrongly_are_reported() {
    let entry = |op, value: u64| {
        format!(
            "'names': ['mmap'], 'action': 'SCMP_ACT_ALLOW', 'args': [{{'index': 0, 'value': {value}, 'op': 'SCMP_CMP_{op}'}}]"
        )
    };
    let policy = profile("ERRNO", &[&entry("GT", 1 << 32 | 3), &entry("LT", 3)]);
    policy.reports(&["2 unmodelled can merge wrongly"]).decides("deny syscall mmap(3)\nallow syscall mmap(2)");
}

#[test]
fn what_depends_on_the_host_is_kept_whatever_the_order() {
    let mut entries = [
        "'names': ['chroot'], 'action': 'SCMP_ACT_ALLOW', 'includes': {'caps': ['CAP_SYS_CHROOT'], 'minKernel': '4.8'}",
        "'names': ['mount'], 'action': 'SCMP_ACT_ALLOW', 'includes': {'caps': ['CAP_SYS_ADMIN']}",
        "'names': ['read'], 'action': 'SCMP_ACT_ALLOW', 'includes': {'minKernel': '99.0'}",
        "'names': ['write'], 'action': 'SCMP_ACT_ALLOW', 'excludes': {'arches': ['s390x']}",
    ];
    let recorded = |entries: &[&str]| {
        let policy = profile("ERRNO", entries);
        policy.decides("allow syscall chroot\ndeny syscall mount\ndeny syscall read\nallow syscall write");
        policy.diagnostics().into_iter().find(|it| it["code"] == "unmodelled").unwrap()["message"].clone()
    };
    let first = recorded(&entries);
    entries.reverse();
    assert_eq!(first, recorded(&entries));
}

#[test]
fn a_comparison_that_high_bits_get_past_is_reported() {
    let socket = |action, op| {
        format!(
            "'names': ['socket'], 'action': 'SCMP_ACT_{action}', 'args': [{{'index': 0, 'value': 40, 'op': 'SCMP_CMP_{op}'}}]"
        )
    };
    profile("ERRNO", &[&socket("ALLOW", "GT")]).reports(&["2 unmodelled let `socket` pass `arg0 > 40`"]);
    profile("ERRNO", &[&socket("ALLOW", "LT")]).reports(&[]);
    assert!(
        profile("ALLOW", &[&socket("ERRNO", "EQ")])
            .diagnostics()
            .iter()
            .any(|it| it["message"].as_str().unwrap().contains("escape `arg0 == 40`"))
    );
}

#[test]
fn a_key_is_folded_as_go_folds_it() {
    let profile =
        r#"{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{"nameſ": ["mount"], "action": "SCMP_ACT_ALLOW"}]}"#;
    Policy::named("profile.json", profile).decides("allow syscall mount\ndeny syscall read");
}

#[test]
fn what_a_runtime_refuses_is_an_error() {
    profile(
        "ERRNO",
        &[
            "'names': ['read'], 'action': 'SCMP_ACT_ALOW'",
            "'names': ['read'], 'action': 'SCMP_ACT_ALLOW', 'args': [{'index': 6, 'value': 1, 'op': 'SCMP_CMP_EQ'}]",
            "'names': ['read'], 'action': 'SCMP_ACT_ALLOW', 'args': [{'index': 0, 'value': '1', 'op': 'SCMP_CMP_EQ'}]",
            "'names': ['read']",
        ],
    )
    .reports(&[
        "2 unknown-name SCMP_ACT_ALOW",
        "3 invalid-value 0 to 5",
        "4 invalid-value without quotes",
        "5 invalid-value `action`",
    ]);
}

#[test]
fn a_profile_can_be_imported_and_is_found_in_a_directory() {
    let scratch = profile("ERRNO", &["'names': ['read'], 'action': 'SCMP_ACT_ALLOW', 'arg': []"]).scratch;
    scratch.polc(&["check", "."]).success().says("key `arg`");
    scratch.write("policy.pol", "import \"./profile.json\"\nallow syscall write");
    let requests = ["syscall read", "syscall write", "syscall open"].map(String::from);
    assert_eq!(scratch.decisions(&["policy.pol"], &requests), ["allow", "allow", "deny"]);
}
