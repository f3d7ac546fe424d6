//! The rules on paths. Landlock's rights only add up along a path, so a grant with a hole in it becomes one rule for
//! each neighbour of the hole, which takes a tree to list. Without a tree, such a grant is left out.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::text::{Word, quote};

use super::FsRight::{self, *};
use super::PathBeneath;
use crate::files::{Found, Holes, Layout, Mark};
use crate::ledger::{Ledger, Verdict};
use crate::phrase::some_paths;
use crate::tree::{Entry, Tree};

/// Rights that are granted together, and split around the same holes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Facet {
    Read,
    List,
    Modify,
    Create,
    Remove,
    Run,
}

impl Facet {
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

    /// The verbs whose restriction beneath a directory keeps these rights from it.
    pub fn stopped_by(self, has_tree: bool) -> &'static [Verb] {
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

    /// Whether no directory above the mark can have these rights. What is missing may become a directory.
    fn stops_at(self, mark: &Mark) -> bool {
        let may_be_listed = matches!(mark.found, Found::Missing | Found::Entry(Entry::Directory));
        self.stopped_by(true).iter().any(|verb| mark.lost().has(*verb)) && (self != Self::List || may_be_listed)
    }

    /// Whether a rule on a single file can give these rights.
    pub fn is_on_files(self) -> bool {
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

    fn loss(self, directory: &str) -> Verdict {
        let split = format!("it is split around what is restricted beneath {}", quote(directory));
        match self {
            Self::Read | Self::Modify | Self::Run => Verdict::snapshot(format!("{split}, into what was there")),
            Self::List => Verdict::stricter(format!("{split}, so that directory cannot be listed")),
            Self::Create => Verdict::stricter(format!("{split}, so nothing can be created directly in that directory")),
            Self::Remove => Verdict::stricter(format!("{split}, so nothing directly in that directory can be deleted")),
        }
    }
}

pub(super) struct Paths<'a> {
    layout: &'a Layout<'a>,
    abi: u8,
    /// What each rule adds to the rights above it.
    rules: BTreeMap<String, BTreeSet<FsRight>>,
    listings: HashMap<String, Vec<(String, Entry)>>,
    /// Those of the rules that are, or may be, on directories.
    directories: HashSet<String>,
    /// The directories that go without rights which the policy gives them.
    pub withheld: BTreeMap<Facet, BTreeSet<String>>,
}

impl<'a> Paths<'a> {
    pub fn new(
        layout: &'a Layout,
        holes: &mut Holes,
        tree: Option<&dyn Tree>,
        abi: u8,
        ledger: &mut Ledger,
    ) -> Result<Self, String> {
        let (rules, listings, directories, withheld) = Default::default();
        let mut paths = Self { layout, abi, rules, listings, directories, withheld };
        for facet in Facet::ALL {
            let mut has_obstacle = |directory: &str| -> Result<bool, String> {
                let granted = layout.rights_at(directory);
                for verb in facet.stopped_by(tree.is_some()).iter().filter(|verb| granted.has(**verb)) {
                    if !holes.obstacles(directory, *verb, 1)?.is_empty() {
                        return Ok(true);
                    }
                }
                Ok(false)
            };
            let withheld = match tree {
                Some(tree) => paths.grant_around_holes(facet, &mut has_obstacle, tree)?,
                None => paths.grant_whole(facet, &mut has_obstacle)?,
            };
            layout.blame_grants(ledger, facet.verb(), withheld.iter().map(String::as_str), |at| match tree {
                Some(_) => facet.loss(at),
                None => Verdict::stricter(format!("{} is left out, since something in it is restricted", quote(at))),
            });
            paths.withheld.insert(facet, withheld);
        }
        if tree.is_some() {
            paths.account_for_tree(ledger);
        }
        paths.account(ledger);
        for verb in Verb::FILES {
            holes.record_gaps(&paths.directories_with(verb), verb, ledger)?;
        }
        Ok(paths)
    }

    /// One entry for each set of rights.
    pub fn into_rules(self) -> Vec<PathBeneath> {
        let mut by_rights: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (path, rights) in self.rules {
            by_rights.entry(rights).or_default().push(path);
        }
        by_rights.into_iter().map(|(allowed_access, parent)| PathBeneath { allowed_access, parent }).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let gains = || self.layout.changes().filter(|(_, mark)| !mark.gained().is_empty());
        let writable = |found: Found| {
            gains().filter(move |(_, mark)| mark.gained().has(Verb::Write) && mark.found == found).map(|(path, _)| path)
        };
        let granted = self.marks_where(|_, mark| !mark.gained().is_empty() || !mark.grants.is_empty());
        let replaceable = granted.filter(|path| self.rules.contains_key(*path));
        [
            warning(writable(Found::Missing), "missing under `--root`, and Landlock can grant only what exists"),
            warning(
                writable(Found::Entry(Entry::File)),
                "writable only in place: saving by rename needs a grant on the directory",
            ),
            warning(
                replaceable.filter(|path| self.holds_above(path, MakeSym)),
                "granted more than the writable directory above, so whatever one run leaves under that name, a link \
                 included, has those rights in the next",
            ),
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

    fn grant(&mut self, facet: Facet, path: &str, may_be_directory: bool) {
        let fits = |right: &FsRight| right.since() <= self.abi && (may_be_directory || right.fits_a_file());
        let rights: Vec<_> = facet.rights().iter().copied().filter(fits).collect();
        if rights.first().is_some_and(|right| !self.holds_above(path, *right)) {
            self.rules.entry(path.to_owned()).or_default().extend(rights);
            if may_be_directory {
                self.directories.insert(path.to_owned());
            }
        }
    }

    fn directories_with(&self, verb: Verb) -> BTreeSet<&str> {
        let rights = || Facet::ALL.into_iter().filter(|facet| facet.verb() == verb).map(|facet| facet.rights()[0]);
        let holding = self.rules.iter().filter(|(_, held)| rights().any(|right| held.contains(&right)));
        holding.map(|(path, _)| &**path).filter(|path| self.directories.contains(*path)).collect()
    }

    /// Without a tree, a grant is given whole or not at all. Returns those that are left out.
    fn grant_whole(
        &mut self,
        facet: Facet,
        mut has_obstacle: impl FnMut(&str) -> Result<bool, String>,
    ) -> Result<BTreeSet<String>, String> {
        let (layout, verb, mut left_out) = (self.layout, facet.verb(), BTreeSet::new());
        for (path, mark) in layout.marks.iter().filter(|(_, mark)| mark.rights.has(verb)) {
            let starts_here = mark.gained().has(verb) || mark.grants.iter().any(|(_, verbs)| verbs.has(verb));
            if !starts_here || self.holds_above(path, facet.rights()[0]) {
                continue;
            }
            if has_obstacle(path)? {
                left_out.insert(path.clone());
            } else {
                self.grant(facet, path, true);
            }
        }
        Ok(left_out)
    }

    /// Returns the directories that had to go without the rights, parents first.
    fn grant_around_holes(
        &mut self,
        facet: Facet,
        mut has_obstacle: impl FnMut(&str) -> Result<bool, String>,
        tree: &dyn Tree,
    ) -> Result<BTreeSet<String>, String> {
        let mut above_holes = HashSet::new();
        for (hole, _) in self.layout.changes().filter(|(_, mark)| facet.stops_at(mark)) {
            path::ancestors(hole).skip(1).take_while(|directory| above_holes.insert(*directory)).for_each(drop);
        }
        let gains = self.layout.changes().filter(|(_, mark)| mark.gained().has(facet.verb()));
        let existing = gains.filter_map(|(path, mark)| match &mark.found {
            Found::Entry(entry) => Some((path.to_owned(), entry.clone())),
            Found::Missing | Found::Unknown => None,
        });
        let mut pending: Vec<_> = existing.collect();
        let mut split = BTreeSet::new();
        while let Some((path, entry)) = pending.pop() {
            match entry {
                // A rule on a link would grant its target.
                Entry::Link(_) => {}
                Entry::File | Entry::Special => self.grant(facet, &path, false),
                Entry::Directory if !above_holes.contains(&*path) && !has_obstacle(&path)? => {
                    self.grant(facet, &path, true)
                }
                Entry::Directory => {
                    let listing = match self.listings.entry(path.clone()) {
                        Occupied(known) => known.into_mut(),
                        Vacant(unknown) => unknown.insert(tree.list(&path)?),
                    };
                    let children = listing.iter().map(|(name, entry)| (path::child(&path, name), entry.clone()));
                    let is_granted =
                        |child: &str| self.layout.marks.get(child).is_none_or(|mark| mark.rights.has(facet.verb()));
                    pending.extend(children.filter(|(child, _)| is_granted(child)));
                    split.insert(path);
                }
            }
        }
        Ok(split)
    }

    fn marks_where(&self, fits: impl Fn(&str, &Mark) -> bool) -> impl Iterator<Item = &str> {
        self.layout.marks.iter().filter(move |(path, mark)| fits(path, mark)).map(|(path, _)| &**path)
    }

    fn account_for_tree(&self, ledger: &mut Ledger) {
        for (_, mark) in self.layout.changes() {
            for (subject, verbs) in &mark.restrictions {
                for verb in (*verbs & mark.lost()).verbs() {
                    let reason = "the grant around it is split into what was under `--root`";
                    ledger.record(*subject, verb, Verdict::snapshot(reason));
                }
            }
        }
        for facet in [Facet::Read, Facet::Create, Facet::Remove, Facet::Run] {
            let missing = self.marks_where(|path, mark| {
                mark.found == Found::Missing && mark.rights.has(facet.verb()) && !self.holds(path, facet.rights()[0])
            });
            self.layout.blame_grants(ledger, facet.verb(), missing, |path| {
                let missing = format!("{} is missing under `--root`", quote(path));
                if facet == Facet::Create {
                    Verdict::stricter(format!("{missing}, and cannot be created"))
                } else {
                    Verdict::snapshot(format!("{missing}, so it is left out"))
                }
            });
        }
    }

    fn account(&self, ledger: &mut Ledger) {
        let mut blame = |verb, fits: &dyn Fn(&str, &Mark) -> bool, reason: &str| {
            let paths = self.marks_where(|path, mark| mark.rights.has(verb) && fits(path, mark));
            self.layout.blame_grants(ledger, verb, paths, |_| Verdict::stricter(reason));
        };
        blame(
            Verb::Delete,
            &|path, mark| path != "/" && mark.found != Found::Missing && !self.holds_above(path, RemoveFile),
            "a granted path itself cannot be deleted, only what is beneath it",
        );
        blame(
            Verb::Exec,
            &|path, mark| !mark.rights.has(Verb::Read) || mark.found != Found::Missing && !self.holds(path, ReadFile),
            "a file that cannot be read cannot be executed",
        );
        if self.abi < Refer.since() {
            blame(Verb::Write, &|_, _| true, "ABI 1 refuses every move or link between directories");
        }
    }
}

/// All that the ABI can refuse.
pub(super) fn handled(abi: u8) -> BTreeSet<FsRight> {
    FsRight::ALL.iter().copied().filter(|right| right.since() <= abi).collect()
}

fn warning<'p>(paths: impl Iterator<Item = &'p str>, state: &str) -> Option<String> {
    let paths: Vec<&str> = paths.collect();
    Some(format!("{} {} {state}", some_paths(&paths)?, if paths.len() == 1 { "is" } else { "are" }))
}
