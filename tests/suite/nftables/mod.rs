//! The nftables target, checked against `nft` and by packets between network namespaces.

mod coverage;
mod packets;
mod random;
mod resolver;
mod text;
pub mod topology;

use serde_json::Value;

use crate::support::{Output, Scratch};

const BUILD: [&str; 4] = ["build", "policy.pol", "--target", "nftables"];

fn try_build(policy: &str, flags: &[&str]) -> Output {
    Scratch::with_policy(policy).polc(&[&BUILD, flags].concat())
}

struct Built {
    scratch: Scratch,
    ruleset: String,
    coverage: Value,
}

impl Built {
    #[track_caller]
    fn new(policy: &str, flags: &[&str]) -> Self {
        let scratch = Scratch::with_policy(policy);
        scratch.polc(&[&BUILD, flags].concat()).success();
        let (ruleset, coverage) = (scratch.read("polc-out/ruleset.nft"), scratch.json("polc-out/coverage.json"));
        Self { scratch, ruleset, coverage }
    }

    /// What became of each of the policy's own lines for one verb.
    fn verdicts(&self, verb: &str) -> impl Iterator<Item = (u64, &Value)> {
        let entries = self.coverage["rules"].as_array().unwrap().iter();
        entries
            .filter(move |entry| entry["verb"] == verb && entry["file"] == "policy.pol" && entry["kind"] != "default")
            .map(|entry| (entry["line"].as_u64().unwrap(), &entry["targets"]["nftables"]))
    }

    fn statuses(&self, verb: &str) -> Vec<&str> {
        self.verdicts(verb).map(|(_, verdict)| verdict["status"].as_str().unwrap()).collect()
    }

    fn warnings(&self) -> &[Value] {
        self.coverage["targets"]["nftables"]["warnings"].as_array().unwrap()
    }
}
