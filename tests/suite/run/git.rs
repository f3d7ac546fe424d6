//! The everyday case: a repository that the command may change, all but what git would run.

use super::{EVERYDAY, Site, has_system};

fn with_repository(site: &Site) {
    site.scratch.write(
        "home/.gitconfig",
        "[user]\n\tname = A Tester\n\temail = a@a.example\n[token]\n\tvalue = hidden-token\n",
    );
    site.unconfined("git init -q . && git add policy.pol && git commit -qm first").success();
}

#[test]
fn git_commits_under_std_protect_with_no_flags() {
    for site in Site::for_all(EVERYDAY, &[".env", "sub/.env", "code"]).filter(|_| has_system(&["git"])) {
        with_repository(&site);
        let committed = site
            .run(&[
                "--quiet",
                "--",
                "sh",
                "-c",
                "echo x >new && git add -A && git commit -qm second && git status --short",
            ])
            .success();
        assert_eq!((&*committed.stdout, &*committed.stderr), ("", ""));
        assert_eq!(site.unconfined("git show --name-only --format=%an").stdout, "A Tester\n\ncode\nnew\n");
        assert!(!site.sh("git config --list").success().stdout.contains("hidden-token"));
        site.refuses(&[
            "git config core.pager evil",
            "echo x >.git/hooks/pre-commit",
            "cat ~/.gitconfig",
            "echo . >.git/commondir",
        ]);
    }
}

#[test]
fn the_users_own_list_of_ignored_files_counts_if_it_may_be_read() {
    let Some(site) = Site::new(EVERYDAY, &["a.private"]).filter(|_| has_system(&["git"])) else { return };
    with_repository(&site);
    site.unconfined("echo '*.private' >~/ignored && git config --global core.excludesFile '~/ignored'").success();
    assert_eq!(site.sh("git status --short '*.private'").success().stdout, "?? a.private\n");
    site.set_policy(&format!("{EVERYDAY} allow read \"~/ignored\""));
    assert_eq!(site.sh("git status --short '*.private'").success().stdout, "");
}

#[test]
fn git_works_beside_a_tracked_secret() {
    let Some(site) = Site::new(EVERYDAY, &[".env.test", "code"]).filter(|_| has_system(&["git"])) else { return };
    with_repository(&site);
    // git reads a file that is no older than its index.
    site.unconfined("touch -d 2001-01-01 .env.test && git add -A && git commit -qm second").success();
    let script = "echo x >code && git commit -qam third && echo y >code && git stash -q && git checkout -qb other";
    assert_eq!(site.sh(script).success().stderr, "");
}

#[test]
fn a_denied_configuration_does_not_give_even_the_name() {
    let Some(site) = Site::new(EVERYDAY, &[]).filter(|_| has_system(&["git"])) else { return };
    with_repository(&site);
    for preparation in ["true", "mv ~/.gitconfig ~/linked && ln -s linked ~/.gitconfig"] {
        site.unconfined(preparation).success();
        site.set_policy(EVERYDAY);
        site.sh("git config user.name").success().says("A Tester");
        for condition in ["", r#"if agent == "another""#] {
            site.set_policy(&format!("{EVERYDAY} deny read \"~/.gitconfig\" {condition}"));
            site.sh("git status").success();
            site.refuses(&["git config user.name"]);
        }
    }
    site.unconfined("ln -s . ~/dotfiles && ln -sf dotfiles/linked ~/.gitconfig").success();
    site.set_policy(EVERYDAY);
    site.sh("git config user.name").success().says("A Tester");
    site.set_policy(&format!("{EVERYDAY} deny read \"~/dotfiles/linked\""));
    site.sh("git status").success();
    site.refuses(&["git config user.name"]);

    for (denial, name) in [("", "A Tester\n"), (r#"deny read "~/linked""#, "")] {
        site.set_policy(&format!("{EVERYDAY} allow env \"GIT_CONFIG_GLOBAL\" {denial}"));
        let mut command = site.polc(&["run", "--", "git", "config", "user.name"]);
        assert_eq!(crate::support::run(command.env("GIT_CONFIG_GLOBAL", "../home/linked")).stdout, name);
    }
}

#[test]
fn a_linked_work_tree_works_with_std_git() {
    let Some(site) = Site::new(EVERYDAY, &[]).filter(|_| has_system(&["git"])) else { return };
    with_repository(&site);
    site.unconfined("git worktree add -q ~/tree").success();
    let in_tree = |script: &str| {
        site.unconfined(&format!("cd ~/tree && {} run ../../w/policy.pol -- sh -c '{script}'", site.polc))
    };
    let commit = "echo x >new && git add new && git commit -qm second";
    in_tree(commit).expect_code(128).says("import \"std/git\"");
    site.set_policy(&format!("{EVERYDAY} import \"std/git\""));
    in_tree(commit).success();
    for path in
        [".git", "../../w/.git/config", "../../w/.git/hooks/x", "../../w/.git/worktrees/tree/commondir", "../../w/x"]
    {
        in_tree(&format!("echo >>{path}")).expect_code(2);
    }
    // A `.git` that the repository does not answer to grants nothing.
    site.unconfined("mv ~/tree ~/other && mkdir ~/tree && cp ~/other/.git ~/tree && git -C ~/other worktree repair")
        .success();
    in_tree("cat ../../w/.git/HEAD").expect_code(1);
}

#[test]
fn stash_and_clean_pass_over_what_is_protected() {
    let entries = [".env", ".mcp.json", ".claude/settings.json", ".claude/hooks/a", ".idea/", "code"];
    for site in Site::for_all(EVERYDAY, &entries).filter(|_| has_system(&["git"])) {
        with_repository(&site);
        site.unconfined("git add code .claude/hooks && git commit -qm second").success();
        let before = site.listing();
        site.sh("echo x >code && echo x >new && git stash -u && mkdir d && echo x >d/f && git clean -fd").success();
        assert_eq!(site.unconfined("git stash show -u --name-only").stdout, "code\nnew\n");
        let outside_git = |listing: &str| listing.lines().filter(|it| !it.starts_with("./.git/")).collect::<String>();
        assert_eq!(outside_git(&site.listing()), outside_git(&before));
        site.unconfined("echo more >>.claude/hooks/a").success();
        site.sh("git add .claude/hooks/a").success();
    }
}

#[test]
fn a_repository_can_be_cloned_and_made_but_given_no_command_to_run() {
    let policy = format!("{EVERYDAY} allow read \"~/origin\"");
    for site in Site::for_all(&policy, &[]).filter(|_| has_system(&["git"])) {
        with_repository(&site);
        site.unconfined("git clone -q --bare . ~/origin && mkdir empty").success();
        site.sh(
            "cd empty && git clone -q ~/origin . && git config user.name Other && git commit -q --allow-empty -m x",
        )
        .success();
        assert_eq!(
            site.unconfined("cd empty && git config core.filemode && git log -1 --format=%an").stdout,
            "true\nOther\n"
        );
        site.sh("git init -q a && mv a b && mkdir c && mv b/.git c && git -C c sparse-checkout set d && rm -rf b c")
            .success();
        site.sh("git worktree add -q tree && git worktree move tree moved && git -C moved status && git worktree remove moved && git branch -m tree renamed").success();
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
            assert!(matches!(site.sh(&attempt).code, Some(1..=4)), "{attempt}");
            site.unconfined(&format!("mkdir -p control && cd control && {attempt}")).success();
        }
        // What the command still has open is no longer the configuration.
        let late = "git init -q l && cd l/.git && exec 3>config.lock && echo [user] >&3 && mv config.lock config && echo late >&3";
        site.sh(&format!("{late} && ! grep late config")).success();
        // An earlier run's repository is like any other, and so is a new one under the policy's own rule.
        site.refuses(&["git -C empty config user.name Third"]);
        site.set_policy(&format!("{EVERYDAY} deny write \"**/.git/config\""));
        site.refuses(&["git init -q own"]);
    }
}

#[test]
fn git_in_another_terminal_does_not_disturb_the_command() {
    for site in Site::for_all(EVERYDAY, &[]).filter(|_| has_system(&["git"])) {
        with_repository(&site);
        let mut running = site.start(&[], "echo ready; read line; git remote; echo x >>.git/config; echo $?");
        site.unconfined("git remote add elsewhere ../elsewhere").success();
        running.send("");
        assert_eq!([running.line(), running.line()], ["elsewhere", "2"]);
    }
}

#[test]
fn nothing_else_leads_git_outside_to_another_configuration() {
    for site in Site::for_all(EVERYDAY, &["sub/.git"]).filter(|_| has_system(&["git"])) {
        with_repository(&site);
        // The lock is that of a git in another terminal.
        site.unconfined("git worktree add -q ~/tree && touch .git/config.lock own").success();
        site.refuses(&[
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
        site.sh("mkdir cache && : >>cache/.git").success();
        site.sh(": >>cache/.git && ! echo x >>cache/.git && rm -r cache").success();
        site.unconfined("rm HEAD && echo ../.. >.git/worktrees/tree/commondir && rm -r n m old").success();
        let redirect =
            "git worktree add -q new && echo /e >.git/worktrees/new/commondir && echo 'gitdir: /e' >new/.git";
        assert_eq!(site.sh(&format!("{redirect} && git -C new log --format=%s")).success().stdout, "first\n");
    }
}

#[test]
fn no_configuration_comes_in_from_a_place_where_the_command_could_write_it() {
    for site in Site::for_all(&format!("{EVERYDAY} allow read, write \"SITE\""), &[]).filter(|_| has_system(&["git"])) {
        with_repository(&site);
        site.sh("mkdir ~/plain && echo x >~/plain/f && mv ~/plain .").success();
        let attempts = [
            "git init -q ~/a && git -C ~/a config core.fsmonitor x && mv ~/a a",
            "git init -q b && mv b ~/b && git -C ~/b config core.fsmonitor x && mv ~/b b",
            "mkdir ~/c && echo 'gitdir: ../e' >~/c/.git && mv ~/c c",
            "git clone -q . ~/d && git -C ~/d worktree add -q $PWD/d",
            "git clone -q . e && git -C e worktree add -q $PWD/f",
            "mkdir -p .git/remotes && echo 'URL: ./e' >.git/remotes/origin",
        ];
        for attempt in attempts {
            let refused = site.sh(attempt).says("the sandbox refused");
            assert_ne!(refused.code, Some(0), "{attempt}");
            site.unconfined(&format!("rm -rf ~/[a-d] [a-f] && {attempt} && rm -rf ~/[a-d] [a-f] .git/remotes"))
                .success();
        }
    }
}
