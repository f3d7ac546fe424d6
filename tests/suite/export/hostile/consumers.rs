//! Hostile names of real files, in the real sandboxes.

use polc_syntax::text::{escape_glob, quote};

use crate::export::{Fixture, ROOTED, require_consumer};
use crate::report::hostile_policy::HOSTILE;

/// What a parser may take off the ends of a text.
const ENDS: [&str; 5] = [" spaces ", "break\n", "backslash\\", "-rf", "colon:"];

/// Each name is a directory with a file `open`, and a file of that name that is denied.
fn fixture(target: &'static str, names: &[&str]) -> Fixture {
    let rules = |name: &&str| {
        let [open, shut] = [format!("./{name}"), format!("./{name}/{name}")].map(|path| quote(&escape_glob(&path)));
        format!("allow read, write {open}\ndeny read, write {shut}\n")
    };
    let files: Vec<String> =
        names.iter().flat_map(|name| ["open", name].map(|file| format!("{name}/{file}"))).collect();
    Fixture::new(
        target,
        &names.iter().map(rules).collect::<String>(),
        &Vec::from_iter(files.iter().map(String::as_str)),
    )
}

#[test]
#[ignore = "needs bwrap, runsc, srt, codex and user namespaces"]
fn a_grant_and_a_denial_hold_for_any_name() {
    for target in crate::export::shell_targets() {
        let names = [&HOSTILE[..], &ENDS].concat();
        let fixture = fixture(target, &names);
        fixture.build(ROOTED).success();
        // The agents' sandboxes would take these for patterns, so those grants are left out for them.
        let is_open = |name: &&&str| !matches!(target, "srt" | "codex") || !name.contains(['*', '[', '{', '\\']);
        let seen = fixture.sh("cat ./*/open | grep -c secret; cat ./*/* | grep -c secret; true").success();
        assert_eq!(
            seen.stdout,
            format!("{0}\n{0}\n", names.iter().filter(is_open).count()),
            "{target}: {}",
            seen.stderr
        );
    }
}

#[test]
#[ignore = "needs bwrap and user namespaces"]
fn a_link_on_the_root_keeps_its_text() {
    require_consumer("bwrap");
    let names = ["$(printf 'a')", "--bind", "a\u{202e}\n"];
    let fixture = Fixture::new("bwrap", "allow read \"./0\", \"./1\", \"./2\"", &[]);
    for (number, name) in names.iter().enumerate() {
        fixture.scratch.write(&format!("w/{name}"), "secret\n");
        std::os::unix::fs::symlink(name, fixture.scratch.path(&format!("w/{number}"))).unwrap();
    }
    fixture.build(ROOTED).success();
    assert_eq!(
        fixture.sh("readlink -z 0 1 2; cat 0 1 2").success().stdout,
        names.join("\0") + "\0secret\nsecret\nsecret\n"
    );
}
