use serde_json::{Value, json};

use super::{Built, list};
use crate::support::seeded;

const FILE: &str = "monitor.json";
const POLICY: &str = r#"allow call search, "refund*"
deny call refund
allow run "git status"
limit call search to 5 per session
task deploy { allow call ship }
"#;

fn statements(bundle: &mut Value) -> &mut Vec<Value> {
    list(&mut bundle["files"][0]["statements"])
}

#[test]
fn order_and_layout_do_not_matter() {
    let built = Built::new(POLICY, "--target monitor");
    built.with_json(FILE, |it| statements(it).reverse()).holds();
    built.with_text(FILE, "deny call refund", "deny   call\\n refund").holds();
}

#[test]
fn another_statement_param_or_scope_is_shown() {
    let built = Built::new(POLICY, "--target monitor");
    built.with_json(FILE, |it| drop(statements(it).remove(1))).shows("widens", "call refund {}");
    built.with_text(FILE, "git status", "git push").shows("widens", "run \"git push\"");
    built.with_text(FILE, "git status", "git push").shows("narrows", "run \"git status\"");
    built.with_json(FILE, |it| it["task"] = json!("deploy")).shows("widens", "call ship {}");
    built.with_text(FILE, "to 5 per", "to 50 per").says("unproved", "to 50 per session");
    built.with_json(FILE, |it| it["params"]["home"] = json!("/")).says("unproved", "param `home`");
    built.with_json(FILE, |it| it["files"][0]["imports"]["x"] = json!(9)).says("unproved", "");
}

#[test]
fn a_random_slip_in_a_statement_never_holds() {
    let built = Built::new(POLICY, "--target monitor");
    let mutate = |(statement, place, letter): (usize, usize, u8)| {
        let report = built.with_json(FILE, |it| {
            let mut text = statements(it)[statement]["text"].as_str().unwrap().to_owned();
            text.insert(place % text.len(), letter.into());
            statements(it)[statement]["text"] = json!(text);
        });
        assert!(!report.has_no_finding());
        Ok(())
    };
    seeded(30).run(&(0..5_usize, 0..100_usize, b'a'..=b'z'), mutate).unwrap();
}

#[test]
fn an_import_is_never_read_from_beside_the_bundle() {
    let built = Built::new(POLICY, "--target monitor");
    built.scratch.write("polc-out/other.pol", "allow call other");
    let edited =
        String::from_utf8(built.bytes(FILE)).unwrap().replace("deny call refund", "import \\\"./other.pol\\\"");
    built.write(FILE, edited);
    built.verify().says("unproved", "monitor.json does not hold it");
    built.scratch.polc(&["check", "polc-out/monitor.json"]).expect_code(1).says("monitor.json does not hold it");
}
