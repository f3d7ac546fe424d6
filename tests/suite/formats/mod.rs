//! YAML and JSON policies, through `polc check` and `polc explain`.

mod claude_code;
#[cfg(target_os = "linux")]
mod claude_code_itself;
mod codex_config;
mod codex_rules;
mod corpus;
mod editors;
mod files;
mod gemini;
#[cfg(target_os = "linux")]
mod gemini_itself;
mod layers;
mod native;
mod network;
mod opencode;
#[cfg(target_os = "linux")]
mod opencode_itself;
mod oracle;
mod sandbox;
#[cfg(target_os = "linux")]
pub mod seccomp;
mod settings_review;
mod soundness;
mod srt;
mod traces;

use polc_core::pattern::path::Anchors;
use polc_formats::layers::File;
use polc_report::located::LocatedDiagnostic;
use polc_syntax::diagnostic::Code;
use polc_syntax::source::{FileId, SourceFile, Sources};
use serde_json::Value;

use crate::support::Scratch;

/// One file in a directory of its own.
struct Policy {
    scratch: Scratch,
    name: &'static str,
}

impl Policy {
    fn named(name: &'static str, content: impl AsRef<[u8]>) -> Self {
        let scratch = Scratch::new();
        scratch.write(name, content);
        Self { scratch, name }
    }

    fn new(yaml: &str) -> Self {
        Self::named("policy.yaml", yaml)
    }

    /// Each line is the expected decision, then a request.
    #[track_caller]
    fn decides(&self, table: &str) -> &Self {
        let expected: Vec<&str> = table.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let requests: Vec<String> = expected.iter().map(|line| line.split_once(' ').unwrap().1.to_owned()).collect();
        let decisions = self.scratch.decisions(&[self.name], &requests);
        let is_wrong = |(line, decision): &(&str, String)| !line.starts_with(decision);
        let wrong: Vec<_> = expected.into_iter().zip(decisions).filter(is_wrong).collect();
        assert!(wrong.is_empty(), "expected, and the answer: {wrong:#?}");
        self
    }

    /// What `check` reports of each entry, and what the reader cannot represent.
    #[track_caller]
    fn diagnostics(&self) -> Vec<Value> {
        let mut all = each_entry(diagnostics(&self.scratch, self.name));
        let place = |found: &Value| (found["line"].as_u64(), found["column"].as_u64());
        for unmodelled in unmodelled(&self.scratch.path(self.name)) {
            let is_before = |found: &Value| {
                place(found) < place(&unmodelled)
                    || place(found) == place(&unmodelled)
                        && (found["severity"] == "error" || found["code"] == "unmodelled")
            };
            all.insert(all.iter().rposition(is_before).map_or(0, |index| index + 1), unmodelled);
        }
        all
    }

    /// All the diagnostics in order, each given as `LINE code words`, or with `LINE:COLUMN`.
    #[track_caller]
    fn reports(&self, expected: &[&str]) -> &Self {
        let found = self.diagnostics();
        let fits = |(expected, found): (&&str, &Value)| {
            let (place, rest) = expected.split_once(' ').unwrap();
            let (code, words) = rest.split_once(' ').unwrap_or((rest, ""));
            [found["line"].to_string(), format!("{}:{}", found["line"], found["column"])].contains(&place.to_owned())
                && found["code"] == code
                && found["message"].as_str().unwrap().contains(words)
        };
        assert!(found.len() == expected.len() && expected.iter().zip(&found).all(fits), "{expected:#?} {found:#?}");
        self
    }

    /// The lines of the rules behind an answer.
    fn lines_behind(&self, request: &str) -> Vec<u64> {
        let answer = self.scratch.polc(&["explain", "--format", "json", self.name, request]).success().json();
        answer["rules"].as_array().unwrap().iter().map(|rule| rule["line"].as_u64().unwrap()).collect()
    }
}

/// What `check` reports. Its exit code must agree.
#[track_caller]
fn diagnostics(scratch: &Scratch, file: &str) -> Vec<Value> {
    let outcome = scratch.polc(&["check", "--format", "json", file]);
    let diagnostics = outcome.json()["diagnostics"].as_array().unwrap().clone();
    outcome.expect_code(diagnostics.iter().any(|diagnostic| diagnostic["severity"] == "error").into());
    diagnostics
}

/// The reader's warnings of what it cannot represent, which `build` shows and `check` does not.
fn unmodelled(path: &str) -> Vec<Value> {
    let Ok(text) = std::fs::read_to_string(path) else { return Vec::new() };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let sources = Sources { files: vec![SourceFile::new(path.to_owned(), text.clone())] };
    let file =
        File { format: polc_formats::detect(path, &text), path: path.to_owned(), text, anchors: Anchors::default() };
    let mut found = polc_formats::translate(&[&file], FileId::ROOT).remove(0).document.diagnostics;
    found.retain(|diagnostic| diagnostic.code == Code::Unmodelled);
    found.sort();
    found.dedup();
    LocatedDiagnostic::all(&found, &sources).iter().map(|it| serde_json::to_value(it).unwrap()).collect()
}

/// The findings, with a copy for each entry that is folded into one.
fn each_entry(findings: Vec<Value>) -> Vec<Value> {
    let mut all = Vec::new();
    for finding in &findings {
        all.push(finding.clone());
        for like in finding["related"].as_array().unwrap().iter().filter(|it| it["message"] == "the same here") {
            let mut copy = finding.clone();
            (copy["line"], copy["column"]) = (like["line"].clone(), like["column"].clone());
            all.push(copy);
        }
    }
    if all.len() > findings.len() {
        all.sort_by_key(|finding| (finding["line"].as_u64(), finding["column"].as_u64()));
    }
    all
}

/// An OpenShell preset whose one policy lets any program use these endpoints, which stand one a line from line 6 on.
fn preset(endpoints: &[&str]) -> Policy {
    let lines: String = endpoints.iter().map(|endpoint| format!("      - {{ {endpoint} }}\n")).collect();
    Policy::new(&format!(
        "preset: {{ name: p }}\nnetwork_policies:\n  p:\n    binaries: [{{ path: \"/**\" }}]\n    endpoints:\n{lines}"
    ))
}
