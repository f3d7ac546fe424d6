//! The everyday case: a repository that the command may change, all but what git would run.

use super::{EVERYDAY, Fixture};
use crate::support::require_system_programs;

pub(super) fn with_repository(fixture: &Fixture) {
    fixture.scratch.write(
        "home/.gitconfig",
        "[user]\n\tname = A Tester\n\temail = a@a.example\n[token]\n\tvalue = hidden-token\n",
    );
    fixture.unconfined("git init -q . && git add policy.pol && git commit -qm first").success();
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn git_commits_under_std_protect_with_no_flags() {
    require_system_programs(&["git"]);
    for fixture in Fixture::for_all(EVERYDAY, &[".env", "sub/.env", "code"]) {
        with_repository(&fixture);
        let committed = fixture
            .run(&[
                "--quiet",
                "--",
                "sh",
                "-c",
                "echo x >new && git add -A && git commit -qm second && git status --short",
            ])
            .success();
        assert_eq!((&*committed.stdout, &*committed.stderr), ("", ""));
        assert_eq!(fixture.unconfined("git show --name-only --format=%an").stdout, "A Tester\n\ncode\nnew\n");
        assert!(!fixture.sh("git config --list").success().stdout.contains("hidden-token"));
        fixture.refuses(&[
            "git config core.pager evil",
            "echo x >.git/hooks/pre-commit",
            "cat ~/.gitconfig",
            "echo . >.git/commondir",
        ]);
    }
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn the_users_own_list_of_ignored_files_counts_if_it_may_be_read() {
    require_system_programs(&["git"]);
    let fixture = Fixture::new(EVERYDAY, &["a.private"]);
    with_repository(&fixture);
    fixture.unconfined("echo '*.private' >~/ignored && git config --global core.excludesFile '~/ignored'").success();
    assert_eq!(fixture.sh("git status --short '*.private'").success().stdout, "?? a.private\n");
    fixture.set_policy(&format!("{EVERYDAY} allow read \"~/ignored\""));
    assert_eq!(fixture.sh("git status --short '*.private'").success().stdout, "");
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn git_works_beside_a_tracked_secret() {
    require_system_programs(&["git"]);
    let fixture = Fixture::new(EVERYDAY, &[".env.test", "code"]);
    with_repository(&fixture);
    // git reads a file that is no older than its index.
    fixture.unconfined("touch -d 2001-01-01 .env.test && git add -A && git commit -qm second").success();
    let script = "echo x >code && git commit -qam third && echo y >code && git stash -q && git checkout -qb other";
    assert_eq!(fixture.sh(script).success().stderr, "");
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn a_denied_configuration_does_not_give_even_the_name() {
    require_system_programs(&["git"]);
    let fixture = Fixture::new(EVERYDAY, &[]);
    with_repository(&fixture);
    for preparation in ["true", "mv ~/.gitconfig ~/linked && ln -s linked ~/.gitconfig"] {
        fixture.unconfined(preparation).success();
        fixture.set_policy(EVERYDAY);
        fixture.sh("git config user.name").success().says("A Tester");
        for condition in ["", r#"if agent == "another""#] {
            fixture.set_policy(&format!("{EVERYDAY} deny read \"~/.gitconfig\" {condition}"));
            fixture.sh("git status").success();
            fixture.refuses(&["git config user.name"]);
        }
    }
    fixture.unconfined("ln -s . ~/dotfiles && ln -sf dotfiles/linked ~/.gitconfig").success();
    fixture.set_policy(EVERYDAY);
    fixture.sh("git config user.name").success().says("A Tester");
    fixture.set_policy(&format!("{EVERYDAY} deny read \"~/dotfiles/linked\""));
    fixture.sh("git status").success();
    fixture.refuses(&["git config user.name"]);

    for (denial, name) in [("", "A Tester\n"), (r#"deny read "~/linked""#, "")] {
        fixture.set_policy(&format!("{EVERYDAY} allow env \"GIT_CONFIG_GLOBAL\" {denial}"));
        let mut command = fixture.polc(&["run", "--", "git", "config", "user.name"]);
        assert_eq!(crate::support::run(command.env("GIT_CONFIG_GLOBAL", "../home/linked")).stdout, name);
    }
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn a_linked_work_tree_works_with_std_git() {
    require_system_programs(&["git"]);
    let fixture = Fixture::new(EVERYDAY, &[]);
    with_repository(&fixture);
    fixture.unconfined("git worktree add -q ~/tree").success();
    let in_tree = |script: &str| {
        fixture.unconfined(&format!("cd ~/tree && {} run ../../w/policy.pol -- sh -c '{script}'", fixture.polc))
    };
    let commit = "echo x >new && git add new && git commit -qm second";
    in_tree(commit).expect_code(128).says("import \"std/git\"");
    fixture.set_policy(&format!("{EVERYDAY} import \"std/git\""));
    in_tree(commit).success();
    for path in
        [".git", "../../w/.git/config", "../../w/.git/hooks/x", "../../w/.git/worktrees/tree/commondir", "../../w/x"]
    {
        in_tree(&format!("echo >>{path}")).expect_code(2);
    }
    // A `.git` that the repository does not answer to grants nothing.
    fixture
        .unconfined("mv ~/tree ~/other && mkdir ~/tree && cp ~/other/.git ~/tree && git -C ~/other worktree repair")
        .success();
    in_tree("cat ../../w/.git/HEAD").expect_code(1);
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn stash_and_clean_pass_over_what_is_protected() {
    let entries = [".env", ".mcp.json", ".claude/settings.json", ".claude/hooks/a", ".idea/", "code"];
    require_system_programs(&["git"]);
    for fixture in Fixture::for_all(EVERYDAY, &entries) {
        with_repository(&fixture);
        fixture.unconfined("git add code .claude/hooks && git commit -qm second").success();
        let before = fixture.listing();
        fixture.sh("echo x >code && echo x >new && git stash -u && mkdir d && echo x >d/f && git clean -fd").success();
        assert_eq!(fixture.unconfined("git stash show -u --name-only").stdout, "code\nnew\n");
        let outside_git = |listing: &str| listing.lines().filter(|it| !it.starts_with("./.git/")).collect::<String>();
        assert_eq!(outside_git(&fixture.listing()), outside_git(&before));
        fixture.unconfined("echo more >>.claude/hooks/a").success();
        fixture.sh("git add .claude/hooks/a").success();
    }
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn a_repository_can_be_cloned_and_made_but_given_no_command_to_run() {
    let policy = format!("{EVERYDAY} allow read \"~/origin\"");
    require_system_programs(&["git"]);
    for fixture in Fixture::for_all(&policy, &[]) {
        with_repository(&fixture);
        fixture.unconfined("git clone -q --bare . ~/origin && mkdir empty").success();
        fixture
            .sh("cd empty && git clone -q ~/origin . && git config user.name Other && git commit -q --allow-empty -m x")
            .success();
        assert_eq!(
            fixture.unconfined("cd empty && git config core.filemode && git log -1 --format=%an").stdout,
            "true\nOther\n"
        );
        fixture
            .sh("git init -q a && mv a b && mkdir c && mv b/.git c && git -C c sparse-checkout set d && rm -rf b c")
            .success();
        fixture.sh("git worktree add -q tree && git worktree move tree moved && git -C moved status && git worktree remove moved && git branch -m tree renamed").success();
        let in_new = |(number, script)| format!("git init -q n{number} && cd n{number} && {script}");
        let attempts = [
            "git config core.fsmonitor ./run",
            "echo '[include] path = x' >>.git/config",
            "echo x >.git/hooks/pre-commit",
            "mv .git/hooks/pre-commit.sample .git/hooks/pre-commit",
            "mv .git g && echo '[include] path = x' >>g/config && mv g .git",
            "ln .git/config other",
            "rm -r .git/hooks && ln -s .. .git/hooks",
        ];
        for attempt in attempts.into_iter().enumerate().map(in_new) {
            assert!(matches!(fixture.sh(&attempt).code, Some(1..=4)), "{attempt}");
            fixture.unconfined(&format!("mkdir -p control && cd control && {attempt}")).success();
        }
        // What the command still has open is no longer the configuration.
        let late = "git init -q l && cd l/.git && exec 3>config.lock && echo [user] >&3 && mv config.lock config && echo late >&3";
        fixture.sh(&format!("{late} && ! grep late config")).success();
        // An earlier run's repository is like any other, and so is a new one under the policy's own rule.
        fixture.refuses(&["git -C empty config user.name Third"]);
        fixture.set_policy(&format!("{EVERYDAY} deny write \"**/.git/config\""));
        fixture.refuses(&["git init -q own"]);
    }
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn git_in_another_terminal_does_not_disturb_the_command() {
    require_system_programs(&["git"]);
    for fixture in Fixture::for_all(EVERYDAY, &[]) {
        with_repository(&fixture);
        let mut running = fixture.start(&[], "echo ready; read line; git remote; echo x >>.git/config; echo $?");
        fixture.unconfined("git remote add elsewhere ../elsewhere").success();
        running.send("");
        assert_eq!([running.line(), running.line()], ["elsewhere", "2"]);
    }
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn nothing_else_leads_git_outside_to_another_configuration() {
    require_system_programs(&["git"]);
    for fixture in Fixture::for_all(EVERYDAY, &["sub/.git"]) {
        with_repository(&fixture);
        // The lock is that of a git in another terminal.
        fixture.unconfined("git worktree add -q ~/tree && touch .git/config.lock own").success();
        fixture.refuses(&[
            "echo x >>.git/config.lock",
            "ln .git/config.lock mine",
            "mv own .git/config.lock",
            "rm .git/config.lock",
            "echo x >.git/worktrees/tree/commondir",
            "echo x >HEAD",
            "mv sub old",
            "echo 'gitdir: ../e' >>sub/.git || echo 'gitdir: ../e' >>old/.git",
            "mkdir -p n && echo 'gitdir: ../e' >n/.git",
            "mkdir -p m && echo 'gitdir: ../e' >file && mv file m/.git",
            "mkdir -p .git/modules/sub && echo ../../../e >.git/modules/sub/commondir",
            "mkdir -p .git/worktrees/tree/modules/sub && echo x >.git/worktrees/tree/modules/sub/config",
        ]);
        // uv keeps an empty one in its cache.
        fixture.sh("mkdir cache && : >>cache/.git").success();
        fixture.sh(": >>cache/.git && ! echo x >>cache/.git && rm -r cache").success();
        fixture.unconfined("rm HEAD && echo ../.. >.git/worktrees/tree/commondir && rm -r n m old").success();
        let redirect =
            "git worktree add -q new && echo /e >.git/worktrees/new/commondir && echo 'gitdir: /e' >new/.git";
        assert_eq!(fixture.sh(&format!("{redirect} && git -C new log --format=%s")).success().stdout, "first\n");
    }
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn no_configuration_comes_in_from_a_place_where_the_command_could_write_it() {
    require_system_programs(&["git"]);
    for fixture in Fixture::for_all(&format!("{EVERYDAY} allow read, write \"SITE\""), &[]) {
        with_repository(&fixture);
        fixture.sh("mkdir ~/plain && echo x >~/plain/f && mv ~/plain .").success();
        let attempts = [
            "git init -q ~/a && git -C ~/a config core.fsmonitor x && mv ~/a a",
            "git init -q b && mv b ~/b && git -C ~/b config core.fsmonitor x && mv ~/b b",
            "mkdir ~/c && echo 'gitdir: ../e' >~/c/.git && mv ~/c c",
            "git clone -q . ~/d && git -C ~/d worktree add -q $PWD/d",
            "git clone -q . e && git -C e worktree add -q $PWD/f",
            "mkdir -p .git/remotes && echo 'URL: ./e' >.git/remotes/origin",
        ];
        for attempt in attempts {
            let refused = fixture.sh(attempt).says("the sandbox refused");
            assert_ne!(refused.code, Some(0), "{attempt}");
            fixture
                .unconfined(&format!("rm -rf ~/[a-d] [a-f] && {attempt} && rm -rf ~/[a-d] [a-f] .git/remotes"))
                .success();
        }
    }
}
