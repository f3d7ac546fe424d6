use polc_core::linux;
use polc_core::pattern::{Language, path};
use polc_core::policy::{Effect, Setting, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Region};
use polc_solver::Formula;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{self, Word};

use super::Check;
use super::checker::{Checker, Item};

pub const CHECK: Check = Check {
    code: Code::DangerousPrivilege,
    finds: "a right that is close to owning the machine",
    about: "These are running as root, the syscalls that `std/protect/syscalls` always denies, capabilities such as `SYS_ADMIN` \
and `SYS_PTRACE`, a container engine's socket, and writing all of `/` or of the home. Each undoes most of the rest of a \
policy.

Grant less. If the job needs the right, waive the finding and say why.",
    examples: [
        r#"allow syscall @all"#,
        r#"import "std/protect/syscalls"
allow syscall @all"#,
    ],
    run,
};

#[rustfmt::skip]
const CAPABILITIES: &[&str] = &[
    "SYS_ADMIN", "SYS_MODULE", "SYS_PTRACE", "SYS_RAWIO", "SYS_BOOT", "NET_ADMIN", "NET_RAW", "DAC_READ_SEARCH",
    "DAC_OVERRIDE", "BPF", "PERFMON", "MAC_ADMIN", "MAC_OVERRIDE", "SETFCAP", "MKNOD", "SETUID",
];

fn run(checker: &Checker) {
    for entry in checker.policy.sandbox.iter().filter(|entry| checker.is_own(&entry.origin)) {
        if matches!(&entry.setting, Setting::User(user) if user.is_root()) {
            let finding = Diagnostic::new(Code::DangerousPrivilege, entry.origin.span, "the sandbox runs as root");
            checker.report(
                finding.help("name an account without privileges, as in `user 1000:1000`"),
                &[(Verb::Capability, checker.model.block(entry.block))],
            );
        }
    }

    let syscalls = checker
        .protections(Verb::Syscall)
        .flat_map(|rule| &rule.selector.patterns)
        .filter_map(|target| linux::syscall(&target.written));
    // `clone3` is denied for what a filter cannot see in it, which is for `narrow-deny` to say.
    let syscalls: Vec<_> =
        syscalls.filter(|syscall| syscall.name != "clone3").map(|syscall| (syscall.name, syscall.index)).collect();
    let capabilities: Vec<_> =
        CAPABILITIES.iter().filter_map(|name| Some((*name, linux::capability(name)? as u128))).collect();
    for grant in checker.grants() {
        match grant.rule.selector.verbs[0] {
            Verb::Syscall => report_members(
                checker,
                grant,
                Field::Syscall,
                &syscalls,
                "import \"std/protect/syscalls\", or grant `@default`",
            ),
            Verb::Capability => report_members(
                checker,
                grant,
                Field::Capability,
                &capabilities,
                "drop it, or do that work outside the sandbox",
            ),
            _ if grant.has(Verb::Write) => report_whole_tree(checker, grant),
            _ => {}
        }
    }

    checker.report_paths(
        Code::DangerousPrivilege,
        Verb::Socket,
        &checker.protected_paths(Verb::Socket, |_| true),
        |names| {
            (
                format!("this allows a container engine's socket, which gives root on its host: {names}"),
                "import \"std/protect/credentials\", or narrow the grant".to_owned(),
            )
        },
    );
}

fn report_members(checker: &Checker, grant: Item, field: Field, risky: &[(&str, u128)], help: &str) {
    let verb = grant.rule.selector.verbs[0];
    let these = |members: &[(&str, u128)]| {
        Formula::of(&Region::numbers(field, members.iter().map(|(_, number)| Ranges::one(*number)).collect()))
    };
    let requests = checker.allowed_by(grant, verb).and(&these(risky));
    checker.report_requests(Code::DangerousPrivilege, grant, (verb, &requests, Effect::Allow), |left| {
        let names = risky.iter().filter(|member| checker.is_possible(grant, &left.and(&these(&[**member]))));
        let names: Vec<String> = names.map(|(name, _)| format!("`{name}`")).collect();
        let message = format!(
            "this allows {}, which can undo the sandbox",
            text::some_of(names, if verb == Verb::Syscall { verb.word() } else { "right" }).unwrap_or_default()
        );
        grant.finding(Code::DangerousPrivilege, message).help(help)
    });
}

fn report_whole_tree(checker: &Checker, grant: Item) {
    let anchors = &checker.policy.anchors;
    // Where the workspace is the home, writing all of it is the job.
    let trees = [("/", "every file"), (&*anchors.home, "the whole home")]
        .into_iter()
        .filter(|(tree, _)| *tree == "/" || *tree != anchors.workspace);
    let mut covered =
        trees.filter(|(tree, _)| grant.target.paths().iter().any(|glob| glob.covers(&path::child(tree, "any-name"))));
    covered.any(|(tree, what)| {
        let anywhere = Region::texts(Field::Path, &Language::literal(&path::child(tree, "any-name")));
        let requests = checker.allowed_by(grant, Verb::Write).and(&Formula::of(&anywhere));
        checker.report_requests(Code::DangerousPrivilege, grant, (Verb::Write, &requests, Effect::Allow), |_| {
            let help = "no list of denials covers all that runs from there; grant the directories that are needed";
            grant.finding(Code::DangerousPrivilege, format!("this allows writing {what}")).help(help)
        })
    });
}
