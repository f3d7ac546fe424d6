//! Tells whether a git configuration is one that makes git run no command. It accepts only the plain form that git
//! itself writes, and only the settings that `init`, `clone` and their usual users set.

#[rustfmt::skip]
const INERT: &[(&str, &[&str])] = &[
    ("core", &[
        "repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "precomposeunicode", "symlinks",
        "autocrlf", "eol", "longpaths", "quotepath", "sparsecheckout", "sparsecheckoutcone", "sharedrepository",
    ]),
    ("extensions", &["objectformat", "refstorage", "worktreeconfig"]),
    ("remote", &["url", "pushurl", "fetch", "tagopt", "mirror", "promisor", "partialclonefilter"]),
    ("branch", &["remote", "merge", "rebase"]),
    ("user", &["name", "email"]),
    ("init", &["defaultbranch"]),
    ("pull", &["rebase", "ff"]),
    ("push", &["default", "autosetupremote"]),
    ("fetch", &["prune"]),
    ("receive", &["denynonfastforwards"]),
    ("index", &["sparse"]),
    ("color", &["ui"]),
    ("gc", &["auto"]),
    ("maintenance", &["auto"]),
    ("advice", &["detachedhead"]),
    ("submodule", &["active"]),
];

/// These settings run a program unless they are `false`.
const INERT_IF_FALSE: [&str; 3] = ["commit.gpgsign", "tag.gpgsign", "core.fsmonitor"];

pub(super) const UNUSUAL: &str = "a line that git does not write";

/// The name of a section from its header, as in `[core]` or `[remote "origin"]`.
fn section_of(header: &str) -> Option<String> {
    let inside = header.strip_prefix('[')?.strip_suffix(']')?;
    let (name, subsection) = inside.split_once(' ').unwrap_or((inside, "\"\""));
    let is_plain = !subsection.strip_prefix('"')?.strip_suffix('"')?.contains(['"', '\\']);
    (is_plain && name.bytes().all(|byte| byte.is_ascii_alphabetic())).then(|| name.to_ascii_lowercase())
}

/// A key and its value, as in `bare = false`.
fn setting_of(line: &str) -> Option<(&str, &str)> {
    line.split_once(" = ").filter(|(key, _)| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'))
}

/// Whether a line is empty, a header or a setting, with no escape in it.
pub(super) fn is_plain_line(line: &str) -> bool {
    let line = line.trim_matches([' ', '\t']);
    !line.contains(|c: char| c.is_control() && c != '\t' || c == '\\')
        && (line.is_empty() || section_of(line).is_some() || setting_of(line).is_some())
}

/// The first setting that is not known to be inert, as `section.key`. A line that is no setting is not repeated, since
/// it may hold anything. A work tree's own file adds to the repository's, so it may say nothing of remotes.
pub(crate) fn first_unknown_setting(text: &str, is_of_work_tree: bool) -> Option<String> {
    let (mut section, mut has_web_url, mut fetches_lazily, mut has_other_url) = (String::new(), false, false, false);
    for line in text.split('\n').map(|line| line.trim_matches([' ', '\t'])).filter(|line| !line.is_empty()) {
        if !is_plain_line(line) {
            return Some(UNUSUAL.to_owned());
        }
        if let Some(name) = section_of(line) {
            (section, has_web_url) = (name, false);
            continue;
        }
        let Some((key, value)) =
            setting_of(line).map(|(key, value)| (key.to_ascii_lowercase(), value.replace('"', "")))
        else {
            return Some(UNUSUAL.to_owned());
        };
        let name = format!("{section}.{key}");
        let is_listed = INERT.iter().any(|(listed, keys)| *listed == section && keys.contains(&&*key))
            && !(is_of_work_tree && section == "remote");
        // `helper::address` and an unknown scheme name a program, and a leading dash would be an option of ssh.
        let scheme = value.split_once("://").map(|(scheme, _)| scheme);
        let is_known = scheme.is_none_or(|scheme| ["https", "http", "ssh", "git", "file"].contains(&scheme));
        let is_plain = is_known && !value.contains("::") && (key == "tagopt" || !value.trim_start().starts_with('-'));
        if !(is_listed && is_plain || INERT_IF_FALSE.contains(&&*name) && value == "false") {
            return Some(name);
        }
        // Any git command may fetch a partial clone's objects. From a local path that would run another repository's
        // settings.
        let (is_url, is_lazy) = (name == "remote.url", key == "promisor" || key == "partialclonefilter");
        has_web_url |= is_url && scheme.is_some_and(|scheme| scheme.starts_with("http"));
        has_other_url |= is_url && !scheme.is_some_and(|scheme| scheme.starts_with("http"));
        fetches_lazily |= is_lazy;
        if is_lazy && !has_web_url || fetches_lazily && has_other_url {
            return Some("remote.promisor".to_owned());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::first_unknown_setting;

    const CLONED: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n[remote \"origin\"]\n\
        \turl = https://git.example/a.git\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n";

    #[test]
    fn only_inert_settings_in_the_plain_form_pass() {
        for more in ["", "\tpromisor = true\n", "[user]\n\tname = A B\n[commit]\n\tgpgSign = false\n"] {
            assert_eq!(first_unknown_setting(&format!("{CLONED}{more}"), false), None, "{more}");
        }
        for more in [
            "[core]\n\tfsmonitor = ./x\n",
            "[include]\n\tpath = ../x\n",
            "[core] pager = x\n",
            "[core]\n\tbare = a\\\n[user]\n\tpager = x\n",
            "[core]\n\tbare = a\r\tpager = x\n",
            "[remote \"a\"] [core \"\"]\n\tbare = x\n",
            "\turl = ext::sh x\n",
            "\turl = \"-oProxyCommand=x\"\n",
            "\turl = other://a.example\n",
            "\tuploadpack = x\n",
            "\turl = ../other\n\tpromisor = true\n",
            "[remote \"../other\"]\n\tpromisor = true\n",
            "[commit]\n\tgpgsign = true\n",
        ] {
            assert!(first_unknown_setting(&format!("{CLONED}{more}"), false).is_some(), "{more}");
        }
    }
}
