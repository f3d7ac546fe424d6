//! File rules as real paths: the step that every target for files takes first.
//!
//! [`Layout::new`] turns the `read`, `write`, `delete` and `exec` statements of a job into [`Layout::marks`]. A
//! [`Mark`] gives the [`Rights`] that hold at its path and beneath it until a deeper mark; above every mark there are
//! none. There is a mark wherever a statement starts to apply, so many repeat the rights above them. A target needs
//! to act only on [`Layout::changes`], which come parents first.
//!
//! [`Layout::ledger`] has an entry for each statement and file verb, and says what this step alone loses. A target
//! starts from it and records what it loses in turn: against the statements that a mark names, or with
//! [`Layout::blame_grants`]. It also passes on [`Layout::warnings`] and [`Layout::assumptions`].
//!
//! | | Without a tree | With [`Job::root`] |
//! |---|---|---|
//! | A grant with a wildcard | left out: `stricter` | a mark on each match: `snapshot` |
//! | A restriction or `except` with one | a `gap`, with its leaks, if it can match in a grant | a mark on each match in or above a grant: `snapshot` |
//! | A restricted link | only the usual aliases, such as `/bin`, are marked under both names | the link and its target are both marked |
//! | A granted link | taken for a plain path | its target is marked and the link is in [`Layout::links`], unless the sandbox could have made it or an end is restricted: `stricter` |
//! | [`Mark::found`] | [`Found::Unknown`] | what is there. No mark is beneath a link, and one on a link only takes rights away |

pub mod clauses;
pub mod fold;
pub mod holes;
pub mod leaks;
pub mod links;
pub mod matcher;
pub mod rights;
pub mod rooted;
pub mod rules;
pub mod walk;

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::Verb;
use polc_syntax::text::quote;

use crate::job::Job;
use crate::ledger::{Ledger, Status, Subject, Verdict};
use crate::tree::{Entry, Tree};
use clauses::{Clauses, Hits, Role};
pub use holes::Holes;
pub use rights::Rights;
pub use rules::{Decision, FileRules};
use walk::Area;

pub struct Layout<'p> {
    pub marks: Marks,
    /// The links that grants lead through, each with its text. A target that builds a tree of its own needs them.
    pub links: BTreeMap<String, String>,
    pub warnings: Vec<String>,
    clauses: Clauses<'p>,
    /// What following links, or not following them, has cost.
    losses: Ledger,
    has_tree: bool,
    /// Where patterns hold only through a link.
    linked: Hits,
    /// A directory out of which no granted link is followed.
    distrusted: Option<&'p str>,
}

pub type Marks = BTreeMap<String, Mark>;

#[derive(Clone, Debug)]
pub struct Mark {
    pub rights: Rights,
    /// The rights in the directory that holds it.
    pub above: Rights,
    pub found: Found,
    /// The grants that start here, each with its verbs.
    pub grants: Vec<(Subject, Rights)>,
    /// The restrictions that start here, and the grants whose `except` does.
    pub restrictions: Vec<(Subject, Rights)>,
    /// The verbs that a restriction holds for, whether or not they are granted.
    restricted: Rights,
    /// What the policy allows under this name and not under another.
    lost_to_links: Rights,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// There is no tree.
    Unknown,
    Missing,
    Entry(Entry),
}

/// What a target makes of a mark beneath another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    /// The deeper one's rights stand, as with mounts.
    Replaces,
    /// Rights only add up, so the target asks [`Holes`] where it can give them, and what then gets through.
    Adds,
}

impl Mark {
    pub fn gained(&self) -> Rights {
        self.rights - self.above
    }

    pub fn lost(&self) -> Rights {
        self.above - self.rights
    }
}

impl<'p> Layout<'p> {
    pub fn new(job: &Job<'p>) -> Result<Self, String> {
        Self::of(job, Clauses::new(job), true)
    }

    /// The layout as if the policy granted only the patterns that `keeps` picks, and `everywhere` on `/`. What is
    /// kept still has the rights of the grants above it.
    pub fn regranted(
        job: &Job<'p>,
        keeps: impl Fn(&PathGlob, Rights) -> bool,
        everywhere: Rights,
    ) -> Result<Self, String> {
        Self::of(job, Clauses::new(job).regranted(keeps, everywhere), true)
    }

    /// The layout as if the policy also denied these verbs on these paths.
    pub fn guarded(job: &Job<'p>, guarded: &'p [(PathGlob, Rights)]) -> Result<Self, String> {
        Self::guarded_with_links(job, guarded, true)
    }

    /// The same. Without `trusts_links`, no grant follows a link out of the workspace.
    pub fn guarded_with_links(
        job: &Job<'p>,
        guarded: &'p [(PathGlob, Rights)],
        trusts_links: bool,
    ) -> Result<Self, String> {
        Self::of(job, Clauses::new(job).guarding(guarded), trusts_links)
    }

    fn of(job: &Job<'p>, clauses: Clauses<'p>, trusts_links: bool) -> Result<Self, String> {
        let mut layout = Self {
            marks: Marks::new(),
            links: BTreeMap::new(),
            warnings: Vec::new(),
            clauses,
            losses: Ledger::default(),
            has_tree: job.root.is_some(),
            linked: Hits::new(),
            distrusted: (!trusts_links).then_some(&*job.policy.anchors.workspace),
        };
        match job.root {
            Some(tree) => layout.place_in(tree)?,
            None => layout.place_by_name()?,
        }
        layout.warnings.sort();
        layout.warnings.dedup();
        Ok(layout)
    }

    /// The marks whose rights differ from those above them, parents first.
    pub fn changes(&self) -> impl Iterator<Item = (&str, &Mark)> {
        self.marks.iter().filter(|(_, mark)| mark.rights != mark.above).map(|(path, mark)| (&**path, mark))
    }

    pub fn rights_at(&self, path: &str) -> Rights {
        nearest(&self.marks, path).map_or(Rights::NONE, |mark| mark.rights)
    }

    /// The verbs that a restriction holds for at a path, whether or not they are granted.
    pub fn restricted_at(&self, path: &str) -> Rights {
        nearest(&self.marks, path).map_or(Rights::NONE, |mark| mark.restricted)
    }

    /// Records the verdict on each grant of the verb that starts at or above one of the paths.
    pub fn blame_grants<'a>(
        &self,
        ledger: &mut Ledger,
        verb: Verb,
        paths: impl IntoIterator<Item = &'a str>,
        verdict: impl Fn(&str) -> Verdict,
    ) {
        let mut seen = HashSet::new();
        for path in paths {
            let marks = path::ancestors(path).take_while(|path| seen.insert(*path)).filter_map(|at| self.marks.get(at));
            for (subject, _) in marks.flat_map(|mark| &mark.grants).filter(|(_, verbs)| verbs.has(verb)) {
                ledger.record(*subject, verb, verdict(path));
            }
        }
    }

    /// With a tree there are no gaps here, and a target whose rights only add up has to split its grants.
    pub fn ledger(&self, nesting: Nesting) -> Result<Ledger, String> {
        let mut ledger = Ledger::default();
        if !self.has_tree && nesting == Nesting::Replaces {
            self.record_leaks(&mut ledger)?;
        }
        let earlier = self.ledger_by_name();
        self.record_globs(nesting, &earlier, &mut ledger);
        ledger.absorb(earlier);
        Ok(ledger)
    }

    /// What is lost even where each request is decided by its name, so that wildcards hold as they are written.
    pub fn ledger_by_name(&self) -> Ledger {
        let mut ledger = self.clauses.ledger.clone();
        ledger.absorb(self.losses.clone());
        for verb in Verb::FILES {
            let lost = self.marks.iter().filter(|(_, mark)| mark.lost_to_links.has(verb)).map(|(path, _)| &**path);
            self.blame_grants(&mut ledger, verb, lost, |path| {
                let path = quote(path);
                Verdict::stricter(format!("{path} is left out, since a restricted or excepted name can lead to it"))
            });
        }
        ledger
    }

    pub fn assumptions(&self) -> Vec<String> {
        assumptions(self.has_tree)
    }

    fn place_by_name(&mut self) -> Result<(), String> {
        let mut hits = Hits::new();
        for (index, pattern) in self.clauses.patterns.iter().enumerate().filter(|(_, it)| it.glob.is_literal()) {
            let base = pattern.glob.base();
            self.clauses.hit(&mut hits, base, index, false);
            if pattern.role != Role::Grant {
                let leads_inside = |(link, target): &(&str, &str)| {
                    *target != base && path::is_within(target, base) && !path::is_within(link, base)
                };
                let inward = links::ALIASES.into_iter().filter(leads_inside).map(|(link, _)| link.to_owned());
                inward.chain(links::alias(base)).for_each(|other| self.clauses.hit(&mut hits, &other, index, true));
            }
        }
        let area = self.area(&hits, std::iter::empty());
        walk::expand(&self.clauses, None, Some(&area), &mut hits)?;
        self.marks = fold::fold(&self.clauses, &hits);
        Ok(())
    }

    /// All that may turn out to be granted, given the hits of grants and of literal paths.
    fn area<'s>(&'s self, hits: &'s Hits, other_names: impl Iterator<Item = &'s str>) -> Area {
        let mut sure = hits.clone();
        for here in sure.values_mut() {
            here.retain(|hit| self.clauses.of(hit.pattern).is_grant || !self.clauses.of(hit.pattern).has_glob_except);
        }
        let bases = self.clauses.patterns.iter().map(|pattern| pattern.glob.base());
        Area::new(fold::fold(&self.clauses, &sure), hits.keys().map(String::as_str).chain(bases).chain(other_names))
    }

    fn record_globs(&self, nesting: Nesting, earlier: &Ledger, ledger: &mut Ledger) {
        const MATCHED: &str = "a wildcard stands for what it matched under `--root`";
        let marked: HashSet<Subject> =
            self.marks.values().flat_map(|mark| &mark.restrictions).map(|(subject, _)| *subject).collect();
        for (index, pattern) in self.clauses.patterns.iter().enumerate().filter(|(_, it)| !it.glob.is_literal()) {
            let clause = self.clauses.of(index);
            for verb in clause.verbs.verbs() {
                let stricter = earlier.get(clause.subject, verb).filter(|verdict| verdict.status == Status::Stricter);
                let verdict = match (self.has_tree, pattern.role, stricter) {
                    (true, role, _) if role.narrows() && nesting == Nesting::Adds => continue,
                    // `stricter` alone would hide that a later match is not restricted.
                    (true, _, Some(stricter)) => Verdict::stricter(format!("{}; {MATCHED}", stricter.reason)),
                    (true, _, None) => Verdict::snapshot(MATCHED),
                    (false, Role::Grant, _) => Verdict::stricter("a wildcard grants nothing without `--root`"),
                    (false, Role::RestrictionExcept, _) if marked.contains(&clause.subject) => {
                        Verdict::stricter("a wildcard in its `except` frees nothing without `--root`")
                    }
                    (false, Role::RestrictionExcept | Role::Restriction | Role::GrantExcept, _) => continue,
                };
                ledger.record(clause.subject, verb, verdict);
            }
        }
    }
}

pub fn assumptions(has_tree: bool) -> Vec<String> {
    let links = if has_tree {
        "the files are as they were under `--root`: what is made or moved later is not held against any pattern"
    } else {
        "no path that the policy names passes a symbolic link, other than /bin, /sbin, /lib, /lib32, /lib64 and \
         /var/run; a granted one may open its target"
    };
    vec![links.to_owned(), "no granted file is also a restricted one, by a hard link or a bind mount".to_owned()]
}

/// Where a path leads once its links are followed, and what is there. `None` if it leads to no fixed place.
pub fn real(tree: &dyn Tree, path: &str) -> Result<Option<(String, Option<Entry>)>, String> {
    let mut explorer = links::Explorer::new(tree);
    let Some(real) = explorer.resolve(path)?.real else { return Ok(None) };
    let entry = if let links::Sight::Entry(entry) = explorer.look(&real)? { Some(entry) } else { None };
    Ok(Some((real, entry)))
}

/// The value at a path, or else at the nearest directory above it.
pub fn nearest<'m, T>(map: &'m BTreeMap<String, T>, path: &str) -> Option<&'m T> {
    path::ancestors(path).find_map(|path| map.get(path))
}

/// The entries strictly beneath a directory, parents first.
pub fn beneath<'m, T>(
    map: &'m BTreeMap<String, T>,
    directory: &str,
) -> impl Iterator<Item = (&'m String, &'m T)> + use<'m, T> {
    // `0` is the character after the separator.
    let [first, end] = ['/', '0'].map(|last| Bound::Excluded(format!("{}{last}", path::subject(directory))));
    map.range((first, end))
}
