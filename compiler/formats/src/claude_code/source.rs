//! Who a settings file comes from, and the keys whose force depends on that.

use crate::layers::File;
use crate::srt::settings::{At, Settings};

/// Who a file is from, going by where it lies. A later one takes precedence.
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
        Self::at(&file.place)
    }

    fn at(place: &str) -> Self {
        match place {
            "~/.claude/settings.json" => Self::User,
            _ if place.ends_with("/.claude/settings.json") => Self::Project,
            _ if place.ends_with("/settings.local.json") => Self::Local,
            _ if place.ends_with("/managed-settings.json") || place.contains("/managed-settings.d/") => Self::Managed,
            _ => Self::Other,
        }
    }

    /// Where a path that is relative to the file starts.
    pub fn directory(self) -> &'static str {
        if self == Self::User { "~/.claude" } else { "." }
    }

    /// Whether it comes with a repository, and so is trusted with less.
    pub fn is_in_project(self) -> bool {
        matches!(self, Self::Project | Self::Local)
    }
}

/// A flag that loosens. The manual says that a project has no say in it, so a project can only switch it on here.
pub fn on_despite_project<'n>(settings: &Settings<'n, '_>, key: &str) -> Option<At<'n>> {
    let above = settings.values(key).into_iter().rfind(|at| !Source::of(settings.file(*at)).is_in_project());
    settings.on(key).or(above.filter(|at| at.is_true()))
}

pub fn has_its_name(place: &str) -> bool {
    Source::at(place) != Source::Other
}

/// Whether managed settings have a flag on. A file of unknown standing may be a copy of them.
pub fn is_locked(settings: &Settings, key: &str) -> bool {
    let is_managed = |at: &&At| Source::of(settings.file(**at)) >= Source::Other;
    settings.values(key).iter().rfind(is_managed).is_some_and(|at| at.is_true())
}

/// The entries of a list that count, given a key with which managed settings shut out all others.
pub fn managed_only<'n>(settings: &mut Settings, key: &str, list: &str, mut items: Vec<At<'n>>) -> Vec<At<'n>> {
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
