//! Holds what an artifact allows on paths against the file statements.
//!
//! A pattern covers everything beneath what it matches, and so does a rule or a mount. Between the paths that either
//! side names, then, only a wildcard can change an answer. Those paths are compared one by one. With a tree, each
//! match of a wildcard joins them; without, what a wildcard can match beneath each is searched as a region. For
//! rules that only add up it is searched with a tree as well, since such a rule holds for files that are made later.

mod automaton;
mod ground;
mod rules;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use polc_core::pattern::{Language, path};
use polc_core::policy::Verb;
use polc_core::region::{Field, Region};
use polc_core::request::Request;
use polc_syntax::text::quote;
use polc_targets::files::Rights;
use polc_targets::files::links::{ALIASES, alias};
use polc_targets::ledger::{Status, Subject};

use super::Kind;
use super::audit::Audit;
use super::gaps::{Gap, Open};
use automaton::Progress;
pub use ground::{Ground, Sight};
use rules::{Cover, Covers, Rules};

/// Rights on a path, and on the names beneath it that the artifact does not treat otherwise.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub itself: Rights,
    pub beneath: Rights,
}

impl Extent {
    pub fn all(self) -> Rights {
        self.itself | self.beneath
    }
}

/// What a target's artifact means.
pub trait Access {
    const WAY: Way;

    /// Where its rights can change.
    fn paths(&self) -> impl Iterator<Item = &str>;

    /// The verbs of which it allows some part.
    fn possibly(&self, path: &str, sight: Sight) -> Extent;

    /// The verbs that it allows in full.
    fn surely(&self, path: &str, sight: Sight) -> Extent;

    /// Whether an entry of the directory can take another name there, whatever rights that has.
    fn renames_in(&self, _directory: &str) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// Rights only add up along a path.
    Rules,
    /// What is mounted can be read, and what can be written can be deleted.
    Mounts,
    /// Mounts within an image, all of which is granted.
    Image,
}

struct Comparison<'c, 'a> {
    audit: &'c mut Audit<'a>,
    way: Way,
    ground: &'c mut Ground<'a>,
    rules: Rules<'a>,
    nodes: BTreeSet<String>,
    /// The paths at which the artifact and the policy both allow a verb, by the wildcards that go on beneath them.
    exposed: BTreeMap<(Verb, Progress), Vec<String>>,
    reported: BTreeSet<(String, Verb)>,
    /// Where each base of a wildcard that takes rights away leads in the tree, with that base.
    bases: BTreeSet<(String, &'a str)>,
}

pub fn compare<'a, A: Access>(audit: &mut Audit<'a>, ground: &mut Ground<'a>, access: &A) -> Result<(), String> {
    let rules = Rules::new(audit);
    let spelt = rules.literals.keys().copied().chain(access.paths()).chain(["/"]);
    // A wildcard's base need not exist, and with a tree its matches stand for it.
    let bases = rules.globs.keys().copied().filter(|_| !ground.has_tree());
    let nodes = spelt.chain(bases).map(str::to_owned).collect();
    let mut comparison = Comparison {
        audit,
        way: A::WAY,
        ground,
        rules,
        nodes,
        exposed: BTreeMap::new(),
        reported: BTreeSet::new(),
        bases: BTreeSet::new(),
    };
    let open = access.paths().map(|path| (path.to_owned(), access.possibly(path, Sight::Unknown).all())).collect();
    if comparison.ground.has_tree() {
        comparison.survey(&open)?;
    }
    let nodes = Rc::new(std::mem::take(&mut comparison.nodes));
    for node in nodes.iter() {
        let (sight, covers) = (comparison.ground.sight(node)?, comparison.rules.at(node));
        for verb in Verb::FILES.into_iter().filter(|_| sight != Sight::Nowhere) {
            comparison.widening(access, &nodes, Spot { path: node, sight, covers: &covers, verb });
        }
        comparison.narrowing(access, &nodes, node)?;
    }
    if !comparison.ground.has_tree() {
        comparison.wildcards(&nodes);
        comparison.wildcard_grants_are_lost();
        comparison.aliases(access, &nodes);
    } else if A::WAY == Way::Rules {
        comparison.expose_bases(access, &nodes)?;
        comparison.wildcards(&nodes);
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Spot<'s> {
    path: &'s str,
    sight: Sight,
    covers: &'s Covers,
    verb: Verb,
}

pub fn exactly(path: &str) -> Region {
    Region::texts(Field::Path, &Language::literal(path::subject(path)))
}

/// A name in a directory that neither side mentions.
fn unnamed_child(directory: &str, nodes: &BTreeSet<String>) -> String {
    let mut child = path::child(directory, "a");
    while nodes.contains(&child) {
        child.push('a');
    }
    child
}

impl Comparison<'_, '_> {
    fn derive_for(&mut self, pattern: usize, status: Status, reason: &str) {
        let statement = self.rules.statement_of(pattern);
        // An image supplies some grants, whatever their patterns.
        if self.way == Way::Rules || self.audit.job.image.is_none() || !statement.is_grant {
            let verbs = statement.verbs.verbs().filter(|verb| self.way != Way::Image || *verb == Verb::Read);
            verbs.for_each(|verb| self.audit.derive(statement.subject, verb, status, reason));
        }
    }

    /// All of an image is granted, so there only a restriction refuses, or an `except` where it starts.
    fn is_allowed(&mut self, Spot { path, covers, verb, .. }: Spot) -> bool {
        if self.way != Way::Image || covers.allows(verb) || covers.restrictions(verb).next().is_some() {
            return covers.allows(verb);
        }
        !covers.of(verb, true).any(|grant| grant.except.by_name == Some(path.len()))
            || path::parent(path).is_none_or(|parent| !self.rules.at(parent).allows(verb))
    }

    fn widening(&mut self, access: &impl Access, nodes: &Rc<BTreeSet<String>>, spot: Spot) {
        let Spot { path, sight, covers, verb } = spot;
        let open = access.possibly(path, sight);
        if !open.all().has(verb) {
            let directory = path::parent(path).filter(|it| access.renames_in(it));
            if matches!((sight, verb), (Sight::File | Sight::Directory, Verb::Read | Verb::Exec))
                && covers.restrictions(verb).any(|cover| cover.target.by_name.is_some())
                && directory.is_some_and(|it| self.rules.at(it).allows(verb))
            {
                let message = "it lets a restricted file take a name that the next launch would grant";
                self.audit.differs(Kind::Widens, &Request::Path(verb, path.to_owned()), "allow", message);
            }
            return;
        }
        if self.is_allowed(spot) {
            let is_exposed = !self.ground.has_tree() || self.way == Way::Rules && open.beneath.has(verb);
            for progress in covers.beneath.iter().filter(|_| is_exposed) {
                self.exposed.entry((verb, *progress)).or_default().push(path.to_owned());
            }
            return;
        }

        let mut culprits: Vec<&Cover> = covers.restrictions(verb).collect();
        if covers.grants(verb).next().is_none() {
            let deepest = covers.of(verb, true).map(|grant| grant.except.by_name).max();
            culprits.extend(covers.of(verb, true).filter(|grant| Some(grant.except.by_name) == deepest));
        }
        let taking = |cover: &&'_ Cover| if cover.is_grant { cover.except.clone() } else { cover.target.clone() };
        let reaches: Vec<_> = culprits.iter().map(taking).collect();
        let other_name = reaches.iter().find_map(|reach| reach.by_link.as_ref());
        let other_name = other_name.filter(|_| reaches.iter().all(|reach| reach.by_name.is_none()));
        if verb == Verb::Delete && other_name.is_some() {
            // Deleting a name does not follow the link that it is.
            return;
        }

        let is_secret = || reaches.iter().any(|reach| reach.is_literal) || covers.of(verb, true).next().is_some();
        let reason = match (self.way, verb) {
            (Way::Rules, _) if sight == Sight::Unknown => {
                let above = path::parent(path).map(|parent| access.possibly(parent, Sight::Unknown).beneath);
                above.filter(|above| above.has(verb)).map(|_| "Landlock cannot deny inside a grant")
            }
            (Way::Mounts, Verb::Write | Verb::Delete) if sight == Sight::Link => Some("no mount holds a link in place"),
            (Way::Mounts, Verb::Delete) if covers.allows(Verb::Write) => Some("all in a writable mount can be deleted"),
            (Way::Mounts, Verb::Read) if covers.allows(Verb::Write) && !is_secret() => {
                culprits.clear();
                Some("a writable mount can always be read")
            }
            (Way::Image, _) if covers.restrictions(verb).next().is_none() => {
                Some("only a restriction closes a path in an image")
            }
            (Way::Image, Verb::Read) if path == "/" => Some("the root can be listed"),
            _ => None,
        };
        let Some(reason) = reason else {
            if !path::ancestors(path).any(|above| self.reported.contains(&(above.to_owned(), verb))) {
                self.reported.insert((path.to_owned(), verb));
                let name = other_name.map_or(path, |(_, name)| name);
                let name = if open.itself.has(verb) { name.to_owned() } else { unnamed_child(name, nodes) };
                self.audit.allows(&Request::Path(verb, name));
            }
            return;
        };

        let extent = match (open.itself.has(verb), open.beneath.has(verb)) {
            (true, true) => Region::TRUE,
            (true, false) => exactly(path),
            (false, _) => exactly(path).negated(),
        };
        let blamed = culprits.iter().map(|cover| (cover.subject, Some(*cover).filter(|cover| !cover.is_grant)));
        for (subject, restriction) in blamed.chain(culprits.is_empty().then_some((Subject::Default, None))) {
            let refused = match restriction {
                Some(cover) => extent.without(&self.rules.statements[cover.statement].excepted),
                None => extent.without(&self.wildcard_grants(&covers.beneath, verb)),
            };
            let open = Open::Cells { tops: [path.to_owned()].into(), cuts: nodes.clone() };
            self.audit.gaps.push(Gap { subject, verb: Some(verb), reason, refused, open });
        }
    }

    fn granted_by(&self, patterns: impl Iterator<Item = usize>, verb: Verb) -> Region {
        let granting =
            patterns.filter(|it| self.rules.is_granting(*it) && self.rules.statement_of(*it).verbs.has(verb));
        Region::any(
            granting
                .map(|it| Region::paths([self.rules.patterns[it].glob]).without(&self.rules.statement_of(it).excepted)),
        )
    }

    fn wildcard_grants(&self, live: &[Progress], verb: Verb) -> Region {
        self.granted_by(live.iter().flat_map(|progress| self.rules.automaton.patterns(*progress)), verb)
    }

    /// Where a directory's rights are split among its entries, those are compared as well.
    fn narrowing(&mut self, access: &impl Access, nodes: &BTreeSet<String>, node: &str) -> Result<(), String> {
        let mut pending = vec![node.to_owned()];
        while let Some(path) = pending.pop().filter(|_| self.way != Way::Image) {
            let sight = self.ground.sight(&path)?;
            let surely = access.surely(&path, sight);
            let (covers, mut is_split) = (self.rules.at(&path), false);
            let lacking = Verb::FILES.into_iter().filter(|verb| !(surely.itself & surely.beneath).has(*verb));
            for verb in lacking.filter(|verb| covers.allows(*verb)) {
                // An `except` that a target cannot honour is on its own restriction's account.
                if covers.of(verb, false).any(|cover| self.audit.claimed(cover.subject, verb) >= Status::Stricter) {
                    continue;
                }
                for grant in covers.grants(verb) {
                    let starts_here = |start: Option<usize>| start == Some(path.len());
                    let is_own =
                        grant.target.by_name.is_some() || starts_here(grant.target.by_link.as_ref().map(|it| it.0));
                    if !is_own || !self.audit.is_promised(grant.subject, verb) {
                        continue;
                    }
                    let name = grant.target.by_link.as_ref().filter(|_| grant.target.by_name.is_none());
                    let name = name.map_or(&*path, |(_, name)| name);
                    match (sight, surely.itself.has(verb)) {
                        (Sight::Link | Sight::Nowhere, _) | (Sight::File, true) => {}
                        // A wildcard matched nothing in a directory that the sandbox gets afresh.
                        (Sight::Unknown, _) if self.ground.has_tree() && !grant.target.is_literal => {}
                        (Sight::Missing, _) => {
                            let is_gained = path::parent(&path).is_none_or(|it| !self.rules.at(it).allows(verb));
                            if is_gained && starts_here(grant.target.by_name) {
                                let reason = format!("{} is missing under `--root`", quote(&path));
                                self.audit.derive(grant.subject, verb, Status::Snapshot, &reason);
                            }
                        }
                        (Sight::Directory, true) if self.audit.claimed(grant.subject, verb) == Status::Snapshot => {
                            is_split = true;
                        }
                        (Sight::Directory | Sight::Unknown, true) => {
                            self.audit.refuses(grant.subject, &Request::Path(verb, unnamed_child(name, nodes)));
                        }
                        (_, false) => self.audit.refuses(grant.subject, &Request::Path(verb, name.to_owned())),
                    }
                }
            }
            if is_split {
                let is_output =
                    |child: &str| self.audit.output.place.is_some_and(|place| path::is_within(place, child));
                let children = self.ground.list(&path)?.into_iter().map(|(name, _)| path::child(&path, &name));
                pending.extend(children.filter(|child| !nodes.contains(child) && !is_output(child)));
            }
        }
        Ok(())
    }

    /// A wildcard may start between the paths that are compared, or reach them under another name.
    fn expose_bases(&mut self, access: &impl Access, nodes: &BTreeSet<String>) -> Result<(), String> {
        for (real, base) in std::mem::take(&mut self.bases) {
            let renamed = nodes.iter().filter(|node| real != base && path::is_within(node, &real));
            for node in renamed.chain([&real]) {
                let name = if *node == real {
                    base.to_owned()
                } else {
                    format!("{base}{}", &node[path::subject(&real).len()..])
                };
                let sight = self.ground.sight(node)?;
                let verbs = access.possibly(node, sight).beneath;
                for progress in self.rules.at(&name).beneath {
                    for verb in verbs.verbs() {
                        self.exposed.entry((verb, progress)).or_default().push(name.clone());
                    }
                }
            }
        }
        Ok(())
    }

    /// No artifact can follow a wildcard.
    fn wildcards(&mut self, nodes: &Rc<BTreeSet<String>>) {
        const REASON: &str = "a wildcard can match inside a grant, and this target takes only real paths";
        for ((verb, progress), tops) in std::mem::take(&mut self.exposed) {
            let tops: Rc<[String]> = tops.into();
            let live: Vec<usize> = self.rules.automaton.patterns(progress).collect();
            for pattern in live {
                let statement = self.rules.statement_of(pattern);
                if self.rules.widens(pattern) || !statement.verbs.has(verb) {
                    continue;
                }
                let (subject, glob) = (statement.subject, self.rules.patterns[pattern].glob);
                let spared =
                    if statement.is_grant { self.granted_near(glob.base(), verb) } else { statement.excepted.clone() };
                let open = Open::Cells { tops: tops.clone(), cuts: nodes.clone() };
                let refused = Region::paths([glob]).without(&spared);
                self.audit.gaps.push(Gap { subject, verb: Some(verb), reason: REASON, refused, open });
            }
        }
    }

    fn wildcard_grants_are_lost(&mut self) {
        for pattern in 0..self.rules.patterns.len() {
            if self.rules.is_granting(pattern) && !self.rules.patterns[pattern].glob.is_literal() {
                self.derive_for(pattern, Status::Stricter, "a wildcard grants nothing without `--root`");
            }
        }
    }

    /// All that is granted at or beneath a directory.
    fn granted_near(&self, directory: &str, verb: Verb) -> Region {
        let (literals, globs) = (&self.rules.literals, &self.rules.globs);
        let inside = path::child(directory, "");
        let is_inside = |base: &str| base.starts_with(&inside);
        let literal = path::ancestors(directory).filter_map(|base| literals.get(base));
        let literal = literal.chain(literals.range(&*inside..).take_while(|it| is_inside(it.0)).map(|it| it.1));
        let wild = path::ancestors(directory).filter_map(|base| globs.get(base));
        let wild = wild.chain(globs.range(&*inside..).take_while(|it| is_inside(it.0)).map(|it| it.1));
        let wild = wild.flat_map(|progress| self.rules.automaton.patterns(*progress));
        self.granted_by(literal.flatten().copied().chain(wild), verb)
    }

    /// Without a tree, a plain path in a restriction is also held against its usual other name.
    fn aliases(&mut self, access: &impl Access, nodes: &BTreeSet<String>) {
        let ends = ALIASES.into_iter().flat_map(|(link, target)| [link, target]);
        let names = nodes.iter().map(String::as_str).chain(ends);
        let pairs = names.filter_map(|name| Some((name.to_owned(), alias(name)?)));
        for (name, other) in pairs.flat_map(|(a, b)| [(a.clone(), b.clone()), (b, a)]).collect::<BTreeSet<_>>() {
            let link = ALIASES.into_iter().find(|(link, _)| path::is_within(&name, link)).map_or("", |(link, _)| link);
            let (covers, there) = (self.rules.at(&name), self.rules.at(&other));
            let open = access.possibly(&other, Sight::Unknown).itself - Verb::Delete.into();
            for (verb, cover) in open.verbs().flat_map(|verb| covers.restrictions(verb).map(move |it| (verb, it))) {
                let statement = &self.rules.statements[cover.statement];
                let other_point = Request::Path(verb, other.clone()).point();
                let is_spelt = |above: &str| {
                    let patterns =
                        self.rules.literals.get(above).into_iter().flatten().map(|it| self.rules.patterns[*it]);
                    above.len() >= link.len() && patterns.into_iter().any(|it| it.statement == cover.statement)
                };
                if !path::ancestors(&name).any(is_spelt)
                    || statement.excepted.contains(&other_point)
                    || !there.allows(verb)
                {
                    continue;
                }
                let above = path::parent(&other).map(|parent| access.possibly(parent, Sight::Unknown).beneath);
                if self.way == Way::Rules && above.is_some_and(|above| above.has(verb)) {
                    let refused = Region::tree(&name).without(&statement.excepted);
                    self.audit.gaps.push(Gap::anywhere(
                        cover.subject,
                        verb,
                        "Landlock cannot deny inside a grant",
                        refused,
                    ));
                } else {
                    let message = format!("it allows {}, which is usually the same file", quote(&other));
                    self.audit.differs(Kind::Widens, &Request::Path(verb, name.clone()), "allow", message);
                }
            }
        }
    }
}
