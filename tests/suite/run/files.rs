//! What the command can do to files: the traps of masking by mounts, and the faults of other sandboxes.

use std::os::unix::net::UnixListener;

use super::{EVERYDAY, Site, has_system};
use crate::support::{available, run};

const RENAME: &str = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'";

#[test]
fn a_grant_opens_only_what_it_names() {
    for site in
        Site::for_both(r#"allow read "./src", "./one"  allow read, write "./out""#, &["src/a", "one", "other", "out/"])
    {
        site.sh("cat src/a one && echo x >out/x && mv out/x out/y && rm out/y").success();
        site.refuses(&[
            "cat ~/.ssh/id",
            "cat other",
            "ls .",
            "echo x >new",
            "./src/a; test $? = 127",
            "truncate -s 0 one",
        ]);
        // Landlock alone lets these through.
        site.refuses(&["chmod 700 other", "touch -d 2001-01-01 src/a"]);
    }
}

#[test]
fn a_denial_inside_a_grant_holds_and_a_write_to_it_fails() {
    let policy = r#"allow read, write, exec "."
        deny read, write "./priv" except "./priv/open"  deny read "./secret.txt"  deny write "./notes", "**/*.key"
        deny exec "./downloads""#;
    let entries = ["priv/x", "priv/open/y", "secret.txt", "notes/n", "a/b/c.key", "downloads/", "free"];
    for site in Site::for_both(policy, &entries) {
        site.unconfined("cp /bin/true downloads/ && cp /bin/true .").success();
        site.sh("cat free notes/n a/b/c.key priv/open/y && echo x >priv/open/z && echo x >downloads/new && ./true")
            .success();
        site.refuses(&[
            "cat priv/x",
            "ls priv",
            "cat secret.txt",
            "./downloads/true",
            "ln secret.txt linked",
            "ln notes/n linked2",
            "echo x >priv/y",
            "echo x >>notes/n",
            "echo x >notes/m",
            "chmod 600 notes/n",
            "echo x >a/b/c.key",
            "rm secret.txt",
        ]);
    }
}

#[test]
fn no_directory_above_a_mask_can_be_moved_and_other_renames_still_work() {
    let entries = [".git/hooks/", ".git/objects/o", "a/b/.env", "a/b/file", "d/sub/"];
    for site in Site::for_both(EVERYDAY, &entries).filter(|_| has_system(&["python3"])) {
        site.sh(&format!("{RENAME} a/b/file d/sub/file && {RENAME} .git/objects/o a/o && {RENAME} d e")).success();
        site.refuses(&["mv .git g && mkdir -p .git/hooks", &format!("{RENAME} a/b a/c"), &format!("{RENAME} a z")]);
    }
}

#[test]
fn a_missing_protected_path_cannot_be_created_and_nothing_is_left() {
    let policy = format!("{EVERYDAY} deny write \"./deep/er/file\"");
    for site in Site::for_both(&policy, &[".git/HEAD"]) {
        let before = site.listing();
        let attempts = [
            "echo x >.mcp.json",
            "rmdir .mcp.json",
            "mkdir -p .vscode/x",
            "mkdir -p .git/hooks/x",
            "touch deep/er/file/x",
        ];
        attempts.iter().for_each(|attempt| assert!(matches!(site.sh(attempt).code, Some(1 | 2)), "{attempt}"));
        assert_eq!(site.listing(), before);

        let mut killed = site.start(&[], "echo ready; read line");
        killed.child.kill().and_then(|()| killed.child.wait()).unwrap();
        assert!(site.has(".mcp.json"));
        site.sh("true").success();
        assert_eq!(site.listing(), before);

        site.sh("echo x >deep/er/other").success();
        assert!(site.has("deep/er/other") && !site.has("deep/er/file"));
        site.unconfined("test ! -k deep && echo x >.mcp.json").success();
    }
}

#[test]
fn a_placeholder_stays_for_as_long_as_any_run_needs_it() {
    let Some(site) = Site::new(EVERYDAY, &[]) else { return };
    let script = "echo ready; read line; echo x >.mcp.json; echo $?";
    let [mut first, mut second] = [(); 2].map(|()| site.start(&[], script));
    for run in [&mut first, &mut second] {
        assert!(site.has(".mcp.json"));
        assert_ne!(run.ask(""), 0);
        assert!(run.child.wait().unwrap().success());
    }
    assert!(!site.has(".mcp.json"));
}

#[test]
fn what_is_written_into_a_placeholder_from_outside_is_kept() {
    let Some(site) = Site::as_root(EVERYDAY, &[]) else { return };
    let mut running = site.start(&[], "echo ready; read line");
    site.unconfined("echo '{\"mine\": 1}' >.mcp.json").success();
    running.send("");
    running.child.wait().unwrap();
    site.unconfined("grep -q mine .mcp.json && test ! -k .mcp.json && test ! -e .vscode").success();
}

#[test]
fn a_wildcard_holds_for_what_exists_and_says_so() {
    let Some(site) = Site::new(EVERYDAY, &["a/.env", ".env.example"]) else { return };
    site.sh("cat .env.example && mkdir b && echo x >b/.env").success();
    site.refuses(&["cat a/.env", "cat b/.env"]);
    let accounts = site.run(&["--dry-run", "--format", "json"]).success().json();
    let status = |text: &str| {
        let rules = accounts["rules"].as_array().unwrap().iter();
        rules
            .filter(|it| it["text"].as_str().unwrap().contains(text))
            .map(|it| it["targets"]["run"]["status"].clone())
            .next()
            .unwrap()
    };
    assert_eq!([status("\"**/.env\""), status("./.mcp.json"), status("deny connect")], ["snapshot", "exact", "exact"]);
    site.run(&["--dry-run"]).success().says("snapshot").says("call: needs");
}

#[test]
fn a_directory_that_cannot_be_searched_for_secrets_is_hidden() {
    let Some(site) = Site::new(EVERYDAY, &["locked/deep/.env", "listed/deep/.env"]) else { return };
    site.unconfined("chmod 0 locked && chmod 400 listed").success();
    site.sh("true").success().says("cannot look into them");
    site.refuses(&["chmod 755 locked; cat locked/deep/.env", "chmod 755 listed; cat listed/deep/.env"]);
}

#[test]
fn a_wildcard_is_found_beneath_a_directory_that_cannot_be_listed() {
    let Some(site) = Site::new(r#"allow read "./a/b"  deny read "**/.env""#, &["a/b/.env", "a/b/other"]) else {
        return;
    };
    site.unconfined("chmod 311 a").success();
    site.sh("cat a/b/other").success();
    site.refuses(&["cat a/b/.env"]);
}

#[test]
fn what_cannot_be_masked_stops_the_start() {
    let Some(site) = Site::new(r#"allow read ".", "/proc"  deny read "./.env", "/proc/meminfo""#, &[]) else { return };
    site.refuses(&["cat /proc/meminfo"]);
    site.set_policy("allow read \".\"  deny read \"./\u{10ffe9}\"");
    site.sh("true").expect_code(125).says("no mask can stand for");
    site.set_policy(r#"allow read "/proc"  deny read "/proc/*/environ""#);
    site.sh("true").expect_code(125).says("own processes");
    site.set_policy(r#"allow read "/"  deny read "/proc""#);
    site.refuses(&["cat /proc/self/environ"]);
}

#[test]
fn a_name_that_is_not_utf8_is_masked_like_any_other() {
    // The second is the UTF-8 of the character that stands for the last byte of the first.
    let names = r#"a=$(printf 'caf\351'); b=$(printf 'caf\364\217\277\251'); c=$(printf '.env.\377');"#;
    for site in Site::for_both(EVERYDAY, &[]) {
        let plant = "mkdir -p $a/.git $b && echo open >$a/free && echo secret | tee $a/.env $b/.env $c $a/key \
            && ln -s $a/key .env";
        site.unconfined(&format!("{names} {plant}")).success();
        assert_eq!(site.sh(&format!("{names} cat $a/free && echo x >$b/new")).success().stderr, "");
        let attempts = ["cat $a/.env", "cat $b/.env", "cat $c", "cat $a/key", "echo x >$a/.git/config", "mv $a moved"];
        let attempts = attempts.map(|attempt| format!("{names} {attempt}"));
        site.refuses(&attempts.each_ref().map(String::as_str));
    }
}

#[test]
fn a_protected_link_and_its_target_both_hold() {
    let entries = ["dotfiles/envrc", ".envrc -> dotfiles/envrc", "real.txt", ".env -> real.txt", ".mcp.json -> absent"];
    let Some(site) = Site::new(EVERYDAY, &entries) else { return };
    site.sh("cat .envrc && echo x >dotfiles/other").success();
    site.refuses(&["cat real.txt", "echo x >dotfiles/envrc", "echo x >absent", "ln -sfn other .envrc", "rm .env"]);
}

#[test]
fn a_granted_link_that_the_command_could_have_made_leads_nowhere() {
    let Some(site) = Site::new(r#"allow write "."  allow read "./src""#, &["src -> ../home/.ssh"]) else { return };
    site.sh("true").success().says("is not followed");
    site.refuses(&["cat src/id"]);
}

#[test]
fn the_run_ends_if_something_outside_replaces_a_masked_file() {
    let Some(site) = Site::new(EVERYDAY, &[".env", "other"]) else { return };
    for replace in ["echo new >next && mv next .env", "mv .env old && echo new >.env"] {
        let mut running = site.start(&[], "echo ready; read line; echo still; read line; cat .env");
        site.unconfined("echo new >next && mv next other").success();
        running.send("");
        assert_eq!(running.line(), "still");
        site.unconfined(replace).success();
        running.await_note("took its mask off");
        assert_eq!(running.child.wait().unwrap().code(), Some(125));
    }
}

#[test]
fn neither_the_current_directory_nor_a_descriptor_sees_beneath_a_mask() {
    let Some(site) = Site::new(r#"allow read ".", "/proc"  deny read "./priv""#, &["priv/x"]) else { return };
    let polc =
        format!("{} run {} --set workspace={}", site.polc, site.scratch.path("w/policy.pol"), site.scratch.path("w"));
    site.unconfined(&format!("cd priv && cat x && ! {polc} -- cat x")).success().says("Permission denied");
    site.unconfined(&format!("exec 5<priv/x && ! {polc} -- sh -c 'cat <&5' && cat <&5"))
        .success()
        .says("Bad file descriptor");
    site.unconfined(&format!("{polc} -- cat /proc/self/fd/0/priv/x <.")).expect_code(125).says("is a directory");
}

#[test]
fn no_capability_is_left_to_undo_a_mask_even_in_a_new_namespace() {
    let policy =
        r#"allow syscall @all  allow capability SYS_ADMIN  allow read, write ".", "/proc"  deny read "./priv""#;
    let open_tree = "python3 -c 'import ctypes, os; tree = ctypes.CDLL(None).syscall(428, -100, b\".\", 1); \
        print(os.read(os.open(\"priv/x\", 0, dir_fd=tree), 9))'";
    for site in Site::for_both(policy, &["priv/x"]).filter(|_| has_system(&["python3", "unshare"])) {
        let status = site.sh("grep Cap /proc/self/status").success().stdout;
        assert_eq!(status.matches("0000000000000000").count(), 5, "{status}");
        site.sh("unshare -U true").success();
        site.refuses(&[&format!("unshare -Umr --propagation unchanged {open_tree}")]);
    }
}

#[test]
fn polcs_own_files_are_out_of_reach_whatever_is_granted() {
    for site in Site::for_both(r#"import "./lib/more.pol"  allow read, write "SITE""#, &[]) {
        site.scratch.write("w/lib/more.pol", "allow env \"A\"");
        site.sh("cat policy.pol lib/more.pol ~/.ssh/id && echo x >lib/other").success();
        let state = "~/.local/state/polc";
        site.refuses(&[
            &format!("cat {state}/audit.jsonl"),
            &format!("ls {state}"),
            &format!("touch {state}/x"),
            "echo >>policy.pol",
            "echo >>lib/more.pol",
            "mv ~/.local ~/moved",
            "mv lib old",
        ]);
    }
}

#[test]
fn scratch_directories_are_empty_private_and_bounded() {
    // The workspace is itself inside the scratch directory.
    let policy = r#"allow read, write ".", "SITE", "/dev/shm"  sandbox { scratch "SITE" 1MiB }"#;
    for site in Site::for_both(policy, &["kept"]) {
        site.sh("cat kept && echo x >made && echo x >../lost && echo x >/dev/shm/polc-test && test ! -e ../home")
            .success();
        assert!(site.has("made") && !site.has("../lost") && !std::path::Path::new("/dev/shm/polc-test").exists());
        site.sh("head -c 500000 /dev/zero >../small").success();
        site.sh("head -c 2000000 /dev/zero >../large").expect_code(1).says("No space left");
    }
}

#[test]
fn deleting_can_be_denied_alone() {
    let policy = r#"allow read, write "."  deny delete "./migrations", "./src/main""#;
    let Some(site) = Site::new(policy, &["migrations/1", "src/main", "src/other"]) else { return };
    site.sh("echo x >migrations/2 && echo x >>migrations/1 && echo x >>src/main && rm src/other").success();
    // Nor does polc remove what the command has dressed up as a placeholder.
    site.sh(": >src/main && chmod 1444 src/main").success();
    site.sh("true").success();
    site.refuses(&["rm migrations/1", "rm -f src/main", "mv migrations m"]);
}

#[test]
fn a_grant_to_delete_changes_no_content_and_states_that_it_can_change_a_mode() {
    let Some(site) = Site::new(r#"allow read "."  allow delete "./cache""#, &["cache/old", "cache/kept", "other"])
    else {
        return;
    };
    site.sh("rm cache/old && chmod 600 cache/kept").success();
    site.run(&["--dry-run", "--format", "json"]).success().says("changing a mode or a time is not a `write`");
    site.refuses(&["echo x >>cache/kept", "truncate -s 0 cache/kept", "echo x >cache/new", "chmod 600 other"]);
}

#[test]
fn it_says_what_became_of_a_missing_grant_and_of_one_on_a_file() {
    let Some(site) = Site::new(r#"allow write "./docs/specs", "./settings.json""#, &["settings.json"]) else { return };
    site.sh("echo x >settings.json").success().says("do not exist").says("docs/specs").says("only in place");
    assert_eq!(site.run(&["--quiet", "--", "true"]).success().stderr, "");
}

#[test]
fn a_unix_socket_needs_a_grant_of_its_own() {
    let policy = r#"allow read, write "."  allow socket "./run"  deny socket "./run/denied""#;
    let Some(site) = Site::new(policy, &["run/"]).filter(|_| has_system(&["python3"])) else { return };
    let _listeners = ["run/granted", "run/denied", "other"]
        .map(|name| UnixListener::bind(site.scratch.path(&format!("w/{name}"))).unwrap());
    let connect = |name| format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{name}\")'");
    site.refuses(&[&connect("run/denied"), &connect("other")]);
    let older = |script: &str| run(&mut site.polc(&["run", "--abi", "8", "--", "sh", "-c", script]));
    older(&connect("other")).expect_code(1).says("not permitted");
    older("python3 -c 'import socket; socket.socketpair(type=socket.SOCK_DGRAM)'").expect_code(1);
    older("python3 -c 'import socket; socket.socketpair()'").success();
    let has_sockets = !site.run(&["--dry-run"]).stdout.contains("below Landlock ABI 9");
    if available(has_sockets, "Landlock ABI 9") {
        site.sh(&connect("run/granted")).success();
    }
}
