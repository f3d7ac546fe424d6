//! Finds where the policy's patterns start to hold in a real tree, under their own names and through links.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_targets::files::Rights;

use super::dfa::DfaState;
use super::rules::Rules;
use super::tree_view::{FileKind, TreeView};
use crate::error::VerifyError;
use crate::path_map::nearest;

#[derive(Default)]
pub(crate) struct Expansion<'p> {
    /// The real paths at which some pattern starts to hold.
    pub nodes: BTreeSet<String>,
    /// For each wildcard that takes rights away, the real path of its base, and that base.
    pub bases: BTreeSet<(String, &'p str)>,
    /// The patterns of grants whose base passes a link.
    pub linked_grants: HashSet<usize>,
}

impl<'p> Expansion<'p> {
    /// `open` is what the artifact may allow at each path and beneath it. Matches through links go to `rules.linked`.
    pub fn of(
        rules: &mut Rules<'p>,
        tree: &mut TreeView,
        open: &BTreeMap<String, Rights>,
    ) -> Result<Self, VerifyError> {
        let mut walker = Walker { rules, tree, expansion: Self::default() };
        walker.expand_patterns(open)?;
        Ok(walker.expansion)
    }
}

struct Walker<'w, 'p, 't> {
    rules: &'w mut Rules<'p>,
    tree: &'w mut TreeView<'t>,
    expansion: Expansion<'p>,
}

/// A directory that is still to be listed.
struct Visit {
    real: String,
    /// The name under which the patterns have reached it.
    name: String,
    state: DfaState,
}

impl Walker<'_, '_, '_> {
    fn expand_patterns(&mut self, open: &BTreeMap<String, Rights>) -> Result<(), VerifyError> {
        let mut open_beneath: HashMap<&str, Rights> = HashMap::new();
        for (path, rights) in open {
            for above in path::ancestors(path) {
                *open_beneath.entry(above).or_default() |= *rights;
            }
        }
        let is_open = |directory: &str, verbs: Rights| {
            [nearest(open, directory), open_beneath.get(directory)].into_iter().flatten().any(|it| it.meets(verbs))
        };

        // Which links a grant follows depends on all that is restricted, so grants come last.
        for is_grant_pattern in [false, true] {
            let mut globs: BTreeMap<(String, &str), Vec<usize>> = BTreeMap::new();
            for index in 0..self.rules.patterns.len() {
                if self.rules.is_grant_pattern(index) != is_grant_pattern {
                    continue;
                }
                let (glob, resolved) =
                    (self.rules.patterns[index].glob, self.tree.follow(self.rules.patterns[index].glob.base())?);
                if is_grant_pattern && !resolved.links.is_empty() {
                    self.expansion.linked_grants.insert(index);
                }
                let Some(real) = resolved.real.filter(|_| !is_grant_pattern || self.may_follow(index, &resolved.links))
                else {
                    continue;
                };
                if glob.is_literal() {
                    self.record_match(index, &real, glob.base());
                } else {
                    if !self.rules.widens(index) {
                        self.expansion.bases.insert((real.clone(), glob.base()));
                    }
                    globs.entry((real, glob.base())).or_default().push(index);
                }
            }
            let visits = globs.into_iter().map(|((real, name), patterns)| Visit {
                real,
                name: name.to_owned(),
                state: self.rules.dfa.start(&patterns),
            });
            let visits = visits.collect();
            self.walk(visits, is_grant_pattern, &is_open)?;
        }
        Ok(())
    }

    /// A grant follows no link that the sandbox could have made, and none if its own name is refused.
    fn may_follow(&mut self, pattern: usize, links: &[String]) -> bool {
        let mut directories = links.iter().filter_map(|link| path::parent(link));
        let (verbs, base) = (self.rules.statement_of(pattern).verbs, self.rules.patterns[pattern].glob.base());
        links.is_empty()
            || !directories.any(|directory| self.rules.at(directory).allows(Verb::Write)) && {
                let matches = self.rules.at(base);
                verbs.verbs().any(|verb| matches.restrictions(verb).next().is_none())
            }
    }

    fn record_match(&mut self, pattern: usize, real: &str, name: &str) {
        self.expansion.nodes.insert(real.to_owned());
        if real != name {
            self.rules.linked.entry(real.to_owned()).or_default().push((pattern, name.to_owned()));
        }
    }

    /// A wildcard grant follows no link. Other patterns are looked for only where they could matter.
    fn walk(
        &mut self,
        mut pending: VecDeque<Visit>,
        is_grant_pattern: bool,
        is_open: &dyn Fn(&str, Rights) -> bool,
    ) -> Result<(), VerifyError> {
        let mut seen = HashSet::new();
        let mut verbs_by_state: HashMap<DfaState, [Rights; 2]> = HashMap::new();
        while let Some(Visit { real, name, state }) = pending.pop_front() {
            let [taken, freed] = *verbs_by_state.entry(state).or_insert_with(|| {
                [false, true].map(|widens| {
                    let live = self.rules.dfa.patterns(state).filter(|it| self.rules.widens(*it) == widens);
                    live.flat_map(|pattern| self.rules.statement_of(pattern).verbs.verbs()).collect()
                })
            });
            let mut is_granted = |verb| self.rules.at(&real).grants(verb).next().is_some();
            let matters = is_grant_pattern || is_open(&real, taken | freed) || freed.verbs().any(&mut is_granted);
            if !matters || !seen.insert((real.clone(), state, real == name)) {
                continue;
            }
            for (entry, kind) in self.tree.list(&real)? {
                let (matched, state) = self.rules.dfa.enter(state, &entry);
                let goes_on = kind != FileKind::File && !self.rules.dfa.is_dead(state);
                if matched.is_empty() && !goes_on {
                    continue;
                }
                let (real, name) = (path::child(&real, &entry), path::child(&name, &entry));
                for pattern in matched.iter() {
                    self.record_match(*pattern, &real, &name);
                }
                if kind == FileKind::Directory && goes_on {
                    pending.push_front(Visit { real, name, state });
                } else if kind == FileKind::Link
                    && !is_grant_pattern
                    && let Some(real) = self.tree.follow(&real)?.real
                {
                    for pattern in matched.iter() {
                        self.record_match(*pattern, &real, &name);
                    }
                    if goes_on {
                        pending.push_back(Visit { real, name, state });
                    }
                }
            }
        }
        Ok(())
    }
}
