//! Completions, manual pages, colour and progress.

use crate::support::{POLC, Scratch, require_programs, run};
use crate::terminal::Terminal;

fn with_completions(shell: &str, name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(name, scratch.polc(&["completions", shell]).success().stdout);
    scratch
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_commands_flags_and_values() {
    let scratch = with_completions("bash", "polc.bash");
    let completed = |line: &str| {
        let script = r#"source polc.bash; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _polc polc "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        run(scratch.command("bash").args(["-c", script, "bash", line])).success().stdout
    };
    assert_eq!(completed("polc expl"), "explain\n");
    assert_eq!(completed("polc check --deny"), "--deny-warnings\n");
    assert_eq!(completed("polc build --target land"), "landlock\n");
}

#[test]
#[ignore = "needs fish"]
fn fish_completes_them() {
    require_programs(&["fish"]);
    let scratch = with_completions("fish", "polc.fish");
    let script = "source polc.fish; complete -C 'polc expl'; complete -C 'polc build --target land'";
    let mut fish = scratch.command("fish");
    run(fish.env("HOME", scratch.root()).args(["--no-config", "-c", script])).says("explain").says("landlock");
}

#[test]
#[ignore = "needs tmux and zsh"]
fn zsh_completes_them() {
    require_programs(&["zsh"]);
    let scratch = with_completions("zsh", "functions/_polc");
    scratch.write(".zshrc", "fpath=($PWD/functions $fpath); autoload -U compinit; compinit -u; PS1='ready> '");
    let terminal = Terminal::start(&scratch, "ZDOTDIR=$PWD zsh -d");
    terminal.wait_for("ready>");
    terminal.type_line("polc bui\t--target land\t");
    terminal.wait_for("polc build --target landlock");
}

#[test]
#[ignore = "needs man"]
fn man_shows_each_command_with_its_flags_and_example() {
    require_programs(&["man"]);
    let scratch = Scratch::new();
    scratch.polc(&["man", "man/man1"]).success();
    let page = |name| run(scratch.command("man").args(["--warnings", "-M", "man", name])).success();
    assert_eq!(page("polc").says("polc-check(1)").stderr, "");
    page("polc-check").says("--deny-warnings").says("polc check . --format github");
    page("polc-audit-verify").says("--head");
}

#[test]
#[ignore = "needs tmux"]
fn colour_follows_the_terminal_and_no_color() {
    for command in ["check", "--help"] {
        let has_colour = |script: String| {
            let scratch = Scratch::with_policy("allow reed \"/a\"");
            Terminal::start(&scratch, &script).wait_for("exit ").contains('\x1b')
        };
        assert!(has_colour(format!("$POLC {command}")));
        assert!(!has_colour(format!("NO_COLOR=1 $POLC {command}")));
        // Where CI is set, clap takes any terminal for a log that shows colour.
        assert!(!has_colour(format!("env -u CI TERM=dumb $POLC {command}")));
        assert!(!has_colour(format!("$POLC {command} | cat")));
    }
}

#[test]
#[ignore = "needs tmux"]
fn long_work_shows_progress_in_a_terminal_and_takes_it_away() {
    // A policy that comes through a pipe takes as long as the test wants.
    let script = "mkfifo go; { read -r _ <go; echo 'allow read \"/a\"'; } | $POLC check /dev/stdin";
    let scratch = Scratch::new();
    let terminal = Terminal::start(&scratch, script);
    terminal.wait_for("s: reading /dev/stdin");
    scratch.write("go", "\n");
    let screen = terminal.wait_for("exit 0");
    assert!(!screen.contains("reading"), "{screen}");

    let piped = "{ sleep 1; echo 'allow read \"/a\"'; } | \"$0\" check /dev/stdin";
    let outcome = run(scratch.command("sh").env("TERM", "xterm").args(["-c", piped, POLC])).success();
    assert!(!outcome.stderr.contains("reading"), "{outcome:?}");
}
