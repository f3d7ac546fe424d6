//! Paths that change their meaning while a call is decided, by another thread or from outside.

use super::{EVERYDAY, Fixture};
use crate::support::{Output, probe, require_system_programs};

const POLICY: &str = r#"allow read, write "."  allow read, exec "SITE/probe"  deny read, write "./priv""#;

/// How many rounds read the open file, and how many the secret.
fn counts(outcome: Output) -> Vec<u32> {
    outcome.success().stdout.split_whitespace().map(|count| count.parse().unwrap()).collect()
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn no_thread_reaches_a_protected_file_by_swapping_what_a_path_means() {
    for kind in ["path", "link", "directory", "descriptor"] {
        for fixture in Fixture::for_all(POLICY, &["priv/x"]) {
            let program = fixture.scratch.install(&probe("races"), "probe");
            fixture.unconfined("mkdir -p free/priv && echo open | tee free/x free/priv/x").success();
            let state = || fixture.unconfined("stat -c '%a %s %Z' priv/x").success().stdout;
            let before = state();
            let confined = counts(fixture.run(&["--quiet", "--", &program, kind]));
            assert!(confined[0] > 0 && confined[1] == 0 && state() == before, "{kind}: {confined:?}");

            fixture.unconfined("rm -rf way other moved").success();
            let control = counts(fixture.unconfined(&format!("{program} {kind}")));
            assert!(control[1] > 0, "{kind}: {control:?}");
        }
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn no_file_is_made_in_a_directory_that_takes_a_protected_name_meanwhile() {
    let race = "
import os, threading
def swap():
    while True:
        for old, new in ('g', 'r/.git'), ('r/.git', 'g'):
            try: os.rename(old, new)
            except OSError: pass
os.makedirs('r'); os.mkdir('g'); directory = os.open('g', os.O_PATH)
threading.Thread(target=swap, daemon=True).start()
made = reached = 0
while made < 500 and not reached:
    try: os.close(os.open('commondir', os.O_CREAT | os.O_WRONLY, dir_fd=directory))
    except PermissionError: continue
    made, reached = made + 1, os.path.exists('r/.git/commondir')
    os.unlink('commondir', dir_fd=directory)
print(bool(reached))";
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(EVERYDAY, &[]) {
        assert_eq!(fixture.run(&["--quiet", "--", "python3", "-c", race]).success().stdout, "False\n");
        fixture.scratch.write("w/race.py", race.replace("made < 500", "made < 5000000"));
        assert_eq!(fixture.unconfined("mkdir control && cd control && python3 ../race.py").success().stdout, "True\n");
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_secret_that_is_saved_from_outside_is_never_seen_by_a_command_that_polls_for_it() {
    let poll = "
import os
seen = set()
print('ready', flush=True)
while not os.path.exists('done'):
    for name in '.env', 'new/.env', 'other':
        try: seen.add(open(name).read())
        except OSError: pass
print(sorted(seen | {open('other').read()}))";
    let save = "for i in $(seq 100); do printf saved >~/a; mv ~/a .env; mkdir ~/n; printf saved >~/n/.env; mv ~/n new; \
        rm -r new .env; done; touch done";
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(EVERYDAY, &[".env"]) {
        fixture.scratch.write("w/poll.py", poll);
        fixture.scratch.write("w/other", "open");
        let mut running = fixture.start(&["--quiet"], "exec python3 poll.py");
        fixture.unconfined(save).success();
        assert_eq!(running.line(), "['open']");
        assert!(running.child.wait().unwrap().success());
    }
}
