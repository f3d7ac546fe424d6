//! `check --fix`. A fix is tried in memory, and is written only if the diff proves that it widens no policy which has
//! the file.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use polc_analysis::diff::Verdict;
use polc_core::ScopedPolicy;
use polc_core::editing::{Repair, Symbols};
use polc_core::policy::ScopeNames;
use polc_formats::secrets;
use polc_report::checks;
use polc_syntax::diagnostic::{Code, Diagnostic, FixKind, Severity};
use polc_syntax::scan;
use polc_syntax::source::{FileId, Sources};
use polc_syntax::text::{self, quote};

use crate::arguments::LoadArgs;
use crate::disk::discovery::{self, DiscoveryError};
use crate::disk::in_place::{Original, ReplaceError};
use crate::disk::policies::{self, Disk};
use crate::loading::{self, LoadedPolicy};
use crate::project::Project;
use crate::review;

/// One fix can bring up another, as when a `let` that is removed was the only use of a second.
const MAX_ROUNDS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum FixError {
    #[error("cannot fix {}: {source}", quote(name))]
    Replace { name: String, source: ReplaceError },
    #[error("cannot fix {}: it has changed since it was read", quote(.0))]
    Changed(String),
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
}

pub struct Fixer<'p> {
    project: &'p Project,
    input: &'p LoadArgs,
    /// The real path of each file of a policy, and the policies that have it. It is found when first needed.
    users: Option<BTreeMap<PathBuf, BTreeSet<String>>>,
}

struct Candidate {
    repair: Repair,
    location: String,
}

/// The fixes to one file that are tried together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Batch {
    file: FileId,
    /// Removing a rule must change no answer. Of two that cover each other, only one may go.
    may_narrow: bool,
}

impl<'p> Fixer<'p> {
    pub fn new(project: &'p Project, input: &'p LoadArgs) -> Self {
        Self { project, input, users: None }
    }

    /// Fixes the files of one policy, and tells `on_fix` of each fix that is written.
    pub fn fix(&mut self, root: &str, on_fix: &dyn Fn(&str)) -> Result<(), FixError> {
        for _ in 0..MAX_ROUNDS {
            let applied = self.apply_one_batch(root)?;
            if applied.is_empty() {
                break;
            }
            for Candidate { repair, location } in applied {
                on_fix(&format!("{location}: {}", secrets::redacted(&repair.title)));
            }
        }
        Ok(())
    }

    fn apply_one_batch(&mut self, root: &str) -> Result<Vec<Candidate>, FixError> {
        // A policy with an error has no meaning that a fix could be proved to keep.
        let loaded = loading::load(root, self.input).ok().filter(|loaded| loaded.bundle.is_none());
        let Some(policy) = loaded.and_then(scoped) else { return Ok(Vec::new()) };
        for (Batch { file, may_narrow }, candidates) in self.candidates(root, &policy) {
            let source = policy.sources.file(file);
            let Some(real) = self.real_path_to_fix(&source.name, file) else { continue };
            let users = self.users_of(&real, root)?;
            let trial = Trial { input: self.input, users: &users, real: &real, text: &source.text, may_narrow };
            let mut proved = Vec::new();
            trial.add_proved(candidates, &mut proved);
            if !proved.is_empty() {
                write(&source.name, &source.text, &merged(&proved))?;
                return Ok(proved);
            }
        }
        Ok(Vec::new())
    }

    fn candidates(&self, root: &str, scoped: &ScopedPolicy) -> BTreeMap<Batch, Vec<Candidate>> {
        let ScopedPolicy { policy, sources, warnings, .. } = scoped;
        let symbols =
            policies::root_location(root).ok().and_then(|root| Symbols::read(&mut Disk::default(), &root).ok());
        let mut batches: BTreeMap<Batch, Vec<Candidate>> = BTreeMap::new();
        let mut seen = HashSet::new();
        for finding in checks::run(policy, sources, warnings.clone(), Severity::Warning) {
            let (file, source) = (finding.span.file, sources.file(finding.span.file));
            if source.is_std || self.project.config.severity(finding.code).is_none() {
                continue;
            }
            let has_file =
                |symbols: &&Symbols| symbols.sources.files.get(file.index()).is_some_and(|it| it.text == source.text);
            let repair = match policies::is_in_the_language(Path::new(&source.name)) {
                true => symbols.as_ref().filter(has_file).and_then(|symbols| repair_in_the_language(symbols, &finding)),
                false => respelling(&finding, sources),
            };
            let Some(repair) = repair.filter(|repair| seen.insert((file.index(), repair.edits.clone()))) else {
                continue;
            };
            let may_narrow = !matches!(finding.code, Code::Redundant | Code::DeadAllow);
            let candidate = Candidate { repair, location: sources.location(finding.span) };
            batches.entry(Batch { file, may_narrow }).or_default().push(candidate);
        }
        batches
    }

    /// `None` for an imported file that is excluded, and for any file that lies outside the project.
    fn real_path_to_fix(&self, name: &str, file: FileId) -> Option<PathBuf> {
        let (real, top) = (Path::new(name).canonicalize().ok()?, self.project.root.canonicalize().ok()?);
        let is_excluded = file != FileId::ROOT && self.project.config.excludes_within(&self.project.name_of(name), "");
        (real.starts_with(top) && real.is_file() && !is_excluded).then_some(real)
    }

    /// The policies of the project that have a file, `root` among them.
    fn users_of(&mut self, real: &Path, root: &str) -> Result<BTreeSet<String>, DiscoveryError> {
        if self.users.is_none() {
            self.users = Some(self.find_users()?);
        }
        let known = self.users.iter().flat_map(|users| users.get(real)).flatten();
        let others = known.filter(|name| self.project.name_of(name) != self.project.name_of(root));
        Ok(others.cloned().chain([root.to_owned()]).collect())
    }

    fn find_users(&self) -> Result<BTreeMap<PathBuf, BTreeSet<String>>, DiscoveryError> {
        let top = self.project.root.to_string_lossy();
        let names = discovery::policies_in(&top, |file| self.project.is_excluded(file, &top))?;
        let load =
            |name: &String| loading::load(name, self.input).or_else(|_| loading::load(name, &LoadArgs::default()));
        let loaded: Vec<_> = names.iter().filter_map(|name| Some((name, load(name).ok()?.resolution))).collect();
        // An imported file may use its importer's names, and then is no policy by itself.
        let resolved = loaded.iter().filter(|(_, resolution)| resolution.policy.is_some());
        let parts: BTreeSet<&String> = resolved.flat_map(|(_, resolution)| &resolution.imported).collect();
        let mut users: BTreeMap<PathBuf, BTreeSet<String>> = BTreeMap::new();
        for (name, resolution) in loaded.iter().filter(|(name, it)| it.policy.is_some() || !parts.contains(name)) {
            let files = resolution.sources.files.iter().filter(|file| !file.is_std);
            for real in files.filter_map(|file| Path::new(&file.name).canonicalize().ok()) {
                users.entry(real).or_default().insert((*name).clone());
            }
        }
        Ok(users)
    }
}

/// The first repair that an editor would offer, unless it would erase a restriction that was meant and has no effect.
/// That takes a person.
fn repair_in_the_language(symbols: &Symbols, finding: &Diagnostic) -> Option<Repair> {
    let mut words = scan::tokens(&symbols.statement_at(finding.span)?.text, 0).map(|token| token.text);
    let is_meant_to_restrict = finding.code == Code::DeadAsk && finding.fix.is_none()
        || finding.code == Code::Redundant && words.any(|word| matches!(word, "except" | "approval"));
    symbols.repairs(finding).into_iter().next().filter(|_| !is_meant_to_restrict)
}

/// In another format: corrects the one misspelt word among those that the finding marks.
fn respelling(finding: &Diagnostic, sources: &Sources) -> Option<Repair> {
    let meant = &finding.fix.as_ref().filter(|fix| fix.kind == FixKind::Word)?.replacement;
    let marked = sources.file(finding.span.file).text.get(finding.span.range())?;
    let words = marked.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    let [slip] = words.filter(|word| text::nearest(word, [&**meant]).is_some()).collect::<Vec<_>>()[..] else {
        return None;
    };
    let start = finding.span.range().start + marked.find(slip)?;
    let title = text::visible(&format!("Change `{slip}` to `{meant}`"));
    Some(Repair { title, edits: vec![(start..start + slip.len(), meant.clone())] })
}

/// Tries fixes on a copy of one file.
struct Trial<'t> {
    input: &'t LoadArgs,
    users: &'t BTreeSet<String>,
    real: &'t Path,
    text: &'t str,
    may_narrow: bool,
}

impl Trial<'_> {
    /// Adds the candidates that are safe together with those that are `proved` already. Most are, so they are tried all
    /// at once, and then by halves.
    fn add_proved(&self, mut candidates: Vec<Candidate>, proved: &mut Vec<Candidate>) {
        if self.is_safe(&merged(proved.iter().chain(&candidates))) {
            proved.append(&mut candidates);
        } else if candidates.len() > 1 {
            let second_half = candidates.split_off(candidates.len() / 2);
            self.add_proved(candidates, proved);
            self.add_proved(second_half, proved);
        }
    }

    fn is_safe(&self, repair: &Repair) -> bool {
        if repair.edits.windows(2).any(|pair| pair[0].0.end > pair[1].0.start) {
            return false;
        }
        let repaired = repair.applied_to(self.text);
        let is_safe_for = |root: &String| {
            let with = |text: &str| scoped(loading::load_edited(root, self.input, self.real, text).ok()?);
            let diff = review::compare(with(self.text)?, with(&repaired)?, &ScopeNames::default(), false).ok()?;
            let is_kept =
                diff.verdict() == Verdict::Equivalent || self.may_narrow && diff.verdict() == Verdict::Narrows;
            Some(is_kept && diff.findings.iter().all(|finding| finding.severity != Severity::Error))
        };
        self.users.iter().all(|root| is_safe_for(root) == Some(true))
    }
}

fn scoped(loaded: LoadedPolicy) -> Option<ScopedPolicy> {
    loaded.into_scoped(&ScopeNames::default()).ok()
}

fn merged<'c>(candidates: impl IntoIterator<Item = &'c Candidate>) -> Repair {
    let mut edits: Vec<_> = candidates.into_iter().flat_map(|candidate| candidate.repair.edits.clone()).collect();
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    edits.dedup();
    Repair { title: String::new(), edits }
}

/// `text` is the file as it was decoded, to which the repair's offsets refer.
fn write(name: &str, text: &str, repair: &Repair) -> Result<(), FixError> {
    let cannot_replace = |source| FixError::Replace { name: name.to_owned(), source };
    let original = Original::read(Path::new(name)).map_err(cannot_replace)?;
    let written = str::from_utf8(&original.bytes).ok().filter(|written| policies::plain(written) == text);
    let written = written.ok_or_else(|| FixError::Changed(name.to_owned()))?;
    original.replace(as_written(repair, written).applied_to(written).as_bytes()).map_err(cannot_replace)
}

/// Moves a repair's offsets past the byte-order mark and the carriage returns that decoding took out.
fn as_written(repair: &Repair, written: &str) -> Repair {
    let body = written.trim_start_matches('\u{feff}');
    let line_ends: Vec<usize> = body.match_indices("\r\n").enumerate().map(|(earlier, (at, _))| at - earlier).collect();
    let moved = |offset: usize| written.len() - body.len() + offset + line_ends.partition_point(|end| *end < offset);
    let edits = repair.edits.iter().map(|(range, new)| (moved(range.start)..moved(range.end), new.clone()));
    Repair { title: String::new(), edits: edits.collect() }
}
