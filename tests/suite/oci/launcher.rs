//! `--launcher`: containers whose command starts through `polc run --artifacts`, under runc.

use serde_json::{Value, json};

use super::everyday::GIT;
use super::image::with_image;
use super::{Fixture, PORTABLE_BASE, ROOTED, Starter, root_starter, starters};
use crate::support::{self, Output, require_programs, require_system_programs};

const LAUNCHED: &[&str] = &["--root", "/", "--launcher"];

fn verify(fixture: &Fixture, flags: &[&str]) -> Output {
    support::run(
        fixture
            .scratch
            .command(support::POLC)
            .args(["verify", "policy.pol", fixture.bundle])
            .args(fixture.settings())
            .args(flags),
    )
}

#[test]
#[ignore = "needs runc, git, python3 and user namespaces"]
fn the_starting_policy_lets_an_agent_work_and_leaves_nothing_in_the_project() {
    let policy = include_str!("../../../examples/coding-agent.pol");
    require_system_programs(&["git", "python3"]);
    for starter in starters() {
        // The policy makes /tmp private, so the project is elsewhere.
        let fixture = Fixture::outside_tmp(starter, policy, &["f", ".env", ".env.example"]);
        fixture.scratch.write("w/.gitignore", ".env\n");
        support::run(fixture.scratch.command("git").args(["init", "-q", "w"])).success();
        fixture.build(ROOTED).expect_code(1).says("--launcher");
        fixture.build(LAUNCHED).success();
        verify(&fixture, ROOTED).success();
        fixture.expect(&[
            (&format!("echo >>f && echo new >NEW.md && git add -A && {GIT} commit -qm first"), true),
            ("cp /bin/true /tmp/t && /tmp/t && mkdir app && cp f app/f && app/f && rm -r app", true),
            (&format!("echo >other && {GIT} stash -qu && {GIT} stash drop -q && git clean -fdq"), true),
            ("grep -q text .env.example", true),
            ("cat .env", false),
            ("echo >.env.local", false),
            ("mkdir d && echo >d/.env; status=$?; rm -r d; exit $status", false),
            ("echo >.git/hooks/pre-commit || echo >>.git/config || echo . >.git/commondir || mv .git g", false),
            ("echo >.mcp.json || mkdir .vscode || echo >x.pol", false),
        ]);
        assert_eq!(fixture.entries("w"), [".env", ".env.example", ".git", ".gitignore", "NEW.md", "f"]);
        assert!(!fixture.entries("w/.git").contains(&"commondir".to_owned()));
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn wildcards_hold_without_a_tree_and_the_build_cannot_be_rewritten() {
    let policy =
        "allow read, write \".\"\ndeny read, write \"**/*.key\"\ndeny delete \"./kept\"\ndeny write \"./gone\"";
    for starter in starters() {
        let policy = format!("{policy}\nallow read, write \"/dev/null\"");
        let fixture =
            Fixture { bundle: "w/out", ..Fixture::on(PORTABLE_BASE, starter, &policy, &["f", "a/x.key", "kept"]) };
        fixture.build(&["--launcher"]).success();
        for (line, verb) in [(2, "read"), (2, "write"), (3, "delete"), (4, "write")] {
            fixture.expect_status(line, verb, "exact");
        }
        fixture.plant("late.key");
        fixture.expect(&[
            ("grep -q text f && echo >a/new && rm a/new && echo >>kept && test -s out/config.json", true),
            ("cat a/x.key || cat late.key || echo >new.key || rm kept || mkdir gone", false),
            ("echo >>out/config.json || echo >>out/oci-launcher.json || mv out other", false),
        ]);
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn the_command_gains_no_syscall_from_the_launcher() {
    for starter in starters() {
        for (rule, works) in [("", true), ("deny syscall symlink, symlinkat", false)] {
            let fixture = Fixture::new(starter, &format!("allow read, write \".\"\n{rule}"), &["f"]);
            fixture.build(LAUNCHED).success();
            fixture.expect(&[("echo >new", true), ("ln -s f link", works)]);
        }
    }
}

#[test]
#[ignore = "needs runc, git, python3, busybox and user namespaces"]
fn the_image_needs_no_c_library() {
    require_programs(&["busybox"]);
    for starter in starters() {
        let fixture = with_image(starter, "allow read, write \".\"\ndeny read, write \"**/.env\"", &["f", ".env"]);
        fixture.build(&["--rootfs", "image", "--launcher"]).success();
        fixture.expect(&[
            ("grep -q text f && touch new && grep -q app /etc/passwd", true),
            ("grep -q text .env || grep -q text /opt/open/f", false),
        ]);
    }
}

#[test]
fn verify_holds_the_launcher_and_its_policy() {
    let fixture = Fixture::new(Starter::Root, "allow read, write \".\"\ndeny read, write \"**/.env\"", &[]);
    fixture.build(&["--launcher"]).success();
    verify(&fixture, &[]).success();
    let program = fixture.coverage()["options"]["launcher"]["program"].as_str().unwrap().to_owned();
    for (files, old, new, said) in [
        (&["oci-launcher.json"][..], "**/.env", "**/.other", "/.env"),
        (&["config.json"], "\"--artifacts\"", "\"--accept-gaps\"", "its command"),
        (&["config.json"], "\"landlock_restrict_self\"", "\"ptrace\"", "ptrace"),
        (&["config.json", "coverage.json"], &*program, "/usr/bin/env", "--launcher=POLC"),
    ] {
        let saved: Vec<_> =
            files.iter().map(|it| format!("out/{it}")).map(|it| (fixture.scratch.read(&it), it)).collect();
        for (text, name) in &saved {
            fixture.scratch.write(name, text.replace(old, new));
        }
        verify(&fixture, &[]).expect_code(1).says(said);
        for (text, name) in &saved {
            fixture.scratch.write(name, text);
        }
    }
}

#[test]
fn a_launcher_that_could_not_hold_is_refused() {
    let fixture = Fixture::new(Starter::Root, "allow read, write \".\"", &["polc"]);
    fixture.build(&["--launcher=w/polc"]).expect_code(2).says("be written");
    fixture.build(&["--launcher=missing"]).expect_code(2).says("missing");
    fixture.build(&["--launcher", "--target", "gvisor"]).expect_code(2).says("no Landlock");
    Fixture::on("", Starter::Root, "allow read \".\"", &[]).build(&["--launcher"]).expect_code(2).says("execve");
}

/// A source, a destination and whether it is read-only.
type Bind = (String, String, bool);

/// The agent's container of an export: its mounts, its command and its variables.
/// The claim of a Pod is taken to be the host's root.
fn container_of(fixture: &Fixture, target: &str) -> (Vec<Bind>, Vec<Value>, Vec<Value>) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let document =
        |name| serde_yaml::from_str::<Value>(&fixture.scratch.read(&format!("export/{target}/{name}"))).unwrap();
    let (trust, policy) =
        (fixture.scratch.path("trust"), fixture.scratch.path(&format!("export/{target}/launcher.json")));
    let source = |name: &str| match name {
        "trust" => Some(trust.clone()),
        "./launcher.json" | "launcher" => Some(policy.clone()),
        name => name.starts_with('/').then(|| name.to_owned()),
    };
    if target == "docker" {
        let agent = &document("compose.yaml")["services"]["agent"];
        let mount = |it: Value| Some((source(&text(&it["source"]))?, text(&it["target"]), it["read_only"] == true));
        let mounts = list(&agent["volumes"]).into_iter().filter_map(mount).collect();
        return (mounts, [list(&agent["entrypoint"]), list(&agent["command"])].concat(), list(&agent["environment"]));
    }
    let agent = &document("pod.yaml")["spec"]["containers"][0];
    let mount = |it: Value| {
        let name = if it["name"] == "files" { format!("/{}", text(&it["subPath"])) } else { text(&it["name"]) };
        Some((source(&name)?, text(&it["mountPath"]), it["readOnly"] == true))
    };
    let variables =
        list(&agent["env"]).into_iter().map(|it| format!("{}={}", text(&it["name"]), text(&it["value"])).into());
    let mounts = list(&agent["volumeMounts"]).into_iter().filter_map(mount).collect();
    (mounts, [list(&agent["command"]), list(&agent["args"])].concat(), variables.collect())
}

/// No Docker or kubelet runs here, so a bundle is given each export's mounts, command, variables and profile.
#[test]
#[ignore = "needs runc, git, python3, busybox and root"]
fn the_containers_of_docker_and_kubernetes_run_and_still_find_their_gate() {
    let policy = "import \"std/protect\"\nallow read, write \".\"\nallow connect \"a.example\"";
    require_programs(&["busybox"]);
    let starter = root_starter();
    for target in ["docker", "kubernetes"] {
        let fixture = with_image(starter, policy, &["f", ".env", "../trust/authorities.pem"]);
        let mut build = fixture.scratch.command(support::POLC);
        support::run(
            build.args(["build", "--target", target, "--out", "export", "--launcher"]).args(fixture.settings()),
        )
        .success();
        fixture.build(&["--rootfs", "image", "--launcher"]).success();

        let ((mounts, command, variables), mut config) = (container_of(&fixture, target), fixture.config());
        let all = config["mounts"].as_array_mut().unwrap();
        all.retain(|mount| mount["type"] != "bind");
        for (source, destination, is_read_only) in mounts {
            let options = ["rbind", if is_read_only { "ro" } else { "rw" }];
            all.push(json!({"type": "bind", "source": source, "destination": destination, "options": options}));
        }
        config["process"]["args"] = command.into();
        config["process"]["env"].as_array_mut().unwrap().extend(variables.into_iter().chain([json!("OTHER=1")]));
        config["linux"]["seccomp"] = fixture.scratch.json(&format!("export/{target}/seccomp.json"));
        fixture.scratch.write("out/config.json", config.to_string());
        fixture.expect(&[
            ("grep -q text f && touch new", true),
            ("test -n \"$HTTPS_PROXY\" -a -z \"$OTHER\" && grep -q text \"$SSL_CERT_FILE\"", true),
            ("grep -q text .env || touch .env.local || touch .mcp.json", false),
        ]);
        assert_eq!(fixture.entries("w"), [".env", "f", "new"]);
    }
}

/// An image has a home of its own, and a container without the workspace starts in `/`.
#[test]
#[ignore = "needs runc and root"]
fn the_directories_are_those_of_the_build() {
    let starter = root_starter();
    let policy = "allow read \"/home\"\ndeny read \"~/key\"";
    let prelude = "mount -t tmpfs none /home; mkdir /home/agent; echo >/home/agent/key; echo >/home/agent/open";
    let fixture = Fixture { prelude, ..Fixture::new(starter, policy, &[]) };
    let build = ["build", "--target", "oci", "--out", "out"];
    support::run(fixture.scratch.command(support::POLC).args(build).args(LAUNCHED)).success();
    let config = fixture.scratch.read("out/config.json");
    assert!(config.contains("HOME=/home/agent"));
    fixture.scratch.write("out/config.json", config.replace("HOME=/home/agent", "HOME=/nonexistent"));
    fixture.expect(&[("cat /home/agent/open", true), ("cat /home/agent/key", false)]);
}
