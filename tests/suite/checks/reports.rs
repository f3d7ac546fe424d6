//! `--format sarif` and `--format github`.

use serde_json::{Value, json};

use crate::support::{Scratch, shared_if_set};

const NAME: &str = "a b,c:d%0A#é\n::error::x.pol";

/// An error with a related location on several lines, and a warning.
fn hostile() -> Scratch {
    let text = r"x\n::error::forged\r%0A ##[error] [a](https://a.example) {0} \u001b[31m \u202e";
    let scratch = Scratch::new();
    scratch.write(NAME, format!("allow read \"/é\", \"~/.ssh\"\nassert never read\n  \"/é\" because \"{text}\"\n"));
    scratch
}

fn sarif(scratch: &Scratch, paths: &[&str], code: i32) -> Value {
    let log = scratch.polc(&[&["check", "--format", "sarif"], paths].concat()).expect_code(code).json();
    if let Some(schema) = shared_if_set("schemas/sarif/sarif-schema-2.1.0.json") {
        let schema = serde_json::from_slice(&std::fs::read(schema).unwrap()).unwrap();
        jsonschema::options().should_validate_formats(true).build(&schema).unwrap().validate(&log).unwrap();
    }
    log["runs"][0].clone()
}

#[test]
fn sarif_names_each_rule_and_place_and_keeps_text_as_text() {
    let run = sarif(&hostile(), &[NAME], 1);
    let results = run["results"].as_array().unwrap();
    let summary = |result: &Value| {
        let rule = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
        let region = &result["locations"][0]["physicalLocation"]["region"];
        json!([
            result["ruleId"],
            rule["id"],
            result["level"],
            region["startLine"],
            region["startColumn"],
            region["endLine"]
        ])
    };
    assert_eq!(
        results.iter().map(summary).collect::<Value>(),
        json!([
            ["readable-secret", "readable-secret", "warning", 1, 18, 1],
            ["assertion-failed", "assertion-failed", "error", 2, 1, 3]
        ])
    );
    let uri = results[1]["relatedLocations"][0]["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap();
    assert!(!uri.contains([' ', ':', '#', '\n']));
    assert_eq!(percent_encoding::percent_decode_str(uri).decode_utf8().unwrap(), NAME);
    let message = results[1]["message"]["text"].as_str().unwrap();
    assert!(
        message.contains(r"\[a\](https://a.example) {{0}}") && !message.contains(['\u{1b}', '\u{202e}', '\r']),
        "{message}"
    );
}

#[test]
fn sarif_is_whole_with_no_finding_and_with_a_file_that_cannot_be_read() {
    let scratch = Scratch::with_policy("allow read \"/a\"");
    scratch.write("broken.pol", "allow");
    let run = sarif(&scratch, &[], 0);
    assert_eq!(json!([run["results"], run["invocations"][0]["executionSuccessful"]]), json!([[], true]));
    let run = sarif(&scratch, &["absent.pol", &scratch.path("broken.pol")], 2);
    assert_eq!(
        json!([run["results"][0]["ruleId"], run["invocations"][0]["executionSuccessful"]]),
        json!(["syntax", false])
    );
}

#[test]
fn sarif_fingerprints_survive_moved_lines_and_tell_findings_apart() {
    let fingerprints = |policy: &str| -> Vec<String> {
        let run = sarif(&Scratch::with_policy(policy), &[], 0);
        let of = |result: &Value| result["partialFingerprints"]["polcFinding/v1"].as_str().unwrap().to_owned();
        run["results"].as_array().unwrap().iter().map(of).collect()
    };
    let first = fingerprints("allow call a\nallow call a\nallow call a\n");
    assert!(first.len() == 2 && first[0] != first[1], "{first:?}");
    assert_eq!(fingerprints("# Moved.\r\n\r\nallow call z allow  call a  allow call a\r\n  allow call a"), first);
    assert!(!first.contains(&fingerprints("allow call b\nallow call b\n")[0]));
}

#[test]
fn each_annotation_is_one_line_that_no_text_can_end() {
    let outcome = hostile().polc(&["check", ".", "--format", "github"]).expect_code(1);
    assert!(!outcome.stdout.contains(['\r', '\u{1b}', '\u{202e}']) && !outcome.stdout.contains("##["), "{outcome:?}");
    let lines: Vec<_> =
        outcome.stdout.lines().map(|line| line.strip_prefix("::").unwrap().split_once("::").unwrap()).collect();
    let file = r"file=a b%2Cc%3Ad%250A#é\n%3A%3Aerror%3A%3Ax.pol";
    assert_eq!(
        lines.iter().map(|(command, _)| *command).collect::<Vec<_>>(),
        [
            format!("warning {file},line=1,endLine=1,col=18,endColumn=26,title=readable-secret"),
            format!("error {file},line=2,endLine=3,title=assertion-failed")
        ]
    );
    assert!(lines[1].1.contains("%250A") && lines[1].1.contains("%0Arequest: read \"/é\""), "{lines:?}");

    let outcome = hostile().polc(&["check", "absent\n::error::x.pol", "--format", "github"]).expect_code(2);
    assert!(outcome.stderr.lines().all(|line| !line.trim_start().starts_with("::")), "{outcome:?}");
}
