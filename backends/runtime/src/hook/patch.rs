//! The files that a call of Codex's `apply_patch` touches.

use std::path::Path;

use polc_core::eval::shell;
use polc_core::pattern::path::{Anchors, join};
use polc_core::policy::Verb;
use polc_core::request::Request;
use polc_syntax::limits;
use polc_syntax::value::Value;

use super::error::UnsafeCall;
use crate::monitor::{Event, exact};
use crate::paths::real;

const HEADERS: [(&str, &[Verb]); 4] = [
    ("*** Add File:", &[Verb::Write]),
    ("*** Update File:", &[Verb::Read, Verb::Write]),
    ("*** Delete File:", &[Verb::Delete]),
    (MOVE, &[Verb::Write]),
];
const PROGRAMS: [&str; 2] = ["apply_patch", "applypatch"];
const MOVE: &str = "*** Move to:";

pub(crate) fn text_argument(call: &Event, key: &str) -> Option<String> {
    match exact(call.args.as_deref()?).ok()?.field(key)? {
        Value::Text(text) => Some(text.to_string()),
        _ => None,
    }
}

/// Refuses a path with a control character. Codex parses a path as part of a URL, which drops tabs and line breaks.
pub fn plain(name: &str) -> Result<&str, UnsafeCall> {
    match name.contains(char::is_control) {
        true => Err(UnsafeCall::ControlCharacter(name.to_owned())),
        false => Ok(name),
    }
}

/// Codex applies a patch itself if a command is `apply_patch <<END`, and otherwise offers `apply_patch` as a program.
pub(crate) fn complete_command(event: &mut Event) -> Result<(), UnsafeCall> {
    let command = text_argument(event, "command").unwrap_or_default();
    let has_patch = command.contains("*** Begin Patch") && PROGRAMS.iter().any(|name| command.contains(name));
    if !has_patch && !runs_patch_program(&command) {
        return Ok(());
    }
    // Anything else in the command could change the directory, or the text of the patch.
    let patch = sole_patch(command.trim()).ok_or(UnsafeCall::PatchNotAlone)?;
    add_files(event, &patch)
}

/// Anchors for questions about a command in which no directory matters.
fn no_anchors() -> Anchors {
    Anchors { workspace: "/".to_owned(), home: "/".to_owned() }
}

fn runs_patch_program(command: &str) -> bool {
    shell::read(command, &no_anchors()).commands.iter().any(|command| {
        [&command.words]
            .into_iter()
            .chain(command.hidden.iter().map(|it| &it.words))
            .any(|words| words.runs_one_of(&PROGRAMS))
    })
}

/// The patch, if the command is one `apply_patch` with a literal here-document or argument.
fn sole_patch(command: &str) -> Option<String> {
    let rest = PROGRAMS.iter().find_map(|name| command.strip_prefix(name))?.trim_start_matches([' ', '\t']);
    let Some(document) = rest.strip_prefix("<<") else {
        let words = shell::literal_words(command, &no_anchors())?;
        let [_, _, patch] = words.split('\0').collect::<Vec<_>>()[..] else { return None };
        return Some(patch.to_owned());
    };
    let (written_tag, body) = document.strip_prefix('-').unwrap_or(document).split_once('\n')?;
    let quoted = ['\'', '"'].iter().find_map(|mark| written_tag.trim().strip_prefix(*mark)?.strip_suffix(*mark));
    let tag = quoted.unwrap_or(written_tag.trim());
    let (patch, last_line) = body.rsplit_once('\n')?;
    let is_end = |line: &str| line.trim_start_matches('\t').trim_end() == tag;
    let is_computed = |line: &str| {
        let is_header = line.trim_start().starts_with("***");
        line.contains("$(")
            || line.contains('`')
            || line.ends_with('\\')
            || is_header && line.contains(['$', '\\'])
            || line.starts_with('$')
    };
    let is_plain = tag.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
        && is_end(last_line)
        && !patch.lines().any(|line| is_end(line) || quoted.is_none() && is_computed(line));
    is_plain.then(|| patch.to_owned())
}

pub fn complete(event: &mut Event) -> Result<(), UnsafeCall> {
    let patch = text_argument(event, "command").ok_or(UnsafeCall::PatchMissing)?;
    add_files(event, &patch)
}

/// Adds the files that a patch names to the call. Codex is lenient with blanks, so every line that could be a header
/// counts as one.
fn add_files(event: &mut Event, patch: &str) -> Result<(), UnsafeCall> {
    let (mut touched, mut last) = (Vec::new(), None::<[&str; 2]>);
    for line in patch.lines().map(str::trim_start) {
        for (header, verbs) in HEADERS {
            let Some(rest) = line.strip_prefix(header) else { continue };
            touched.extend(last.filter(|_| header == MOVE).into_iter().flatten().map(|source| (Verb::Delete, source)));
            let names = [plain(rest.trim())?, rest.strip_prefix(' ').unwrap_or(rest).trim_end()];
            touched.extend(verbs.iter().flat_map(|verb| names.map(|name| (*verb, name))));
            last = Some(names);
        }
    }
    touched.dedup();
    if !(1..=limits::PARTS_OF_REQUEST).contains(&touched.len()) {
        return Err(UnsafeCall::PatchFileCount);
    }
    let directory = event.cwd.clone().unwrap_or_default();
    for (verb, name) in touched {
        let reached = real(&Path::new(&directory).join(name))?.to_string_lossy().into_owned();
        event.also.extend([join(&directory, name), reached].map(|path| Request::Path(verb, path).into()));
    }
    Ok(())
}
