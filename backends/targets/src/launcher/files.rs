//! File rules as the supervisor's table, and the Landlock rules and mounts that bound the supervisor itself.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::Verb;
use polc_syntax::text::quote;
use serde::{Deserialize, Serialize};

use super::view::{Scratch, View, scratch_of};
use super::{Machine, Mode, PlanError};
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::files::{Boundary, FileRules, Found, Layout, Purpose, Rights};
use crate::job::Job;
use crate::landlock::FsRight;
use crate::links;
use crate::path_map::{beneath, nearest};
use crate::subject::Subject;
use crate::tree::Entry;
use crate::warning::Warning;

/// The mount options at a path and beneath it, down to the next mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub writable: bool,
    pub executable: bool,
}

const UNGRANTED: Mount = Mount { writable: false, executable: true };

#[derive(Default, Serialize, Deserialize)]
pub struct Files {
    pub rules: FileRules,
    /// Whether the supervisor decides reading and executing too. If not, Landlock alone is exact for those two verbs.
    pub supervises_reads: bool,
    /// Whether the supervisor lets the sandbox's own processes be read in /proc, with no grant.
    pub reads_own_processes: bool,
    /// Whether /dev/pts is a new one, without the host's terminals.
    pub has_own_terminals: bool,
    /// What Landlock opens at each path. The supervisor can do no more, whatever it decides.
    pub landlock: BTreeMap<String, Rights>,
    /// The scratch directories, by real path.
    pub scratches: BTreeMap<String, Scratch>,
    /// The scratch directory that every mount namespace has.
    pub shared_memory: String,
    /// The host's paths that stay visible within a scratch directory.
    pub carried: Vec<String>,
    /// Includes the root.
    pub mounts: BTreeMap<String, Mount>,
}

/// Something in the workspace that git could not add or could not remove.
pub struct Protected {
    pub path: String,
    pub is_directory: bool,
}

impl Files {
    pub fn mount_at(&self, path: &str) -> Mount {
        nearest(&self.mounts, path).copied().unwrap_or(UNGRANTED)
    }

    fn opened_at(&self, path: &str) -> Rights {
        path::ancestors(path).filter_map(|above| self.landlock.get(above)).fold(Rights::NONE, |all, more| all | *more)
    }

    /// Grants a path that polc gives the command, beyond the policy.
    pub fn grant(&mut self, path: &str, verbs: Rights) {
        self.rules.grant(path, verbs);
        *self.landlock.entry(path.to_owned()).or_default() |= verbs;
    }

    /// `path` must be a real path.
    pub fn is_readable(&self, path: &str) -> bool {
        self.opened_at(path).has(Verb::Read) && self.rules.allows(Verb::Read, path)
    }

    pub fn is_scratch(&self, path: &str) -> bool {
        scratch_of(&self.scratches, &self.carried, path).is_some()
    }
}

struct Planner<'a> {
    job: &'a Job<'a>,
    view: &'a View<'a>,
    layout: &'a Layout<'a>,
    /// The verbs that start to be granted at each path that exists.
    grants: BTreeMap<String, Rights>,
    files: Files,
}

pub fn plan(
    job: &Job,
    view: &View,
    machine: &Machine,
    coverage: &mut CoverageEntries,
    warnings: &mut Vec<Warning>,
) -> Result<(Files, Vec<Protected>), PlanError> {
    let visible = machine.guarded.iter().filter(|(path, _)| !view.is_scratch(path));
    let guarded: Vec<_> = visible.map(|(path, rights)| (PathGlob::tree(path), *rights)).collect();
    let trusts_links = !matches!(machine.mode, Mode::Artifacts { trusts_links: false, .. });
    let layout = Layout::guarded(job, &guarded, Purpose::Run { trusts_links })?;
    coverage.merge(layout.coverage_by_name());
    let files = Files {
        rules: layout.rules(view)?,
        scratches: view.scratches.clone(),
        shared_memory: view.shared_memory.clone(),
        carried: view.carried.clone(),
        mounts: [("/".to_owned(), UNGRANTED)].into(),
        ..Files::default()
    };
    let existing = layout.boundaries.iter().filter(|(_, boundary)| is_granted_here(boundary));
    let grants = existing.map(|(path, boundary)| (path.clone(), starting_at(boundary))).collect();
    let mut planner = Planner { job, view, layout: &layout, grants, files };
    let wildcards = planner.wildcard_grants();
    planner.widen_for_wildcards(&wildcards)?;
    planner.widen_to_workspace(&wildcards)?;
    planner.choose_landlock_rules();
    planner.choose_mounts();
    planner.fill_scratches()?;
    planner.record_coverage(machine.abi, coverage);

    warnings.extend(layout.warnings.iter().cloned());
    warnings.extend(planner.warning());
    let protected = planner.protected();
    Ok((planner.files, protected))
}

/// The verbs for which a grant starts at a boundary, or a restriction ends.
fn starting_at(boundary: &Boundary) -> Rights {
    boundary.grants.iter().fold(boundary.gained(), |all, (_, verbs)| all | (*verbs & boundary.rights))
}

/// A Landlock rule needs a file that exists, and a rule on a link would grant its target.
fn is_granted_here(boundary: &Boundary) -> bool {
    !starting_at(boundary).is_empty()
        && matches!(boundary.found, Found::Entry(Entry::Directory | Entry::File | Entry::Special))
}

fn changes_files(verbs: Rights) -> bool {
    verbs.has(Verb::Write) || verbs.has(Verb::Delete)
}

fn decided_by_landlock() -> Rights {
    Rights::from(Verb::Read) | Verb::Exec.into()
}

impl Planner<'_> {
    fn is_real_directory(&self, named: &str) -> Result<bool, PlanError> {
        Ok(links::real(self.view, named)?.is_some_and(|(real, entry)| real == named && entry == Some(Entry::Directory)))
    }

    fn widen(&mut self, directory: &str, verbs: Rights) {
        *self.grants.entry(directory.to_owned()).or_default() |= verbs;
    }

    /// The directories in which wildcards decide what is granted: the wildcards of a grant, and those in the `except`
    /// of a restriction that covers a grant.
    fn wildcard_grants(&self) -> Vec<(String, Rights)> {
        let mut bases: Vec<_> =
            self.files.rules.wildcard_grants().map(|(base, verbs)| (base.to_owned(), verbs)).collect();
        for (path, boundary) in &self.layout.boundaries {
            let restricted = boundary.grants.iter().flat_map(|(_, verbs)| (*verbs - boundary.rights).verbs());
            let freed: Rights = restricted.filter(|verb| self.files.rules.widens_within(path, *verb)).collect();
            if !freed.is_empty() {
                bases.push((path.clone(), freed));
            }
        }
        bases
    }

    /// A wildcard can match anything beneath its base.
    fn widen_for_wildcards(&mut self, wildcards: &[(String, Rights)]) -> Result<(), PlanError> {
        for (base, verbs) in wildcards {
            let beyond_plain_grants = *verbs - self.layout.rights_at(base);
            self.files.supervises_reads |= beyond_plain_grants.meets(decided_by_landlock());
            if self.is_real_directory(base)? {
                self.widen(base, beyond_plain_grants);
            }
        }
        Ok(())
    }

    /// A Landlock rule stays with an inode. So that a granted path in the workspace can be made, removed and replaced, the
    /// rule is on the workspace, and the supervisor goes by the name.
    fn widen_to_workspace(&mut self, wildcards: &[(String, Rights)]) -> Result<(), PlanError> {
        let workspace = &self.job.policy.anchors.workspace;
        let (mut granted, mut replaceable) = (Rights::NONE, Rights::NONE);
        for (_, boundary) in beneath(&self.layout.boundaries, workspace) {
            granted |= starting_at(boundary);
            if boundary.found == Found::Missing || changes_files(boundary.rights) {
                replaceable |= boundary.gained();
            }
        }
        for (_, verbs) in wildcards.iter().filter(|(base, _)| path::is_within(base, workspace)) {
            (granted, replaceable) = (granted | *verbs, replaceable | *verbs);
        }
        let is_narrowed = |(path, verbs): (&String, &Rights)| {
            (*verbs & decided_by_landlock()).verbs().any(|verb| self.files.rules.narrows_within(path, verb))
        };
        let is_needed = (replaceable - self.layout.rights_at(workspace)).meets(decided_by_landlock());
        // A Landlock rule follows a file that is moved, in the workspace or outside it.
        let can_move = self
            .layout
            .changes()
            .any(|(_, boundary)| boundary.gained().meets(decided_by_landlock()) && boundary.above.has(Verb::Delete));
        self.files.supervises_reads |= is_needed || can_move || self.grants.iter().any(is_narrowed);

        let mut verbs = (granted - decided_by_landlock()) | (replaceable & Verb::Exec.into());
        if self.files.supervises_reads {
            verbs |= granted & Verb::Read.into();
        }
        if !verbs.is_empty() && self.is_real_directory(workspace)? {
            self.widen(workspace, verbs);
        }
        Ok(())
    }

    /// Parents come first, so a rule that would add nothing is left out.
    fn choose_landlock_rules(&mut self) {
        for (path, verbs) in &self.grants {
            let added = *verbs - self.files.opened_at(path);
            if !added.is_empty() {
                self.files.landlock.insert(path.clone(), added);
            }
        }
    }

    /// Everything outside the writable grants is read-only. A grant of a scratch directory does not cover the host's
    /// paths that are carried into it.
    fn choose_mounts(&mut self) {
        // A `noexec` mount stops the loader too. A mount point cannot be removed, so a file that the policy lets be
        // removed gets no mount.
        let is_mounted = |(path, boundary): &(&str, &Boundary)| {
            let can_be_mounted_on = matches!(boundary.found, Found::Entry(Entry::Directory | Entry::File));
            let may_be_removed = boundary.found == Found::Entry(Entry::File) && boundary.rights.has(Verb::Delete);
            let is_lost = boundary.lost().has(Verb::Exec) && !self.files.rules.widens_within(path, Verb::Exec);
            is_lost && can_be_mounted_on && !may_be_removed && !self.view.is_scratch(path)
        };
        let not_executable: BTreeSet<&str> = self.layout.changes().filter(is_mounted).map(|(path, _)| path).collect();
        let mut paths: BTreeSet<&str> = self.grants.keys().chain(&self.view.carried).map(String::as_str).collect();
        paths.extend(&not_executable);
        for path in paths {
            let (outer, verbs) = (self.files.mount_at(path), self.grants.get(path).copied().unwrap_or_default());
            let is_carried = self.view.carried.iter().any(|carried| carried == path);
            // A device takes writes on a read-only mount, and /dev/ptmx works only on the mount of its directory.
            let is_special =
                self.layout.boundaries.get(path).is_some_and(|boundary| boundary.found == Found::Entry(Entry::Special));
            let wanted = Mount {
                writable: changes_files(verbs) && !is_special || outer.writable && !is_carried,
                executable: verbs.has(Verb::Exec) || outer.executable && !not_executable.contains(path),
            };
            if wanted != outer {
                self.files.mounts.insert(path.to_owned(), wanted);
            }
        }
    }

    /// Lists, for each scratch directory, the paths in it that must be made because they will be opened.
    fn fill_scratches(&mut self) -> Result<(), PlanError> {
        let (files, view) = (&mut self.files, self.view);
        let used = files.mounts.keys().chain(files.landlock.keys()).chain(&files.carried).chain(view.scratches.keys());
        for used in used.chain([&self.job.policy.anchors.home]) {
            if let Some(scratch) = path::parent(used).and_then(|directory| view.scratch_of(directory)) {
                files.scratches.entry(scratch.to_owned()).or_default().directories.insert(used.clone());
            }
        }
        for scratch in view.scratches.keys().filter(|it| !path::parent(it).is_some_and(|above| view.is_scratch(above)))
        {
            match view.host.entry(scratch)? {
                Some(Entry::Directory) => {}
                Some(_) => return Err(PlanError::ScratchNotDirectory(scratch.clone())),
                None => return Err(PlanError::ScratchMissing(scratch.clone())),
            }
        }
        Ok(())
    }

    /// The granted paths that are missing, and for which Landlock has no rule above them.
    fn left_out(&self, verb: Verb) -> impl Iterator<Item = (&str, &Boundary)> {
        self.layout.changes().filter(move |(path, boundary)| {
            boundary.found == Found::Missing && boundary.gained().has(verb) && !self.files.opened_at(path).has(verb)
        })
    }

    fn is_opened_above(&self, path: &str, verb: Verb) -> bool {
        path::parent(path).is_some_and(|directory| self.files.opened_at(directory).has(verb))
    }

    fn record_coverage(&self, abi: u8, coverage: &mut CoverageEntries) {
        let layout = self.layout;
        for verb in Verb::FILES {
            layout.record_on_grants(coverage, verb, self.left_out(verb).map(|(path, _)| path), |path| {
                Enforcement::snapshot(format!("{} was missing at the start, so it is left out", quote(path)))
            });
        }
        let mut record = |verb, fits: &dyn Fn(&str, &Boundary) -> bool, reason: &str| {
            let boundaries =
                layout.boundaries.iter().filter(|(path, boundary)| boundary.rights.has(verb) && fits(path, boundary));
            layout.record_on_grants(coverage, verb, boundaries.map(|(path, _)| &**path), |_| {
                Enforcement::stricter(reason)
            });
        };
        record(
            Verb::Delete,
            &|path, boundary| {
                path != "/" && boundary.found != Found::Missing && !self.is_opened_above(path, Verb::Delete)
            },
            "the workspace, or a granted path outside it, cannot itself be deleted; only what is beneath it",
        );
        record(
            Verb::Delete,
            &|path, _| self.files.mounts.contains_key(path) && self.is_opened_above(path, Verb::Delete),
            "a directory at which `exec` starts or ends is mounted on, and cannot be removed",
        );
        record(
            Verb::Exec,
            &|_, boundary| !boundary.rights.has(Verb::Read),
            "a file that cannot be read cannot be executed",
        );
        if abi < FsRight::Refer.since() {
            record(Verb::Write, &|_, _| true, "ABI 1 refuses every move or link between directories");
        }
    }

    fn warning(&self) -> Option<Warning> {
        let is_own = |(subject, _): &(Subject, Rights)| match subject {
            Subject::Rule(index) => !self.job.sources.file(self.job.policy.rules[*index].origin.span.file).is_std,
            _ => false,
        };
        let missing = Verb::FILES.into_iter().flat_map(|verb| self.left_out(verb));
        let missing: BTreeSet<&str> =
            missing.filter(|(_, boundary)| boundary.grants.iter().any(is_own)).map(|it| it.0).collect();
        Warning::about(Warning::MissingAtStart, missing)
    }

    fn protected(&self) -> Vec<Protected> {
        let boundaries = beneath(&self.layout.boundaries, &self.job.policy.anchors.workspace);
        let protected = boundaries.filter(|(path, boundary)| {
            let is_restricted = boundary.lost().has(Verb::Read) || boundary.lost().has(Verb::Delete);
            is_restricted
                && matches!(boundary.found, Found::Entry(_))
                && !path.contains("/.git/")
                && !self.view.is_scratch(path)
        });
        protected
            .map(|(path, boundary)| Protected {
                path: path.clone(),
                is_directory: boundary.found == Found::Entry(Entry::Directory),
            })
            .collect()
    }
}
