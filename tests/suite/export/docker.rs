//! The `docker` target: the file by Compose, the profile by runc, and the host's rules by iptables.

use serde_json::{Value, json};

use super::Site;
use crate::nftables::lab::{self, Lab, Place};
use crate::support::{Scratch, available, is_root, programs_available, run, run_with_input};

const POLICY: &str = r#"allow read, write "."
deny write "./kept"
deny syscall uname
allow http GET "https://a.example/**"
allow env "PASSED"
credential api { source env "TOKEN"  header "Authorization: Bearer {}"  for http "https://a.example" }
sandbox { isolation gvisor  memory 1GiB  cpus 2  processes 64  files 256 }"#;

/// The project as Compose has understood it.
fn configured(site: &Site) -> Option<Value> {
    programs_available(&["docker-compose"]).then(|| {
        let mut compose = site.scratch.command("docker-compose");
        compose.args(["--file", &site.path("compose.yaml"), "config", "--format", "json"]);
        let outcome = run(compose.env("TOKEN", "the-secret").env("PASSED", "1")).success();
        assert_eq!(outcome.stderr, "");
        outcome.json()
    })
}

#[test]
fn compose_puts_the_agent_behind_the_gate_and_only_the_gate_has_the_secret() {
    let site = Site::new("docker", POLICY, &[]);
    site.build(&["--name", "job", "--image", "registry.example/agent:1"]).success();
    let Some(project) = configured(&site) else { return };
    let (agent, gate) = (&project["services"]["agent"], &project["services"]["gate"]);
    assert_eq!(agent["networks"], json!({"inside": null}));
    assert_eq!(project["networks"]["inside"]["internal"], true);
    assert_eq!(gate["networks"], json!({"inside": null, "outside": null}));
    assert!(gate["environment"]["TOKEN"] == "the-secret" && !agent.to_string().contains("the-secret"));
    assert_eq!([&agent["environment"]["HTTPS_PROXY"], &agent["environment"]["PASSED"]], ["http://gate:3128", "1"]);
    let settings =
        ["runtime", "user", "read_only", "cap_drop", "mem_limit", "cpu_quota", "pids_limit"].map(|key| &agent[key]);
    assert_eq!(json!(settings), json!(["runsc", "65534:65534", true, ["ALL"], "1073741824", 200_000, 64]));
    let kept = agent["volumes"].as_array().unwrap().iter().find(|it| it["target"] == site.scratch.path("w/kept"));
    assert_eq!(kept.unwrap()["read_only"], true);
    assert_eq!([&agent["environment"]["ftp_proxy"], &kept.unwrap()["bind"]["recursive"]], [&json!(""), &Value::Null]);
}

#[test]
fn with_nothing_to_reach_there_is_no_gate_and_no_network() {
    let site = Site::new("docker", "allow read \".\"", &[]);
    site.build(&[]).success();
    let Some(project) = configured(&site) else { return };
    assert!(project["services"]["agent"]["network_mode"] == "none" && project["services"]["gate"].is_null());
}

#[test]
fn a_mask_on_a_path_that_polc_has_not_seen_stops_the_build() {
    for target in ["docker", "kubernetes"] {
        let site = Site::new(target, "allow read, write \".\"\ndeny read, write \"./key\"", &["key"]);
        site.build(&[]).expect_code(1).says("leaves an empty one");
        site.build(super::ROOTED).success();
        site.build(&["--launcher"]).success();
        if let Some(project) = (target == "docker").then(|| configured(&site)).flatten() {
            assert!(project["services"]["agent"]["entrypoint"].as_array().unwrap().contains(&json!("--artifacts")));
        }
    }
}

#[test]
fn the_profile_holds_under_runc() {
    if !programs_available(&["runc", "unshare"]) || !available(is_root(), "root, to start runc with,") {
        return;
    }
    let (site, bundle) = (Site::new("docker", "deny syscall uname", &[]), Scratch::with_policy("import \"std/base\""));
    site.build(&[]).success();
    bundle.polc(&["build", "policy.pol", "--target", "oci", "--root", "/"]).success();
    let answers = || {
        let mut runc = bundle.command("unshare");
        runc.args(["--mount", "--net", "runc", "--root", &bundle.path("state"), "run", "--bundle", "polc-out"]);
        run_with_input(runc.arg(bundle.root().rsplit('/').next().unwrap()), "id -u; uname || echo refused")
            .success()
            .stdout
    };
    assert_eq!(answers(), "65534\nLinux\n");
    let mut config = bundle.json("polc-out/config.json");
    config["linux"]["seccomp"] = site.document("seccomp.json");
    bundle.write("polc-out/config.json", config.to_string());
    assert_eq!(answers(), "65534\nrefused\n");
}

#[test]
fn the_hosts_rules_close_the_bridge_to_the_host_and_beyond() {
    let Some(mut lab) = programs_available(&["iptables-restore"]).then(Lab::new).flatten() else { return };
    let site = Site::new("docker", POLICY, &[]);
    site.build(&["--iface", lab::INTERFACE]).success();
    for tables in ["iptables", "ip6tables"] {
        let docker = format!("{tables} -N DOCKER-USER; {tables} -A FORWARD -j DOCKER-USER");
        lab.shell(Place::Host, &format!("{docker}; {tables}-restore --noflush <{}", site.path("docker-user.rules")));
    }
    lab.at(Place::Sandbox).expect("patience 1000", "open");
    for address in [lab::HOST[0], lab::HOST[1], lab::WORLD[0], lab::WORLD[4]] {
        assert_ne!(lab.at(Place::Sandbox).ask(&format!("tcp {address}:80")), "open", "{address}");
        lab.at(Place::Host).expect(&format!("tcp {address}:80"), "open");
    }
}
