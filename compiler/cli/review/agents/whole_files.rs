//! Changes to the files whose every byte counts: scripts, the data that they read, and the other files of an agent.

use std::ops::Range;

use polc_core::policy::{EntryKind, Meaning, Risk};
use polc_formats::secrets;
use polc_syntax::text::quote;

use super::citations::Citations;
use super::scripts::Script;
use super::usage::{Role, Usage};
use super::{settings, sources, tasks};
use crate::disk::snapshot::{Snapshot, file_name, join, parent};
use crate::disk::{DiskError, policies};
use crate::review::reviewed::Diff;

/// How a file, or an entry of a file of named commands, differs.
#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    Added,
    Removed,
    Relinked,
    Content,
    Executable(bool),
}

impl Edit {
    pub fn words(self) -> &'static str {
        match self {
            Self::Added => "it is added",
            Self::Removed => "it is removed",
            Self::Relinked => "a link makes it another file",
            Self::Content => "its content changes",
            Self::Executable(true) => "it becomes executable",
            Self::Executable(false) => "it stops being executable",
        }
    }

    pub fn of_file([old, new]: [&Snapshot; 2], name: &str) -> Result<Option<Self>, DiskError> {
        let is_executable = |side: &Snapshot| side.file(name).is_some_and(|file| file.is_executable);
        Ok(match (exists(old, name), exists(new, name)) {
            (false, false) => None,
            (false, true) => Some(Self::Added),
            (true, false) => Some(Self::Removed),
            _ if old.resolve(name) != new.resolve(name) => Some(Self::Relinked),
            _ if !old.has_same_content(new, name)? => Some(Self::Content),
            _ if is_executable(old) == is_executable(new) => None,
            _ => Some(Self::Executable(is_executable(new))),
        })
    }

    fn of_script(snapshots: [&Snapshot; 2], Script { name, entry }: &Script) -> Result<Option<Self>, DiskError> {
        let Some(entry) = entry else { return Self::of_file(snapshots, name) };
        let [before, after] = snapshots.map(|side| tasks::command(side, name, entry));
        Ok(match (before?, after?) {
            (before, after) if before == after => None,
            (None, _) => Some(Self::Added),
            (_, None) if !exists(snapshots[1], name) => Some(Self::Removed),
            // An entry that polc no longer finds may be spelt in a way that it does not read.
            _ => Some(Self::Content),
        })
    }
}

/// Whether there is a file or a link under this name.
pub fn exists(snapshot: &Snapshot, name: &str) -> bool {
    snapshot.entry(&join(&snapshot.resolve(parent(name)), file_name(name))).is_some()
}

/// Whether either version of a file is a program.
pub fn is_program([old, new]: [&Snapshot; 2], name: &str) -> Result<bool, DiskError> {
    Ok(sources::is_program(new, name)? || sources::is_program(old, name)?)
}

/// Two versions of a file. Only code is shown, since any other file may hold any secret.
pub struct Versions {
    citations: Citations,
    texts: [String; 2],
}

impl Versions {
    pub fn new(names: [&str; 2], bytes: [&[u8]; 2]) -> Self {
        let texts = bytes.map(|bytes| policies::plain(&String::from_utf8_lossy(bytes)));
        let shown = [0, 1].map(|side| {
            let text = &texts[side];
            if sources::is_code(names[side], text) { secrets::redacted(text) } else { settings::blank(text) }
        });
        Self { citations: Citations::new(names, texts.each_ref().map(String::as_str), shown), texts }
    }

    pub fn read(snapshots: [&Snapshot; 2], name: &str) -> Result<Self, DiskError> {
        let [old, new] = snapshots.map(|side| side.read(name));
        Ok(Self::new([name; 2], [&old?.unwrap_or_default(), &new?.unwrap_or_default()]))
    }

    /// On each side that has the file: the first line that differs, or the first that names the entry.
    fn cited(&self, edit: Edit, entry: Option<&str>) -> [Option<Range<usize>>; 2] {
        let is_code = |line: &str| {
            !["", "#", "*", "*/"].contains(&line.trim())
                && !["# ", "//", "/*", "* "].iter().any(|it| line.trim_start().starts_with(it))
        };
        let changed = self.first_difference(&is_code).or_else(|| self.first_difference(&|_| true));
        let changed = changed.filter(|_| edit == Edit::Content).unwrap_or_default();
        [(0, Edit::Added), (1, Edit::Removed)].map(|(side, lacking)| {
            let text = &self.texts[side];
            let spellings = |entry| [format!("\"{entry}\":"), format!("\n{entry}:"), format!("\n{entry} ")];
            let named = entry.into_iter().flat_map(spellings).find_map(|it| Some(text.find(&it)? + 1));
            let start = named.unwrap_or(changed[side]).min(text.trim_end().len());
            (edit != lacking).then_some(start..start)
        })
    }

    /// Where each text first differs from the other, among the lines that count.
    fn first_difference(&self, counts: &dyn Fn(&str) -> bool) -> Option<[usize; 2]> {
        let mut sides = self.texts.each_ref().map(|text| text.lines().filter(|line| counts(line)));
        let pairs = std::iter::repeat_with(|| sides.each_mut().map(Iterator::next));
        let lines = pairs.take_while(|lines| *lines != [None, None]).find(|[old, new]| old != new)?;
        Some([0, 1].map(|side| {
            let text = &self.texts[side];
            lines[side].map_or(text.len(), |line| line.as_ptr().addr() - text.as_ptr().addr())
        }))
    }

    /// `what` says what the file is.
    pub fn unproved(mut self, what: &str, edit: Edit) -> Diff {
        let cited = self.cited(edit, None);
        self.citations.add_unproved(format!("{what}: {}", edit.words()), cited);
        self.citations.finish()
    }

    /// The review of a program in an agent's own directory that no command starts. The model may choose to run it.
    pub fn of_bundled(mut self, name: &str, edit: Edit) -> Diff {
        let subject = format!("the bundled script {}", quote(name));
        let meaning = Meaning::new(EntryKind::Grant, &subject, format!("can run {}", code(&subject, edit)));
        self.add(&meaning, self.cited(edit, None));
        self.citations.finish()
    }

    fn add(&mut self, meaning: &Meaning, cited: [Option<Range<usize>>; 2]) {
        self.citations.add_entries(cited.map(|range| Vec::from_iter(range.map(|it| (meaning.clone(), it)))));
    }

    /// The review of a file that an agent runs. Each script is the whole file or one of its entries.
    pub fn of_scripts(mut self, scripts: &[ChangedScript]) -> Diff {
        for ChangedScript { script, usage, edit, has_direction } in scripts {
            let cited = self.cited(*edit, script.entry.as_deref());
            if *has_direction {
                self.add(&meaning(script, usage, *edit), cited);
            } else {
                let summary = format!("a file that a command in {} may use: {}", quote(&usage.runner), edit.words());
                self.citations.add_unproved(summary, cited);
            }
        }
        self.citations.finish()
    }
}

pub struct ChangedScript<'u> {
    pub script: &'u Script,
    pub usage: &'u Usage,
    pub edit: Edit,
    pub has_direction: bool,
}

impl<'u> ChangedScript<'u> {
    /// `None` if the script is the same, or if an edit of it no longer matters.
    pub fn find(snapshots: [&Snapshot; 2], script: &'u Script, usage: &'u Usage) -> Result<Option<Self>, DiskError> {
        let Some(edit) = Edit::of_script(snapshots, script)? else { return Ok(None) };
        let is_data = script.entry.is_none()
            && !usage.is_run
            && (sources::is_data(&script.name) || !usage.is_direct && !is_program(snapshots, &script.name)?);
        let has_direction = match (edit, usage.role) {
            (Edit::Removed, Role::Guard) => !is_data,
            (Edit::Removed, Role::Unknown) => false,
            // A program that stays may do more without a file that it loaded.
            (Edit::Removed, _) => {
                let mut is_still_loaded = is_data && usage.loaders.is_empty();
                for loader in &usage.loaders {
                    is_still_loaded |= Edit::of_script(snapshots, loader)?.is_none();
                }
                !is_still_loaded
            }
            _ => !is_data,
        };
        let is_executable = |side: &Snapshot| side.file(&script.name).is_some_and(|file| file.is_executable);
        let is_dropped = !usage.is_current
            && edit == Edit::Content
            && script.entry.is_none()
            && usage.loaders.is_empty()
            && is_executable(snapshots[0]) == is_executable(snapshots[1]);
        Ok((!is_dropped).then_some(Self { script, usage, edit, has_direction }))
    }
}

fn meaning(Script { name, entry }: &Script, usage: &Usage, edit: Edit) -> Meaning {
    let (noun, runner) = (if usage.role == Role::Guard { "guard's script" } else { "script" }, quote(&usage.runner));
    let subject = match entry {
        Some(entry) => format!("the {noun} {} of {}", quote(entry), quote(name)),
        None => format!("the {noun} {}", quote(name)),
    };
    let code = code(&subject, edit);
    // A script may name another without running it.
    let loader = usage.loaders.iter().find(|loader| loader.name != *name).filter(|_| !usage.is_direct);
    let action = match usage.role {
        _ if usage.runner == *name => format!("loads {code}"),
        _ if let Some(loader) = loader => format!("can run {code} through {}", quote(&loader.name)),
        Role::Allowed => format!("runs {code} without asking, by a rule in {runner}"),
        Role::Program | Role::Unknown | Role::Guard => format!("runs {code} by a command in {runner}"),
    };
    let kind = if usage.role == Role::Guard { EntryKind::Guard } else { EntryKind::Grant };
    Meaning::new(kind, subject, action).with_risk(Risk::AnyCode)
}

/// What runs after an edit of a script.
fn code(subject: &str, edit: Edit) -> &str {
    match edit {
        Edit::Added | Edit::Removed => subject,
        Edit::Content => "new code",
        Edit::Relinked => "another file",
        Edit::Executable(true) => "a file that is newly executable",
        Edit::Executable(false) => "a file that is no longer executable",
    }
}
