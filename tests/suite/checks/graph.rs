//! `polc graph`.

use serde_json::Value;

use super::text;
use crate::support::{Scratch, require_programs, run_with_input};

const POLICY: &str = r#"
approval ops { group "ops" }
credential token { source env "T"  header "Authorization: Bearer {}"  for http "https://prod.example" }
rule tested(E) if returned(E, "run_tests", _, _)
tool deploy() { allow connect "prod.example" }
tool refund(n: int)
allow read "/db", "/dead"
deny read "/dead"
label private read "/db"
allow call run_tests, refund, send
ask call refund if args.n > 100
ask call send if tainted("private")
task release { allow call deploy if tested(_) with approval by ops }
task other { allow write "/out" }
"#;

const HOSTILE: &str = r#"allow read "/a\"]; x -> y; z=\"b", "/c\\\\N\\\\", "/<b>&lt;`d`|e#35;", "/f\ng\u202e"
allow call "end --> x"
"#;

fn edges(arguments: &[&str]) -> Vec<String> {
    let graph =
        Scratch::with_policy(POLICY).polc(&[&["graph", "--format", "json"], arguments].concat()).success().json();
    let name = |node: &Value| text(&graph["nodes"][node.as_u64().unwrap() as usize], "name");
    let edge = |edge: &Value| {
        let approval = Some(text(edge, "approval")).filter(|asks| *asks != "none").map(|asks| format!(", asks {asks}"));
        let taint = if edge["taint"] == true { ", taint" } else { "" };
        format!(
            "{} {} {}{}{taint}",
            name(&edge["from"]),
            text(edge, "kind"),
            name(&edge["to"]),
            approval.unwrap_or_default()
        )
    };
    let mut edges: Vec<String> = graph["edges"].as_array().unwrap().iter().map(edge).collect();
    edges.sort();
    edges
}

#[test]
fn json_has_each_edge_with_what_stands_in_its_way() {
    let expected = [
        "/db derive private",
        "agent call refund, asks some",
        "agent call run_tests",
        "agent call send, asks some, taint",
        "agent read /db",
        "deploy reach prod.example",
        "deploy require ops",
        "deploy require tested",
        "other extend agent",
        "other write /out",
        "prod.example derive outbound",
        "prod.example derive untrusted",
        "prod.example require token",
        "refund require whoever started polc",
        "release call deploy, asks all",
        "release extend agent",
        "run_tests derive tested",
        "send require private",
        "send require whoever started polc",
    ];
    assert_eq!(edges(&[]), expected);
    let in_release: Vec<_> = expected.into_iter().filter(|edge| !edge.starts_with("other")).collect();
    assert_eq!(edges(&["--task", "release"]), in_release);
}

/// The lines of text in each box, as Graphviz would draw them.
fn boxes(policy: &str) -> Vec<Vec<String>> {
    let scratch = Scratch::with_policy(policy);
    let drawn =
        run_with_input(scratch.command("dot").arg("-Tjson"), &scratch.polc(&["graph"]).success().stdout).success();
    assert_eq!(drawn.stderr, "");
    let lines = |node: &Value| -> Vec<String> {
        node["_ldraw_"].as_array().unwrap().iter().filter_map(|step| step["text"].as_str()).map(str::to_owned).collect()
    };
    drawn.json()["objects"].as_array().unwrap().iter().map(lines).collect()
}

#[test]
#[ignore = "needs dot"]
fn graphviz_draws_hostile_names_as_they_are() {
    require_programs(&["dot"]);
    let files = [r#"/a"]; x -> y; z="b"#, r"/c\\N\\", "/<b>&lt;`d`|e#35;", r"/f\ng\u202e"];
    assert_eq!(boxes(HOSTILE), [&["agent"][..], &files, &["end --> x"]]);
}

#[test]
#[ignore = "needs dot"]
fn a_hundred_rules_come_to_few_boxes() {
    let rules = |number| {
        format!(
            "allow read \"/srv/{number}\"\nallow write \"/out/{number}\"\nallow connect \"h{number}.example\"\n\
             allow call t{number}\nallow call d{number} with approval\n"
        )
    };
    let boxes = boxes(&("import \"std/base\"\n".to_owned() + &(0..20).map(rules).collect::<String>()));
    assert!(boxes.len() <= 10 && boxes.iter().all(|lines| lines.len() <= 16), "{boxes:?}");
    assert!(boxes.concat().contains(&"h0.example".to_owned()));
}

#[test]
fn mermaid_has_no_markup_in_a_label() {
    let chart = Scratch::with_policy(HOSTILE).polc(&["graph", "--format", "mermaid"]).success().stdout;
    let labels: Vec<&str> = chart.split('"').skip(1).step_by(2).collect();
    assert_eq!(labels.len(), 5, "three boxes and two arrows: {chart}");
    assert!(
        labels.iter().all(|label| !label.replace("<br>", "").contains(['<', '>', '`', '|', '&', '\\', '\n'])),
        "{chart}"
    );
    assert!(chart.contains("/#60;b#62;#38;lt#59;#96;d#96;#124;e#35;35#59;"), "{chart}");
}
