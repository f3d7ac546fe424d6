//! Outside `fresh_build.rs`, the verifier names only the file formats and the plain data of `polc-targets`.

// The test reads the crate's source.
#![allow(clippy::disallowed_methods)]

use std::fs;
use std::path::{Path, PathBuf};

/// The modules and items that hold no lowering. Any constant may be named too, but for an export's `EXPORT`.
const SHARED: &[&str] = &[
    // Plain data.
    "account::Account",
    "coverage",
    "files::Rights",
    "job",
    "subject",
    "tree",
    // The list of targets, with the verbs and the files of each.
    "catalogue::Role",
    "catalogue::adds_credentials",
    "catalogue::entries",
    "catalogue::governs",
    "catalogue::of",
    "catalogue::with_companions",
    // File formats and their parsers.
    "export::Attachment",
    "export::Export",
    "export::config::PathAccess",
    "export::config::SandboxConfig",
    "gvisor::from_runsc",
    "gvisor::has_tmp",
    "gvisor::profile_from_runsc",
    "landlock::Config",
    "landlock::FsRight",
    "landlock::NetRight",
    "landlock::Scoped",
    "monitor::Bundle",
    "monitor::BundleError",
    "oci::config",
    "oci::kernel::mounts",
    "seccomp::profile::Architecture",
    "seccomp::profile::Comparison",
    "seccomp::profile::Operator",
    "seccomp::profile::Profile",
    "seccomp::profile::ProfileAction",
    "seccomp::profile::Rule",
    // The texts of assumptions and baselines.
    "files::assumptions",
    "landlock::baseline",
    "oci::baseline",
    "seccomp::baseline",
    // The errors of a fresh build.
    "catalogue::EmitError",
];

/// Each path of a `use` tree.
fn expand(tree: &str) -> Vec<String> {
    let Some((prefix, rest)) = tree.split_once('{') else { return vec![tree.trim_end_matches("::self").to_owned()] };
    let mut depth = 0;
    let branches = rest[..rest.len() - 1].split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    branches.filter(|branch| !branch.is_empty()).flat_map(|branch| expand(&format!("{prefix}{branch}"))).collect()
}

/// What the source names of `polc-targets` that is not shared.
fn lowerings_in(source: &str) -> Vec<String> {
    let mut code = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    let mut imports = Vec::new();
    while let Some((before, rest)) = code.split_once("use polc_targets::") {
        let (tree, after) = rest.split_once(';').unwrap();
        imports.extend(expand(&tree.replace(" as ", "@").split_whitespace().collect::<String>()));
        code = format!("{before}{after}");
    }
    let words: Vec<&str> = code.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).collect();
    let mut named: Vec<String> = words
        .iter()
        .filter_map(|it| it.strip_prefix("polc_targets"))
        .map(|it| it.trim_start_matches(':').to_owned())
        .collect();
    for import in &imports {
        let (path, name) = import.split_once('@').unwrap_or((import, import.rsplit("::").next().unwrap()));
        // A module counts for the items that are named through it.
        let members = words.iter().filter_map(|word| word.strip_prefix(name)?.strip_prefix("::"));
        let members: Vec<String> = members.map(|member| format!("{path}::{member}")).collect();
        named.extend(if members.is_empty() { vec![path.to_owned()] } else { members });
    }
    let is_constant =
        |it: &str| it.len() > 1 && it != "EXPORT" && it.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let is_shared = |path: &str| SHARED.iter().any(|shared| format!("{path}::").starts_with(&format!("{shared}::")));
    named.retain(|path| !is_shared(path) && !path.split("::").any(is_constant));

    // An `Export` and a `Role` also hold the functions that lower.
    let code = code.replace("Role::Layer(..)", "").replace("Role::Sandbox(_)", "");
    let calls = [".emit", ".lower", ".write", "Export::", "Export {", "Role::Layer", "Role::Sandbox"];
    named.extend(calls.into_iter().filter(|call| code.contains(call)).map(str::to_owned));
    named
}

fn source_files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { source_files(&path) } else { vec![path] }).collect()
}

#[test]
fn only_the_comparison_with_a_fresh_build_names_a_lowering() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in source_files(&sources) {
        let lowerings = lowerings_in(&fs::read_to_string(&file).unwrap());
        assert_eq!(!lowerings.is_empty(), file == sources.join("fresh_build.rs"), "{}: {lowerings:?}", file.display());
    }
}

#[test]
fn a_lowering_is_found_however_it_is_named() {
    for source in [
        "use polc_targets::approximation::UnderApproximation;",
        "use polc_targets::{job::Job, files::{Layout as Paths, Rights}};",
        "use polc_targets::oci::{self, config::Config}; fn f() { oci::emit(job) }",
        "use polc_targets::oci::*;",
        "use polc_targets as targets;",
        "fn f() { polc_targets::landlock::bypass(job, verb) }",
        "fn f(export: &Export) { (export.lower)(job, out) }",
    ] {
        assert!(!lowerings_in(source).is_empty(), "{source}");
    }
}
