//! Checks that an export opens no path beyond the policy, the tool's baseline and the declared gaps.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_core::request::Request;
use polc_targets::catalogue;
use polc_targets::files::Rights;
use polc_targets::subject::Subject;

use super::dfa::DfaState;
use super::expansion::Expansion;
use super::rules::{PathMatches, Rules, StatementMatch};
use super::tree_view::{FileKind, TreeView};
use crate::checker::Checker;
use crate::error::VerifyError;
use crate::gap::Open;
use crate::path_map::{nearest, rebase};
use crate::report::FindingKind;

/// The paths of the host that an export opens.
pub enum OpenPaths<'t> {
    /// The rights at each path and beneath it, until a deeper one.
    Listed(BTreeMap<String, Rights>),
    /// The file statements that polc's reader made of the export.
    Rules(Box<Rules<'t>>),
}

/// What a tool opens under any policy.
#[derive(Default)]
pub struct Baseline {
    /// These rights stand in for a grant. They excuse no restriction.
    pub granted: BTreeMap<String, Rights>,
    /// The directories and devices that are the sandbox's own and not the host's. They are not compared.
    pub own: &'static [&'static str],
    /// A directory that the tool may have to open, which is then a gap in the default denial.
    pub forced_open: Option<String>,
    /// The links that the tool's platform always has, each with its destination. The export has only real paths.
    pub links: &'static [(&'static str, &'static str)],
}

impl Baseline {
    fn real_name(&self, name: &str) -> Option<String> {
        self.links.iter().find_map(|(link, real)| rebase(name, link, real))
    }

    fn linked_name(&self, name: &str) -> Option<String> {
        self.links.iter().find_map(|(link, real)| rebase(name, real, link))
    }

    fn is_own(&self, name: &str) -> bool {
        self.own.iter().any(|own| path::is_within(name, own))
    }
}

impl OpenPaths<'_> {
    fn paths(&self) -> Vec<String> {
        match self {
            Self::Listed(rights) => rights.keys().cloned().collect(),
            Self::Rules(rules) => rules.literals.keys().map(|path| (*path).to_owned()).collect(),
        }
    }

    fn rights_at(&mut self, path: &str) -> Rights {
        match self {
            Self::Listed(rights) => nearest(rights, path).copied().unwrap_or(Rights::NONE),
            Self::Rules(rules) => {
                let matches = rules.at(path);
                Verb::FILES.into_iter().filter(|verb| matches.allows(*verb)).collect()
            }
        }
    }

    /// No target writes a wildcard that opens paths, and the comparison of nodes would miss what it opens.
    fn has_widening_wildcard(&self) -> bool {
        let Self::Rules(rules) = self else { return false };
        (0..rules.patterns.len()).any(|index| rules.widens(index) && !rules.patterns[index].glob.is_literal())
    }
}

/// One path, as the policy and the export see it.
struct Node<'n> {
    path: &'n str,
    matches: PathMatches,
    open: Rights,
    /// What the baseline grants, and what the policy allows under the platform's other name for the path.
    implied: Rights,
}

pub fn check_no_wider<'a>(
    checker: &mut Checker<'a>,
    tree: &mut TreeView<'a>,
    mut open: OpenPaths,
    baseline: &Baseline,
) -> Result<(), VerifyError> {
    if open.has_widening_wildcard() {
        checker.report(FindingKind::Unproved, "it opens paths by a wildcard");
    }
    let mut rules = Rules::new(|verb| checker.static_rules(verb));
    let listed: BTreeSet<String> = open.paths().into_iter().collect();
    let mut nodes: BTreeSet<String> = rules.literals.keys().map(|path| (*path).to_owned()).collect();
    nodes.extend(listed.iter().flat_map(|path| [Some(path.clone()), baseline.linked_name(path)]).flatten());
    nodes.extend(
        baseline.own.iter().chain(baseline.links.iter().map(|it| &it.0)).chain(&["/"]).map(|it| it.to_string()),
    );
    let mut rights_at = |path: &str| open.rights_at(baseline.real_name(path).as_deref().unwrap_or(path));
    if tree.has_tree() {
        let open = nodes.iter().map(|path| (path.clone(), rights_at(path))).collect();
        nodes.extend(Expansion::of(&mut rules, tree, &open)?.nodes);
    } else {
        nodes.extend(rules.globs.keys().map(|base| (*base).to_owned()));
    }

    let governed: Rights = Verb::FILES.into_iter().filter(|it| catalogue::governs(checker.target, Some(*it))).collect();
    let mut reported = BTreeSet::new();
    let mut exposed: BTreeMap<(Verb, DfaState), Vec<String>> = BTreeMap::new();
    for path in nodes.iter().filter(|path| !baseline.is_own(path)) {
        let (real_name, open) = (baseline.real_name(path), rights_at(path));
        let usable = match tree.kind(path)? {
            // A link is as open as its destination, which is a node of its own.
            FileKind::Link | FileKind::Nowhere => Rights::NONE,
            FileKind::Missing => open & Verb::Write.into(),
            // A file that is listed becomes a mount point, which cannot be deleted.
            FileKind::File if listed.contains(path) => open - Verb::Delete.into(),
            FileKind::File | FileKind::Directory | FileKind::Unknown => open,
        };
        let mut implied = nearest(&baseline.granted, real_name.as_ref().unwrap_or(path)).copied().unwrap_or_default();
        if let Some(other) = real_name.or_else(|| baseline.linked_name(path)) {
            let matches = rules.at(&other);
            implied |= Verb::FILES.into_iter().filter(|verb| matches.allows(*verb)).collect();
        }
        let node = Node { path, matches: rules.at(path), open, implied };
        for verb in (usable & governed).verbs() {
            if node.matches.allows(verb) {
                for state in node.matches.beneath.iter().filter(|_| !tree.has_tree()) {
                    exposed.entry((verb, *state)).or_default().push(path.clone());
                }
            } else if !is_excused(checker, &node, verb, baseline)
                && !path::ancestors(path).any(|above| reported.contains(&(above, verb)))
            {
                reported.insert((&**path, verb));
                checker
                    .report_allowed(&Request::Path(verb, node.matches.refused_name(verb).unwrap_or(path).to_owned()));
            }
        }
    }
    check_wildcards(checker, &rules, exposed, &Rc::new(nodes.clone()));
    Ok(())
}

/// Whether the baseline or a declared gap accounts for a request that the policy refuses.
fn is_excused(checker: &Checker, node: &Node, verb: Verb, baseline: &Baseline) -> bool {
    let refusing = node.matches.refusing(verb);
    let is_named = |it: &StatementMatch| it.refusing_match().by_name.is_some();
    let is_restricted = refusing.iter().any(|it| !it.is_grant && is_named(it));
    // Deleting a name does not follow the link that it is.
    let is_only_linked = verb == Verb::Delete && !refusing.is_empty() && !refusing.iter().any(|it| is_named(it));
    // A writable mount can be read and deleted. Where a statement refuses that by a plain path, the gap is its own.
    let comes_with_writing = !refusing.iter().any(|it| it.refusing_match().is_literal)
        && match verb {
            Verb::Read => node.matches.allows(Verb::Write),
            Verb::Delete => node.open.has(Verb::Write),
            _ => false,
        };
    let is_forced = !is_restricted && baseline.forced_open.as_ref().is_some_and(|it| path::is_within(node.path, it));
    is_only_linked
        || !is_restricted && node.implied.has(verb)
        || node.matches.narrowing.iter().any(|(subject, verbs)| verbs.has(verb) && checker.declares_gap(*subject, verb))
        || (comes_with_writing || is_forced) && checker.declares_gap(Subject::Default, verb)
}

/// A wildcard that takes rights away, and can match beneath a node that both sides allow, needs a declared gap.
fn check_wildcards(
    checker: &mut Checker,
    rules: &Rules,
    exposed: BTreeMap<(Verb, DfaState), Vec<String>>,
    nodes: &Rc<BTreeSet<String>>,
) {
    for ((verb, state), tops) in exposed {
        let open = Open::Cells { tops: tops.into(), cuts: nodes.clone() };
        for (subject, refused) in rules.refused_by_wildcards(state, verb) {
            if checker.declares_gap(subject, verb) || checker.is_full(FindingKind::Widens) {
                continue;
            }
            match open.find(&refused, |_| None) {
                Ok(Some(point)) => checker.report_allowed(&Request::from_point(verb, &point)),
                Ok(None) => {}
                Err(error) => checker.report_unproved(error),
            }
        }
    }
}
