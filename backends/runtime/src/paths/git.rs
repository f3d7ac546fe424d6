//! The files that `git add` and `git stash` store in the repository, from where git can print them.

use std::path::{Path, PathBuf};

use polc_core::eval::shell::{Invocation, UNKNOWN};

use super::options::Parsed;
use super::pathspecs::{self, Pathspec};
use super::walk::Walk;
use super::{programs, real};

/// Parts of the options and variables that change how git reads a pathspec, or where one starts.
const SETTINGS: [&str; 7] =
    ["-pathspecs", "_PATHSPECS", "--git-dir", "GIT_DIR", "--work-tree", "GIT_WORK_TREE", "core.worktree"];
/// Options that take a value. If the value is the next word, that word looks like a pathspec.
const WITH_VALUE: [&str; 3] = ["--chmod", "--message", "--pathspec-from-file"];

/// How git reads a pathspec, going by a command line and the environment.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PathspecMode {
    Usual,
    /// Some setting changes pathspecs, so only a plain path is taken at face value.
    Unusual,
    IgnoresCase,
}

impl PathspecMode {
    pub fn of(line: &str, invocations: &[Invocation]) -> Self {
        let mentions = |settings: &[&str]| {
            let is_setting = |text: &str| settings.iter().any(|setting| text.contains(setting));
            is_setting(line)
                || invocations.iter().flat_map(|invocation| &invocation.words).any(|word| is_setting(word))
                || std::env::vars_os().any(|(name, _)| is_setting(&name.to_string_lossy()))
        };
        if !mentions(&SETTINGS) {
            Self::Usual
        } else if mentions(&["--icase-pathspecs", "GIT_ICASE_PATHSPECS"]) {
            Self::IgnoresCase
        } else {
            Self::Unusual
        }
    }
}

/// A command that may store files which git does not track yet.
pub(crate) struct GitStore<'w> {
    walk: Walk,
    /// The pathspecs. With none, the command takes the whole work tree.
    words: Vec<&'w str>,
}

impl<'w> GitStore<'w> {
    pub fn of(subcommand: &str, words: &'w [String]) -> Option<Self> {
        let (action, words) = match (subcommand, words.split_first()) {
            ("add", _) => ("add", words),
            ("stash", Some((action, rest))) if !action.starts_with('-') => (action.as_str(), rest),
            ("stash", _) => ("push", words),
            _ => return None,
        };
        let parsed = Parsed::new(&programs::git_subcommand(subcommand), words);
        let new_files = Walk { skips_git_ignored: true, skips_tracked: true, ..Walk::default() };
        let walk = match action {
            "add"
                if words.first().is_some_and(|first| first == "-n" || first == "--dry-run")
                    && !parsed.has("--no-dry-run") =>
            {
                return None;
            }
            "add" if parsed.has("-f --force") => Walk::default(),
            "add" if !parsed.has("-u --update -p --patch") || parsed.has("--no-update --no-patch") => new_files,
            "push" | "save" if parsed.has("-a --all") => Walk { skips_git_ignored: false, ..new_files },
            "push" | "save" if parsed.has("-u --include-untracked") => new_files,
            _ => return None,
        };
        let hides_operands = |(name, value): &(String, Option<&str>)| {
            value.is_none() && name.starts_with("--") && WITH_VALUE.iter().any(|option| option.starts_with(name))
        };
        // What follows `save` is a message, and a computed word may be none at all.
        let is_whole = action == "save"
            || parsed.options.iter().any(hides_operands)
            || action == "push" && parsed.operands.iter().any(|word| word.contains(UNKNOWN));
        Some(Self { walk, words: if is_whole { Vec::new() } else { parsed.operands } })
    }

    /// The directories in which the command looks for files, each with its walk. `top` is the top of the work tree.
    pub(crate) fn walks(&self, directory: &Path, top: Option<&Path>, mode: PathspecMode) -> Vec<(PathBuf, Walk)> {
        let resolved = |path: &Path| real(path).unwrap_or_else(|_| path.to_owned());
        let directory = resolved(directory);
        let top = top.map_or_else(|| directory.clone(), resolved);
        let parse = |word: &str| Pathspec::parse(word, &directory, &top).filter(|_| mode == PathspecMode::Usual);
        let (excluding, selecting): (Vec<&str>, Vec<&str>) =
            self.words.iter().partition(|word| pathspecs::is_exclusion(word));
        let exclusions: Vec<Pathspec> = excluding.into_iter().filter_map(parse).collect();
        let walk = |selected: Option<Pathspec>| Walk {
            pathspecs: exclusions.iter().cloned().chain(selected).collect(),
            ..self.walk.clone()
        };
        if selecting.is_empty() {
            return vec![(top, walk(None))];
        }
        let of_word = |word: &str| match parse(word) {
            Some(pathspec) => (pathspec.base.clone(), walk(Some(pathspec))),
            None if mode != PathspecMode::IgnoresCase && pathspecs::is_plain(word) => (PathBuf::from(word), walk(None)),
            None => (top.clone(), walk(None)),
        };
        selecting.into_iter().map(of_word).collect()
    }
}
