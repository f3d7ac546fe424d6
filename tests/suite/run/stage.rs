//! `run --stage` and `promote`.

use super::{EVERYDAY, Fixture};
use crate::support::{Output, run};

const STAGE: &str = "../home/stage";

impl Fixture {
    fn staged(&self, script: &str) -> Output {
        self.run(&["--stage", STAGE, "--", "sh", "-c", script])
    }

    fn promote(&self, flags: &[&str]) -> Output {
        run(self.polc(&["promote", STAGE]).args(flags))
    }

    fn contents(&self) -> String {
        self.listing() + &self.unconfined("find . -type f | sort | xargs md5sum; find . -type l -printf '%l\n'").stdout
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn promoting_gives_the_tree_that_a_direct_run_would() {
    let script = "echo more >>edit && echo new >new && rm gone && rm -r tree && rm -r again && mkdir again && echo x >again/y \
        && rm to_directory && mkdir to_directory && echo x >to_directory/x && rm -r to_file && echo x >to_file \
        && chmod 600 mode && mkdir -m 700 private && touch same && mv moved there && ln -s edit link && mkdir -p a/b && cat new";
    let entries =
        ["edit", "gone", "tree/a/b", "again/x", "to_directory", "to_file/x", "mode", "same", "moved/x", ".env"];
    for (fixture, direct) in Fixture::for_both(EVERYDAY, &entries).zip(Fixture::for_both(EVERYDAY, &entries)) {
        let before = fixture.contents();
        fixture.staged(script).success().says("new").says("polc promote");
        assert_eq!(fixture.contents(), before);
        let shown =
            fixture.promote(&[]).expect_code(1).says("+secretmore").says("delete \"tree/a/b\"").says("mode 755 to 600");
        assert!(!shown.stdout.contains("same") && !shown.stdout.contains(".mcp.json"), "{shown:?}");
        assert_eq!(fixture.contents(), before);
        fixture.promote(&["--yes"]).success().says("applied");
        direct.sh(script).success();
        assert_eq!(fixture.contents(), direct.contents());
        assert!(!fixture.has(STAGE));
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn masks_hold_in_a_stage_even_one_inside_the_workspace() {
    let fixture = Fixture::new(EVERYDAY, &[".env"]);
    let script =
        "echo x >fine && ! cat .env && ! ls .stage && ! touch .mcp.json/x && ! rmdir .mcp.json && ! touch policy.pol";
    fixture.run(&["--stage", ".stage", "--", "sh", "-c", script]).success();
    fixture.run(&["--stage", ".stage", "--", "true"]).expect_code(125).says("not empty");
    run(&mut fixture.polc(&["promote", ".stage", "--yes"])).success().says("applied 1 change");
    assert!(fixture.has("fine") && !fixture.has(".mcp.json") && !fixture.has(".stage"));
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn secrets_protected_paths_and_links_out_need_a_word_of_their_own() {
    let fixture = Fixture::new("allow read, write \".\"", &[]);
    let token = format!("ghp_{}", "a1".repeat(18));
    let script = format!(
        "echo {token} >token && mkdir -p .git/hooks && echo x >.git/hooks/x && ln -s ~/.ssh out && echo x >fine && mkfifo pipe"
    );
    fixture.staged(&script).success();
    let shown = fixture
        .promote(&["--yes"])
        .expect_code(1)
        .says("like a secret")
        .says("git runs hooks")
        .says("may lead out")
        .says("a pipe");
    assert!(!shown.stdout.contains(&token) && !fixture.has("fine"));
    fixture.promote(&["--yes", "--skip", "tokn"]).expect_code(2).says("nothing is staged");
    fixture.promote(&["--yes", "--accept", "token", "--skip", ".git", "--skip", "out", "--skip", "pipe"]).success();
    assert!(fixture.has("fine") && fixture.has("token") && !fixture.has(".git") && !fixture.has("out"));
    fixture.promote(&["--discard"]).success();
    assert!(!fixture.has(STAGE));
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn a_file_that_has_changed_underneath_is_refused() {
    for (staged, meanwhile) in [
        ("echo x >file", "cp -p file was; printf public >file; touch -r was file"),
        ("echo x >file", "rm file"),
        ("echo x >new", "echo y >new"),
        ("rm -r dir", "echo y >dir/late"),
        ("echo x >dir/new", "mv dir ~/elsewhere && ln -s ~/elsewhere dir"),
    ] {
        let fixture = Fixture::new(EVERYDAY, &["file", "dir/x"]);
        fixture.staged(staged).success();
        assert!(!fixture.promote(&[]).stdout.contains("has changed"));
        fixture.unconfined(meanwhile).success();
        let before = fixture.contents();
        fixture.promote(&["--yes"]).expect_code(1).says("has changed since the run began");
        assert_eq!(fixture.contents(), before);
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn a_flag_cannot_be_avoided_by_a_detour() {
    for (script, finding) in [
        ("echo 'gitdir: elsewhere' >.git", "whose hooks"),
        ("rm current && mkdir current && ln -s ../../home current/out", "\"current/out\": it is a link"),
        ("ln -s . self && ln -s self/.claude alias", "\"alias\": it is a link"),
        ("sed -i s/AAAA/BBBB/ key", "like a secret"),
    ] {
        // Without `std/protect`, so that the sandbox itself refuses none of them.
        let fixture = Fixture::new(r#"allow read, write ".""#, &["a/b/c/", "current -> a/b/c"]);
        fixture.scratch.write("w/key", "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n");
        fixture.staged(script).success();
        fixture.promote(&["--yes"]).expect_code(1).says(finding);
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn a_stage_in_use_is_not_promoted() {
    let fixture = Fixture::new(EVERYDAY, &[]);
    let mut running = fixture.start(&["--stage", STAGE], "echo x >new; echo ready; read line");
    fixture.promote(&["--yes"]).expect_code(2).says("in use");
    running.send("");
    running.child.wait().unwrap();
    fixture.promote(&["--yes"]).success();
}

#[test]
fn a_stage_of_the_first_version_is_promoted() {
    use std::os::unix::fs::MetadataExt;
    let scratch = crate::support::Scratch::new();
    scratch.write("out/a", "old");
    scratch.write("stage/0/upper/a", "new");
    scratch.write("stage/monitor.json", include_str!("../../stored/monitor-1.json"));
    let (out, old) = (scratch.path("out"), std::fs::metadata(scratch.path("out/a")).unwrap());
    let stamp = [old.ino() as i64, 3, old.ctime(), old.ctime_nsec()];
    let files = format!(r#"{{"{out}":"directory","{out}/a":{stamp:?}}}"#);
    scratch.write("stage/stage.json", format!(r#"{{"polc_stage":1,"roots":["{out}"],"files":{files}}}"#));
    scratch.polc(&["promote", "stage", "--yes", "--accept", "out/a"]).success().says("applied 1 change");
    assert_eq!(scratch.read("out/a"), "new");
}
