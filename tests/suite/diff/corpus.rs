//! Real changes to other people's policies.

use std::fs;

use super::{changes, diff_of, replay};
use crate::support::{Scratch, shared};

fn expected(folder: &str) -> Vec<(String, String)> {
    let folder = shared(folder);
    let table = fs::read_to_string(folder.join("EXPECTED.tsv")).unwrap();
    let row = |line: &str| {
        let mut columns = line.split('\t');
        (folder.join(columns.next().unwrap()).to_str().unwrap().to_owned(), columns.next().unwrap().to_owned())
    };
    table.lines().skip(1).map(row).collect()
}

fn copied(old: &str, new: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("old.yaml", fs::read(old).unwrap());
    scratch.write("new.yaml", fs::read(new).unwrap());
    scratch
}

const SIDES: [&str; 2] = ["old.yaml", "new.yaml"];

#[test]
#[ignore = "needs POLC_SHARED"]
fn history_is_as_labelled() {
    for (pair, verdict) in expected("corpus/history") {
        let scratch = copied(&format!("{pair}/old.yaml"), &format!("{pair}/new.yaml"));
        if verdict == "invalid" {
            scratch.polc(&["diff", SIDES[0], SIDES[1]]).expect_code(2).says("new.yaml:");
            continue;
        }
        let diff = diff_of(&scratch, &SIDES);
        assert_eq!(diff["verdict"], verdict, "{pair}\n{diff:#}");
        replay(&scratch, &diff, SIDES);
    }
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn the_first_line_names_the_services_that_were_reopened() {
    let pair = shared("corpus/history/11");
    let [old, new] = SIDES.map(|side| pair.join(side).to_str().unwrap().to_owned());
    let shown = Scratch::new().polc(&["diff", &old, &new]).expect_code(1).stdout;
    let first = shown.lines().next().unwrap();
    assert!(first.starts_with("mixed: ") && first.contains("telegram") && first.contains("discord"), "{shown}");
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn boundaries_are_as_their_own_tests_assert() {
    for (pair, result) in expected("corpus/boundaries") {
        let scratch = copied(&format!("{pair}/boundary.yaml"), &format!("{pair}/candidate.yaml"));
        let diff = diff_of(&scratch, &SIDES);
        let verdicts = if result == "within" { ["equivalent", "narrows"] } else { ["widens", "mixed"] };
        assert!(verdicts.iter().any(|verdict| diff["verdict"] == *verdict), "{pair}\n{diff:#}");
        replay(&scratch, &diff, SIDES);
    }
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn nothing_that_is_modelled_is_unproved() {
    let corpus = shared("corpus/openshell");
    let entries =
        |folder: &std::path::Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    let mut files: Vec<String> = entries(&corpus)
        .iter()
        .flat_map(|folder| entries(folder))
        .map(|file| file.to_str().unwrap().to_owned())
        .collect();
    files.sort();
    let scratch = Scratch::new();
    files.retain(|file| scratch.polc(&["explain", file, "env \"A\""]).code == Some(0));
    assert!(files.len() > 60);
    for pair in files.windows(2) {
        let diff = diff_of(&scratch, &[&pair[0], &pair[1]]);
        let open = changes(&diff).iter().find(|change| {
            change["kind"] != "unmodelled" && change["kind"] != "entry" && change["direction"] == "unproved"
        });
        assert_eq!(open, None, "{pair:?}");
    }
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn real_changes_get_a_verdict_in_a_short_review() {
    let (folder, scratch) = (shared("corpus/changes"), Scratch::new());
    let index = fs::read_to_string(folder.join("INDEX.tsv")).unwrap();
    let (mut pairs, mut decided, mut short) = (0, 0, 0);
    for row in index.lines().skip(1) {
        let columns: Vec<&str> = row.split('\t').collect();
        let [old, new] =
            ["old", "new"].map(|side| format!("{}/{}/{side}/{}", folder.display(), columns[0], columns[2]));
        let shown = scratch.polc(&["diff", &old, &new]).stdout;
        pairs += 1;
        decided += usize::from(!shown.is_empty() && !shown.starts_with("unproved"));
        short += usize::from(shown.lines().count() <= 40);
    }
    assert!(
        pairs > 300 && 100 * decided >= 90 * pairs && 100 * short >= 95 * pairs,
        "{decided} and {short} of {pairs}"
    );
}
