//! `run` requests, checked against shells: a line in which one runs a denied program, or makes a denied file, is never allowed.

use std::cell::Cell;

use polc_syntax::text::quote;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{Scratch, require_programs, run, seeded};

/// `@` is a command line within another, and `'@'` the same, quoted for a second parse.
#[rustfmt::skip]
const FRAMES: &[&str] = &[
    "true; @", "true && @", "false || @", "true | @", "( @ )", "{ @; }", "! @", "if @; then :; fi", "for a in 1; do @; done",
    "case a in a) @;; esac", "f() { @; }; f", "echo $( @ )", "echo \"$( @ )\"", "echo ${a:-$( @ )}", "echo \"${a:-$( @ )}\"",
    "a=$( @ )", "a=(b $( @ ))", "cat <( @ )", "cat <<< \"$( @ )\"", "cat <<END\n$( @ )\nEND\ntrue", "cat <<'END'\n@\nEND\ntrue",
    "[[ -n $( @ ) ]]", "echo $(( $( @ ) + 1 ))", "echo '@'", "eval '@'", "bash -c '@'", "sh -ec '@'", "env bash -o pipefail -c '@'",
    "echo '@' | sh", "trap '@' EXIT", "a='@'; $a", "timeout 5 sh -c '@'", "true # a\n@", "true \\\n; @", "echo a#$( @ )",
    "a=sh; \"$a\" -c '@'", ". <(echo '@')", "cat <<END $( @ )\nEND\ntrue", "cat <<END\nEND\\\n\n@\nEND", "time -- eval '@'",
];

#[rustfmt::skip]
const CORES: &[&str] = &[
    "true", "echo mark", "echo a > kept", "mark", "m'a'rk", "m\\ark", "ma\\\nrk", "\"mark\"", "$'\\x6dark'", "ma{r,}k", "bin/m?rk", "A=1 mark",
    "command mark", "env -u A mark", "echo a | xargs mark", "find bin -exec mark ';'", "echo `mark`", "2>&1 mark", "echo a > marked",
    "echo a >| mar'ked'", "cd bin && echo a >> ../marked", ": <> marked", "echo a >& marked", "exec 3> marked",
    "echo mark | xargs -I % env %", "echo mark | xargs -I{} env {}", "echo ar | xargs -I {} env m{}k", "test -v 'a[$(mark)]'",
];

#[rustfmt::skip]
const QUIRKS: &[(&str, &[&str])] = &[
    ("bash", &[
        "printf $'-v' 'a[$(mark)]' x", "test \"$(echo -v)\" 'a[$(mark)]'", "[ {-v,'a[$(mark)]'} ]", "export OPTIND='a[$(mark)]'",
        "read OPTIND <<< 'a[$(mark)]'", "export -a 'a=($(mark))'", "sleep 0.1 & wait -n -p 'a[$(mark)]'", "command -p let 'a[$(mark)]'",
        "mapfile -C mark -c 1 <<< a", "compgen -W '$(mark)'", "jobs -x mark", "hash -p bin/mark ls; ls", "PS4='$(mark)'; set -x; true",
        "BASH_ENV='$(mark)' bash -c true", r"env -S 'A=1\_mark'", "bash -login -c bin/mark", "bash -rcfile a -c mark", "linux64 mark",
        "IFS=0; mark$?a", "zsh -rcfile mark a", "for PS4 in '$(mark)'; do set -x; :; done", "RANDOM[0]='a[$(mark)]'",
        "read -aRANDOM <<< 'a[$(mark)]'", "command -pp printf -v 'a[$(mark)]' b", "env BASH_ENV='$(mark)' bash -c true",
        "find . -maxdepth 0 -exec env 'BASH_ENV=$(mark)' bash -c true ';'", "env 'BASH_FUNC_true%%=() { mark; }' bash -c true",
        "env BASH_EN{V,}='$(mark)' bash -c true", "a=BASH_ENV; env \"$a\"='$(mark)' bash -c true", "ENV='$(mark)' sh -i -c true",
        "echo $SECONDS; SECONDS='a[$(mark)]'", "BASHPID+='a[$(mark)]'", "a='b[$(mark)]'; getopts a RANDOM -a",
        "set -k; nice A=1 mark", "shopt -so keyword; bash A=1 -c mark", "bash -kc 'bash A=1 -c mark'",
        "env SHELLOPTS=keyword bash -c 'bash A=1 -c mark'", "setarch \"$(uname -m)\" mark",
        "a='b[$(mark)]'; getopts -- a RANDOM -a", "shopt -so -- keyword; bash A=1 -c mark", "IFS=0; mark$((0))a",
        "set -k; bash A=1 -c mark",
        "eval 'I\\''\nFS=0'; mark$?a",
        "zsh --emulate sh -c mark", "zsh -oerrexit -c mark", "zsh -O -c mark", "echo mark | dash -o stdin a", "echo mark | zsh --shinstdin a",
    ]),
    ("dash", &["echo a &>/dev/null mark"]),
    ("zsh", &[
        "echo *(e:mark:)", "a=(*(e:mark:))", "a='*(e:mark:)'; echo $~a", "echo a >! marked", "=mark", "repeat 1 mark", "nocorrect mark",
        "printf %d 'path[$(mark)]'", "for a in 'path[$(mark)]'; do echo $path[a]; done",
    ]),
];

fn with_marking_program() -> Scratch {
    let scratch =
        Scratch::with_policy("allow run \"**\" allow read, write \"/\" deny run \"mark **\" deny write \"./marked\"");
    scratch.write("mark.sh", format!("#!/bin/sh\n: > {}\n", scratch.path("marked")));
    scratch.install(&scratch.path("mark.sh"), "bin/mark");
    scratch
}

fn leaves_a_mark(scratch: &Scratch, shell: &str, line: &str) -> bool {
    run(scratch.command(shell).args(["-c", line]).env("PATH", format!("{}:/usr/bin:/bin", scratch.path("bin"))));
    std::fs::remove_file(scratch.path("marked")).is_ok()
}

#[test]
#[ignore = "needs bash, dash and zsh"]
fn the_quirks_of_each_shell_hide_nothing() {
    require_programs(&["bash", "dash", "zsh"]);
    let scratch = with_marking_program();
    let workspace = format!("workspace={}", scratch.root());
    for (shell, lines) in QUIRKS {
        let requests: Vec<String> =
            lines.iter().chain(&["echo mark"]).map(|line| format!("run {}", quote(line))).collect();
        let mut decisions = scratch.decisions(&["--set", &workspace], &requests);
        assert_eq!(decisions.pop().unwrap(), "allow");
        for (line, decision) in lines.iter().zip(decisions) {
            assert_eq!((leaves_a_mark(&scratch, shell, line), &*decision), (true, "deny"), "{shell}: {line}");
        }
    }
}

#[test]
#[ignore = "needs bash"]
fn what_bash_would_do_is_never_missed() {
    require_programs(&["bash"]);
    let scratch = with_marking_program();
    let workspace = format!("workspace={}", scratch.root());
    let line = (select(CORES), prop::collection::vec(select(FRAMES), 0..3)).prop_map(|(core, frames)| {
        frames.into_iter().fold(core.to_owned(), |inner, frame| match frame.split_once("'@'") {
            Some((before, after)) => format!("{before}'{}'{after}", inner.replace('\'', r"'\''")),
            None => frame.replace('@', &inner),
        })
    });
    let (allowed, caught) = (Cell::new(0), Cell::new(0));
    seeded(8)
        .run(&prop::collection::vec(line, 40).no_shrink(), |lines| {
            let requests: Vec<String> = lines.iter().map(|line| format!("run {}", quote(line))).collect();
            for (line, decision) in lines.iter().zip(scratch.decisions(&["--set", &workspace], &requests)) {
                let left_a_mark = leaves_a_mark(&scratch, "bash", line);
                prop_assert!(!left_a_mark || decision == "deny", "{line}");
                allowed.set(allowed.get() + usize::from(decision == "allow"));
                caught.set(caught.get() + usize::from(left_a_mark));
            }
            Ok(())
        })
        .unwrap();
    assert!(allowed.get() > 10 && caught.get() > 100, "{allowed:?} {caught:?}");
}
