//! Tells whether a change to a repository's configuration only says what its branches track, as `git push -u`,
//! `git checkout --track` and `git branch -u`, `-m` and `-d` do.

use std::collections::HashSet;

use super::git_config::{UNUSUAL, is_plain_line};
use super::git_settings::{self, Setting};

/// What git and editors note of a branch, and nothing acts on. They go with a branch that is renamed or deleted.
const NOTES: [&str; 5] =
    ["description", "gh-merge-base", "github-pr-base-branch", "github-pr-owner-number", "vscode-merge-base"];
const TRACKING: [&str; 3] = ["remote", "merge", "rebase"];

fn may_change(setting: &Setting) -> bool {
    setting.section == "branch"
        && setting.subsection.is_some()
        && (TRACKING.contains(&&*setting.key) || NOTES.contains(&&*setting.key))
}

/// Whether a branch may be given this setting. A remote must be one that the repository has, since git takes any other
/// name for a path or a URL, and would push there.
fn is_safe(setting: &Setting, remotes: &HashSet<&str>) -> bool {
    let Some(value) = setting.value.as_deref() else { return false };
    match &*setting.key {
        "remote" => value == "." || remotes.contains(value),
        "merge" => value.starts_with("refs/") && !value.contains(|c: char| c.is_ascii_control() || " :*".contains(c)),
        "rebase" => ["true", "false", "merges"].contains(&value),
        _ => true,
    }
}

/// The first other setting that the change adds, alters or removes, as `section.key`.
pub(super) fn first_other_change(old: &str, new: &str) -> Option<String> {
    // Other programs than git read the file too, so each line that is new must be in the form that git writes.
    let old_lines: HashSet<&str> = old.split('\n').collect();
    let is_usual = new.split('\n').all(|line| old_lines.contains(line) || is_plain_line(line));
    let Some((old, new)) = git_settings::parse(old).zip(git_settings::parse(new)) else {
        return Some(UNUSUAL.to_owned());
    };
    let [(old_tracking, old_rest), (new_tracking, new_rest)]: [(Vec<_>, Vec<_>); 2] =
        [&old, &new].map(|settings| settings.iter().partition(|setting| may_change(setting)));
    if old_rest != new_rest {
        let same = old_rest.iter().zip(&new_rest).take_while(|(old, new)| old == new).count();
        let changed = if new_rest.len() < old_rest.len() { &old_rest } else { &new_rest };
        return Some(changed.get(same).map_or(UNUSUAL.to_owned(), |setting| setting.name()));
    }
    let urls = old_rest.iter().filter(|setting| setting.name() == "remote.url");
    let remotes: HashSet<&str> = urls.filter_map(|setting| setting.subsection.as_deref()).collect();
    let unchanged: HashSet<&Setting> = old_tracking.into_iter().collect();
    let unsafe_one = new_tracking.into_iter().find(|it| !unchanged.contains(it) && !is_safe(it, &remotes));
    unsafe_one.map(Setting::name).or_else(|| (!is_usual).then(|| UNUSUAL.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::first_other_change;

    const OLD: &str = "[core]\n\tpager = \"less \\\n -R\" ; mine\n[remote \"origin\"]\n\turl = ../origin\n\
        [branch \"main\"]\n\tremote = ../elsewhere\n\tpushRemote = none\n";

    #[test]
    fn only_what_a_branch_tracks_may_change() {
        let with = |more: &str| first_other_change(OLD, &format!("{OLD}{more}"));
        assert_eq!(with("[branch \"a/b\"]\n\tremote = origin\n\tmerge = refs/heads/a\n\trebase = true\n"), None);
        assert_eq!(with("[branch \"a\"]\n\tremote = .\n"), None);
        assert_eq!(first_other_change(OLD, &OLD.replace("\tremote = ../elsewhere\n", "")), None);
        for (more, named) in [
            ("[branch \"a\"]\n\tremote = ../elsewhere\n", "branch.remote"),
            ("[branch \"a\"]\n\tpushRemote = origin\n", "branch.pushremote"),
            ("[branch \"a\"]\n\tmergeOptions = -s own\n", "branch.mergeoptions"),
            ("[branch \"a\"]\n\tmerge = --upload-pack=x\n", "branch.merge"),
            ("[branch \"a\"] [core] pager = x\n", "core.pager"),
            ("[remote \"new\"]\n\turl = ../new\n[branch \"a\"]\n\tremote = new\n", "remote.url"),
            ("[branch \"a\"] remote = origin\n", "a line that git does not write"),
        ] {
            assert_eq!(with(more).as_deref(), Some(named), "{more}");
        }
        assert_eq!(first_other_change(OLD, &OLD.replace("\tpushRemote = none\n", "")).unwrap(), "branch.pushremote");
        assert!(first_other_change(OLD, &OLD.replace("\"main\"", "\"other\"")).is_some());
    }
}
