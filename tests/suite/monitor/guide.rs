//! The guide's policy and commands, run as they are written.

use std::path::Path;

use super::{at_home, polc, waiting_request};
use crate::support::{POLC, Scratch, repository, run};

#[test]
fn the_guide_leads_to_an_approved_and_audited_call() {
    let page = std::fs::read_to_string(repository().join("docs/guide.md")).unwrap();
    let blocks: Vec<&str> =
        page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1).collect();
    let [policy, check, install, agent, audit] = blocks[..] else { panic!("the guide has other steps") };
    let scratch = Scratch::with_policy(policy);
    let shell = |script: &str| {
        let path = format!("{}:{}", Path::new(POLC).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = scratch.command("sh");
        at_home(&scratch, &mut command).env("PATH", path).args(["-ec", script]);
        command
    };
    run(&mut shell(check)).success().says("a push publishes the work");
    run(&mut shell(install)).success();
    assert!(scratch.json(".claude/settings.json")["hooks"]["PreToolUse"].is_array());
    std::thread::scope(|threads| {
        let mut command = shell(agent);
        let agent = threads.spawn(move || run(&mut command));
        run(&mut polc(&scratch, &["approve", "yes", waiting_request(&scratch)["ticket"].as_str().unwrap()])).success();
        assert_eq!(agent.join().unwrap().stdout, "the hook has answered\n");
    });
    run(&mut shell(audit)).success().says("approval call Bash").says("ok: 4 records");
}
