//! Finds where the policy's patterns start to hold in a real tree, under their own names and through links.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_targets::files::{Rights, nearest};
use polc_targets::ledger::Status;

use super::automaton::Progress;
use super::ground::Sight;
use super::{Comparison, Way};

struct Visit {
    real: String,
    /// The name under which the patterns have reached it.
    name: String,
    progress: Progress,
}

impl Comparison<'_, '_> {
    pub(super) fn survey(&mut self, open: &BTreeMap<String, Rights>) -> Result<(), String> {
        let mut open_beneath: HashMap<&str, Rights> = HashMap::new();
        for (path, rights) in open {
            path::ancestors(path).for_each(|above| *open_beneath.entry(above).or_default() |= *rights);
        }
        let is_open = |directory: &str, verbs: Rights| {
            [nearest(open, directory), open_beneath.get(directory)].into_iter().flatten().any(|it| it.meets(verbs))
        };

        // Which links a grant follows depends on all that is restricted, so grants come last.
        for is_granting in [false, true] {
            let mut globs: BTreeMap<(String, &str), Vec<usize>> = BTreeMap::new();
            for index in 0..self.rules.patterns.len() {
                if self.rules.is_granting(index) != is_granting {
                    continue;
                }
                let (glob, way) =
                    (self.rules.patterns[index].glob, self.ground.follow(self.rules.patterns[index].glob.base())?);
                let narrows = !self.rules.widens(index);
                let holds_for_later_files = glob.is_literal() || narrows && self.way == Way::Rules;
                if !holds_for_later_files || is_granting && !way.links.is_empty() {
                    self.derive_for(index, Status::Snapshot, "it stands for what was under `--root`");
                }
                let Some(real) = way.real.filter(|_| !is_granting || self.may_follow(index, &way.links)) else {
                    continue;
                };
                if glob.is_literal() {
                    self.found(index, &real, glob.base());
                } else {
                    self.bases.extend(narrows.then(|| (real.clone(), glob.base())));
                    globs.entry((real, glob.base())).or_default().push(index);
                }
            }
            let visits = globs.into_iter().map(|((real, name), patterns)| Visit {
                real,
                name: name.to_owned(),
                progress: self.rules.automaton.start(&patterns),
            });
            let visits = visits.collect();
            self.walk(visits, is_granting, &is_open)?;
        }
        Ok(())
    }

    /// Not if the sandbox could have made one of the links, nor if the name itself is refused.
    fn may_follow(&mut self, pattern: usize, links: &[String]) -> bool {
        let mut directories = links.iter().filter_map(|link| path::parent(link));
        let (verbs, base) = (self.rules.statement_of(pattern).verbs, self.rules.patterns[pattern].glob.base());
        links.is_empty()
            || !directories.any(|directory| self.rules.at(directory).allows(Verb::Write)) && {
                let covers = self.rules.at(base);
                verbs.verbs().any(|verb| covers.restrictions(verb).next().is_none())
            }
    }

    fn found(&mut self, pattern: usize, real: &str, name: &str) {
        self.nodes.insert(real.to_owned());
        if real != name {
            self.rules.linked.entry(real.to_owned()).or_default().push((pattern, name.to_owned()));
        }
    }

    /// A wildcard grant follows no link. Other patterns are looked for only where they could matter.
    fn walk(
        &mut self,
        mut pending: VecDeque<Visit>,
        is_granting: bool,
        is_open: &dyn Fn(&str, Rights) -> bool,
    ) -> Result<(), String> {
        let mut seen = HashSet::new();
        let mut stakes: HashMap<Progress, [Rights; 2]> = HashMap::new();
        while let Some(Visit { real, name, progress }) = pending.pop_front() {
            let [taken, freed] = *stakes.entry(progress).or_insert_with(|| {
                [false, true].map(|widens| {
                    let live = self.rules.automaton.patterns(progress).filter(|it| self.rules.widens(*it) == widens);
                    live.flat_map(|pattern| self.rules.statement_of(pattern).verbs.verbs()).collect()
                })
            });
            let mut is_granted = |verb| self.rules.at(&real).grants(verb).next().is_some();
            let matters = is_granting || is_open(&real, taken | freed) || freed.verbs().any(&mut is_granted);
            if !matters || !seen.insert((real.clone(), progress, real == name)) {
                continue;
            }
            for (entry, sight) in self.ground.list(&real)? {
                let (matched, progress) = self.rules.automaton.enter(progress, &entry);
                let goes_on = sight != Sight::File && !self.rules.automaton.is_over(progress);
                if matched.is_empty() && !goes_on {
                    continue;
                }
                let (real, name) = (path::child(&real, &entry), path::child(&name, &entry));
                matched.iter().for_each(|pattern| self.found(*pattern, &real, &name));
                if sight == Sight::Directory && goes_on {
                    pending.push_front(Visit { real, name, progress });
                } else if sight == Sight::Link
                    && !is_granting
                    && let Some(real) = self.ground.follow(&real)?.real
                {
                    matched.iter().for_each(|pattern| self.found(*pattern, &real, &name));
                    pending.extend(goes_on.then_some(Visit { real, name, progress }));
                }
            }
        }
        Ok(())
    }
}
