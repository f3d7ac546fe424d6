//! The `docker` target: the file by Compose, the profile by runc, and the host's rules by iptables.

use serde_json::{Value, json};

use super::Fixture;
use crate::nftables::topology::{self, Node, Topology};
use crate::support::{Scratch, require_programs, require_root, run, run_with_input};

const POLICY: &str = r#"allow read, write "."
deny write "./kept"
deny syscall uname
allow http GET "https://a.example/**"
allow env "PASSED"
credential api { source env "TOKEN"  header "Authorization: Bearer {}"  for http "https://a.example" }
sandbox { isolation gvisor  memory 1GiB  cpus 2  processes 64  files 256 }"#;

/// The project as Compose has understood it.
fn configured(fixture: &Fixture) -> Value {
    let mut compose = fixture.scratch.command("docker-compose");
    compose.args(["--file", &fixture.path("compose.yaml"), "config", "--format", "json"]);
    let outcome = run(compose.env("TOKEN", "the-secret").env("PASSED", "1")).success();
    assert_eq!(outcome.stderr, "");
    outcome.json()
}

#[test]
#[ignore = "needs docker-compose"]
fn compose_puts_the_agent_behind_the_gate_and_only_the_gate_has_the_secret() {
    let fixture = Fixture::new("docker", POLICY, &[]);
    fixture.build(&["--name", "job", "--image", "registry.example/agent:1"]).success();
    let project = configured(&fixture);
    let (agent, gate) = (&project["services"]["agent"], &project["services"]["gate"]);
    assert_eq!(agent["networks"], json!({"inside": null}));
    assert_eq!(project["networks"]["inside"]["internal"], true);
    assert_eq!(gate["networks"], json!({"inside": null, "outside": null}));
    assert!(gate["environment"]["TOKEN"] == "the-secret" && !agent.to_string().contains("the-secret"));
    assert_eq!([&agent["environment"]["HTTPS_PROXY"], &agent["environment"]["PASSED"]], ["http://gate:3128", "1"]);
    let settings =
        ["runtime", "user", "read_only", "cap_drop", "mem_limit", "cpu_quota", "pids_limit"].map(|key| &agent[key]);
    assert_eq!(json!(settings), json!(["runsc", "65534:65534", true, ["ALL"], "1073741824", 200_000, 64]));
    let kept = agent["volumes"].as_array().unwrap().iter().find(|it| it["target"] == fixture.scratch.path("w/kept"));
    assert_eq!(kept.unwrap()["read_only"], true);
    assert_eq!([&agent["environment"]["ftp_proxy"], &kept.unwrap()["bind"]["recursive"]], [&json!(""), &Value::Null]);
}

#[test]
#[ignore = "needs docker-compose"]
fn with_nothing_to_reach_there_is_no_gate_and_no_network() {
    let fixture = Fixture::new("docker", "allow read \".\"", &[]);
    fixture.build(&[]).success();
    let project = configured(&fixture);
    assert!(project["services"]["agent"]["network_mode"] == "none" && project["services"]["gate"].is_null());
}

#[test]
#[ignore = "needs docker-compose"]
fn a_mask_on_a_path_that_polc_has_not_seen_stops_the_build() {
    for target in ["docker", "kubernetes"] {
        let fixture = Fixture::new(target, "allow read, write \".\"\ndeny read, write \"./key\"", &["key"]);
        fixture.build(&[]).expect_code(1).says("leaves an empty one");
        fixture.build(super::ROOTED).success();
        fixture.build(&["--launcher"]).success();
        if target == "docker" {
            let project = configured(&fixture);
            assert!(project["services"]["agent"]["entrypoint"].as_array().unwrap().contains(&json!("--artifacts")));
        }
    }
}

#[test]
#[ignore = "needs runc and root"]
fn the_profile_holds_under_runc() {
    require_programs(&["runc", "unshare"]);
    require_root();
    let (fixture, bundle) =
        (Fixture::new("docker", "deny syscall uname", &[]), Scratch::with_policy("import \"std/base\""));
    fixture.build(&[]).success();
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
    config["linux"]["seccomp"] = fixture.document("seccomp.json");
    bundle.write("polc-out/config.json", config.to_string());
    assert_eq!(answers(), "65534\nrefused\n");
}

#[test]
#[ignore = "needs nft, ip, iptables-restore and user namespaces"]
fn the_hosts_rules_close_the_bridge_to_the_host_and_beyond() {
    require_programs(&["iptables-restore"]);
    let mut topology = Topology::new();
    let fixture = Fixture::new("docker", POLICY, &[]);
    fixture.build(&["--iface", topology::INTERFACE]).success();
    for tables in ["iptables", "ip6tables"] {
        let docker = format!("{tables} -N DOCKER-USER; {tables} -A FORWARD -j DOCKER-USER");
        topology
            .shell(Node::Host, &format!("{docker}; {tables}-restore --noflush <{}", fixture.path("docker-user.rules")));
    }
    topology.at(Node::Sandbox).expect("patience 1000", "open");
    for address in [topology::HOST[0], topology::HOST[1], topology::WORLD[0], topology::WORLD[4]] {
        assert_ne!(topology.at(Node::Sandbox).ask(&format!("tcp {address}:80")), "open", "{address}");
        topology.at(Node::Host).expect(&format!("tcp {address}:80"), "open");
    }
}
