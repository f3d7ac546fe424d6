//! Tests `polc verify` by editing what a build wrote.

mod coverage;
mod export;
mod landlock;
mod monitor;
mod nftables;
mod oci;
mod seccomp;

use std::fs;

use serde_json::Value;

use crate::support::{Output, Scratch};

/// A build that has passed verification. Each edit of it is undone once the edit has been verified.
struct Built {
    scratch: Scratch,
    flags: Vec<String>,
}

/// The JSON that `polc verify` printed.
struct VerifyReport(Value);

impl Built {
    #[track_caller]
    fn new(policy: &str, flags: &str) -> Self {
        Self::in_directory(Scratch::with_policy(policy), flags)
    }

    #[track_caller]
    fn in_directory(scratch: Scratch, flags: &str) -> Self {
        let flags: Vec<&str> = flags.split(' ').collect();
        scratch.polc(&[&["build", "policy.pol"], &flags[..]].concat()).success();
        let built = Self { scratch, flags: flags.into_iter().map(str::to_owned).collect() };
        built.verify().holds();
        built
    }

    fn run(&self, flags: &[&str]) -> Output {
        self.scratch.polc(&[&["verify", "policy.pol", "polc-out"], flags].concat())
    }

    /// With the flags of the build.
    #[track_caller]
    fn verify(&self) -> VerifyReport {
        let outcome = self
            .run(&["--format", "json"].into_iter().chain(self.flags.iter().map(String::as_str)).collect::<Vec<_>>());
        let report = outcome.json();
        outcome.expect_code(i32::from(report["verdict"] != "holds"));
        VerifyReport(report)
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.scratch.path(&format!("polc-out/{name}"))).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.scratch.write(&format!("polc-out/{name}"), bytes);
    }

    #[track_caller]
    fn with_bytes(&self, name: &str, bytes: impl AsRef<[u8]>) -> VerifyReport {
        let original = self.bytes(name);
        self.write(name, bytes);
        let report = self.verify();
        self.write(name, original);
        report
    }

    #[track_caller]
    fn with_json(&self, name: &str, edit: impl FnOnce(&mut Value)) -> VerifyReport {
        let mut value = self.json(name);
        edit(&mut value);
        assert_ne!(value, self.json(name), "the edit changes nothing");
        self.with_bytes(name, value.to_string())
    }

    #[track_caller]
    fn with_text(&self, name: &str, old: &str, new: &str) -> VerifyReport {
        let text = String::from_utf8(self.bytes(name)).unwrap();
        assert!(text.contains(old), "{old} is not in {text}");
        self.with_bytes(name, text.replacen(old, new, 1))
    }
}

impl VerifyReport {
    fn findings(&self) -> &[Value] {
        self.0["findings"].as_array().unwrap()
    }

    fn has_no_finding(&self) -> bool {
        self.0["verdict"] == "holds"
    }

    #[track_caller]
    fn holds(&self) {
        assert!(self.has_no_finding() && self.findings().is_empty(), "{:#}", self.0);
    }

    #[track_caller]
    fn shows(&self, kind: &str, request: &str) {
        let is_shown = self.findings().iter().any(|it| it["kind"] == kind && it["witness"] == request);
        assert!(is_shown, "expected that it {kind} by {request}: {:#}", self.0["findings"]);
    }

    #[track_caller]
    fn says(&self, kind: &str, text: &str) {
        let is_said =
            self.findings().iter().any(|it| it["kind"] == kind && it["message"].as_str().unwrap().contains(text));
        assert!(is_said, "expected {kind} with {text:?}: {:#}", self.0["findings"]);
    }
}

fn list(value: &mut Value) -> &mut Vec<Value> {
    value.as_array_mut().unwrap()
}
