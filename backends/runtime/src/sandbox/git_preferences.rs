//! The part of the user's git configuration that a command gets without a grant: the name, the aliases, and the
//! preferences that name no program, file, host or credential.

use std::path::{Path, PathBuf};

use polc_core::pattern::path;

use super::launch_spec::RuntimeFiles;
use crate::audit::Redactor;
use crate::supervisor::git_settings::{self, Setting};

/// An alias may be a shell command, which then runs in the sandbox.
const HARMLESS_SECTIONS: [&str; 8] = ["advice", "alias", "color", "column", "grep", "pretty", "rerere", "status"];

#[rustfmt::skip]
const HARMLESS: &[(&str, &[&str])] = &[
    ("user", &["name", "email", "useconfigonly"]),
    ("author", &["name", "email"]),
    ("committer", &["name", "email"]),
    ("core", &["abbrev", "autocrlf", "commentchar", "eol", "quotepath", "safecrlf", "whitespace"]),
    ("init", &["defaultbranch"]),
    ("branch", &["autosetupmerge", "autosetuprebase", "sort"]),
    ("checkout", &["defaultremote", "guess"]),
    ("commit", &["cleanup", "verbose"]),
    ("diff", &["algorithm", "colormoved", "colormovedws", "context", "indentheuristic", "mnemonicprefix", "noprefix", "renames"]),
    ("fetch", &["prune", "prunetags"]),
    ("format", &["pretty"]),
    ("help", &["autocorrect"]),
    ("log", &["abbrevcommit", "date", "decorate", "follow"]),
    ("merge", &["autostash", "conflictstyle", "ff", "log"]),
    ("pull", &["ff", "rebase"]),
    ("push", &["autosetupremote", "default", "followtags"]),
    ("rebase", &["autosquash", "autostash", "updaterefs"]),
    ("safe", &["barerepository", "directory"]),
    ("tag", &["sort"]),
];

const MAX_FILES: usize = 32;
/// git follows ten levels of inclusion.
const MAX_DEPTH: usize = 9;

pub(super) struct Preferences<'a> {
    /// The text of a file, if the policy does not withhold it.
    pub read: &'a dyn Fn(&Path) -> Option<String>,
    pub redactor: &'a Redactor,
    pub home: &'a Path,
    /// Where the runtime files will be.
    pub directory: &'a str,
    /// A copy of each included file, since git itself must test the condition of an `includeIf`.
    pub included: RuntimeFiles,
}

/// A setting's value as the name of a file.
pub(super) fn file_in(setting: &Setting, home: &Path) -> Option<PathBuf> {
    let name = setting.value.as_deref()?;
    Some(name.strip_prefix("~/").map_or_else(|| name.into(), |rest| home.join(rest)))
}

fn is_harmless(Setting { section, subsection, key, .. }: &Setting) -> bool {
    HARMLESS_SECTIONS.contains(&&**section)
        || subsection.is_none() && HARMLESS.iter().any(|(listed, keys)| listed == section && keys.contains(&&**key))
}

/// Whether a text has a URL with a user or a password, or an HTTP header that carries one.
fn has_login(text: &str) -> bool {
    let mut authorities = text.split("://").skip(1).filter_map(|rest| rest.split(['/', ' ']).next());
    authorities.any(|authority| authority.contains('@')) || text.to_ascii_lowercase().contains("authorization:")
}

impl Preferences<'_> {
    /// The harmless settings of a file, as a configuration.
    pub fn of(&mut self, file: &Path, depth: usize) -> String {
        let settings = (self.read)(file).and_then(|text| git_settings::parse(&text)).unwrap_or_default();
        let mut kept = String::new();
        for setting in settings {
            let written = setting.to_string();
            if has_login(&written) || !self.redactor.find(&written).is_empty() {
                continue;
            }
            match &*setting.name() {
                "include.path" | "includeif.path" => kept.extend(self.include(setting, file, depth)),
                _ if is_harmless(&setting) => kept += &written,
                _ => {}
            }
        }
        kept
    }

    fn include(&mut self, setting: Setting, from: &Path, depth: usize) -> Option<String> {
        let beside = from.parent().filter(|_| depth + 1 < MAX_DEPTH && self.included.len() < MAX_FILES)?;
        let (file, name) = (beside.join(file_in(&setting, self.home)?), format!("gitconfig-{}", self.included.len()));
        self.included.insert(name.clone(), Vec::new());
        let text = self.of(&file, depth + 1);
        self.included.insert(name.clone(), text.into());
        // A condition's `./` is the directory of the file that holds it.
        let subsection = setting.subsection.map(|condition| match condition.split_once(":./") {
            Some((kind @ ("gitdir" | "gitdir/i"), rest)) => format!("{kind}:{}/{rest}", beside.display()),
            _ => condition,
        });
        Some(Setting { subsection, value: Some(path::child(self.directory, &name)), ..setting }.to_string())
    }
}
