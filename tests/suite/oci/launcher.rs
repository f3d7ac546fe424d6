//! `--launcher`: containers whose command starts through `polc run --artifacts`, under runc.

use serde_json::{Value, json};

use super::everyday::{GIT, programs_available};
use super::image::with_image;
use super::{PORTABLE_BASE, ROOTED, Site, Starter, starters, starters_among};
use crate::support::{self, Outcome};

const LAUNCHED: &[&str] = &["--root", "/", "--launcher"];

fn verify(site: &Site, flags: &[&str]) -> Outcome {
    support::run(
        site.scratch
            .command(support::POLC)
            .args(["verify", "policy.pol", site.bundle])
            .args(site.settings())
            .args(flags),
    )
}

#[test]
fn the_starting_policy_lets_an_agent_work_and_leaves_nothing_in_the_project() {
    let policy = include_str!("../../../examples/coding-agent.pol");
    for starter in starters().into_iter().filter(|_| programs_available()) {
        // The policy makes /tmp private, so the project is elsewhere.
        let site = Site::outside_tmp(starter, policy, &["f", ".env", ".env.example"]);
        site.scratch.write("w/.gitignore", ".env\n");
        support::run(site.scratch.command("git").args(["init", "-q", "w"])).success();
        site.build(ROOTED).expect_code(1).says("--launcher");
        site.build(LAUNCHED).success();
        verify(&site, ROOTED).success();
        site.expect(&[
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
        assert_eq!(site.entries("w"), [".env", ".env.example", ".git", ".gitignore", "NEW.md", "f"]);
        assert!(!site.entries("w/.git").contains(&"commondir".to_owned()));
    }
}

#[test]
fn wildcards_hold_without_a_tree_and_the_build_cannot_be_rewritten() {
    let policy =
        "allow read, write \".\"\ndeny read, write \"**/*.key\"\ndeny delete \"./kept\"\ndeny write \"./gone\"";
    for starter in starters() {
        let policy = format!("{policy}\nallow read, write \"/dev/null\"");
        let site = Site { bundle: "w/out", ..Site::on(PORTABLE_BASE, starter, &policy, &["f", "a/x.key", "kept"]) };
        site.build(&["--launcher"]).success();
        for (line, verb) in [(2, "read"), (2, "write"), (3, "delete"), (4, "write")] {
            site.expect_status(line, verb, "exact");
        }
        site.plant("late.key");
        site.expect(&[
            ("grep -q text f && echo >a/new && rm a/new && echo >>kept && test -s out/config.json", true),
            ("cat a/x.key || cat late.key || echo >new.key || rm kept || mkdir gone", false),
            ("echo >>out/config.json || echo >>out/oci-launcher.json || mv out other", false),
        ]);
    }
}

#[test]
fn the_command_gains_no_syscall_from_the_launcher() {
    for starter in starters() {
        for (rule, works) in [("", true), ("deny syscall symlink, symlinkat", false)] {
            let site = Site::new(starter, &format!("allow read, write \".\"\n{rule}"), &["f"]);
            site.build(LAUNCHED).success();
            site.expect(&[("echo >new", true), ("ln -s f link", works)]);
        }
    }
}

#[test]
fn the_image_needs_no_c_library() {
    for starter in starters().into_iter().filter(|_| support::programs_available(&["busybox"])) {
        let site = with_image(starter, "allow read, write \".\"\ndeny read, write \"**/.env\"", &["f", ".env"]);
        site.build(&["--rootfs", "image", "--launcher"]).success();
        site.expect(&[
            ("grep -q text f && touch new && grep -q app /etc/passwd", true),
            ("grep -q text .env || grep -q text /opt/open/f", false),
        ]);
    }
}

#[test]
fn verify_holds_the_launcher_and_its_policy() {
    let site = Site::new(Starter::Root, "allow read, write \".\"\ndeny read, write \"**/.env\"", &[]);
    site.build(&["--launcher"]).success();
    verify(&site, &[]).success();
    let program = site.coverage()["options"]["launcher"]["program"].as_str().unwrap().to_owned();
    for (files, old, new, said) in [
        (&["oci-launcher.json"][..], "**/.env", "**/.other", "/.env"),
        (&["config.json"], "\"--artifacts\"", "\"--accept-gaps\"", "its command"),
        (&["config.json"], "\"landlock_restrict_self\"", "\"ptrace\"", "ptrace"),
        (&["config.json", "coverage.json"], &*program, "/usr/bin/env", "--launcher=POLC"),
    ] {
        let saved: Vec<_> = files.iter().map(|it| format!("out/{it}")).map(|it| (site.scratch.read(&it), it)).collect();
        for (text, name) in &saved {
            site.scratch.write(name, text.replace(old, new));
        }
        verify(&site, &[]).expect_code(1).says(said);
        for (text, name) in &saved {
            site.scratch.write(name, text);
        }
    }
}

#[test]
fn a_launcher_that_could_not_hold_is_refused() {
    let site = Site::new(Starter::Root, "allow read, write \".\"", &["polc"]);
    site.build(&["--launcher=w/polc"]).expect_code(2).says("be written");
    site.build(&["--launcher=missing"]).expect_code(2).says("missing");
    site.build(&["--launcher", "--target", "gvisor"]).expect_code(2).says("no Landlock");
    Site::on("", Starter::Root, "allow read \".\"", &[]).build(&["--launcher"]).expect_code(2).says("execve");
}

/// A source, a destination and whether it is read-only.
type Bind = (String, String, bool);

/// The agent's container of an export: its mounts, its command and its variables.
/// The claim of a Pod is taken to be the host's root.
fn container_of(site: &Site, target: &str) -> (Vec<Bind>, Vec<Value>, Vec<Value>) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let document =
        |name| serde_yaml::from_str::<Value>(&site.scratch.read(&format!("export/{target}/{name}"))).unwrap();
    let (trust, policy) = (site.scratch.path("trust"), site.scratch.path(&format!("export/{target}/launcher.json")));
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
fn the_containers_of_docker_and_kubernetes_run_and_still_find_their_gate() {
    let policy = "import \"std/protect\"\nallow read, write \".\"\nallow connect \"a.example\"";
    for starter in starters_among(&[Starter::Root]).into_iter().filter(|_| support::programs_available(&["busybox"])) {
        for target in ["docker", "kubernetes"] {
            let site = with_image(starter, policy, &["f", ".env", "../trust/authorities.pem"]);
            let mut build = site.scratch.command(support::POLC);
            support::run(
                build.args(["build", "--target", target, "--out", "export", "--launcher"]).args(site.settings()),
            )
            .success();
            site.build(&["--rootfs", "image", "--launcher"]).success();

            let ((mounts, command, variables), mut config) = (container_of(&site, target), site.config());
            let all = config["mounts"].as_array_mut().unwrap();
            all.retain(|mount| mount["type"] != "bind");
            for (source, destination, is_read_only) in mounts {
                let options = ["rbind", if is_read_only { "ro" } else { "rw" }];
                all.push(json!({"type": "bind", "source": source, "destination": destination, "options": options}));
            }
            config["process"]["args"] = command.into();
            config["process"]["env"].as_array_mut().unwrap().extend(variables.into_iter().chain([json!("OTHER=1")]));
            config["linux"]["seccomp"] = site.scratch.json(&format!("export/{target}/seccomp.json"));
            site.scratch.write("out/config.json", config.to_string());
            site.expect(&[
                ("grep -q text f && touch new", true),
                ("test -n \"$HTTPS_PROXY\" -a -z \"$OTHER\" && grep -q text \"$SSL_CERT_FILE\"", true),
                ("grep -q text .env || touch .env.local || touch .mcp.json", false),
            ]);
            assert_eq!(site.entries("w"), [".env", "f", "new"]);
        }
    }
}

/// An image has a home of its own, and a container without the workspace starts in `/`.
#[test]
fn the_directories_are_those_of_the_build() {
    for starter in starters_among(&[Starter::Root]) {
        let policy = "allow read \"/home\"\ndeny read \"~/key\"";
        let prelude = "mount -t tmpfs none /home; mkdir /home/agent; echo >/home/agent/key; echo >/home/agent/open";
        let site = Site { prelude, ..Site::new(starter, policy, &[]) };
        let build = ["build", "--target", "oci", "--out", "out"];
        support::run(site.scratch.command(support::POLC).args(build).args(LAUNCHED)).success();
        let config = site.scratch.read("out/config.json");
        assert!(config.contains("HOME=/home/agent"));
        site.scratch.write("out/config.json", config.replace("HOME=/home/agent", "HOME=/nonexistent"));
        site.expect(&[("cat /home/agent/open", true), ("cat /home/agent/key", false)]);
    }
}
