//! What a policy is compared with where one side has no file, or the old side has errors.

use std::path::Path;

use polc_core::policy::Effect;
use polc_formats::Format;
use polc_report::diff::DescribedChange;
use polc_syntax::diagnostic::Code;
use polc_syntax::source::FileId;
use polc_syntax::text::quote;
use serde::de::IgnoredAny;

use super::reviewed::Diff;
use crate::arguments::LoadArgs;
use crate::loading::{self, Content, LoadError, LoadedPolicy};

const ADDED: &str = "the file is new, so it is compared with its tool's defaults";
const REMOVED: &str = "the file is gone, so its tool falls back on its defaults";
pub const REPAIRED: &str = "polc cannot read the old version, so the new one is reviewed as an added file";
const MAY_DROP: &str = "may drop restrictions of the old version, which polc cannot read and its tool may have applied";
const NO_PROFILE: &str = "leaves the choice of system calls to the container's runtime, which may allow any";

/// The old version of a file.
pub enum Old {
    Absent,
    /// There was a file, and polc did not take it for a policy.
    Unread,
    Loaded(Box<LoadedPolicy>),
}

/// Two policies to compare. The old one resolves if the new one does.
pub struct Sides {
    pub policies: [LoadedPolicy; 2],
    pub remarks: Remarks,
}

/// What the review must say, beside the difference between the two policies.
#[derive(Default)]
pub struct Remarks {
    note: Option<&'static str>,
    /// How the change may widen in a way that the comparison does not show.
    doubt: Option<&'static str>,
    /// What the change means together with other files of the repository.
    pub changes: Vec<DescribedChange>,
}

impl Sides {
    /// `tops` are the directories that each side's names start from. Each is empty or ends in a slash.
    pub fn new(old: Old, new: Option<LoadedPolicy>, tops: [&str; 2], input: &LoadArgs) -> Result<Self, LoadError> {
        let without = |file: &LoadedPolicy, side: usize| {
            let defaults = loading::without_file(&path_of(file, tops[side]), format_of(file, tops[side], input), input);
            defaults.map(|defaults| defaults.relative_to(tops[side]))
        };
        let sides =
            |policies, note, doubt| Ok(Self { policies, remarks: Remarks { note, doubt, changes: Vec::new() } });
        match (old, new) {
            (_, Some(new)) if !new.resolves() => sides([loading::empty()?, new], None, None),
            (Old::Loaded(old), Some(new)) if old.resolves() => sides([*old, new], None, None),
            (Old::Loaded(old), Some(new)) => {
                let is_alike = extension(&old) == extension(&new) || input.from.is_some();
                let format = format_of(&new, tops[1], input);
                // Against a policy that denies everything, the review shows all that the new one allows.
                let is_complete = format.tool().is_none() && grants(&new) || is_alike && had_no_effect(&old, format);
                sides([without(&new, 1)?, new], Some(REPAIRED), (!is_complete).then_some(MAY_DROP))
            }
            (old, Some(new)) => {
                let has_defaults = format_of(&new, tops[1], input).tool().is_some();
                let (note, doubt) = if matches!(old, Old::Unread) { (REPAIRED, Some(MAY_DROP)) } else { (ADDED, None) };
                sides([without(&new, 1)?, new], has_defaults.then_some(note), doubt.filter(|_| has_defaults))
            }
            (Old::Loaded(old), None) => {
                let (format, new) = (format_of(&old, tops[0], input), without(&old, 0)?);
                let note = format.tool().map(|_| REMOVED);
                if old.resolves() {
                    return sides([*old, new], note, (format == Format::Seccomp).then_some(NO_PROFILE));
                }
                sides([without(&old, 0)?, new], note, (!had_no_effect(&old, format)).then_some(MAY_DROP))
            }
            (_, None) => sides([loading::empty()?, loading::empty()?], None, None),
        }
    }

    /// For two files that the user names. One that is empty stands for no file, unless it is a `.pol` file or the other
    /// is: there it is the policy that denies everything.
    pub fn of_named(files: [LoadedPolicy; 2], input: &LoadArgs) -> Result<Self, LoadError> {
        let is_absent = |side: usize| {
            let (file, other) = (&files[side], format_of(&files[1 - side], "", input));
            let is_pol = input.from.is_none() && extension(file).is_some_and(|it| it.eq_ignore_ascii_case("pol"));
            file.content == Content::Blank && !is_pol && (other != Format::Pol || !file.resolves())
        };
        let (is_added, is_removed) = (is_absent(0), is_absent(1));
        let [old, new] = files;
        let old = if is_added { Old::Absent } else { Old::Loaded(Box::new(old)) };
        Self::new(old, (!is_removed).then_some(new), ["", ""], input)
    }
}

impl Remarks {
    pub fn add_to(self, diff: &mut Diff, name: &str) {
        diff.add(self.changes);
        diff.note = self.note.or(diff.note);
        if let Some(doubt) = self.doubt {
            let mut change = DescribedChange::unproved(quote(name), doubt.to_owned());
            change.actor = "the change";
            diff.changes.push(change);
        }
    }
}

/// The format in which a policy's root file is read.
pub fn format_of(policy: &LoadedPolicy, top: &str, input: &LoadArgs) -> Format {
    if policy.bundle.is_some() {
        return Format::Pol;
    }
    let text = &policy.resolution.sources.file(FileId::ROOT).text;
    input.from.unwrap_or_else(|| loading::detect(&path_of(policy, top), text))
}

fn grants(policy: &LoadedPolicy) -> bool {
    policy.resolution.policy.iter().flat_map(|policy| &policy.rules).any(|rule| rule.effect == Effect::Allow)
}

fn path_of(policy: &LoadedPolicy, top: &str) -> String {
    format!("{top}{}", policy.resolution.sources.file(FileId::ROOT).name)
}

fn extension(policy: &LoadedPolicy) -> Option<&std::ffi::OsStr> {
    Path::new(&policy.resolution.sources.file(FileId::ROOT).name).extension()
}

/// Whether the tool surely applied nothing of a file with errors. polc also refuses files that a tool reads in whole or
/// in part, such as one with a repeated key, a malformed rule or a byte that is not UTF-8.
fn had_no_effect(old: &LoadedPolicy, format: Format) -> bool {
    let (text, diagnostics) = (&old.resolution.sources.file(FileId::ROOT).text, &old.resolution.diagnostics);
    match (old.content, format) {
        (Content::Blank, _) => true,
        (Content::Undecoded, _) => false,
        // Read like this, serde_json takes all that JavaScript does, lone surrogates and deep nesting included.
        (Content::Text, Format::ClaudeCode | Format::Srt) => serde_json::from_str::<IgnoredAny>(text).is_err(),
        // polc is the tool, or has the tool's parser.
        (Content::Text, Format::Pol | Format::Native | Format::Codex) => {
            diagnostics.iter().any(|error| error.code == Code::Syntax && error.span.file == FileId::ROOT)
        }
        (Content::Text, _) => false,
    }
}
