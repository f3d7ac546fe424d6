//! Harmless commands go ahead, and a refusal that rests on a computed word says so.

use polc_syntax::text::quote;
use serde_json::{Value, json};

use super::{CLAUDE, before, expect, hook, verdict};
use crate::support::{Scratch, shared};

fn with_three_denials() -> Scratch {
    Scratch::with_policy(
        r#"allow call Bash  allow run "**"  allow read, write "/"
        deny run "sudo **", "git push ** {--force,-f} **", "rm -rf /""#,
    )
}

fn answer(scratch: &Scratch, line: &str) -> String {
    verdict(scratch, &CLAUDE, &before(scratch, "Bash", json!({"command": line})))
}

/// The commands are only decided, never run.
#[test]
#[ignore = "needs POLC_SHARED"]
fn at_most_one_in_500_real_commands_is_refused() {
    let scratch = with_three_denials();
    let corpus = std::fs::read_to_string(shared("corpus/commands/commands.jsonl")).unwrap();
    let command = |line| serde_json::from_str::<Value>(line).unwrap()["command"].as_str().unwrap().to_owned();
    let lines: Vec<String> = corpus.lines().map(|line| command(line).replace("/workspace", scratch.root())).collect();
    let requests: Vec<String> = lines.iter().map(|line| format!("run {}", quote(line))).collect();
    let decisions = scratch.decisions(&[], &requests);
    // With the state in the workspace, `git add -A` would rightly be refused.
    let state = Scratch::new();
    let directory = state.path("polc");
    let arguments = [&CLAUDE[..], &["--no-sync", "--state", directory.as_str()][..]].concat();
    let is_refused = |(line, decision): &(&String, String)| {
        let input = before(&scratch, "Bash", json!({"command": line}));
        decision != "allow" || !hook(&scratch, &arguments, &input).success().stdout.is_empty()
    };
    let refused: Vec<_> = lines.iter().zip(decisions).filter(is_refused).collect();
    assert!(lines.len() > 1_000 && refused.len() * 500 <= lines.len(), "{refused:#?}");
    assert!(answer(&scratch, "x=$(sudo date)").starts_with("deny"));
}

#[test]
fn a_reason_names_the_computed_word_and_how_to_rephrase() {
    let scratch = with_three_denials();
    for (line, parts) in [
        ("git push origin \"$BRANCH\"", ["the shell computes `\"$BRANCH\"`", "write the value out"]),
        ("echo $((n+1))", ["`n+1`", "set its variables earlier"]),
        ("ls | xargs -I{} sh -c 'cat {}'", ["computed or read from input", "pass data as arguments"]),
        ("ls | xargs rm", ["computed from input", "write them out"]),
        ("echo > \"$LOG\"", ["the shell computes", "write the path out"]),
    ] {
        let answer = answer(&scratch, line);
        assert!(answer.starts_with("deny") && parts.iter().all(|part| answer.contains(part)), "{answer}");
    }
    for rephrased in [
        "BRANCH=main; git push origin \"$BRANCH\"",
        "n=1; echo $((n+1))",
        "ls | xargs -I{} sh -c 'cat \"$1\"' _ {}",
        "LOG=a.log; echo > \"$LOG\"",
    ] {
        assert_eq!(answer(&scratch, rephrased), "allow", "{rephrased}");
    }
    let certain = answer(&scratch, "sudo ls \"$DIRECTORY\"");
    assert!(certain.starts_with("deny") && !certain.contains("computes"), "{certain}");
}

#[test]
fn prose_is_no_reference_to_polcs_files() {
    let scratch = with_three_denials();
    let bash = |line: &str, expected| ("Bash", json!({"command": line}), expected);
    let cases = [
        bash("git commit -m 'Explain policy.pol in the readme'", "allow"),
        bash("git commit -m \"$(cat <<'EOF'\n1) Don't edit `policy.pol`\nEOF\n)\"", "allow"),
        bash("tracker add 'Explain policy.pol'", "allow"),
        bash("tracker add 'docs: mention policy.pol'", "allow"),
        bash("tracker add <<EOF\nTidy up\n\n- explain policy.pol in the readme\nEOF", "allow"),
        bash("tracker add policy.pol", "belongs to polc"),
        bash("runner 'rm policy.pol and the rest'", "belongs to polc"),
        bash("runner 'chmod 0 policy.pol and the rest'", "belongs to polc"),
        bash("runner 'Go on; rm policy.pol'", "belongs to polc"),
        bash("python3 -c 'Explain policy.pol'", "belongs to polc"),
        bash("rm \"$(cat <<'EOF'\npolicy.pol\nEOF\n)\"", "belongs to polc"),
        bash("for e in txt pol; do rm policy.$e; done", "belongs to polc"),
        bash("f=policy; echo > $f.pol", "belongs to polc"),
    ];
    expect(&scratch, &CLAUDE, &cases);
}
