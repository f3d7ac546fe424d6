//! Seccomp profiles.

use super::{Policy, needs_review, verdict};

const FILE: &str = "profile.json";

fn profile(top: &str, entries: &str) -> String {
    let read = "{'names': ['read'], 'action': 'SCMP_ACT_ALLOW'}";
    format!("{{'defaultAction': 'SCMP_ACT_ERRNO', {top} 'syscalls': [{read}{entries}]}}").replace('\'', "\"")
}

fn allowing(name: &str, more: &str) -> String {
    format!(", {{'names': ['{name}'], 'action': 'SCMP_ACT_ALLOW'{more}}}")
}

#[test]
fn what_no_statement_holds_is_compared_as_written() {
    let plain = profile("", "");
    for changed in [
        profile("'unheardOf': true,", ""),
        profile("'architectures': ['SCMP_ARCH_X86_64', 'SCMP_ARCH_S390X'],", ""),
        profile("", &allowing("read", ", 'unheardOf': true")),
        profile("", &allowing("wirte", "")),
        profile("", &allowing("swapcontext", "")),
    ] {
        needs_review(FILE, &plain, &changed);
    }
    let mapped = |own: &str, other: &str| {
        let item = |main, subs| format!("{{'architecture': 'SCMP_ARCH_{main}', 'subArchitectures': [{subs}]}}");
        profile(&format!("'archMap': [{}, {}],", item("X86_64", own), item("S390X", other)), "")
    };
    needs_review(FILE, &mapped("", "'SCMP_ARCH_X86'"), &mapped("'SCMP_ARCH_X86'", ""));
    assert_eq!(
        verdict(FILE, &plain, &profile("'comment': 'a',", &allowing("read", ", '_comment': 'b'"))),
        "equivalent"
    );
}

#[test]
fn an_unmodelled_grant_reaches_only_its_own_syscalls() {
    for (top, entries, reached) in [
        ("", allowing("mount", ", 'includes': {'caps': ['CAP_SYS_ADMIN']}"), "mount"),
        ("", ", {'names': ['mknod'], 'action': 'SCMP_ACT_NOTIFY'}".to_owned(), "mknod"),
        ("", allowing("socket", ", 'args': [{'index': 0, 'value': 40, 'op': 'SCMP_CMP_NE'}]"), "socket if arg0 == 40"),
        ("'architectures': ['SCMP_ARCH_X86_64', 'SCMP_ARCH_X86'],", allowing("socketcall", ""), "socket"),
        ("'architectures': ['SCMP_ARCH_X86_64', 'SCMP_ARCH_X86'],", allowing("setuid32", ""), "setuid"),
    ] {
        Policy::named(FILE, profile(top, &entries))
            .proves(&format!("unproved never syscall {reached}\nproved never syscall ptrace"));
    }
}
