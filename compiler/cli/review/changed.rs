//! What differs between a commit and the work tree: policies, also through what they import, and agents' other files.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use polc_core::pattern::path;
use polc_core::policy::{Loss, Unmodelled, Verb};
use polc_formats::Format;
use polc_syntax::source::{FileId, Span};
use polc_syntax::text::quote;

use super::ChangedFile;
use super::agents::{self, AgentFiles, AgentFilesError};
use crate::arguments::LoadArgs;
use crate::disk::checkout::{Checkout, CheckoutError};
use crate::disk::discovery::{self, DiscoveryError};
use crate::disk::snapshot::{self, Snapshot};
use crate::disk::{self, DiskError, lookalikes};
use crate::loading::{self, LoadError, LoadedPolicy};

#[derive(Debug, thiserror::Error)]
pub enum ChangesError {
    #[error("{} is neither in the work tree nor in the commit", quote(.0))]
    UnknownPath(String),
    #[error("{}", disk::reason(.0))]
    TopDirectory(#[source] std::io::Error),
    #[error(transparent)]
    Checkout(#[from] CheckoutError),
    #[error(transparent)]
    AgentFiles(#[from] AgentFilesError),
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Load(#[from] LoadError),
}

/// One policy, before and after. A side on which it does not exist has no name, and is an empty policy.
pub struct Versions {
    pub names: [Option<String>; 2],
    pub sides: [LoadedPolicy; 2],
    /// The changed policies that import this policy. They precede it in [`Changed::policies`].
    pub importers: Vec<String>,
}

pub struct Changed {
    pub policies: Vec<Versions>,
    pub others: Vec<ChangedFile>,
}

type Policies = BTreeMap<String, Result<LoadedPolicy, LoadError>>;

pub fn since(revision: &str, paths: &[String], input: &LoadArgs) -> Result<Changed, ChangesError> {
    let checkout = Checkout::of(revision)?;
    let tops = &checkout.tops;
    let wanted = wanted(&checkout, paths)?;
    let is_wanted = |name: &str| wanted.iter().any(|wanted| snapshot::is_within(name, wanted));
    let agent_files = [AgentFiles::find(&checkout.sides[0])?, AgentFiles::find(&checkout.sides[1])?];
    let candidates = agent_files.each_ref().map(AgentFiles::policy_candidates);
    let [old_names, new_names] = [0, 1].map(|side| {
        let mut names = BTreeSet::new();
        for name in candidates[side].iter().filter(|name| !lookalikes::is_set_aside(Path::new(name))) {
            // A file that the old side refuses must not stop the change that mends it.
            let is_policy = discovery::is_policy(Path::new(&format!("{}{name}", tops[side])));
            if is_policy.or_else(|error| if side == 0 { Ok(false) } else { Err(error) })? {
                names.insert(*name);
            }
        }
        Ok::<_, DiscoveryError>(names)
    });
    let (old_names, new_names) = (old_names?, new_names?);

    // A file that was a policy on the old side is read as a policy on the new side too, whatever it looks like there.
    let moved = checkout.renamed.iter().filter(|(_, old)| old_names.contains(old)).map(|(new, _)| new);
    let moved = moved.filter(|name| candidates[1].contains(name));
    let names: BTreeSet<&String> = old_names.iter().chain(&new_names).copied().chain(moved).collect();
    let load = |side: usize| -> Policies {
        let path = |name: &str| format!("{}{name}", tops[side]);
        let present = if side == 0 { &old_names } else { &candidates[1] };
        let loaded = |name: &String| loading::load(&path(name), input).map(|loaded| loaded.relative_to(&tops[side]));
        let existing = names.intersection(present).filter(|name| Path::new(&path(name)).exists());
        existing.map(|name| ((*name).clone(), loaded(name))).collect()
    };
    let (old, new) = (load(0), load(1));

    // A policy that does not resolve may import from any of the unreadable submodules.
    let is_any_broken = old.iter().chain(&new).any(|(name, loaded)| is_wanted(name) && !resolves(loaded));
    let mut changed = compare_policies(&checkout, &agent_files, [old, new], &is_wanted)?;
    changed.others.extend(agents::changes(&agent_files, &names, &is_wanted)?);
    for (name, commits) in &checkout.unreadable {
        if is_any_broken || is_wanted(name) || wanted.iter().any(|wanted| snapshot::is_within(wanted, name)) {
            let summary = "a submodule whose commits are not all here: fetch them, and polc compares its files";
            let names = commits.each_ref().map(|commit| commit.as_ref().map(|_| name.clone()));
            changed.others.push(ChangedFile::unproved(names, vec![summary.to_owned()]));
        }
    }
    Ok(changed)
}

fn resolves(loaded: &Result<LoadedPolicy, LoadError>) -> bool {
    loaded.as_ref().is_ok_and(|loaded| loaded.resolution.policy.is_some())
}

/// The old name and the new name of each policy.
fn pairs(checkout: &Checkout, old: &Policies, new: &Policies) -> Vec<[Option<String>; 2]> {
    let mut pairs: Vec<[Option<String>; 2]> = Vec::new();
    let mut unpaired: BTreeSet<&String> = old.keys().filter(|name| !new.contains_key(*name)).collect();
    for (name, loaded) in new {
        let is_same = |other: &&&String| texts(&old[**other]).first() == texts(loaded).first();
        let moved_from = || {
            checkout
                .renamed
                .get(name)
                .filter(|other| unpaired.contains(other))
                .or_else(|| unpaired.iter().find(is_same).copied())
        };
        let before = Some(name).filter(|name| old.contains_key(*name)).or_else(moved_from);
        unpaired.retain(|other| Some(*other) != before);
        pairs.push([before.cloned(), Some(name.clone())]);
    }
    pairs.extend(unpaired.into_iter().map(|name| [Some(name.clone()), None]));
    pairs
}

fn compare_policies(
    checkout: &Checkout,
    agent_files: &[AgentFiles; 2],
    [mut old, mut new]: [Policies; 2],
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<Changed, ChangesError> {
    let importers = [importers(&old), importers(&new)];
    let (mut versions, mut others) = (Vec::new(), Vec::new());
    for names in pairs(checkout, &old, &new) {
        let loaded =
            [names[0].as_ref().and_then(|name| old.remove(name)), names[1].as_ref().and_then(|name| new.remove(name))];
        let sources = loaded.iter().flatten().flatten().flat_map(|loaded| &loaded.resolution.sources.files);
        let files: BTreeSet<&String> =
            sources.filter(|file| !file.is_std).map(|file| &file.name).chain(names.iter().flatten()).collect();
        let real_names = files.iter().flat_map(|name| checkout.sides.each_ref().map(|side| side.resolve(name)));
        let is_wanted = files.iter().any(|name| is_wanted(name)) || real_names.into_iter().any(|name| is_wanted(&name));
        let is_valid = |side: usize| loaded[side].as_ref().is_none_or(resolves);
        if is_wanted && files.iter().any(|name| checkout.is_unreadable(name)) && !(is_valid(0) && is_valid(1)) {
            let summary = "it imports from a submodule whose commits are not all here".to_owned();
            others.push(ChangedFile::unproved(names, vec![summary]));
            continue;
        }
        let mut is_unchanged = names[0] == names[1]
            && loaded[0].as_ref().map(texts) == loaded[1].as_ref().map(texts)
            && is_valid(0) == is_valid(1);
        let [old_side, new_side] = &checkout.sides;
        for name in &files {
            // Codex loads no rules file that is a link. If a file is too large or not UTF-8, its text
            // is incomplete, so its bytes are compared.
            let is_link = |side: &Snapshot| side.entry(name).is_some_and(|entry| entry.link.is_some());
            is_unchanged = is_unchanged
                && is_link(old_side) == is_link(new_side)
                && (is_valid(1) || old_side.has_same_content(new_side, name)?);
        }
        let importers_on =
            |side: usize| names[side].as_ref().and_then(|name| importers[side].get(name)).cloned().unwrap_or_default();
        // An imported file may use its importer's names, and then is no policy by itself.
        let is_fragment = [0, 1].map(|side| !is_valid(side) && !importers_on(side).is_empty());
        let is_only_a_part = [0, 1].iter().all(|side| names[*side].is_none() || !importers_on(*side).is_empty());
        if !is_wanted || is_unchanged || is_only_a_part && is_fragment.contains(&true) {
            continue;
        }
        let importers = if is_only_a_part { [importers_on(0), importers_on(1)].concat() } else { Vec::new() };
        let [before, after] = loaded;
        let or_empty = |loaded: Option<Result<LoadedPolicy, LoadError>>, is_fragment: bool| {
            loaded.filter(|_| !is_fragment).unwrap_or_else(loading::empty)
        };
        let mut sides = [or_empty(before, is_fragment[0])?, or_empty(after, is_fragment[1])?];
        note_if_lost(&names, agent_files, &mut sides[0]);
        versions.push(Versions { names, sides, importers });
    }
    versions.sort_by_key(|versions| versions.importers.len());
    Ok(Changed { policies: versions, others })
}

/// Marks the old side as unmodelled if its tool would not find the new side. Such a tool falls back on its defaults,
/// whereas an empty policy denies everything.
fn note_if_lost(names: &[Option<String>; 2], agent_files: &[AgentFiles; 2], old: &mut LoadedPolicy) {
    let (Some(name), Some(policy)) = (&names[0], &mut old.resolution.policy) else { return };
    // An agent finds its files by their paths, and every rules file in one directory.
    let is_found_by_name = (0..2).any(|side| names[side].as_ref().is_some_and(|name| agent_files[side].contains(name)));
    let is_moved = |new: &String| {
        let is_rules = |name: &String| name.ends_with(".rules");
        let is_beside = is_rules(name) && is_rules(new) && snapshot::parent(name) == snapshot::parent(new);
        let is_renamed = is_found_by_name && new != name || !new.rsplit('/').take(2).eq(name.rsplit('/').take(2));
        is_renamed && !is_beside
    };
    let is_lost = match polc_formats::detect(&format!("/{name}"), &old.resolution.sources.file(FileId::ROOT).text) {
        Format::ClaudeCode | Format::Codex | Format::CodexRules | Format::OpenCode | Format::Gemini => {
            names[1].as_ref().is_none_or(is_moved)
        }
        Format::Seccomp | Format::Srt => names[1].is_none(),
        Format::Pol | Format::Native | Format::OpenShell => false,
    };
    if is_lost {
        let what = format!("{name} itself, without which its tool falls back on its defaults");
        let (span, verb, loss) = (Span::default(), Verb::Call, Loss::Behaviour);
        policy.unmodelled.push(Unmodelled { span, verb, what, loss, meaning: None, parts: None });
    }
}

/// The paths as names in the repository, both as given and with their links followed.
fn wanted(checkout: &Checkout, paths: &[String]) -> Result<Vec<String>, ChangesError> {
    let top = Path::new(&format!("./{}", checkout.up)).canonicalize().map_err(ChangesError::TopDirectory)?;
    let locate = |given: &String| {
        let inside = Path::new(given).strip_prefix(&top).ok().map(|inside| format!("/{}", inside.display()));
        let wanted = path::join(&format!("/{}", checkout.down), inside.as_deref().unwrap_or(given));
        let name = &wanted[1..];
        let is_in =
            |side: &Snapshot| side.entry(name).is_some() || side.file(name).is_some() || side.is_directory(name);
        if top.join(name).exists() || checkout.sides.iter().any(is_in) || checkout.is_unreadable(name) {
            Ok([name.to_owned(), checkout.sides[0].resolve(name), checkout.sides[1].resolve(name)])
        } else {
            Err(ChangesError::UnknownPath(given.clone()))
        }
    };
    if paths.is_empty() {
        return Ok(vec![String::new()]);
    }
    Ok(paths.iter().map(locate).collect::<Result<Vec<_>, _>>()?.concat())
}

/// The text of each of a policy's files. A policy that could not be read has no files, and the report shows its error
/// instead, so that is what is compared.
fn texts(loaded: &Result<LoadedPolicy, LoadError>) -> Vec<Cow<'_, str>> {
    match loaded {
        Ok(loaded) => loaded.resolution.sources.files.iter().map(|file| Cow::from(&*file.text)).collect(),
        Err(error) => vec![error.to_string().into()],
    }
}

/// For each imported file, the policies that import it and that it does not import in turn.
fn importers(policies: &Policies) -> BTreeMap<String, Vec<String>> {
    let imports =
        |name: &String| policies.get(name).into_iter().flatten().flat_map(|loaded| &loaded.resolution.imported);
    let mut importers: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for name in policies.keys() {
        for imported in imports(name).filter(|imported| imports(imported).all(|other| other != name)) {
            importers.entry(imported.clone()).or_default().push(name.clone());
        }
    }
    importers
}
