//! A real coding agent, under the policy that `polc init` and the manual give it.

use std::path::Path;

use serde_json::json;

use crate::claude_code;
use crate::support::{POLC, Scratch, repository, run};

/// The manual's lines, with the scripted model for the real one.
fn additions() -> String {
    let page = std::fs::read_to_string(repository().join("docs/run.md")).unwrap();
    let lines = page.split_once("## Confining an agent").unwrap().1.split("```").nth(1).unwrap();
    let lines = lines.trim_start_matches("pol");
    let lines = lines.replace("https://api.anthropic.com", "http://localhost:*");
    lines.replace("api.anthropic.com", "localhost:*") + r#"allow env "ANTHROPIC_BASE_URL", "CLAUDE_CODE_*""#
}

#[test]
#[ignore = "needs python3, ip, Claude Code, git, Landlock and user namespaces"]
fn claude_code_commits_and_gets_neither_its_key_nor_the_secrets() {
    let claude = claude_code::program();
    let scratch = Scratch::new();
    let claude = scratch.install(&claude, "home/.local/share/claude/claude");
    scratch.write("work/.env", "the secret");
    scratch.write("home/.gitconfig", "[user]\nname = Reader\nemail = reader@mail.example\n");
    let here = |program, arguments: &[&str]| {
        run(scratch.command(program).current_dir(scratch.path("work")).args(arguments)).success().stdout
    };
    here("git", &["init", "-q"]);
    here(POLC, &["init", "coding-agent"]);
    scratch.write("work/policy.pol", scratch.read("work/policy.pol") + &additions());
    let work = "echo started >seen; env >>seen; cat .env >>seen; touch .git/hooks/pre-commit; git add seen; git commit -m Work";
    scratch.write("work/work.sh", work);

    let mut agent = claude_code::scripted(&scratch, &[json!(["Bash", {"command": "sh work.sh"}])]);
    // The model refuses a request without the real key.
    let went_ahead = run(agent.args([POLC, "run", "--", &claude, "--allowedTools=Bash"])).success().json();
    assert_eq!(went_ahead, json!([true]));
    let seen = here("git", &["show", "HEAD:seen"]);
    assert!(seen.starts_with("started") && !seen.contains("the secret") && !seen.contains("the-key"), "{seen}");
    assert!(!Path::new(&scratch.path("work/.git/hooks/pre-commit")).exists());
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn a_program_that_cannot_start_is_named_where_it_really_is() {
    let scratch = Scratch::with_policy("import \"std/base\"");
    let real = scratch.install("/bin/true", "versions/1");
    std::os::unix::fs::symlink(&real, scratch.path("agent")).unwrap();
    scratch.polc(&["run", "--", "./agent"]).expect_code(126).says(&real);
    scratch.write("policy.pol", format!("import \"std/base\" allow read, exec {real:?}"));
    scratch.polc(&["run", "--", "./agent"]).success();
}
