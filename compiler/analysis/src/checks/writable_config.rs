//! `writable-config`: writable configuration that runs outside the sandbox, or a writable policy.

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::diagnostic::Code;

use super::checker::Checker;
use super::facts::WritableConfig;

pub fn run(checker: &Checker) {
    let mut configuration = checker.protected_paths(Verb::Write, |rule| !rule.selector.verbs.contains(&Verb::Read));
    configuration.extend(checker.literal_path("~/.ssh"));
    checker.report_paths(Code::WritableConfig, Verb::Write, &configuration, WritableConfig::WellKnown);

    let anchors = &checker.policy.anchors;
    let is_in_workspace_or_home = |name: &str| {
        !name.starts_with('/') || [&anchors.workspace, &anchors.home].iter().any(|anchor| path::is_within(name, anchor))
    };
    let names = checker.sources.files.iter().filter(|file| !file.is_std && is_in_workspace_or_home(&file.name));
    let relative = |name: &str| if name.starts_with(['/', '.']) { name.to_owned() } else { format!("./{name}") };
    let files: Vec<_> = names
        .filter(|file| !file.name.starts_with("../"))
        .filter_map(|file| checker.literal_path(&relative(&file.name)))
        .collect();
    checker.report_paths(Code::WritableConfig, Verb::Write, &files, WritableConfig::Policy);
}
