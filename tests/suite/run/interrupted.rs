//! The commands that write files, killed at each system call that changes one. strace's fault injection does the killing.

use std::collections::BTreeMap;
use std::process::Command;

use super::{EVERYDAY, Fixture};
use crate::support::{Output, POLC, Scratch, require_system_programs, run};

/// With `?`, strace accepts a name that this architecture lacks.
const WRITING_CALLS: &str = "?rename,?renameat,renameat2,?mkdir,mkdirat,?unlink,unlinkat,?rmdir,?symlink,symlinkat,\
                             ?chmod,fchmod,fchmodat,write,copy_file_range,fsync,fdatasync";

/// Runs `arguments` under `strace`, and gives each point at which it can be killed as a flag for strace.
fn kill_points(mut strace: Command, arguments: &[&str]) -> Vec<String> {
    let trace = run(strace.args(["-f", "-e", &format!("trace={WRITING_CALLS}")]).args(arguments)).success().stderr;
    let (mut counts, mut points) = (BTreeMap::new(), Vec::new());
    for line in trace.lines() {
        let call = line.split_once("] ").filter(|_| line.starts_with("[pid")).map_or(line, |(_, call)| call);
        let name = call.split('(').next().unwrap();
        if WRITING_CALLS.split(',').any(|known| known.trim_start_matches('?') == name) {
            let count = counts.entry(name).or_insert(0);
            *count += 1;
            if !call.starts_with("write(1,") && !call.starts_with("write(2,") {
                points.push(format!("--inject={name}:signal=KILL:when={count}"));
            }
        }
    }
    points
}

fn inject(mut strace: Command, flag: &str, arguments: &[&str]) -> Output {
    run(strace.args(["-f", "-o", "/dev/null", flag]).args(arguments))
}

#[track_caller]
fn kill(strace: Command, point: &str, arguments: &[&str]) {
    assert_eq!(inject(strace, point, arguments).code, None, "{point} did not kill it");
}

fn shell(scratch: &Scratch, script: &str) -> String {
    run(scratch.command("sh").args(["-c", script])).success().stdout
}

fn contents(scratch: &Scratch) -> String {
    shell(scratch, "find . -printf '%p %y %m\n' | sort; find . -type f | sort | xargs -r cksum")
}

#[test]
#[ignore = "needs strace"]
fn the_next_build_recovers_from_a_killed_one() {
    require_system_programs(&["strace"]);
    let build = [POLC, "build", "--target", "monitor,seccomp"];
    for earlier in [None, Some("monitor,landlock")] {
        let scratch = Scratch::with_policy("allow read \"./a\"");
        if let Some(targets) = earlier {
            scratch.polc(&["build", "--target", targets]).success();
            scratch.write("polc-out/notes.txt", "mine");
        }
        scratch.write("policy.pol", "allow read \"./b\"");
        let saved = Scratch::new();
        shell(&scratch, &format!("cp -a . {}", saved.path("w")));
        let reset = || shell(&scratch, &format!("rm -r polc-out; cp -a {}/. .", saved.path("w")));
        let points = kill_points(scratch.command("strace"), &build);
        let expected = contents(&scratch);
        assert!(points.len() > 15, "{points:?}");
        for point in &points {
            reset();
            kill(scratch.command("strace"), point, &build);
            if point.contains("rename") {
                // The recovery can be killed too.
                inject(scratch.command("strace"), point, &build);
            }
            scratch.polc(&build[1..]).success();
            assert_eq!(contents(&scratch), expected, "{point}");
        }
    }
}

#[test]
#[ignore = "needs strace"]
fn a_half_swapped_build_is_not_trusted_and_a_failed_swap_is_undone() {
    require_system_programs(&["strace"]);
    let scratch = Scratch::with_policy("allow read \"./a\"");
    let build = [POLC, "build", "--target", "monitor,landlock"];
    scratch.polc(&build[1..]).success();
    let points = kill_points(scratch.command("strace"), &build);
    let renames: Vec<&String> = points.iter().filter(|point| point.contains("rename")).collect();
    scratch.write("policy.pol", "allow read \"./b\"");
    let before = contents(&scratch);
    for point in &renames {
        inject(scratch.command("strace"), &point.replace("signal=KILL", "error=EIO"), &build).expect_code(2);
        assert_eq!(contents(&scratch), before, "{point}");
    }
    kill(scratch.command("strace"), renames[renames.len() - 1], &build);
    scratch.polc(&["verify", "policy.pol", "polc-out"]).expect_code(2).says("run `polc build` again");
}

#[test]
#[ignore = "needs strace"]
fn fmt_and_init_leave_a_whole_file_or_none() {
    require_system_programs(&["strace"]);
    for (command, before) in [("fmt", Some("allow   read  \"./a\"")), ("init", None)] {
        let start = || before.map_or_else(Scratch::new, Scratch::with_policy);
        let finished = start();
        let points = kill_points(finished.command("strace"), &[POLC, command]);
        assert!(points.len() >= 4, "{points:?}");
        for point in points {
            let scratch = start();
            kill(scratch.command("strace"), &point, &[POLC, command]);
            let left = std::fs::read_to_string(scratch.path("policy.pol")).ok();
            if left.as_deref() == before {
                scratch.polc(&[command]).success();
            }
            assert_eq!(contents(&scratch), contents(&finished), "{command} {point}");
        }
    }
}

const STAGE: &str = "../home/stage";

/// Puts the workspace into its first state, and stages one change of each kind.
fn stage_changes(fixture: &Fixture) {
    let plant = "find . -mindepth 1 -maxdepth 1 ! -name policy.pol -exec rm -r {} + && mkdir again to_file \
        && for f in edit gone again/x again/y to_directory to_file/x one; do echo old >$f; done && ln one two";
    let token = format!("ghp_{}", "b2".repeat(18));
    let change = format!(
        "echo {token} >a_token && echo new >edit && rm -r gone again to_directory to_file one two && mkdir again \
         && echo new >again/y && mkdir -m 700 to_directory && echo x >to_file && echo 1 >one && echo 2 >two && ln -s edit link"
    );
    fixture.unconfined(plant).success();
    fixture.run(&["--stage", STAGE, "--", "sh", "-c", &change]).success();
}

fn workspace(fixture: &Fixture) -> String {
    fixture.listing() + &fixture.unconfined("find . -type f | sort | xargs cksum").success().stdout
}

#[test]
#[ignore = "needs strace, Landlock and user namespaces"]
fn a_killed_promote_is_finished_by_the_same_command() {
    require_system_programs(&["strace"]);
    let fixture = Fixture::new(EVERYDAY, &[]);
    let promote = [&fixture.polc, "promote", STAGE, "--yes", "--accept", "a_token"];
    stage_changes(&fixture);
    let points = kill_points(fixture.command("strace"), &promote);
    let expected = workspace(&fixture);
    assert!(points.len() > 40, "{points:?}");
    for point in points {
        stage_changes(&fixture);
        kill(fixture.command("strace"), &point, &promote);
        let again = run(&mut fixture.polc(&promote[1..]));
        if again.code != Some(0) {
            // Only an empty directory is left, which polc does not take for a stage unasked.
            assert_eq!(fixture.unconfined(&format!("ls -A {STAGE}")).stdout, "", "{point}: {again:?}");
            again.says(&format!("`polc promote {STAGE} --discard`"));
            run(&mut fixture.polc(&["promote", STAGE, "--discard"])).success();
        }
        assert_eq!(workspace(&fixture), expected, "{point}");
        assert!(!fixture.has(STAGE), "{point}");
    }
}

#[test]
#[ignore = "needs strace, Landlock and user namespaces"]
fn half_a_discarded_stage_is_never_promoted() {
    require_system_programs(&["strace"]);
    let fixture = Fixture::new(EVERYDAY, &[]);
    let discard = [&fixture.polc, "promote", STAGE, "--discard"];
    stage_changes(&fixture);
    let points = kill_points(fixture.command("strace"), &discard);
    let expected = workspace(&fixture);
    for point in points.iter().filter(|point| point.contains("unlink")).step_by(3) {
        stage_changes(&fixture);
        kill(fixture.command("strace"), point, &discard);
        run(&mut fixture.polc(&["promote", STAGE, "--yes"])).expect_code(2).says("--discard`");
        run(&mut fixture.polc(&discard[1..])).success();
        assert!(workspace(&fixture) == expected && !fixture.has(STAGE), "{point}");
    }
    run(&mut fixture.polc(&["promote", ".", "--discard"])).expect_code(2);
    assert_eq!(workspace(&fixture), expected);
}

#[test]
#[ignore = "needs strace, Landlock and user namespaces"]
fn after_a_kill_a_persons_change_is_still_a_conflict_and_discarding_leaves_no_temporary_file() {
    require_system_programs(&["strace"]);
    let fixture = Fixture::new(EVERYDAY, &[]);
    let promote = [&fixture.polc, "promote", STAGE, "--yes", "--accept", "a_token"];
    stage_changes(&fixture);
    kill(fixture.command("strace"), "--inject=fchmod:signal=KILL:when=2", &promote);
    assert!(fixture.listing().contains(".polc-"));
    fixture.unconfined("echo mine >a_token; echo mine >>one").success();
    let refused = run(&mut fixture.polc(&promote[1..])).expect_code(1);
    refused.says("\"a_token\": it has changed").says("\"two\": it has changed");
    run(&mut fixture.polc(&["promote", STAGE, "--discard"])).success();
    assert!(!fixture.listing().contains(".polc-"));
}

#[test]
#[ignore = "needs strace, Landlock and user namespaces"]
fn promote_syncs_each_file_and_directory_before_it_removes_the_stage() {
    require_system_programs(&["strace"]);
    let fixture = Fixture::new(EVERYDAY, &["a/old", "b/gone"]);
    fixture.run(&["--stage", STAGE, "--", "sh", "-c", "echo new >a/old; rm b/gone; mkdir c; echo x >c/new"]).success();
    let trace = ["-f", "-y", "-e", "trace=fsync,/^rename", &fixture.polc, "promote", STAGE, "--yes"];
    let trace = run(fixture.command("strace").args(trace)).success().stderr;
    let (before, _) = trace.split_once("stage.applied").unwrap();
    let synced: Vec<&str> = before.lines().filter(|line| line.contains("fsync(")).collect();
    for name in ["/w/a/.polc-", "/w/c/.polc-", "/w>", "/w/a>", "/w/b>", "/w/c>"] {
        assert!(synced.iter().any(|line| line.contains(name)), "{name}: {trace}");
    }
}
