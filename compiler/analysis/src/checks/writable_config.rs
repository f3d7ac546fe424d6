use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::diagnostic::Code;

use super::Check;
use super::checker::Checker;

pub const CHECK: Check = Check {
    code: Code::WritableConfig,
    finds: "writable configuration that runs outside the sandbox, or a writable policy",
    about: "A shell, git, an editor and the next agent all run what their configuration says, with the user's rights. The paths \
are those that `std/protect` keeps from being written. The policy's own files count too: a relative name on the command line \
is taken to start at the workspace, and an absolute one counts if it is in the workspace or the home.

Import `std/protect` and deny writing the policy, or narrow the grant.",
    examples: [
        r#"allow write ".""#,
        r#"import "std/protect"
allow write "."
deny write "./policy.pol""#,
    ],
    run,
};

fn run(checker: &Checker) {
    let mut configuration = checker.protected_paths(Verb::Write, |rule| !rule.selector.verbs.contains(&Verb::Read));
    configuration.extend(checker.literal_path("~/.ssh"));
    checker.report_paths(Code::WritableConfig, Verb::Write, &configuration, |names| {
        (
            format!("this allows writing configuration that runs outside the sandbox: {names}"),
            "import \"std/protect\", or narrow the grant".to_owned(),
        )
    });

    let anchors = &checker.policy.anchors;
    let is_placed = |name: &str| {
        !name.starts_with('/') || [&anchors.workspace, &anchors.home].iter().any(|anchor| path::is_within(name, anchor))
    };
    let names = checker.sources.files.iter().filter(|file| !file.is_std && is_placed(&file.name));
    let relative = |name: &str| if name.starts_with(['/', '.']) { name.to_owned() } else { format!("./{name}") };
    let files: Vec<_> = names
        .filter(|file| !file.name.starts_with("../"))
        .filter_map(|file| checker.literal_path(&relative(&file.name)))
        .collect();
    checker.report_paths(Code::WritableConfig, Verb::Write, &files, |names| {
        (
            format!("this allows rewriting the policy itself: {names}"),
            "add a `deny write` for it, or keep it outside the workspace".to_owned(),
        )
    });
}
