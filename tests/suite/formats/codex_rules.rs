//! Codex's `.rules` files. The oracle is `codex execpolicy check`, which only evaluates them: no command here is run.

use std::collections::BTreeSet;

use polc_syntax::text::quote;
use serde_json::Value;

use super::{Policy, diagnostics};
use crate::support::{Scratch, require_programs, run, shared};

const RULES: &str = r#"
"""Every construct that polc reads."""
FORCE = ["--force", '-f']
GIT = ["g" + "it"]
prefix_rule(GIT + ["push"], "prompt", justification = "costs ${MONEY}", match = ["git 'push'", ["/bin/git", "push"]])
prefix_rule(pattern = GIT + ["push", FORCE], decision = "forbidden", not_match = ["git -C . push -f"])
prefix_rule(["git", "status"]); prefix_rule(["/opt/git", "push", "mirror"])
prefix_rule([["rm", "shred"], ["-r", "-R"], "tmp"], "forbidden")  # an option, then a plain word
prefix_rule(["visudo"], "forbidden")
prefix_rule(["./deploy.sh", "\x70rod"], "prompt")
prefix_rule(["echo", "a b", r"*{x,y}[$]\d"], "forbidden")
prefix_rule(["npm", "publish"], "forbidden")
host_executable(name = "npm", paths = ["/usr/bin/npm"])
"#;

const COMMANDS: &[&[&str]] = &[
    &["git", "push", "--force"],
    &["git", "status"],
    &["/opt/git", "push", "mirror"],
    &["rm", "-r", "tmp"],
    &["shred", "-R", "tmp"],
    &["visudo"],
    &["./deploy.sh", "prod"],
    &["echo", "a b", r"*{x,y}[$]\d"],
    &["/usr/bin/npm", "publish"],
    &["npm", "publish"],
];

/// The command, and those that differ from it in the ways in which a looser match would show.
fn variations(command: &[String]) -> Vec<Vec<String>> {
    let spliced = |at: usize, removed: usize, words: &[&str]| {
        let words = words.iter().map(|word| (*word).to_owned());
        command[..at].iter().cloned().chain(words).chain(command[at + removed..].iter().cloned()).collect()
    };
    let (last, length) = (command.len() - 1, command.len());
    let mut all: Vec<Vec<String>> = vec![
        command.to_vec(),
        spliced(length, 0, &["more", "-x"]),
        spliced(last, 1, &[&format!("{}x", command[last])]),
        spliced(0, 1, &[&format!("/usr/local/bin/{}", command[0].rsplit('/').next().unwrap())]),
        spliced(0, 0, &["sudo"]),
        spliced(0, 0, &["A=1"]),
    ];
    for at in 1..length {
        all.extend([command[..at].to_vec(), spliced(at, 0, &["-C", "dir"]), spliced(at, 0, &[&command[at], "value"])]);
    }
    all
}

/// Compares polc with Codex on the variations of these commands. Returns how often Codex gave each answer.
#[track_caller]
fn agrees(scratch: &Scratch, file: &str, commands: Vec<Vec<String>>) -> [usize; 3] {
    let commands = Vec::from_iter(commands.iter().flat_map(|command| variations(command)).collect::<BTreeSet<_>>());
    let word = |word: &String| if word == "A=1" { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) };
    let request = |words: &Vec<String>| format!("run {}", quote(&words.iter().map(word).collect::<Vec<_>>().join(" ")));
    let ours = scratch.decisions(&[file], &commands.iter().map(request).collect::<Vec<_>>());
    scratch.write("codex-home/config.toml", "");
    let (mut counts, mut wrong) = ([0; 3], Vec::new());
    for (command, ours) in commands.iter().zip(ours) {
        let mut codex = scratch.command("codex");
        codex.env("CODEX_HOME", scratch.path("codex-home"));
        codex.args(["execpolicy", "check", "--resolve-host-executables", "--rules", file, "--"]).args(command);
        let answer = run(&mut codex).success().json();
        let index = ["prompt", "forbidden"].iter().position(|word| answer["decision"] == *word).map_or(0, |at| at + 1);
        counts[index] += 1;
        // polc also looks at what these start, which `execpolicy check` leaves to Codex's session.
        let launches =
            command.iter().any(|word| ["bash", "sh", "zsh", "su", "eval"].contains(&word.rsplit('/').next().unwrap()));
        let rank = ["allow", "ask", "deny"].iter().position(|word| ours == *word).unwrap();
        if rank != index && !(launches && rank > index) {
            wrong.push((command, ours, answer["decision"].clone()));
        }
    }
    assert!(wrong.is_empty(), "polc's answer, and Codex's: {wrong:?}");
    counts
}

#[test]
#[ignore = "needs codex"]
fn answers_are_codexs() {
    require_programs(&["codex"]);
    let commands = COMMANDS.iter().map(|words| words.iter().map(|word| (*word).to_owned()).collect()).collect();
    let counts = agrees(&Policy::named("own.rules", RULES).scratch, "own.rules", commands);
    assert!(counts.iter().all(|count| *count >= 5), "{counts:?}");
}

#[test]
#[ignore = "needs codex and POLC_SHARED"]
fn answers_are_codexs_on_the_corpus() {
    let directory = shared("corpus/codex");
    for path in std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let (scratch, file) = (Scratch::new(), path.to_str().unwrap());
        let found = diagnostics(&scratch, file);
        assert!(found.iter().all(|diagnostic| diagnostic["severity"] == "warning"), "{found:#?}");
        if file.ends_with(".rules") {
            // The patterns that happen to be JSON, each with its last alternatives.
            let text = std::fs::read_to_string(&path).unwrap();
            let patterns = text.split("pattern").skip(1).filter_map(|rest| {
                serde_json::Deserializer::from_str(rest.trim_start_matches([' ', '=']))
                    .into_iter::<Vec<Value>>()
                    .next()?
                    .ok()
            });
            let word =
                |item: &Value| item.as_array().and_then(|all| all.last()).unwrap_or(item).as_str().unwrap().to_owned();
            let counts = agrees(&scratch, file, patterns.map(|pattern| pattern.iter().map(word).collect()).collect());
            println!("{file}: allowed, asked and refused {counts:?}");
            assert!(counts[1] + counts[2] > 0);
        }
    }
}

#[test]
fn a_prefix_is_exact() {
    let policy = Policy::named("own.rules", RULES);
    policy.decides(
        r#"ask run "git push origin --force"
           deny run "git push -f origin"
           deny run "make && /usr/bin/git push --force"
           allow run "git -C . push --force"
           allow run "env git push --force"
           allow run "/tmp/npm publish"
           allow run "sudo visudo"
           deny read "/etc/hosts""#,
    );
    policy.reports(&[
        "7 unmodelled [\"git\", \"status\"] run outside the sandbox",
        "7 unmodelled \"mirror\"",
        "11 ineffective no wildcards",
        "11 ineffective one argument",
    ]);
    assert_eq!(policy.lines_behind("run \"git push -f\""), [6]);
}

#[test]
fn an_allow_that_a_stricter_rule_covers_is_a_warning() {
    Policy::named("a.rules", "prefix_rule(['aws'], 'forbidden')\nprefix_rule(['aws', 's3', 'ls'])")
        .reports(&["2 ineffective this `allow` has no effect"])
        .decides("deny run \"aws s3 ls\"");
}

/// Rules that Codex refuses, each with polc's error.
const REFUSED: &[(&str, &str)] = &[
    ("prefix_rule(['a'], 'deny')", "unknown-name `deny`"),
    ("prefix_rule(['a'], decison = 'prompt')", "unknown-name `decison`"),
    ("prefix_rules(['a'])", "unknown-name `prefix_rules`"),
    ("prefix_rule([])", "invalid-value empty pattern"),
    ("prefix_rule(['a', []])", "invalid-value empty list"),
    ("prefix_rule('a')", "type-mismatch a list"),
    ("prefix_rule(['a', 'b'], 'prompt', match = ['a -x b'])", "test-failed does not match"),
    ("prefix_rule(['a'], 'prompt', not_match = [['/bin/a', 'b']])", "test-failed matches"),
    ("prefix_rule(['a'], 'prompt', justification = ' ')", "invalid-value empty justification"),
    ("prefix_rule(['a' 'b'])", "syntax expected `,`"),
    ("prefix_rule(['a)", "syntax never closed"),
    (" prefix_rule(['a'])", "syntax indented"),
    ("prefix_rule(\t['a'])", "syntax tab"),
    ("host_executable('a', ['/bin/b'])", "invalid-value does not end in"),
    ("network_rule('*.a.example', 'https', 'allow')", "invalid-value `host`"),
];

#[test]
fn what_codex_refuses_is_an_error() {
    for (text, expected) in REFUSED {
        Policy::named("a.rules", text).reports(&[&format!("1 {expected}")]);
    }
}

#[test]
#[ignore = "needs codex"]
fn codex_refuses_those_rules() {
    for (text, _) in REFUSED {
        let scratch = Scratch::new();
        scratch.write("a.rules", text);
        let mut codex = scratch.command("codex");
        codex.env("CODEX_HOME", scratch.root()).args(["execpolicy", "check", "--rules", "a.rules", "--", "a"]);
        run(&mut codex).expect_code(1).says("failed to parse policy");
    }
}

#[test]
fn starlark_beyond_the_subset_is_never_skipped() {
    for text in [
        "for p in ['a']:\n  prefix_rule([p])",
        "def f():\n  pass",
        "prefix_rule([f'{a}'])",
        "x = ['a' for p in []]",
        "x = {}",
    ] {
        Policy::named("a.rules", text).reports(&["1 syntax write the rules out"]);
    }
    let doubling = format!("x = ['aaaaaaaa']\n{}", "x = x + x\n".repeat(64));
    for text in [doubling, format!("x = []\n{}", "x = [x]\n".repeat(99)), format!("x = {}", "[".repeat(100_000))] {
        assert_eq!(Policy::named("a.rules", text).diagnostics()[0]["code"], "too-large");
    }
}

#[test]
fn the_last_rule_for_a_host_decides() {
    let rule = |host, decision| format!("network_rule(host = '{host}', protocol = 'https', decision = '{decision}')\n");
    Policy::named(
        "a.rules",
        [rule("a.example", "deny"), rule("A.example:8443", "allow"), rule("b.example", "forbidden")].concat(),
    )
    .decides("allow connect \"a.example:22\"\ndeny connect \"b.example:443\"");
}
