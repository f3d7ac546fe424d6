//! Lowers file rules to Landlock's rules on paths. Landlock's rights only add up along a path, so a grant with a
//! restricted path inside becomes one rule for each sibling on the way to that path. Listing the siblings needs a tree;
//! without one, such a grant is left out.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::text::{Word, quote};

use super::FsRight::{self, *};
use super::PathBeneath;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::files::{Boundary, Found, Layout, LayoutError, NestedRestrictions};
use crate::tree::{Entry, Tree};
use crate::warning::Warning;

/// Rights that are granted together, and split around the same restrictions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AccessGroup {
    Read,
    List,
    Modify,
    Create,
    Remove,
    Run,
}

impl AccessGroup {
    const ALL: [Self; 6] = [Self::Read, Self::List, Self::Modify, Self::Create, Self::Remove, Self::Run];

    fn verb(self) -> Verb {
        match self {
            Self::Read | Self::List => Verb::Read,
            Self::Modify | Self::Create => Verb::Write,
            Self::Remove => Verb::Delete,
            Self::Run => Verb::Exec,
        }
    }

    /// Device nodes are never made: a new one would open a disk or a terminal that no rule names. With `refer` on
    /// both sides, the kernel allows a move or a link between directories unless the file would gain a right.
    fn rights(self) -> &'static [FsRight] {
        match self {
            Self::Read => &[ReadFile],
            Self::List => &[ReadDir],
            Self::Modify => &[WriteFile, Truncate, IoctlDev],
            Self::Create => &[MakeDir, MakeReg, MakeSock, MakeFifo, MakeSym, Refer],
            Self::Remove => &[RemoveDir, RemoveFile, Refer],
            Self::Run => &[Execute],
        }
    }

    /// The verbs whose restriction beneath a directory keeps the directory from having these rights.
    pub(crate) fn stopped_by(self, has_tree: bool) -> &'static [Verb] {
        match self {
            Self::Read | Self::List => &[Verb::Read],
            // The kernel does not ask what a rename within one directory gains. With these rights, a restricted file
            // could take its neighbour's name, and the next launch would grant it.
            Self::Create if has_tree => &[Verb::Write, Verb::Read, Verb::Exec],
            Self::Create | Self::Modify => &[Verb::Write],
            Self::Remove => &[Verb::Delete],
            Self::Run => &[Verb::Exec],
        }
    }

    /// Whether no directory above the boundary can have these rights. A missing path may become a directory.
    fn stops_at(self, boundary: &Boundary) -> bool {
        let may_be_listed = matches!(boundary.found, Found::Missing | Found::Entry(Entry::Directory));
        self.stopped_by(true).iter().any(|verb| boundary.lost().has(*verb)) && (self != Self::List || may_be_listed)
    }

    /// Whether a rule on a single file can give these rights.
    pub(crate) fn is_on_files(self) -> bool {
        matches!(self, Self::Read | Self::Modify | Self::Run)
    }

    pub fn participle(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::List => "listed",
            Self::Modify => "changed",
            Self::Create => "created",
            Self::Remove => "deleted",
            Self::Run => "executed",
        }
    }

    fn loss(self, directory: &str) -> Enforcement {
        let split = format!("it is split around what is restricted beneath {}", quote(directory));
        match self {
            Self::Read | Self::Modify | Self::Run => Enforcement::snapshot(format!("{split}, into what was there")),
            Self::List => Enforcement::stricter(format!("{split}, so that directory cannot be listed")),
            Self::Create => {
                Enforcement::stricter(format!("{split}, so nothing can be created directly in that directory"))
            }
            Self::Remove => {
                Enforcement::stricter(format!("{split}, so nothing directly in that directory can be deleted"))
            }
        }
    }
}

pub(super) struct Paths<'a> {
    layout: &'a Layout<'a>,
    abi: u8,
    /// What each rule adds to the rights above it.
    rules: BTreeMap<String, BTreeSet<FsRight>>,
    listings: HashMap<String, Vec<(String, Entry)>>,
    /// The paths of `rules` that are, or may be, directories.
    directories: HashSet<String>,
    /// The directories that go without rights which the policy gives them.
    pub withheld: BTreeMap<AccessGroup, BTreeSet<String>>,
}

impl<'a> Paths<'a> {
    pub fn new(
        layout: &'a Layout,
        nested: &mut NestedRestrictions,
        tree: Option<&dyn Tree>,
        abi: u8,
        coverage: &mut CoverageEntries,
    ) -> Result<Self, LayoutError> {
        let (rules, listings, directories, withheld) = Default::default();
        let mut paths = Self { layout, abi, rules, listings, directories, withheld };
        for group in AccessGroup::ALL {
            let mut has_obstacle = |directory: &str| -> Result<bool, LayoutError> {
                let granted = layout.rights_at(directory);
                for verb in group.stopped_by(tree.is_some()).iter().filter(|verb| granted.has(**verb)) {
                    if !nested.obstacles(directory, *verb, 1)?.is_empty() {
                        return Ok(true);
                    }
                }
                Ok(false)
            };
            let withheld = match tree {
                Some(tree) => paths.grant_around_restrictions(group, &mut has_obstacle, tree)?,
                None => paths.grant_whole(group, &mut has_obstacle)?,
            };
            layout.record_on_grants(coverage, group.verb(), withheld.iter().map(String::as_str), |at| match tree {
                Some(_) => group.loss(at),
                None => {
                    Enforcement::stricter(format!("{} is left out, since something in it is restricted", quote(at)))
                }
            });
            paths.withheld.insert(group, withheld);
        }
        if tree.is_some() {
            paths.record_tree(coverage);
        }
        paths.record_coverage(coverage);
        for verb in Verb::FILES {
            nested.record_gaps(&paths.directories_with(verb), verb, coverage)?;
        }
        Ok(paths)
    }

    /// One entry for each set of rights.
    pub(crate) fn into_rules(self) -> Vec<PathBeneath> {
        let mut by_rights: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (path, rights) in self.rules {
            by_rights.entry(rights).or_default().push(path);
        }
        by_rights.into_iter().map(|(allowed_access, parent)| PathBeneath { allowed_access, parent }).collect()
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let gains = || self.layout.changes().filter(|(_, boundary)| !boundary.gained().is_empty());
        let writable = |found: Found| {
            gains()
                .filter(move |(_, boundary)| boundary.gained().has(Verb::Write) && boundary.found == found)
                .map(|(path, _)| path)
        };
        let granted = self.boundaries_where(|_, boundary| !boundary.gained().is_empty() || !boundary.grants.is_empty());
        let replaceable = granted.filter(|path| self.rules.contains_key(*path));
        [
            Warning::about(Warning::LandlockMissingGrants, writable(Found::Missing)),
            Warning::about(Warning::WritableOnlyInPlace, writable(Found::Entry(Entry::File))),
            Warning::about(Warning::ReplaceableGrants, replaceable.filter(|path| self.holds_above(path, MakeSym))),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn holds(&self, path: &str, right: FsRight) -> bool {
        path::ancestors(path).any(|path| self.rules.get(path).is_some_and(|rights| rights.contains(&right)))
    }

    fn holds_above(&self, path: &str, right: FsRight) -> bool {
        path::parent(path).is_some_and(|directory| self.holds(directory, right))
    }

    fn grant(&mut self, group: AccessGroup, path: &str, may_be_directory: bool) {
        let fits = |right: &FsRight| right.since() <= self.abi && (may_be_directory || right.fits_a_file());
        let rights: Vec<_> = group.rights().iter().copied().filter(fits).collect();
        if rights.first().is_some_and(|right| !self.holds_above(path, *right)) {
            self.rules.entry(path.to_owned()).or_default().extend(rights);
            if may_be_directory {
                self.directories.insert(path.to_owned());
            }
        }
    }

    fn directories_with(&self, verb: Verb) -> BTreeSet<&str> {
        let rights =
            || AccessGroup::ALL.into_iter().filter(|group| group.verb() == verb).map(|group| group.rights()[0]);
        let holding = self.rules.iter().filter(|(_, held)| rights().any(|right| held.contains(&right)));
        holding.map(|(path, _)| &**path).filter(|path| self.directories.contains(*path)).collect()
    }

    /// Without a tree, a grant is given whole or not at all. Returns the paths of the grants that are left out.
    fn grant_whole(
        &mut self,
        group: AccessGroup,
        mut has_obstacle: impl FnMut(&str) -> Result<bool, LayoutError>,
    ) -> Result<BTreeSet<String>, LayoutError> {
        let (layout, verb, mut left_out) = (self.layout, group.verb(), BTreeSet::new());
        for (path, boundary) in layout.boundaries.iter().filter(|(_, boundary)| boundary.rights.has(verb)) {
            let starts_here = boundary.gained().has(verb) || boundary.grants.iter().any(|(_, verbs)| verbs.has(verb));
            if !starts_here || self.holds_above(path, group.rights()[0]) {
                continue;
            }
            if has_obstacle(path)? {
                left_out.insert(path.clone());
            } else {
                self.grant(group, path, true);
            }
        }
        Ok(left_out)
    }

    /// Returns the directories that had to go without the rights, parents first.
    fn grant_around_restrictions(
        &mut self,
        group: AccessGroup,
        mut has_obstacle: impl FnMut(&str) -> Result<bool, LayoutError>,
        tree: &dyn Tree,
    ) -> Result<BTreeSet<String>, LayoutError> {
        let mut above_restricted = HashSet::new();
        for (restricted, _) in self.layout.changes().filter(|(_, boundary)| group.stops_at(boundary)) {
            for directory in path::ancestors(restricted).skip(1) {
                if !above_restricted.insert(directory) {
                    break;
                }
            }
        }
        let gains = self.layout.changes().filter(|(_, boundary)| boundary.gained().has(group.verb()));
        let existing = gains.filter_map(|(path, boundary)| match &boundary.found {
            Found::Entry(entry) => Some((path.to_owned(), entry.clone())),
            Found::Missing | Found::Unknown => None,
        });
        let mut pending: Vec<_> = existing.collect();
        let mut split = BTreeSet::new();
        while let Some((path, entry)) = pending.pop() {
            match entry {
                // A rule on a link would grant its target.
                Entry::Link(_) => {}
                Entry::File | Entry::Special => self.grant(group, &path, false),
                Entry::Directory if !above_restricted.contains(&*path) && !has_obstacle(&path)? => {
                    self.grant(group, &path, true)
                }
                Entry::Directory => {
                    let listing = match self.listings.entry(path.clone()) {
                        Occupied(known) => known.into_mut(),
                        Vacant(unknown) => unknown.insert(tree.list(&path)?),
                    };
                    let children = listing.iter().map(|(name, entry)| (path::child(&path, name), entry.clone()));
                    let is_granted = |child: &str| {
                        self.layout.boundaries.get(child).is_none_or(|boundary| boundary.rights.has(group.verb()))
                    };
                    pending.extend(children.filter(|(child, _)| is_granted(child)));
                    split.insert(path);
                }
            }
        }
        Ok(split)
    }

    fn boundaries_where(&self, fits: impl Fn(&str, &Boundary) -> bool) -> impl Iterator<Item = &str> {
        self.layout.boundaries.iter().filter(move |(path, boundary)| fits(path, boundary)).map(|(path, _)| &**path)
    }

    fn record_tree(&self, coverage: &mut CoverageEntries) {
        for (_, boundary) in self.layout.changes() {
            for (subject, verbs) in &boundary.restrictions {
                for verb in (*verbs & boundary.lost()).verbs() {
                    let reason = "the grant around it is split into what was under `--root`";
                    coverage.record(*subject, verb, Enforcement::snapshot(reason));
                }
            }
        }
        for group in [AccessGroup::Read, AccessGroup::Create, AccessGroup::Remove, AccessGroup::Run] {
            let missing = self.boundaries_where(|path, boundary| {
                boundary.found == Found::Missing
                    && boundary.rights.has(group.verb())
                    && !self.holds(path, group.rights()[0])
            });
            self.layout.record_on_grants(coverage, group.verb(), missing, |path| {
                let missing = format!("{} is missing under `--root`", quote(path));
                if group == AccessGroup::Create {
                    Enforcement::stricter(format!("{missing}, and cannot be created"))
                } else {
                    Enforcement::snapshot(format!("{missing}, so it is left out"))
                }
            });
        }
    }

    fn record_coverage(&self, coverage: &mut CoverageEntries) {
        let mut record = |verb, fits: &dyn Fn(&str, &Boundary) -> bool, reason: &str| {
            let paths = self.boundaries_where(|path, boundary| boundary.rights.has(verb) && fits(path, boundary));
            self.layout.record_on_grants(coverage, verb, paths, |_| Enforcement::stricter(reason));
        };
        record(
            Verb::Delete,
            &|path, boundary| path != "/" && boundary.found != Found::Missing && !self.holds_above(path, RemoveFile),
            "a granted path itself cannot be deleted, only what is beneath it",
        );
        record(
            Verb::Exec,
            &|path, boundary| {
                !boundary.rights.has(Verb::Read) || boundary.found != Found::Missing && !self.holds(path, ReadFile)
            },
            "a file that cannot be read cannot be executed",
        );
        if self.abi < Refer.since() {
            record(Verb::Write, &|_, _| true, "ABI 1 refuses every move or link between directories");
        }
    }
}

/// All the rights that the ABI can refuse.
pub(super) fn handled(abi: u8) -> BTreeSet<FsRight> {
    FsRight::ALL.iter().copied().filter(|right| right.since() <= abi).collect()
}
