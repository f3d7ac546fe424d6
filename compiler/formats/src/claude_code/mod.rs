//! Claude Code's `settings.json`.
//!
//! Two things decide there. Permission rules govern the tools, and the sandbox governs what a command does. With the
//! sandbox off, the top level of the translation holds the permission rules. With it on, the top level is the sandbox,
//! and each tool that runs outside it gets a block that restores its own answers. A block cannot lift a `deny`, so the
//! sandbox's denials are exceptions to its grants.

pub mod answer;
mod built_in;
mod command;
mod hooks;
mod keys;
mod matched_form;
mod mode;
mod permissions;
mod recognition;
mod rules;
mod sandbox;
mod schema;
mod subsumed;
mod unasked;

use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::quote;

use self::mode::Mode;
pub use self::recognition::{is_plainly_settings, may_be_settings};
use self::sandbox::Sandbox;
use super::layers::{File, Layer};
use super::reader::any_program;
use super::srt::paths;
use super::srt::settings::{self, At, Settings};

/// Claude Code reads no larger file.
const MOST_BYTES: usize = 2 << 20;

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
    fn directory(self) -> &'static str {
        if self == Self::User { "~/.claude" } else { "." }
    }

    /// Whether it comes with a repository, and so is trusted with less.
    fn is_in_project(self) -> bool {
        matches!(self, Self::Project | Self::Local)
    }
}

/// A flag that loosens. The manual says that a project has no say in it, so a project can only switch it on here.
fn on_despite_project<'n>(settings: &Settings<'n, '_>, key: &str) -> Option<At<'n>> {
    let above = settings.values(key).into_iter().rfind(|at| !Source::of(settings.file(*at)).is_in_project());
    settings.on(key).or(above.filter(|at| at.is_true()))
}

pub fn has_its_name(place: &str) -> bool {
    Source::at(place) != Source::Other
}

pub fn read(layers: &mut [Layer]) {
    settings::read(layers, &keys::SCHEMA, |settings| {
        let mode = Mode::read(settings);
        let rules = rules::read(settings);
        let sandbox = Sandbox::read(settings, &rules, &mode);
        permissions::translate(settings, &rules, &mode, sandbox.as_ref());
        hooks::read(settings);
        note_what_other_keys_open(settings);
        built_in::note(settings, &rules, &mode);
        subsumed::note(settings, &rules, &mode, sandbox.as_ref());
        for root in settings.roots() {
            if settings.file(root).text.len() > MOST_BYTES {
                let span = settings.reader(root).span(root.node);
                settings.refuse(root, Diagnostic::new(Code::TooLarge, span, "this file must be at most 2 MiB"));
            }
        }
        for (key, list) in [("allowedTools", "allow"), ("disallowedTools", "deny")] {
            for at in settings.values(key) {
                let help = format!("move the rules to `permissions.{list}`");
                settings.ineffective(at, format!("`{key}` is a flag of the command, and ignored in settings"), &help);
            }
        }
    });
}

/// Whether managed settings have a flag on. A file of unknown standing may be a copy of them.
fn is_locked(settings: &Settings, key: &str) -> bool {
    let is_managed = |at: &&At| Source::of(settings.file(**at)) >= Source::Other;
    settings.values(key).iter().rfind(is_managed).is_some_and(|at| at.is_true())
}

/// The entries of a list that count, given a key with which managed settings shut out all others.
fn managed_only<'n>(settings: &mut Settings, key: &str, list: &str, mut items: Vec<At<'n>>) -> Vec<At<'n>> {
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

/// These keys are compared as written, and a proof must allow for them too.
fn note_what_other_keys_open(settings: &mut Settings) {
    const RUNS_CODE: [&str; 7] =
        ["BASH_ENV", "CLAUDE_CODE_SHELL", "CLAUDE_ENV_FILE", "DYLD_", "LD_", "NODE_OPTIONS", "ZDOTDIR"];
    for (name, at) in settings.values("env").into_iter().flat_map(At::members) {
        if RUNS_CODE.iter().any(|start| name.starts_with(start)) {
            let what = format!("the variable {}, by which commands run further code", quote(name));
            settings.reader(at).possible_grant(at.key, what, &any_program(), false);
        }
    }
    for key in ["autoMemoryDirectory", "plansDirectory"] {
        for at in settings.values(key) {
            if let Some(directory) = paths::entry(settings, at, ".") {
                let reach = [format!("read, write {}", quote(&directory.pattern))];
                settings.reader(at).possible_grant(at.key, format!("`{key}`, which is written unasked"), &reach, false);
            }
        }
    }
}
