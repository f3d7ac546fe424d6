use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{Built, list};
use crate::support::{Scratch, seeded};

const FILE: &str = "landlock.json";
const POLICY: &str = r#"allow read "/srv/a", "/srv/b"
allow read, write "/out"
allow read, exec "/opt/tool"
allow listen 8080
allow connect "api.example.org"
"#;

fn granting(right: &str, path: &str) -> impl FnOnce(&mut Value) {
    let rule = json!({"allowedAccess": [right], "parent": [path]});
    |config| list(&mut config["pathBeneath"]).push(rule)
}

fn dropping(path: &str) -> impl FnOnce(&mut Value) {
    move |config| {
        list(&mut config["pathBeneath"]).iter_mut().for_each(|it| list(&mut it["parent"]).retain(|it| it != path))
    }
}

/// One rule for each right and path.
fn one_rule_each(config: &Value) -> Vec<Value> {
    let rules = config["pathBeneath"].as_array().unwrap().iter();
    let pairs = rules.flat_map(|rule| rule["parent"].as_array().unwrap().iter().map(move |path| (rule, path)));
    let single = |(rule, path): (&Value, &Value)| -> Vec<Value> {
        rule["allowedAccess"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!({"allowedAccess": [it], "parent": [path]}))
            .collect()
    };
    pairs.flat_map(single).collect()
}

#[test]
fn equivalent_rulesets_hold() {
    let built = Built::new(POLICY, "--target landlock");
    built.with_json(FILE, |it| it["pathBeneath"] = one_rule_each(it).into_iter().rev().collect()).holds();
    built.with_json(FILE, granting("read_file", "/srv/a/deeper/")).holds();
}

#[test]
fn one_request_more_or_less_is_shown() {
    let built = Built::new(POLICY, "--target landlock");
    built.with_json(FILE, granting("read_file", "/srv/ab")).shows("widens", "read \"/srv/ab\"");
    built.with_json(FILE, granting("truncate", "/srv/a/x")).shows("widens", "write \"/srv/a/x\"");
    built.with_json(FILE, granting("execute", "/out")).shows("widens", "exec \"/out\"");
    built.with_json(FILE, granting("remove_file", "/opt")).shows("widens", "delete \"/opt/a\"");
    built.with_json(FILE, granting("make_block", "/out")).says("widens", "device nodes");
    built.with_json(FILE, granting("read_file", "/srv/a/../..")).says("unproved", "no fixed place");
    built.with_json(FILE, dropping("/srv/b")).shows("narrows", "read \"/srv/b\"");
    built.with_text(FILE, "8080", "8080, 22").shows("widens", "listen 22");
    built.with_text(FILE, "8080", "8081").shows("narrows", "listen 8080");
    built.with_text(FILE, "443", "443, 22").shows("widens", "connect \"100.201.77.33:22\"");
    built.with_json(FILE, |it| list(&mut it["ruleset"][0]["scoped"]).truncate(1)).says("widens", "signal");

    let built = Built::new("allow read \"/srv\"", "--target landlock");
    let unhandled = |it: &mut Value| list(&mut it["ruleset"][0]["handledAccessFs"]).retain(|right| right != "execute");
    built.with_json(FILE, unhandled).shows("widens", "exec \"/\"");
}

#[test]
fn with_a_root_the_tree_is_read_again() {
    let scratch = Scratch::with_policy("allow read \"/w\"\ndeny read \"/w/**/*.key\", \"/w/secret\"\n");
    ["w/a", "w/hidden", "w/sub/b", "w/sub/c.key"].into_iter().for_each(|name| scratch.write(name, "text"));
    symlink("hidden", scratch.path("w/secret")).unwrap();
    symlink("sub/c.key", scratch.path("w/way")).unwrap();
    let built = Built::in_directory(scratch, "--target landlock --root .");
    built.with_json(FILE, granting("read_file", "/w/sub")).shows("widens", "read \"/w/sub/c.key\"");
    built.with_json(FILE, granting("read_file", "/w/way")).shows("widens", "read \"/w/sub/c.key\"");
    built.with_json(FILE, granting("read_file", "/w/hidden")).shows("widens", "read \"/w/secret\"");
    built.run(&[]).expect_code(1).says("repeat them: --root");
}

#[test]
fn a_right_on_a_directory_in_which_a_wildcard_could_match_later_is_shown() {
    let scratch = Scratch::with_policy("allow read \"/w\", \"/v\"\ndeny read \"/w/sub/**/key\", \"/way/key?\"\n");
    ["w/sub/in/a", "v/b"].into_iter().for_each(|name| scratch.write(name, "text"));
    symlink("v", scratch.path("way")).unwrap();
    let built = Built::in_directory(scratch, "--target landlock --root .");
    built.with_json(FILE, granting("read_file", "/w/sub/in")).shows("widens", "read \"/w/sub/in/key\"");
    built.with_json(FILE, granting("read_dir", "/w")).shows("widens", "read \"/w/sub/key\"");
    built.with_json(FILE, granting("read_file", "/v")).shows("widens", "read \"/way/keya\"");

    let built = Built::new("allow read \"/w\"\ndeny read \"/w/key\"\n", "--target landlock");
    let whole = |it: &mut Value| it["pathBeneath"] = json!([{"allowedAccess": ["read_file"], "parent": ["/w"]}]);
    built.with_json(FILE, whole).shows("widens", "read \"/w/key\"");
}

#[test]
fn the_output_directory_is_no_part_of_a_snapshot() {
    let scratch = Scratch::with_policy("allow read \"/\"\ndeny read \"/secret\"\n");
    scratch.write("secret", "text");
    let built = Built::in_directory(scratch, "--target landlock --root .");
    built.with_json(FILE, dropping("/policy.pol")).shows("narrows", "read \"/policy.pol\"");
    built.scratch.write("later", "text");
    built.verify().shows("narrows", "read \"/later\"");
}

#[test]
fn a_random_further_right_holds_only_if_the_policy_grants_it() {
    let built = Built::new(POLICY, "--target landlock");
    let rights = [
        ("read_file", "read"),
        ("read_dir", "read"),
        ("write_file", "write"),
        ("make_sym", "write"),
        ("execute", "exec"),
    ];
    let paths = ["/", "/srv", "/srv/a", "/srv/a/x", "/srv/aa", "/out/y", "/opt", "/opt/tool/z", "/etc"];
    let mutate = |(right, path): (usize, usize)| {
        let request = format!("{} \"{}\"", rights[right].1, paths[path]);
        let report = built.with_json(FILE, granting(rights[right].0, paths[path]));
        match &*built.scratch.decisions(&["policy.pol"], std::slice::from_ref(&request))[0] {
            "allow" => report.holds(),
            _ => report.shows("widens", &request),
        }
        Ok(())
    };
    seeded(30).run(&(0..rights.len(), 0..paths.len()), mutate).unwrap();
}
