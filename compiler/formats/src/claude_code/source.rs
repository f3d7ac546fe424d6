//! Who a settings file comes from, and the keys whose force depends on that.

use crate::layers::File;
use crate::srt::settings::{Located, Settings};

/// Who a file is from, judged by its path. A later variant takes precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    User,
    Project,
    Local,
    /// Anywhere else, as a file for `--settings` may be.
    Other,
    Managed,
}

impl Source {
    pub fn of(file: &File) -> Self {
        Self::at(&file.path)
    }

    fn at(path: &str) -> Self {
        match path {
            "~/.claude/settings.json" => Self::User,
            _ if path.ends_with("/.claude/settings.json") => Self::Project,
            _ if path.ends_with("/settings.local.json") => Self::Local,
            _ if path.ends_with("/managed-settings.json") || path.contains("/managed-settings.d/") => Self::Managed,
            _ => Self::Other,
        }
    }

    /// Where a path that is relative to the file starts.
    pub fn directory(self) -> &'static str {
        if self == Self::User { "~/.claude" } else { "." }
    }

    /// Whether the file comes with a repository, and so is trusted less.
    pub(crate) fn is_in_project(self) -> bool {
        matches!(self, Self::Project | Self::Local)
    }
}

/// The value that switches on a flag which loosens the sandbox. The manual says that a project's value is ignored, so
/// to be safe a project can switch the flag on here, but not off.
pub(crate) fn on_despite_project<'n>(settings: &Settings<'n, '_>, key: &str) -> Option<Located<'n>> {
    let above = settings.values(key).into_iter().rfind(|at| !Source::of(settings.file(*at)).is_in_project());
    settings.on(key).or(above.filter(|at| at.is_true()))
}

pub fn has_settings_path(path: &str) -> bool {
    Source::at(path) != Source::Other
}

/// Whether managed settings have a flag on. A file at an unknown path counts too, since it may be a copy of them.
pub(crate) fn is_locked(settings: &Settings, key: &str) -> bool {
    let is_managed = |at: &&Located| Source::of(settings.file(**at)) >= Source::Other;
    settings.values(key).iter().rfind(is_managed).is_some_and(|at| at.is_true())
}

/// The entries of a list that are in force, given a key with which managed settings exclude the entries of all other
/// files.
pub(crate) fn managed_only<'n>(
    settings: &mut Settings,
    key: &str,
    list: &str,
    mut items: Vec<Located<'n>>,
) -> Vec<Located<'n>> {
    let mut locks = Vec::new();
    for at in settings.values(key).into_iter().filter(|at| at.is_true()) {
        match Source::of(settings.file(at)) {
            Source::Managed | Source::Other => locks.push(at.layer),
            _ => settings.ineffective(at, "Claude Code reads this key in managed settings only", "move it there"),
        }
    }
    if is_locked(settings, key) {
        items.retain(|at| {
            let counts = locks.contains(&at.layer) || Source::of(settings.file(*at)) == Source::Managed;
            if !counts {
                let message = format!("Claude Code ignores this entry, since managed settings have `{key}`");
                settings.ignored(*at, list, message, "only their own entries count");
            }
            counts
        });
    }
    items
}
