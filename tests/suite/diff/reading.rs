//! What a review puts first, and how it quotes and folds edits.

use serde_json::json;

use super::{changes, diff_of, replay};
use crate::support::Scratch;

const NAMES: [&str; 2] = ["old/.claude/settings.json", "new/.claude/settings.json"];

fn versions(names: [&str; 2], texts: [String; 2]) -> Scratch {
    let scratch = Scratch::new();
    for (name, text) in names.into_iter().zip(texts) {
        scratch.write(name, text);
    }
    scratch
}

fn review(scratch: &Scratch, names: [&str; 2], format: &str) -> String {
    scratch.polc(&["diff", names[0], names[1], "--format", format]).expect_code(1).stdout
}

#[test]
fn the_riskiest_changes_lead_a_long_list_which_is_folded() {
    let mut rules: Vec<String> = (0..120).map(|number| format!("Bash(tool{number}:*)")).collect();
    rules.extend(["Read(~/.ssh/**)", "Bash(curl:*)", "Bash(python3:*)"].map(str::to_owned));
    let scratch = versions(NAMES, ["{}".to_owned(), format!("{:#}", json!({"permissions": {"allow": rules}}))]);
    let shown = review(&scratch, NAMES, "human");
    let first = shown.lines().next().unwrap();
    let places = ["widens: ", "python3", "curl", ".ssh"].map(|word| first.find(word).unwrap());
    assert!(places.is_sorted() && shown.lines().count() <= 40 && !shown.contains("tool119"), "{shown}");
    assert!(shown.contains(r#"+ new/.claude/settings.json:125: "Bash(curl:*)""#), "{shown}");
    assert!(review(&scratch, NAMES, "html").contains("<code>tool119 *</code>"));

    let diff = diff_of(&scratch, &NAMES);
    let risks: Vec<_> = changes(&diff).iter().map(|change| change["risk"].as_str()).collect();
    assert_eq!((&risks[..4], risks.len()), (&[Some("any-code"), Some("way-out"), Some("secret"), None][..], 123));
    assert_eq!(changes(&diff)[0]["witness"], r#"run "python3 -c ANY_CODE""#);
}

#[test]
fn a_risk_is_only_claimed_if_its_example_is_newly_allowed() {
    let names = ["old.pol", "new.pol"];
    let denial = r#"deny run "find ** -exec **""#;
    for (frame, risk) in [("", json!("any-code")), (denial, json!(null))] {
        let scratch = versions(names, [frame.to_owned(), format!(r#"{frame} allow run "find **""#)]);
        let diff = diff_of(&scratch, &names);
        assert_eq!(changes(&diff)[0]["risk"], risk, "{diff:#}");
        replay(&scratch, &diff, names);
    }
}

#[test]
fn one_added_program_is_one_entry_that_names_it() {
    let policy = |more: &str| {
        let endpoint = |host| {
            format!(
                "      - host: {host}\n        port: 443\n        protocol: rest\n        enforcement: enforce\n        rules:\n          \
                 - allow: {{ method: GET, path: \"/**\" }}\n"
            )
        };
        let endpoints = endpoint("a.example") + &endpoint("b.example");
        format!(
            "version: 1\nnetwork_policies:\n  a:\n    endpoints:\n{endpoints}    binaries:\n      - path: /bin/old\n{more}"
        )
    };
    let names = ["old.yaml", "new.yaml"];
    let shown = review(&versions(names, [policy(""), policy("      - path: /bin/new\n")]), names, "human");
    assert!(shown.matches("  * ").count() == 1 && shown.contains("+ new.yaml:19: - path: /bin/new"), "{shown}");
    assert!(["a.example", "b.example", "/bin/new"].iter().all(|word| shown.lines().next().unwrap().contains(word)));
    assert!(!shown.contains("/bin/old"), "{shown}");
}

#[test]
fn a_long_line_is_never_cut_where_it_differs() {
    let settings = |word: &str| {
        let command = format!("{0} {word} {0}", "padding ".repeat(60));
        format!("{:#}", json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}))
    };
    let scratch = versions(NAMES, [settings("before"), settings("afterwards")]);
    for format in ["human", "markdown"] {
        let shown = review(&scratch, NAMES, format);
        let quoted = |sign: &str| shown.lines().find(|line| line.trim_start().starts_with(sign)).unwrap();
        assert!(quoted("- old/").contains("before") && quoted("+ new/").contains("afterwards"), "{shown}");
        assert!(quoted("+ new/").len() < 200 && shown.matches("Narrows").count() == 0, "{shown}");
    }
}

#[test]
fn the_first_line_names_each_new_hook_and_a_long_review_counts_what_it_leaves_out() {
    let group = |number| json!({"matcher": format!("Tool{number}"), "hooks": [{"type": "command", "command": format!("./guard{number}")}]});
    let settings = |count| format!("{:#}", json!({"hooks": {"PreToolUse": (0..count).map(group).collect::<Vec<_>>()}}));
    let shown = review(&versions(NAMES, [settings(0), settings(3)]), NAMES, "human");
    assert!(shown.lines().next().unwrap().contains(r#""./guard0", "./guard1" and "./guard2""#), "{shown}");
    let shown = review(&versions(NAMES, [settings(0), settings(100)]), NAMES, "human");
    let rest = format!("… and {} more;", 100 - shown.matches("  * ").count());
    assert!(shown.lines().count() <= 40 && shown.contains(&rest) && shown.contains("and 97 more"), "{shown}");
}
