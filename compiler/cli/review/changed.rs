//! What differs between a commit and the work tree: policies, also through what they import, and agents' other files.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use polc_core::pattern::path;
use polc_formats::Format;
use polc_syntax::text::quote;
use serde_json::json;

use super::agents::{self, AgentFiles, AgentFilesError};
use super::digest::Digest;
use super::sides::{self, Old, Sides};
use super::{ChangedFile, excuses};
use crate::arguments::LoadArgs;
use crate::disk::checkout::{Checkout, CheckoutError};
use crate::disk::discovery::{self, DiscoveryError};
use crate::disk::snapshot::{self, Snapshot};
use crate::disk::{self, DiskError, lookalikes};
use crate::loading::{self, LoadError, LoadedPolicy};
use crate::project::{Config, ProjectError};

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
    #[error(transparent)]
    Project(#[from] ProjectError),
}

/// One policy, before and after. A side on which it does not exist has no name.
pub struct Versions {
    pub names: [Option<String>; 2],
    pub sides: Sides,
    /// The changed policies that import this policy. They precede it in [`Changed::policies`].
    pub importers: Vec<String>,
}

pub struct Changed {
    pub policies: Vec<Versions>,
    pub others: Vec<ChangedFile>,
    /// The old side's.
    pub config: Config,
    /// `None` if the content of a file is unknown.
    pub digest: Option<Digest>,
}

type Policies = BTreeMap<String, Result<LoadedPolicy, LoadError>>;

pub fn since(revision: &str, paths: &[String], input: &LoadArgs) -> Result<Changed, ChangesError> {
    let checkout = Checkout::of(revision)?;
    let tops = &checkout.tops;
    let wanted = wanted(&checkout, paths)?;
    let (config, excuses) = excuses::compare(&checkout.sides)?;
    let is_asked_for = |name: &str| {
        wanted.iter().any(|wanted| snapshot::is_within(name, wanted) && !config.excludes_within(name, wanted))
    };
    let agent_files = [AgentFiles::find(&checkout.sides[0])?, AgentFiles::find(&checkout.sides[1])?];
    let mut candidates = agent_files.each_ref().map(AgentFiles::policy_candidates);
    let followed = moved_out(&checkout, &candidates, &is_asked_for);
    let is_wanted = |name: &str| is_asked_for(name) || followed.contains(name) && config.excludes_within(name, "");
    for names in &mut candidates {
        names.retain(|name| is_wanted(name) || !config.excludes_within(name, ""));
    }
    let [old_names, new_names] = [0, 1].map(|side| {
        let mut names = BTreeSet::new();
        for name in &candidates[side] {
            let path = PathBuf::from(format!("{}{name}", tops[side]));
            let is_policy =
                if agent_files.iter().any(|it| it.is_gemini_policy(name)) && discovery::has_gemini_rules(&path) {
                    Ok(true)
                } else if lookalikes::is_set_aside(Path::new(name)) {
                    Ok(false)
                } else {
                    discovery::is_policy(&path)
                };
            // A file that the old side refuses must not stop the change that mends it.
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
    let mut names: BTreeSet<&String> = old_names.iter().chain(&new_names).copied().chain(moved).collect();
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
    let mut search = Search {
        checkout: &checkout,
        agent_files: &agent_files,
        input,
        digest: Digest::default(),
        dismissed: Vec::new(),
    };
    let is_policy = |name: &String| new_names.contains(name);
    let (mut policies, mut others) = search.compare_policies([old, new], &is_wanted, &is_policy)?;
    let Search { mut digest, dismissed, .. } = search;
    names.retain(|name| !dismissed.contains(*name));
    let agents::Changes { reviews, mut edited } = agents::changes(&agent_files, &names, &is_wanted)?;
    for review in reviews {
        let is_same = |it: &&mut Versions| review.names.iter().any(|name| name.is_some() && it.names.contains(name));
        match policies.iter_mut().find(is_same) {
            Some(versions) => versions.sides.remarks.changes.extend(review.diff.changes),
            None => others.push(review),
        }
    }
    others.extend(excuses);
    for (name, commits) in &checkout.unreadable {
        if is_any_broken || is_wanted(name) || wanted.iter().any(|wanted| snapshot::is_within(wanted, name)) {
            let summary = "a submodule whose commits are not all here: fetch them, and polc compares its files";
            let names = commits.each_ref().map(|commit| commit.as_ref().map(|_| name.clone()));
            others.push(ChangedFile::unproved(names, vec![summary.to_owned()]));
            digest.add(json!([name, commits]));
        }
    }
    // A file in which polc sees no change of meaning must not ride on an accepted review either.
    edited.extend(others.iter().flat_map(|other| other.names.iter().flatten().cloned()));
    for name in &edited {
        digest.add_file(&checkout.sides, name)?;
    }
    Ok(Changed { policies, others, config, digest: Some(digest) })
}

/// The new files to which a file under review may have moved: git says so, or they have the name of one that is gone.
fn moved_out(
    checkout: &Checkout,
    [old, new]: &[BTreeSet<&String>; 2],
    is_wanted: &dyn Fn(&str) -> bool,
) -> BTreeSet<String> {
    let gone = BTreeSet::from_iter(old.difference(new).copied().filter(|name| is_wanted(name)));
    let file_names = BTreeSet::from_iter(gone.iter().map(|name| snapshot::file_name(name)));
    let is_moved = |name: &&String| {
        checkout.renamed.get(*name).is_some_and(|old| gone.contains(old))
            || file_names.contains(snapshot::file_name(name))
    };
    new.difference(old).copied().filter(is_moved).cloned().collect()
}

fn resolves(loaded: &Result<LoadedPolicy, LoadError>) -> bool {
    loaded.as_ref().is_ok_and(LoadedPolicy::resolves)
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

/// Pairs the policies of two sides.
struct Search<'s> {
    checkout: &'s Checkout,
    agent_files: &'s [AgentFiles<'s>; 2],
    input: &'s LoadArgs,
    /// Of the policies that changed.
    digest: Digest,
    /// The new names of policies that moved to where they are none.
    dismissed: Vec<String>,
}

impl Search<'_> {
    /// `is_policy` says whether a search takes a file of the new side for a policy.
    fn compare_policies(
        &mut self,
        [mut old, mut new]: [Policies; 2],
        is_wanted: &dyn Fn(&str) -> bool,
        is_policy: &dyn Fn(&String) -> bool,
    ) -> Result<(Vec<Versions>, Vec<ChangedFile>), ChangesError> {
        let checkout = self.checkout;
        let importers = [importers(&old), importers(&new)];
        let (mut versions, mut others) = (Vec::new(), Vec::new());
        for names in pairs(checkout, &old, &new) {
            let loaded = [
                names[0].as_ref().and_then(|name| old.remove(name)),
                names[1].as_ref().and_then(|name| new.remove(name)),
            ];
            let sources = loaded.iter().flatten().flatten().flat_map(|loaded| &loaded.resolution.sources.files);
            let files: BTreeSet<&String> =
                sources.filter(|file| !file.is_std).map(|file| &file.name).chain(names.iter().flatten()).collect();
            let real_names = files.iter().flat_map(|name| checkout.sides.each_ref().map(|side| side.resolve(name)));
            let is_wanted =
                files.iter().any(|name| is_wanted(name)) || real_names.into_iter().any(|name| is_wanted(&name));
            let is_valid = |side: usize| loaded[side].as_ref().is_none_or(resolves);
            if is_wanted && files.iter().any(|name| checkout.is_unreadable(name)) && !(is_valid(0) && is_valid(1)) {
                let summary = "it imports from a submodule whose commits are not all here".to_owned();
                self.add_to_digest(&names, &files, &loaded)?;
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
            let importers_on = |side: usize| {
                names[side].as_ref().and_then(|name| importers[side].get(name)).cloned().unwrap_or_default()
            };
            // An imported file may use its importer's names, and then is no policy by itself.
            let is_fragment = [0, 1].map(|side| !is_valid(side) && !importers_on(side).is_empty());
            let is_only_a_part = [0, 1].iter().all(|side| names[*side].is_none() || !importers_on(*side).is_empty());
            if !is_wanted || is_unchanged || is_only_a_part && is_fragment.contains(&true) {
                continue;
            }
            let importers = if is_only_a_part { [importers_on(0), importers_on(1)].concat() } else { Vec::new() };
            self.add_to_digest(&names, &files, &loaded)?;
            let [before, after] = loaded;
            let whole = |loaded: Option<Result<LoadedPolicy, LoadError>>, side: usize| {
                let is_whole = |it: &LoadedPolicy| !is_fragment[side] || self.format_of(it, side).tool().is_some();
                loaded.transpose().map(|loaded| loaded.filter(is_whole))
            };
            let (before, after) = (whole(before, 0)?, whole(after, 1)?);
            if before.as_ref().is_some_and(|before| self.is_moved_away(&names, before)) {
                let [old_name, new_name] = names;
                versions.push(self.versions([old_name, None], [before, None], importers.clone())?);
                if new_name.as_ref().is_some_and(is_policy) {
                    versions.push(self.versions([None, new_name], [None, after], importers)?);
                } else {
                    self.dismissed.extend(new_name);
                }
            } else {
                versions.push(self.versions(names, [before, after], importers)?);
            }
        }
        versions.sort_by_key(|versions| versions.importers.len());
        Ok((versions, others))
    }

    fn add_to_digest(
        &mut self,
        names: &[Option<String>; 2],
        files: &BTreeSet<&String>,
        loaded: &[Option<Result<LoadedPolicy, LoadError>>; 2],
    ) -> Result<(), DiskError> {
        let sides = &self.checkout.sides;
        self.digest.add(json!(names));
        for policy in loaded.iter().flatten().flatten() {
            self.digest.add_policy(policy);
        }
        let mut in_repository = files.iter().filter(|name| sides.iter().any(|side| side.file(name).is_some()));
        in_repository.try_for_each(|name| self.digest.add_file(sides, name))
    }

    fn versions(
        &self,
        names: [Option<String>; 2],
        [old, new]: [Option<LoadedPolicy>; 2],
        importers: Vec<String>,
    ) -> Result<Versions, LoadError> {
        let Checkout { sides: [old_side, _], tops, .. } = self.checkout;
        let old = match (old, &names) {
            (Some(old), _) => Old::Loaded(Box::new(old)),
            (None, [None, Some(name)]) if old_side.entry(name).or(old_side.file(name)).is_some() => Old::Unread,
            (None, _) => Old::Absent,
        };
        let sides = Sides::new(old, new, [&tops[0], &tops[1]], self.input)?;
        Ok(Versions { names, sides, importers })
    }

    fn format_of(&self, policy: &LoadedPolicy, side: usize) -> Format {
        sides::format_of(policy, &self.checkout.tops[side], self.input)
    }

    /// Whether a file has a new name under which its tool does not take it for the same settings.
    fn is_moved_away(&self, names: &[Option<String>; 2], old: &LoadedPolicy) -> bool {
        let [Some(name), Some(new)] = names else { return false };
        // An agent finds its files by their paths, and every rules file in one directory. srt is told where its file is.
        let format = self.format_of(old, 0);
        let is_found_by_name = self.agent_files[0].contains(name) || self.agent_files[1].contains(new);
        let is_rules = |name: &String| name.ends_with(".rules");
        let is_beside = is_rules(name) && is_rules(new) && snapshot::parent(name) == snapshot::parent(new)
            || format == Format::OpenCode && name.replace(".jsonc", ".json") == new.replace(".jsonc", ".json");
        let is_renamed = is_found_by_name && new != name || !new.rsplit('/').take(2).eq(name.rsplit('/').take(2));
        format.tool().is_some() && format != Format::Srt && is_renamed && !is_beside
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
