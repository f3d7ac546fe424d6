//! Edits of the files that configure other sandboxes.

use super::Built;
use crate::export::TARGETS;

const POLICY: &str = r#"import "std/base"
allow read, write "."
allow read "/srv/data"
allow connect "a.example:*", "b.example"
allow call ping
sandbox { user 1000:1000 }"#;

fn built(target: &str) -> Built {
    Built::new(POLICY, &format!("--accept-gaps --iface tap0 --target={target}"))
}

#[test]
fn a_wider_path_or_host_is_shown_by_a_request() {
    let documents =
        ["bwrap/run.sh", "docker/compose.yaml", "kubernetes/pod.yaml", "seatbelt/profile.sb", "openshell/policy.yaml"];
    for name in documents.into_iter().chain(["srt/settings.json", "claude-code/settings.json", "codex/config.toml"]) {
        let built = built(name.split('/').next().unwrap());
        let text = String::from_utf8(built.bytes(name)).unwrap();
        built.with_bytes(name, text.replace("srv/data", "srv")).shows("widens", "read \"/srv\"");
        if text.contains("b.example") {
            let report = built.with_text(name, "b.example", "c.example");
            assert!(report.findings().iter().any(|it| it["witness"].to_string().contains("c.example")), "{name}");
        }
    }
    built("wasi").with_text("wasi/run.sh", "--dir /workspace", "--dir /srv").shows("widens", "read \"/srv\"");
}

#[test]
fn no_safeguard_can_be_switched_off_unnoticed() {
    for (name, old, new) in [
        ("bwrap/run.sh", "--unshare-all", "--unshare-all --share-net"),
        ("gvisor/run.sh", "--oci-seccomp", ""),
        ("gvisor/config.json", "\"readonly\": true", "\"readonly\": false"),
        ("docker/compose.yaml", "internal: true", "internal: false"),
        ("docker/docker-user.rules", "REJECT", "ACCEPT"),
        ("docker/seccomp.json", "SCMP_ACT_ERRNO", "SCMP_ACT_ALLOW"),
        ("docker/monitor.json", "b.example", "c.example"),
        ("kubernetes/pod.yaml", "automountServiceAccountToken: false", "automountServiceAccountToken: true"),
        ("kubernetes/cluster.yaml", "[Ingress, Egress]", "[Ingress]"),
        ("firecracker/vm.json", "\"is_read_only\": true", "\"is_read_only\": false"),
        ("wasi/run.sh", "inherit-network=n", "inherit-network=y"),
        ("seatbelt/profile.sb", "(deny default)", "(allow default)"),
        ("openshell/policy.yaml", "hard_requirement", "best_effort"),
        ("claude-code/settings.json", "\"failIfUnavailable\": true", "\"failIfUnavailable\": false"),
        ("srt/settings.json", "deniedResolvedAddresses", "deniedAddresses"),
        ("codex/config.toml", "network_proxy = true", "network_proxy = false"),
        ("codex/hooks.json", "exit 2", "exit 0"),
        ("prompt/note.md", "You may:", "You must:"),
    ] {
        assert!(!built(name.split('/').next().unwrap()).with_text(name, old, new).has_no_finding(), "{name}");
    }
}

#[test]
fn a_file_that_is_cut_short_or_added_is_found() {
    for target in TARGETS {
        let built = built(target);
        let listed = built.json("coverage.json")["files"].clone();
        let names = listed.as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        for name in names.filter(|name| name.starts_with(target) && name.contains('.') && !name.contains("rootfs")) {
            let bytes = built.bytes(name);
            assert!(!built.with_bytes(name, &bytes[..bytes.len() / 2]).has_no_finding(), "{name}");
        }
    }
    let docker = built("docker");
    docker.write("docker/compose.override.yaml", "services: {agent: {privileged: true}}");
    docker.verify().says("unproved", "compose.override.yaml");
}

#[test]
fn the_output_says_what_is_compared_only_with_a_fresh_build() {
    let codex = built("codex");
    codex
        .run(&["--accept-gaps"])
        .success()
        .says("codex/hooks.json: holds")
        .says("\n  note      compared only with a fresh build\n")
        .says("\n  note      in part compared only with a fresh build\n");
    let report = codex.verify().0;
    let methods: Vec<_> = report["artifacts"].as_array().unwrap().iter().map(|it| &it["method"]).collect();
    assert_eq!(methods, ["fresh-build", "mixed", "policy", "mixed"]);
    assert!(!built("landlock").run(&["--accept-gaps"]).success().stdout.contains("fresh build"));
}
