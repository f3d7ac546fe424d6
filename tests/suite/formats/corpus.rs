//! Policies that OpenShell and NemoClaw really shipped.

use std::path::{Path, PathBuf};

use super::{diagnostics, unmodelled};
use crate::support::{Scratch, shared};

fn yaml_files(directory: &Path) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { yaml_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "yaml")).collect()
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn every_file_is_read_or_refused_for_a_fault_that_it_has() {
    let corpus = shared("corpus");
    let scratch = Scratch::new();
    for folder in ["openshell", "history", "boundaries"] {
        let files = yaml_files(&corpus.join(folder));
        assert!(!files.is_empty(), "{folder}");
        for file in files {
            let text = std::fs::read_to_string(&file).unwrap();
            let found = [diagnostics(&scratch, file.to_str().unwrap()), unmodelled(file.to_str().unwrap())].concat();
            let lines_with = |is_wanted: fn(&str) -> bool| -> Vec<u64> {
                let code = text.lines().map(|line| line.split('#').next().unwrap().trim());
                (1..).zip(code).filter(|(_, line)| is_wanted(line)).map(|(number, _)| number).collect()
            };
            let reported = |field: &str, value: &str| -> Vec<u64> {
                found
                    .iter()
                    .filter(|found| found[field] == value)
                    .map(|found| found["line"].as_u64().unwrap())
                    .collect()
            };
            let faults = lines_with(|line| line == "compatibility: strict" || line == "deny:");
            assert_eq!(reported("severity", "error"), faults, "{file:?}: {found:#?}");

            let marked = reported("code", "unmodelled");
            let beyond_the_model = lines_with(|line| {
                ["WEBSOCKET_TEXT", "credential_rewrite: true", "credential_binding:"]
                    .iter()
                    .any(|key| line.contains(key))
            });
            assert!(beyond_the_model.iter().all(|line| marked.contains(line)), "{file:?}: {found:#?}");
        }
    }
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn real_changes_have_the_effect_that_they_had_at_run_time() {
    let history = shared("corpus/history");
    for (pair, request, expected) in [
        (1, r#"connect "api.github.com:443" from "/usr/bin/git""#, ["deny", "allow"]),
        (2, r#"write "/sandbox/.openclaw/openclaw.json""#, ["allow", "allow"]),
        (3, r#"http GET "https://api.telegram.org/bot1/getMe" from "/usr/local/bin/node""#, ["deny", "allow"]),
        (7, r#"http GET "https://api.telegram.org/file/bot1/a" from "/usr/local/bin/node""#, ["deny", "allow"]),
        (10, r#"http POST "https://pypi-org.example/" from "/usr/bin/python3""#, ["allow", "deny"]),
        (10, r#"http GET "https://pypi-org.example/simple/" from "/usr/bin/python3""#, ["allow", "allow"]),
        (11, r#"http GET "https://api.telegram.org/bot1/getMe" from "/usr/local/bin/node""#, ["deny", "allow"]),
    ] {
        let decisions = ["old", "new"].map(|side| {
            let file = history.join(format!("{pair}/{side}.yaml"));
            Scratch::new().decisions(&[file.to_str().unwrap()], &[request.to_owned()]).remove(0)
        });
        assert_eq!(decisions, expected, "pair {pair}: {request}");
    }
}

/// The labels are OpenShell's own: a candidate exceeds its boundary if it allows a request that the boundary does not.
#[test]
#[ignore = "needs POLC_SHARED"]
fn query_rules_agree_with_openshells_own_verdicts() {
    let boundaries = shared("corpus/boundaries");
    let values =
        ["", "a", "a.b", "a/b", "git-upload-pack", "git-receive-pack", "GIT-UPLOAD-PACK", "a%20b%2Bc%25%26%3D"];
    let pairs = ["service", "Service", "x", ""].iter().flat_map(|key| values.map(|value| format!("{key}={value}")));
    let queries = pairs.flat_map(|pair| [format!("{pair}&version=2"), pair]);
    let request =
        |query| format!("http GET \"https://github.com/org/repo.git/info/refs?{query}\" from \"/usr/bin/git\"");
    let requests: Vec<String> = queries.map(request).collect();
    for row in std::fs::read_to_string(boundaries.join("EXPECTED.tsv")).unwrap().lines().skip(1) {
        let (pair, verdict) = row.split_once('\t').unwrap();
        let [candidate, boundary] = ["candidate", "boundary"].map(|side| {
            Scratch::new().decisions(&[boundaries.join(format!("{pair}/{side}.yaml")).to_str().unwrap()], &requests)
        });
        let exceeds =
            candidate.iter().zip(&boundary).any(|(candidate, boundary)| candidate == "allow" && boundary == "deny");
        assert_eq!(exceeds, verdict == "exceeds", "pair {pair}");
    }
}
