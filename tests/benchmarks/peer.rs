//! Runs the programs that polc is compared with.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

pub fn output(command: &mut Command, input: &str) -> Value {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("`.ci/bench` installs the peers");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{command:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The seconds that Cedar or regorus takes. It must give these answers.
pub fn library(job: &Value, answers: &[bool]) -> f64 {
    let result = output(&mut Command::new("peers"), &job.to_string());
    let given = result["answers"].as_array().unwrap();
    let wrong: Vec<usize> = (0..answers.len()).filter(|index| given[*index] != answers[*index]).collect();
    assert!(wrong.is_empty(), "{} answers otherwise than polc at {wrong:?}", job["peer"]);
    result["seconds"].as_f64().unwrap()
}
