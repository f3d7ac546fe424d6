//! Findings as a SARIF 2.1.0 log.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use polc_report::checks::PAGES;
use polc_report::located::{LocatedDiagnostic, Location};
use polc_syntax::diagnostic::Code;
use polc_syntax::text;
use serde_json::{Value, json};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// Each finding has one of `fingerprints`. `failures` are the messages for the paths that could not be checked at all.
pub fn log(findings: &[LocatedDiagnostic], fingerprints: &[String], failures: &[String]) -> String {
    let codes: Vec<Code> = findings.iter().map(|finding| finding.code).collect::<BTreeSet<_>>().into_iter().collect();
    let result = |(finding, fingerprint): (&LocatedDiagnostic, &String)| {
        let related = finding.related.iter().enumerate();
        json!({
            "ruleId": finding.code,
            "ruleIndex": codes.partition_point(|code| *code < finding.code),
            "level": finding.severity,
            "message": message(&finding.in_full()),
            "locations": [{"physicalLocation": location(&finding.location)}],
            "partialFingerprints": {"polcFinding/v1": fingerprint},
            "relatedLocations": related
                .map(|(id, other)| json!({"id": id, "physicalLocation": location(&other.location), "message": message(&text::visible(&other.message))}))
                .collect::<Vec<_>>(),
        })
    };
    let notifications: Vec<Value> =
        failures.iter().map(|failure| json!({"level": "error", "message": message(&text::visible(failure))})).collect();
    let run = json!({
        "tool": {"driver": {"name": "polc", "version": env!("CARGO_PKG_VERSION"), "rules": codes.iter().map(rule).collect::<Vec<_>>()}},
        "invocations": [{"executionSuccessful": failures.is_empty(), "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": findings.iter().zip(fingerprints).map(result).collect::<Vec<_>>(),
    });
    text::json(&json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}), true)
}

/// GitHub's code scanning wants all three texts of each rule.
fn rule(code: &Code) -> Value {
    let unreadable = format!("polc reports `{code}` as it reads a policy");
    let check = PAGES.iter().find(|check| check.code == *code);
    let (finds, about) = check.map_or((&*unreadable, &*unreadable), |check| (check.finds, check.about));
    json!({
        "id": code,
        "defaultConfiguration": {"level": code.severity()},
        "shortDescription": message(finds),
        "fullDescription": message(finds),
        "help": {"text": message(about)["text"], "markdown": without_placeholders(about)},
    })
}

/// In a plain message brackets can make a link, and a backslash could undo their escape.
fn message(text: &str) -> Value {
    json!({"text": without_placeholders(&text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]"))})
}

fn without_placeholders(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

fn location(location: &Location) -> Value {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let scheme = if location.file.starts_with('/') { "file://" } else { "" };
    json!({
        "artifactLocation": {"uri": format!("{scheme}{}", utf8_percent_encode(&location.file, ESCAPED))},
        "region": {"startLine": location.line, "startColumn": location.column, "endLine": location.end_line, "endColumn": location.end_column},
    })
}
