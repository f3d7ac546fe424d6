//! Makes the manual's pages on the checks from their own text, and runs their examples.

use std::collections::BTreeMap;
use std::path::Path;

use polc_core::document::Location;
use polc_report::checks::{self, PAGES, Page};
use polc_syntax::diagnostic::{Diagnostic, Severity};

use crate::disk::policies::Disk;
use crate::report::{Stream, human};

/// The file that an example stands for, and its language.
fn file_of(example: &str) -> (&'static str, &'static str) {
    match example {
        _ if example.starts_with("version:") => ("policy.yaml", "yaml"),
        _ if example.starts_with('{') => (".claude/settings.json", "json"),
        _ if example.starts_with('[') => (".codex/config.toml", "toml"),
        _ => ("policy.pol", "pol"),
    }
}

/// The findings on an example, and how a person sees them.
fn check(example: &str) -> (Vec<Diagnostic>, String) {
    let name = file_of(example).0.to_owned();
    let mut disk = Disk { root: Some(example.into()), root_format: None };
    let resolution = polc_core::resolve(&mut disk, &Location { identity: name.clone(), name }, &BTreeMap::new())
        .expect("it is in memory");
    let policy = resolution.policy.unwrap_or_else(|| panic!("{example}\n{:?}", resolution.diagnostics));
    let findings = checks::run(&policy, &resolution.sources, resolution.diagnostics, Severity::Warning);
    let shown = human::diagnostics(&findings, &resolution.sources, Stream::File);
    (findings, shown.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().to_owned())
}

fn page(Page { code, finds, about, examples: [bad, good], .. }: &Page) -> String {
    let language = file_of(bad).1;
    let severity = if code.severity() == Severity::Error { "An error" } else { "A warning" };
    format!(
        "<!-- Generated from compiler/report/src/checks/{}.rs -->\n# {code}\n\n{severity}: {finds}.\n\n{about}\n\n## Example\n\n\
         ```{language}\n{bad}\n```\n\n```text\n{}\n```\n\nThis passes:\n\n```{language}\n{good}\n```\n",
        code.to_string().replace('-', "_"),
        check(bad).1,
    )
}

fn contents() -> String {
    let row =
        |check: &Page| format!("| [`{0}`]({0}.md) | {1} | {2} |\n", check.code, check.code.severity(), check.finds);
    format!(
        "<!-- Generated from compiler/report/src/checks/ -->\n# Checks\n\n\
         `polc check` runs all of these in every scope. An error also stops `polc build`. A warning can be \
         [waived](../language.md#waivers). No check reports a line of `std`, or a default that another tool's format implies. \
         [How it decides](../analysis.md) has the method and its limits.\n\n| Check | Severity | Finds |\n|---|---|---|\n{}",
        PAGES.iter().map(row).collect::<String>()
    )
}

#[test]
fn each_bad_example_has_its_finding_and_each_good_one_has_none() {
    for Page { code, examples: [bad, good], .. } in PAGES {
        let (findings, shown) = check(bad);
        assert!(!findings.is_empty() && findings.iter().all(|finding| finding.code == *code), "{code}\n{shown}");
        assert!(findings.iter().all(|finding| finding.help.is_some()), "{shown}");
        assert_eq!(check(good).1, "", "{code}");
    }
}

#[test]
fn the_pages_are_current() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/checks");
    let pages = PAGES.iter().map(|check| (format!("{}.md", check.code), page(check)));
    for (name, text) in pages.chain([("README.md".to_owned(), contents())]) {
        if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
            std::fs::write(directory.join(&name), &text).expect("the manual is writable");
        }
        let stored = std::fs::read_to_string(directory.join(&name)).unwrap_or_default();
        assert!(stored == text, "docs/checks/{name} is stale; run the tests with INSTA_UPDATE=always");
    }
    assert_eq!(directory.read_dir().expect("it exists").count(), PAGES.len() + 1);
}
