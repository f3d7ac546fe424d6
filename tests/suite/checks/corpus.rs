//! Policies that others shipped, and small ones with the same mistakes.

use super::{findings, line, text};
use crate::support::{Scratch, shared};

#[test]
#[ignore = "needs POLC_SHARED"]
fn the_march_policy_has_its_three_kinds_of_mistake() {
    let file = shared("corpus/openshell/nemoclaw-march/openclaw-sandbox.yaml");
    let found = findings(&Scratch::new(), file.to_str().unwrap());
    for (words, lines) in
        [("stays writable", &[28][..]), ("without a `protocol`", &[59, 63]), ("no binaries", &[163, 175])]
    {
        let such = found.iter().filter(|finding| text(finding, "message").contains(words));
        let entries = such.flat_map(|finding| {
            let like = finding["related"].as_array().unwrap().iter().filter(|it| it["message"] == "the same here");
            std::iter::once(finding).chain(like)
        });
        assert_eq!(entries.map(line).collect::<Vec<_>>(), lines, "{words}");
    }
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn no_check_stops_a_shipped_policy() {
    for folder in ["corpus/openshell", "corpus/history"] {
        let folder = shared(folder);
        let found = findings(&Scratch::new(), folder.to_str().unwrap());
        let mut errors = found.iter().filter(|finding| finding["severity"] == "error");
        assert!(found.iter().any(|finding| finding["code"] == "ineffective"));
        // Some have a key or a value that their format lacks.
        assert_eq!(errors.find(|finding| finding["code"] != "unknown-name"), None);
    }
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn within_agrees_with_openshells_own_verdicts() {
    let boundaries = shared("corpus/boundaries");
    let scratch = Scratch::with_policy("import \"./candidate.yaml\"\nassert within \"./boundary.yaml\"");
    for row in std::fs::read_to_string(boundaries.join("EXPECTED.tsv")).unwrap().lines().skip(1) {
        let (pair, verdict) = row.split_once('\t').unwrap();
        for side in ["candidate.yaml", "boundary.yaml"] {
            scratch.write(side, std::fs::read(boundaries.join(pair).join(side)).unwrap());
        }
        let found = findings(&scratch, "policy.pol");
        let errors: Vec<_> = found.iter().filter(|finding| finding["severity"] == "error").collect();
        assert!(errors.iter().all(|finding| finding["code"] == "assertion-failed"), "pair {pair}: {found:#?}");
        assert_eq!(!errors.is_empty(), verdict == "exceeds", "pair {pair}: {found:#?}");
    }
}

#[test]
fn entries_that_do_not_do_what_they_say_are_found() {
    let network = |endpoint: &str, binaries: &str| {
        format!("network_policies:\n  a:\n    name: a\n    endpoints: [{{{endpoint}}}]\n    binaries: [{binaries}]")
    };
    let (git, rules) =
        ("{path: /usr/bin/git}", "host: a.example, port: 443, rules: [{allow: {method: GET, path: /a}}]");
    let enforced = network(&format!("{rules}, protocol: rest, enforcement: enforce"), git);
    let files =
        |path: &str| format!("filesystem_policy: {{include_workdir: false, read_write: [/w], read_only: [{path}]}}");
    let scratch = Scratch::new();
    let codes = |policy: &str| -> Vec<String> {
        scratch.write("p.yaml", format!("version: 1\n{policy}\n"));
        findings(&scratch, "p.yaml").iter().map(|finding| text(finding, "code").to_owned()).collect()
    };
    for (policy, code) in [
        (network(rules, git), "ineffective"),
        (network(&format!("{rules}, protocol: rest"), git), "ineffective"),
        (network("host: a.example, port: 443", ""), "ineffective"),
        (network("host: a.example, port: 443, allowed_ips: [127.0.0.1/32]", git), "ineffective"),
        (files("/w/SOUL.md"), "ineffective"),
    ] {
        assert_eq!(codes(&policy), [code], "{policy}");
    }
    for control in [enforced, files("/r/SOUL.md")] {
        assert_eq!(codes(&control), [""; 0], "{control}");
    }
}
