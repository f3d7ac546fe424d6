//! What `polc fmt` does to files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use crate::support::{POLC, Scratch, require_programs, run, run_with_input};

const UNTIDY: &str = "allow  read \"a\",\"b\"\n\tallow call x\n";
const TIDY: &str = "allow read \"a\", \"b\"\nallow call x\n";

#[test]
fn check_shows_what_would_change_and_writes_nothing() {
    let scratch = Scratch::with_policy(UNTIDY);
    scratch.polc(&["fmt", "--check"]).expect_code(1).says("--- policy.pol").says("+allow read \"a\", \"b\"");
    assert_eq!(scratch.read("policy.pol"), UNTIDY);
    scratch.polc(&["fmt"]).success().says("formatted policy.pol");
    assert_eq!(scratch.read("policy.pol"), TIDY);
    assert_eq!(scratch.polc(&["fmt", "--check"]).success().stdout, "");
    assert_eq!(run_with_input(scratch.command(POLC).args(["fmt", "--check", "-"]), TIDY).success().stdout, "");

    scratch.write("policy.pol", " # \u{1b}[2J\n");
    assert!(!scratch.polc(&["fmt", "--check"]).expect_code(1).says("\\u001b[2J").stdout.contains('\u{1b}'));
}

#[test]
fn a_file_keeps_its_mode_owner_line_ends_and_mark() {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let scratch = Scratch::with_policy(saved(UNTIDY).trim_end());
    scratch.chown_to_unprivileged();
    fs::set_permissions(scratch.path("policy.pol"), Permissions::from_mode(0o640)).unwrap();
    let metadata = || fs::metadata(scratch.path("policy.pol")).unwrap();
    let before = metadata();
    scratch.polc(&["fmt"]).success();
    assert_eq!(scratch.read("policy.pol"), saved(TIDY));
    let after = metadata();
    assert_eq!((after.mode(), after.uid(), after.gid()), (before.mode(), before.uid(), before.gid()));

    scratch.polc(&["fmt"]).success();
    assert_eq!(metadata().ino(), after.ino(), "a tidy file is not written");
    assert_eq!(fs::read_dir(scratch.root()).unwrap().count(), 1);
}

#[test]
fn what_cannot_be_formatted_is_left_alone_and_the_rest_goes_ahead() {
    let scratch = Scratch::with_policy(UNTIDY);
    let refused: [(&str, &[u8], &str); 5] = [
        ("broken.pol", b"allow  read \"a\nallow  call x", "not closed"),
        ("latin.pol", b"allow  read \"\xe9\"", "not UTF-8"),
        ("deep.pol", &[b'('; 1_000], "nested deeper"),
        ("other.yaml", b"# only  a comment  ", "only the policy language"),
        ("locked.pol", UNTIDY.as_bytes(), "read-only"),
    ];
    for (name, bytes, _) in refused {
        scratch.write(name, bytes);
    }
    fs::set_permissions(scratch.path("locked.pol"), Permissions::from_mode(0o444)).unwrap();
    for (name, bytes, cause) in refused {
        scratch.write("policy.pol", UNTIDY);
        scratch.polc(&["fmt", name, "policy.pol"]).expect_code(2).says(name).says(cause);
        assert_eq!((fs::read(scratch.path(name)).unwrap(), scratch.read("policy.pol")), (bytes.to_vec(), TIDY.into()));
    }
    run(scratch.command("mkfifo").arg("pipe.pol")).success();
    scratch.polc(&["fmt", "pipe.pol"]).expect_code(2).says("not a regular file");
    scratch.polc(&["fmt", "absent.pol"]).expect_code(2).says("no such file");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs setfacl"]
fn a_file_that_a_new_one_could_not_stand_for_is_left_alone() {
    require_programs(&["setfacl"]);
    for (making, cause) in [("ln policy.pol twin", "hard link"), ("setfacl -m u:12345:rw policy.pol", "access control")]
    {
        let scratch = Scratch::with_policy(UNTIDY);
        run(scratch.command("sh").args(["-c", making])).success();
        scratch.polc(&["fmt"]).expect_code(2).says(cause);
        assert_eq!(scratch.read("policy.pol"), UNTIDY);
    }
}

#[test]
fn a_search_takes_pol_files_and_follows_no_link() {
    let scratch = Scratch::new();
    let untouched = ["outside/a.pol", "tree/ignored.pol", "tree/notes.txt"];
    untouched.into_iter().chain(["tree/deep/b.POL"]).for_each(|name| scratch.write(name, UNTIDY));
    scratch.write("tree/.gitignore", "ignored.pol");
    symlink("../outside/a.pol", scratch.path("tree/link.pol")).unwrap();
    symlink("../outside", scratch.path("tree/elsewhere")).unwrap();

    scratch.polc(&["fmt", "tree"]).success();
    scratch.polc(&["fmt", "tree/link.pol"]).expect_code(2).says("is a link to \"../outside/a.pol\"");
    assert_eq!(scratch.read("tree/deep/b.POL"), TIDY);
    untouched.into_iter().for_each(|name| assert_eq!(scratch.read(name), UNTIDY, "{name}"));
    assert!(fs::symlink_metadata(scratch.path("tree/link.pol")).unwrap().is_symlink());
    Scratch::new().polc(&["fmt", "."]).expect_code(2).says("there is no .pol file");
}
