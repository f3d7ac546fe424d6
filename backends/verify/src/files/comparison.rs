//! The comparison in both directions, for the artifacts whose gaps the verifier derives by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use polc_core::pattern::{Language, path};
use polc_core::policy::Verb;
use polc_core::region::{Field, Region};
use polc_core::request::Request;
use polc_syntax::text::quote;
use polc_targets::coverage::Status;
use polc_targets::links::ALIASES;
use polc_targets::subject::Subject;

use super::access::{FileAccess, Mechanism};
use super::dfa::DfaState;
use super::expansion::Expansion;
use super::rules::{PathMatches, Rules};
use super::tree_view::{FileKind, TreeView};
use crate::checker::Checker;
use crate::error::VerifyError;
use crate::gap::{Gap, Open};
use crate::path_map;
use crate::report::FindingKind;

struct Comparison<'c, 'a> {
    checker: &'c mut Checker<'a>,
    mechanism: Mechanism,
    tree: &'c mut TreeView<'a>,
    rules: Rules<'a>,
    /// The paths at which the artifact and the policy both allow a verb, by the wildcards that go on beneath them.
    exposed: BTreeMap<(Verb, DfaState), Vec<String>>,
    /// The paths that have a finding. Those beneath them get none.
    reported: BTreeSet<(String, Verb)>,
}

pub fn compare<'a, A: FileAccess>(
    checker: &mut Checker<'a>,
    tree: &mut TreeView<'a>,
    access: &A,
) -> Result<(), VerifyError> {
    let rules = Rules::new(|verb| checker.static_rules(verb));
    let named = rules.literals.keys().copied().chain(access.paths()).chain(["/"]);
    // A wildcard's base need not exist, and with a tree its matches stand for it.
    let bases = rules.globs.keys().copied().filter(|_| !tree.has_tree());
    let mut nodes: BTreeSet<String> = named.chain(bases).map(str::to_owned).collect();
    let mut comparison = Comparison {
        checker,
        mechanism: A::MECHANISM,
        tree,
        rules,
        exposed: BTreeMap::new(),
        reported: BTreeSet::new(),
    };
    let mut expansion = Expansion::default();
    if comparison.tree.has_tree() {
        let open =
            access.paths().map(|path| (path.to_owned(), access.possibly(path, FileKind::Unknown).all())).collect();
        expansion = Expansion::of(&mut comparison.rules, comparison.tree, &open)?;
        comparison.require_snapshots(&expansion);
        nodes.append(&mut expansion.nodes);
    }
    let nodes = Rc::new(nodes);
    for node in nodes.iter() {
        let (kind, matches) = (comparison.tree.kind(node)?, comparison.rules.at(node));
        for verb in Verb::FILES.into_iter().filter(|_| kind != FileKind::Nowhere) {
            comparison.check_widening(access, &nodes, Probe { path: node, kind, matches: &matches, verb });
        }
        comparison.check_narrowing(access, &nodes, node)?;
    }
    if !comparison.tree.has_tree() {
        comparison.add_wildcard_gaps(&nodes);
        comparison.require_wildcard_grants_stricter();
        comparison.check_aliases(access, &nodes);
    } else if A::MECHANISM == Mechanism::Additive {
        comparison.expose_bases(access, &nodes, expansion.bases)?;
        comparison.add_wildcard_gaps(&nodes);
    }
    Ok(())
}

/// One verb at one node.
#[derive(Clone, Copy)]
struct Probe<'s> {
    path: &'s str,
    kind: FileKind,
    matches: &'s PathMatches,
    verb: Verb,
}

/// A path, without what is beneath it.
pub fn exactly(path: &str) -> Region {
    Region::texts(Field::Path, &Language::literal(path::subject(path)))
}

/// The other name of a path that is within a link which most systems have, such as /bin, or within its destination.
pub fn usual_alias(name: &str) -> Option<String> {
    ALIASES
        .into_iter()
        .find_map(|(link, real)| path_map::rebase(name, link, real).or_else(|| path_map::rebase(name, real, link)))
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
    fn require_status_of_pattern(&mut self, pattern: usize, status: Status, reason: &str) {
        let statement = self.rules.statement_of(pattern);
        // An image supplies some grants, whatever their patterns.
        if self.mechanism == Mechanism::Additive || self.checker.job.image.is_none() || !statement.is_grant {
            let verbs =
                statement.verbs.verbs().filter(|verb| self.mechanism != Mechanism::Image || *verb == Verb::Read);
            for verb in verbs {
                self.checker.require_status(statement.subject, verb, status, reason);
            }
        }
    }

    /// A pattern is a snapshot if it was matched against the tree, or if it is a grant that leads through a link.
    fn require_snapshots(&mut self, expansion: &Expansion) {
        let mut patterns: Vec<usize> = (0..self.rules.patterns.len()).collect();
        patterns.sort_by_key(|pattern| self.rules.is_grant_pattern(*pattern));
        for pattern in patterns {
            let holds_for_later_files = self.rules.patterns[pattern].glob.is_literal()
                || !self.rules.widens(pattern) && self.mechanism == Mechanism::Additive;
            if !holds_for_later_files || expansion.linked_grants.contains(&pattern) {
                self.require_status_of_pattern(pattern, Status::Snapshot, "it stands for what was under `--root`");
            }
        }
    }

    /// All of an image is granted, so there only a restriction refuses, or an `except` where it starts.
    fn is_allowed(&mut self, Probe { path, matches, verb, .. }: Probe) -> bool {
        if self.mechanism != Mechanism::Image || matches.allows(verb) || matches.restrictions(verb).next().is_some() {
            return matches.allows(verb);
        }
        !matches.of(verb, true).any(|grant| grant.except.by_name == Some(path.len()))
            || path::parent(path).is_none_or(|parent| !self.rules.at(parent).allows(verb))
    }

    /// What the artifact allows against the policy is a gap if the mechanism cannot refuse it, and otherwise a finding.
    fn check_widening(&mut self, access: &impl FileAccess, nodes: &Rc<BTreeSet<String>>, probe: Probe) {
        let Probe { path, kind, matches, verb } = probe;
        let open = access.possibly(path, kind);
        if !open.all().has(verb) {
            let directory = path::parent(path).filter(|it| access.renames_in(it));
            if matches!((kind, verb), (FileKind::File | FileKind::Directory, Verb::Read | Verb::Exec))
                && matches.restrictions(verb).any(|hit| hit.pattern.by_name.is_some())
                && directory.is_some_and(|it| self.rules.at(it).allows(verb))
            {
                let message = "it lets a restricted file take a name that the next launch would grant";
                self.checker.report_difference(
                    FindingKind::Widens,
                    &Request::Path(verb, path.to_owned()),
                    "allow",
                    message,
                );
            }
            return;
        }
        if self.is_allowed(probe) {
            let is_exposed = !self.tree.has_tree() || self.mechanism == Mechanism::Additive && open.beneath.has(verb);
            for state in matches.beneath.iter().filter(|_| is_exposed) {
                self.exposed.entry((verb, *state)).or_default().push(path.to_owned());
            }
            return;
        }

        let mut refusing = matches.refusing(verb);
        let other_name = matches.refused_name(verb);
        if verb == Verb::Delete && other_name.is_some() {
            // Deleting a name does not follow the link that it is.
            return;
        }

        let is_secret =
            refusing.iter().any(|it| it.refusing_match().is_literal) || matches.of(verb, true).next().is_some();
        let reason = match (self.mechanism, verb) {
            (Mechanism::Additive, _) if kind == FileKind::Unknown => {
                let above = path::parent(path).map(|parent| access.possibly(parent, FileKind::Unknown).beneath);
                above.filter(|above| above.has(verb)).map(|_| "Landlock cannot deny inside a grant")
            }
            (Mechanism::Mounts, Verb::Write | Verb::Delete) if kind == FileKind::Link => {
                Some("no mount holds a link in place")
            }
            (Mechanism::Mounts, Verb::Delete) if matches.allows(Verb::Write) => {
                Some("all in a writable mount can be deleted")
            }
            (Mechanism::Mounts, Verb::Read) if matches.allows(Verb::Write) && !is_secret => {
                refusing.clear();
                Some("a writable mount can always be read")
            }
            (Mechanism::Image, _) if matches.restrictions(verb).next().is_none() => {
                Some("only a restriction closes a path in an image")
            }
            (Mechanism::Image, Verb::Read) if path == "/" => Some("the root can be listed"),
            _ => None,
        };
        let Some(reason) = reason else {
            if !path::ancestors(path).any(|above| self.reported.contains(&(above.to_owned(), verb))) {
                self.reported.insert((path.to_owned(), verb));
                let name = other_name.unwrap_or(path);
                let name = if open.itself.has(verb) { name.to_owned() } else { unnamed_child(name, nodes) };
                self.checker.report_allowed(&Request::Path(verb, name));
            }
            return;
        };

        let extent = match (open.itself.has(verb), open.beneath.has(verb)) {
            (true, true) => Region::TRUE,
            (true, false) => exactly(path),
            (false, _) => exactly(path).negated(),
        };
        let blamed = refusing.iter().map(|hit| (hit.subject, Some(*hit).filter(|hit| !hit.is_grant)));
        for (subject, restriction) in blamed.chain(refusing.is_empty().then_some((Subject::Default, None))) {
            let refused = match restriction {
                Some(hit) => extent.without(&self.rules.statements[hit.statement].excepted),
                None => extent.without(&self.rules.wildcard_grants(&matches.beneath, verb)),
            };
            let open = Open::Cells { tops: [path.to_owned()].into(), cuts: nodes.clone() };
            self.checker.gaps.push(Gap::within(subject, verb, reason, refused, open));
        }
    }

    /// Reports what the artifact refuses of a grant that is called whole. Where a directory's rights are split among its
    /// entries, the entries are compared as well.
    fn check_narrowing(
        &mut self,
        access: &impl FileAccess,
        nodes: &BTreeSet<String>,
        node: &str,
    ) -> Result<(), VerifyError> {
        let mut pending = vec![node.to_owned()];
        while let Some(path) = pending.pop().filter(|_| self.mechanism != Mechanism::Image) {
            let kind = self.tree.kind(&path)?;
            let surely = access.surely(&path, kind);
            let (matches, mut is_split) = (self.rules.at(&path), false);
            let lacking = Verb::FILES.into_iter().filter(|verb| !(surely.itself & surely.beneath).has(*verb));
            for verb in lacking.filter(|verb| matches.allows(*verb)) {
                // If a target cannot honour a restriction's `except`, the loss is in the coverage entry of that restriction.
                if matches.of(verb, false).any(|hit| self.checker.claimed(hit.subject, verb) >= Status::Stricter) {
                    continue;
                }
                for grant in matches.grants(verb) {
                    let starts_here = |start: Option<usize>| start == Some(path.len());
                    let is_own =
                        grant.pattern.by_name.is_some() || starts_here(grant.pattern.by_link.as_ref().map(|it| it.0));
                    if !is_own || !self.checker.is_claimed_whole(grant.subject, verb) {
                        continue;
                    }
                    let name = grant.pattern.by_link.as_ref().filter(|_| grant.pattern.by_name.is_none());
                    let name = name.map_or(&*path, |(_, name)| name);
                    match (kind, surely.itself.has(verb)) {
                        (FileKind::Link | FileKind::Nowhere, _) | (FileKind::File, true) => {}
                        // A wildcard matched nothing in a directory that the sandbox gets afresh.
                        (FileKind::Unknown, _) if self.tree.has_tree() && !grant.pattern.is_literal => {}
                        (FileKind::Missing, _) => {
                            let is_gained = path::parent(&path).is_none_or(|it| !self.rules.at(it).allows(verb));
                            if is_gained && starts_here(grant.pattern.by_name) {
                                let reason = format!("{} is missing under `--root`", quote(&path));
                                self.checker.require_status(grant.subject, verb, Status::Snapshot, &reason);
                            }
                        }
                        (FileKind::Directory, true)
                            if self.checker.claimed(grant.subject, verb) == Status::Snapshot =>
                        {
                            is_split = true;
                        }
                        (FileKind::Directory | FileKind::Unknown, true) => {
                            self.checker
                                .report_refused(grant.subject, &Request::Path(verb, unnamed_child(name, nodes)));
                        }
                        (_, false) => self.checker.report_refused(grant.subject, &Request::Path(verb, name.to_owned())),
                    }
                }
            }
            if is_split {
                let is_output =
                    |child: &str| self.checker.output.path_in_root.is_some_and(|output| path::is_within(output, child));
                let children = self.tree.list(&path)?.into_iter().map(|(name, _)| path::child(&path, &name));
                pending.extend(children.filter(|child| !nodes.contains(child) && !is_output(child)));
            }
        }
        Ok(())
    }

    /// A wildcard may start between the paths that are compared, or reach them under another name.
    fn expose_bases(
        &mut self,
        access: &impl FileAccess,
        nodes: &BTreeSet<String>,
        bases: BTreeSet<(String, &str)>,
    ) -> Result<(), VerifyError> {
        for (real, base) in bases {
            let renamed = nodes.iter().filter(|node| real != base && path::is_within(node, &real));
            for node in renamed.chain([&real]) {
                let name = if *node == real {
                    base.to_owned()
                } else {
                    format!("{base}{}", &node[path::subject(&real).len()..])
                };
                let kind = self.tree.kind(node)?;
                let verbs = access.possibly(node, kind).beneath;
                for state in self.rules.at(&name).beneath {
                    for verb in verbs.verbs() {
                        self.exposed.entry((verb, state)).or_default().push(name.clone());
                    }
                }
            }
        }
        Ok(())
    }

    /// No artifact can follow a wildcard, so each one that takes rights away beneath an open node is a gap.
    fn add_wildcard_gaps(&mut self, nodes: &Rc<BTreeSet<String>>) {
        const REASON: &str = "a wildcard can match inside a grant, and this target takes only real paths";
        for ((verb, state), tops) in std::mem::take(&mut self.exposed) {
            let tops: Rc<[String]> = tops.into();
            for (subject, refused) in self.rules.refused_by_wildcards(state, verb) {
                let open = Open::Cells { tops: tops.clone(), cuts: nodes.clone() };
                self.checker.gaps.push(Gap::within(subject, verb, REASON, refused, open));
            }
        }
    }

    fn require_wildcard_grants_stricter(&mut self) {
        for pattern in 0..self.rules.patterns.len() {
            if self.rules.is_grant_pattern(pattern) && !self.rules.patterns[pattern].glob.is_literal() {
                self.require_status_of_pattern(pattern, Status::Stricter, "a wildcard grants nothing without `--root`");
            }
        }
    }

    /// Without a tree, a plain path in a restriction also applies to its usual other name.
    fn check_aliases(&mut self, access: &impl FileAccess, nodes: &BTreeSet<String>) {
        let ends = ALIASES.into_iter().flat_map(|(link, real)| [link, real]);
        let names = nodes.iter().map(String::as_str).chain(ends);
        let pairs = names.filter_map(|name| Some((name.to_owned(), usual_alias(name)?)));
        for (name, other) in pairs.flat_map(|(a, b)| [(a.clone(), b.clone()), (b, a)]).collect::<BTreeSet<_>>() {
            let link = ALIASES.into_iter().find(|(link, _)| path::is_within(&name, link)).map_or("", |(link, _)| link);
            let (matches, there) = (self.rules.at(&name), self.rules.at(&other));
            let open = access.possibly(&other, FileKind::Unknown).itself - Verb::Delete.into();
            for (verb, hit) in open.verbs().flat_map(|verb| matches.restrictions(verb).map(move |it| (verb, it))) {
                let statement = &self.rules.statements[hit.statement];
                let other_point = Request::Path(verb, other.clone()).point();
                let is_named = |above: &str| {
                    let patterns =
                        self.rules.literals.get(above).into_iter().flatten().map(|it| self.rules.patterns[*it]);
                    above.len() >= link.len() && patterns.into_iter().any(|it| it.statement == hit.statement)
                };
                if !path::ancestors(&name).any(is_named)
                    || statement.excepted.contains(&other_point)
                    || !there.allows(verb)
                {
                    continue;
                }
                let above = path::parent(&other).map(|parent| access.possibly(parent, FileKind::Unknown).beneath);
                if self.mechanism == Mechanism::Additive && above.is_some_and(|above| above.has(verb)) {
                    let refused = Region::tree(&name).without(&statement.excepted);
                    self.checker.gaps.push(Gap::anywhere(
                        hit.subject,
                        verb,
                        "Landlock cannot deny inside a grant",
                        refused,
                    ));
                } else {
                    let message = format!("it allows {}, which is usually the same file", quote(&other));
                    self.checker.report_difference(
                        FindingKind::Widens,
                        &Request::Path(verb, name.clone()),
                        "allow",
                        message,
                    );
                }
            }
        }
    }
}
