//! `run --stage` and `promote`.

use super::{EVERYDAY, Site};
use crate::support::{Outcome, run};

const STAGE: &str = "../home/stage";

impl Site {
    fn staged(&self, script: &str) -> Outcome {
        self.run(&["--stage", STAGE, "--", "sh", "-c", script])
    }

    fn promote(&self, flags: &[&str]) -> Outcome {
        run(self.polc(&["promote", STAGE]).args(flags))
    }

    fn contents(&self) -> String {
        self.listing() + &self.unconfined("find . -type f | sort | xargs md5sum; find . -type l -printf '%l\n'").stdout
    }
}

#[test]
fn promoting_gives_the_tree_that_a_direct_run_would() {
    let script = "echo more >>edit && echo new >new && rm gone && rm -r tree && rm -r again && mkdir again && echo x >again/y \
        && rm to_directory && mkdir to_directory && echo x >to_directory/x && rm -r to_file && echo x >to_file \
        && chmod 600 mode && mkdir -m 700 private && touch same && mv moved there && ln -s edit link && mkdir -p a/b && cat new";
    let entries =
        ["edit", "gone", "tree/a/b", "again/x", "to_directory", "to_file/x", "mode", "same", "moved/x", ".env"];
    for (site, direct) in Site::for_both(EVERYDAY, &entries).zip(Site::for_both(EVERYDAY, &entries)) {
        let before = site.contents();
        site.staged(script).success().says("new").says("polc promote");
        assert_eq!(site.contents(), before);
        let shown =
            site.promote(&[]).expect_code(1).says("+secretmore").says("delete \"tree/a/b\"").says("mode 755 to 600");
        assert!(!shown.stdout.contains("same") && !shown.stdout.contains(".mcp.json"), "{shown:?}");
        assert_eq!(site.contents(), before);
        site.promote(&["--yes"]).success().says("applied");
        direct.sh(script).success();
        assert_eq!(site.contents(), direct.contents());
        assert!(!site.has(STAGE));
    }
}

#[test]
fn masks_hold_in_a_stage_even_one_inside_the_workspace() {
    let Some(site) = Site::new(EVERYDAY, &[".env"]) else { return };
    let script =
        "echo x >fine && ! cat .env && ! ls .stage && ! touch .mcp.json/x && ! rmdir .mcp.json && ! touch policy.pol";
    site.run(&["--stage", ".stage", "--", "sh", "-c", script]).success();
    site.run(&["--stage", ".stage", "--", "true"]).expect_code(125).says("not empty");
    run(&mut site.polc(&["promote", ".stage", "--yes"])).success().says("applied 1 change");
    assert!(site.has("fine") && !site.has(".mcp.json") && !site.has(".stage"));
}

#[test]
fn secrets_protected_paths_and_links_out_need_a_word_of_their_own() {
    let Some(site) = Site::new("allow read, write \".\"", &[]) else { return };
    let token = format!("ghp_{}", "a1".repeat(18));
    let script = format!(
        "echo {token} >token && mkdir -p .git/hooks && echo x >.git/hooks/x && ln -s ~/.ssh out && echo x >fine && mkfifo pipe"
    );
    site.staged(&script).success();
    let shown = site
        .promote(&["--yes"])
        .expect_code(1)
        .says("like a secret")
        .says("git runs hooks")
        .says("may lead out")
        .says("a pipe");
    assert!(!shown.stdout.contains(&token) && !site.has("fine"));
    site.promote(&["--yes", "--skip", "tokn"]).expect_code(2).says("nothing is staged");
    site.promote(&["--yes", "--accept", "token", "--skip", ".git", "--skip", "out", "--skip", "pipe"]).success();
    assert!(site.has("fine") && site.has("token") && !site.has(".git") && !site.has("out"));
    site.promote(&["--discard"]).success();
    assert!(!site.has(STAGE));
}

#[test]
fn a_file_that_has_changed_underneath_is_refused() {
    for (staged, meanwhile) in [
        ("echo x >file", "cp -p file was; printf public >file; touch -r was file"),
        ("echo x >file", "rm file"),
        ("echo x >new", "echo y >new"),
        ("rm -r dir", "echo y >dir/late"),
        ("echo x >dir/new", "mv dir ~/elsewhere && ln -s ~/elsewhere dir"),
    ] {
        let Some(site) = Site::new(EVERYDAY, &["file", "dir/x"]) else { return };
        site.staged(staged).success();
        assert!(!site.promote(&[]).stdout.contains("has changed"));
        site.unconfined(meanwhile).success();
        let before = site.contents();
        site.promote(&["--yes"]).expect_code(1).says("has changed since the run began");
        assert_eq!(site.contents(), before);
    }
}

#[test]
fn a_flag_cannot_be_avoided_by_a_detour() {
    for (script, finding) in [
        ("echo 'gitdir: elsewhere' >.git", "whose hooks"),
        ("rm current && mkdir current && ln -s ../../home current/out", "\"current/out\": it is a link"),
        ("ln -s . self && ln -s self/.claude alias", "\"alias\": it is a link"),
        ("sed -i s/AAAA/BBBB/ key", "like a secret"),
    ] {
        // Without `std/protect`, so that the sandbox itself refuses none of them.
        let Some(site) = Site::new(r#"allow read, write ".""#, &["a/b/c/", "current -> a/b/c"]) else { return };
        site.scratch.write("w/key", "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n");
        site.staged(script).success();
        site.promote(&["--yes"]).expect_code(1).says(finding);
    }
}

#[test]
fn a_stage_in_use_is_not_promoted() {
    let Some(site) = Site::new(EVERYDAY, &[]) else { return };
    let mut running = site.start(&["--stage", STAGE], "echo x >new; echo ready; read line");
    site.promote(&["--yes"]).expect_code(2).says("in use");
    running.send("");
    running.child.wait().unwrap();
    site.promote(&["--yes"]).success();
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
