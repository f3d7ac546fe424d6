//! YAML and JSON policies, through `polc check` and `polc explain`.

mod claude_code;
#[cfg(target_os = "linux")]
mod claude_code_itself;
mod codex_config;
mod codex_rules;
mod corpus;
mod editors;
mod files;
mod layers;
mod native;
mod network;
mod oracle;
mod sandbox;
#[cfg(target_os = "linux")]
pub mod seccomp;
mod settings_review;
mod soundness;
mod srt;
mod traces;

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

    #[track_caller]
    fn diagnostics(&self) -> Vec<Value> {
        diagnostics(&self.scratch, self.name)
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

/// An OpenShell preset whose one policy lets any program use these endpoints, which stand one a line from line 6 on.
fn preset(endpoints: &[&str]) -> Policy {
    let lines: String = endpoints.iter().map(|endpoint| format!("      - {{ {endpoint} }}\n")).collect();
    Policy::new(&format!(
        "preset: {{ name: p }}\nnetwork_policies:\n  p:\n    binaries: [{{ path: \"/**\" }}]\n    endpoints:\n{lines}"
    ))
}
