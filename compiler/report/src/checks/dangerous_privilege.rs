//! The page and the messages of `dangerous-privilege`.

use polc_analysis::checks::facts::DangerousPrivilege;
use polc_formats::Format;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text;

use super::context::Context;
use super::page::Page;
use super::phrase::some_paths;

pub(crate) const PAGE: Page = Page {
    code: Code::DangerousPrivilege,
    finds: "a right that is close to owning the machine",
    about: "These are running as root, `sudo` where [no sandbox confines it](unrestricted-shell.md), the syscalls that `std/protect/syscalls` always denies, capabilities such as `SYS_ADMIN` \
and `SYS_PTRACE`, a container engine's socket, and writing all of `/` or of the home. Each undoes most of the rest of a \
policy. In a seccomp profile, `chroot` and the syscalls for tracing are left out, since Docker allows them by default.

Grant less. If the job needs the right, waive the finding and say why.",
    examples: [
        r#"allow syscall @all"#,
        r#"import "std/protect/syscalls"
allow syscall @all"#,
    ],
};

pub fn describe(facts: &DangerousPrivilege, context: Context) -> Diagnostic {
    let undoing = |names: &[&str], noun| {
        let names = text::some_of(names.iter().map(|name| format!("`{name}`")), noun).unwrap_or_default();
        context.diagnostic(format!("this allows {names}, which can undo the sandbox"))
    };
    let writing = |what| {
        let example = if context.format() == Some(Format::ClaudeCode) { ", as in \"Edit(./**)\"" } else { "" };
        context.diagnostic(format!("this allows writing {what}")).help(format!(
            "no list of denials covers all that runs from there; grant the directories that are needed{example}"
        ))
    };
    match facts {
        DangerousPrivilege::Root => context
            .diagnostic("the sandbox runs as root")
            .help("name an account without privileges, as in `user 1000:1000`"),
        DangerousPrivilege::Elevator(granted) => context
            .diagnostic(format!("{} lets the agent act as root without a prompt", context.entry(&granted.pattern)))
            .help(context.ask_instead()),
        DangerousPrivilege::Syscalls(names) if context.format().is_some() => {
            undoing(names, "syscall").help("deny it as Docker's default profile does, unless the workload needs it")
        }
        DangerousPrivilege::Syscalls(names) => {
            undoing(names, "syscall").help("import \"std/protect/syscalls\", or grant `@default`")
        }
        DangerousPrivilege::Capabilities(names) => {
            undoing(names, "right").help("drop it, or do that work outside the sandbox")
        }
        DangerousPrivilege::EngineSockets(paths) => context
            .diagnostic(format!(
                "this allows a container engine's socket, which gives root on its host: {}",
                some_paths(paths)
            ))
            .help(context.protect_with("std/protect/credentials")),
        DangerousPrivilege::WritesEveryFile => writing("every file"),
        DangerousPrivilege::WritesWholeHome => writing("the whole home"),
    }
}
