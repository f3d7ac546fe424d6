//! `coverage.json` and the directory: edits, gaps, options and damage.

use std::fs;

use serde_json::{Value, json};

use super::{Built, list};
use crate::support::Scratch;

const ALL: &str = "--target landlock,seccomp,nftables,oci,monitor";
const POLICY: &str = r#"allow read "./src"
allow read, write "./out"
allow connect "api.example.org", "192.0.2.0/24:5432"
allow syscall read, write, execve
allow call search
"#;
const HOLE: &str = "allow read \"./src\"\ndeny read \"./src/.env\"\n";
const SECRET: &str = "read \"/workspace/src/.env\"";

fn entries(coverage: &mut Value) -> impl Iterator<Item = &mut Value> {
    list(&mut coverage["rules"]).iter_mut().flat_map(|entry| entry["targets"].as_object_mut().unwrap().values_mut())
}

#[test]
fn a_fresh_build_holds_without_flags_and_a_difference_names_its_line() {
    let built = Built::new(&format!("{POLICY}deny read \"/etc\"\n"), ALL);
    built.run(&[]).success().says("--arch x86_64 --abi 6").says("ruleset.nft: holds").says("seccomp.json: holds");
    built.scratch.write("policy.pol", format!("# A comment moves every line.\n{POLICY}deny read \"/etc\"\n"));
    built.run(&[]).success();
    let text = String::from_utf8(built.bytes("landlock.json")).unwrap();
    built.write("landlock.json", text.replace("\"/workspace/src\"", "\"/workspace/src\", \"/etc\""));
    built.run(&[]).expect_code(1).says("read \"/etc\"").says("policy: deny (policy.pol:7); artifact: allow");
}

#[test]
fn no_status_can_be_made_better() {
    let built = Built::new(
        &format!("{POLICY}allow env \"PATH\"\nallow read \"/srv\"\nask read \"/srv\"\nallow read \"/opt/*\"\n"),
        ALL,
    );
    let statuses: Vec<Value> = entries(&mut built.json("coverage.json")).map(|it| it["status"].clone()).collect();
    let stricter: Vec<usize> = (0..statuses.len()).filter(|at| statuses[*at] == "stricter").collect();
    assert!(stricter.len() >= 8, "{statuses:?}");
    let first = |status: &str| statuses.iter().position(|it| it == status).unwrap();
    let edits = stricter
        .into_iter()
        .map(|at| (at, "exact"))
        .chain([(first("elsewhere"), "exact"), (first("exact"), "elsewhere")]);
    for (at, status) in edits {
        let report = built.with_json("coverage.json", |it| entries(it).nth(at).unwrap()["status"] = json!(status));
        assert!(!report.has_no_finding(), "account {at} as {status}");
    }
}

#[test]
fn entries_files_and_targets_cannot_be_left_out() {
    let built = Built::new(POLICY, ALL);
    built.with_json("coverage.json", |it| drop(list(&mut it["rules"]).remove(0))).says("misstates", "does not account");
    built
        .with_json("coverage.json", |it| list(&mut it["targets"]["oci"]["baseline"]).clear())
        .says("misstates", "baseline");
    built
        .with_json("coverage.json", |it| {
            it["targets"].as_object_mut().unwrap().remove("nftables");
            list(&mut it["files"]).retain(|name| name != "ruleset.nft");
            list(&mut it["rules"])
                .iter_mut()
                .for_each(|it| drop(it["targets"].as_object_mut().unwrap().remove("nftables")));
        })
        .says("misstates", "leaves out ruleset.nft");
    fs::remove_file(built.scratch.path("polc-out/seccomp.bpf")).unwrap();
    built.verify().says("unproved", "missing");
    fs::remove_file(built.scratch.path("polc-out/coverage.json")).unwrap();
    built.run(&[]).expect_code(2).says("coverage.json");
}

#[test]
fn only_the_flag_of_verify_accepts_a_gap() {
    let built = Built::new(HOLE, "--target landlock --accept-gaps");
    built.run(&[]).expect_code(1).says(SECRET).says("--accept-gaps");
    let forge = |key: &'static str, value: &'static str| {
        move |it: &mut Value| entries(it).filter(|it| it["status"] == "gap").for_each(|it| it[key] = json!(value))
    };
    for (key, value) in [("status", "exact"), ("waived", "trust me"), ("closed_by", "oci")] {
        built.with_json("coverage.json", forge(key, value)).shows("misstates", SECRET);
    }
}

#[test]
fn a_waiver_covers_the_gap_and_nothing_else() {
    let built =
        Built::new(&format!("{HOLE}waive gap landlock because \"the image holds none\"\n"), "--target landlock");
    let widen = |it: &mut Value| list(&mut it["pathBeneath"][0]["parent"]).push(json!("/etc"));
    built.with_json("landlock.json", widen).shows("widens", "read \"/etc\"");

    let waiver = "waive gap landlock read \"./src/.env\" because \"the image holds none\"\n";
    let built = Built::new(&format!("{HOLE}{waiver}"), "--target landlock");
    built.scratch.write("policy.pol", format!("{HOLE}{}", waiver.replace(".env", ".env/a")));
    built.verify().shows("widens", SECRET);
}

#[test]
fn a_gap_is_closed_only_by_an_artifact_that_holds() {
    let built = Built::new(HOLE, "--target landlock,oci --accept-gaps");
    built.run(&[]).success().says("1 gap closed by oci");
    let unmask = |it: &mut Value| list(&mut it["mounts"]).retain(|mount| mount["source"] != "empty");
    let report = built.with_json("config.json", unmask);
    for artifact in ["landlock.json", "config.json"] {
        assert!(
            report.findings().iter().any(|it| it["artifact"] == artifact && it["witness"] == SECRET),
            "{}",
            report.0
        );
    }
}

#[test]
fn an_option_that_widens_must_be_repeated() {
    let policy = format!("{POLICY}task deploy {{ allow read \"/srv\" }}\ntask quiet {{ deny read \"./out\" }}\n");
    for (target, flag) in
        [("landlock", "--set workspace=/etc"), ("oci", "--task deploy"), ("nftables", "--gate 192.0.3.1:22")]
    {
        let built = Built::new(&policy, &format!("--target {target} {flag}"));
        built.run(&[]).expect_code(1).says(&format!("repeat them: {flag}."));
    }
    let built = Built::new(&policy, "--target landlock,seccomp --task quiet --arch aarch64 --abi 5");
    built.run(&["--task", "quiet"]).success().says("--task quiet --arch aarch64 --abi 5");
    built.run(&["--arch", "x86_64"]).expect_code(1);
    built.run(&["--target", "oci"]).expect_code(1).says("does not list the target oci");
}

#[test]
fn the_launchers_policy_is_the_policy() {
    let built = Built::new(HOLE, "--target landlock");
    built.with_text("launcher.json", "src/.env", "src/.other").shows("widens", SECRET);
    let hide =
        |it: &mut Value| entries(it).filter(|it| it["status"] == "gap").for_each(|it| it["status"] = json!("exact"));
    built.with_json("coverage.json", hide).says("misstates", "default denial of `write`");
    fs::remove_file(built.scratch.path("polc-out/launcher.json")).unwrap();
    built.verify().says("unproved", "missing");
}

#[test]
fn damaged_artifacts_are_unproved() {
    let built = Built::new(POLICY, ALL);
    for name in ["landlock.json", "seccomp.bpf", "seccomp.json", "ruleset.nft", "config.json", "monitor.json"] {
        let whole = built.bytes(name);
        let damaged =
            [Vec::new(), whole[..whole.len() / 2 - 1].to_vec(), vec![0xff; 80_000], "{[".repeat(50_001).into_bytes()];
        for bytes in damaged {
            built.with_bytes(name, bytes).says("unproved", "");
        }
    }
    fs::File::create(built.scratch.path("polc-out/ruleset.nft")).unwrap().set_len(1 << 30).unwrap();
    built.run(&[]).expect_code(2).says("larger than the limit");
}

#[test]
fn a_snapshot_of_the_host_closes_no_gap_in_an_image() {
    let scratch = Scratch::with_policy("allow read \"/\" except \"/opt/*.key\"");
    scratch.write("host/opt/notes", "");
    scratch.write("image/opt/a.key", "");
    let flags = "--target landlock,oci --root host --rootfs image";
    let build: Vec<&str> = ["build"].into_iter().chain(flags.split(' ')).collect();
    scratch.polc(&build).expect_code(1).says("read \"/opt/a.key\"");

    let built = Built::in_directory(scratch, &format!("{flags} --accept-gaps"));
    built
        .with_json("coverage.json", |it| it["rules"][0]["targets"]["oci"]["closed_by"] = json!("landlock"))
        .shows("misstates", "read \"/opt/a.key\"");

    fs::remove_file(built.scratch.path("image/opt/a.key")).unwrap();
    built.scratch.polc(&build).success();
}
