//! The layout of a policy in a real tree.

use std::collections::{BTreeMap, HashMap};

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_core::region::{Field, Point};
use polc_syntax::text::quote;

use super::clauses::{Hits, Role};
use super::fold::fold;
use super::links::{Explorer, Sight, Trail};
use super::{Found, Layout, Mark, Marks, Rights, nearest, walk};
use crate::ledger::{Ledger, Verdict};
use crate::tree::{Entry, Tree};

impl Layout<'_> {
    pub(super) fn place_in(&mut self, tree: &dyn Tree) -> Result<(), String> {
        let mut explorer = Explorer::new(tree);
        let mut hits = Hits::new();
        let mut granted_links = Vec::new();
        for (index, pattern) in self.clauses.patterns.iter().enumerate() {
            let trail = explorer.resolve(pattern.glob.base())?;
            if pattern.glob.is_literal() {
                self.clauses.hit(&mut hits, pattern.glob.base(), index, false);
                trail.names().for_each(|name| self.clauses.hit(&mut hits, name, index, true));
            }
            if pattern.role == Role::Grant && !trail.links.is_empty() {
                granted_links.push((index, trail));
            }
        }
        walk::expand(&self.clauses, Some(&mut explorer), None, &mut hits)?;
        let area = self.area(&hits, granted_links.iter().flat_map(|(_, trail)| trail.names()));
        walk::expand(&self.clauses, Some(&mut explorer), Some(&area), &mut hits)?;

        // Each link is judged as if all were followed, so that no link is trusted because another was not.
        let hopeful = fold(&self.clauses, &hits);
        let refusals: Vec<_> =
            granted_links.iter().map(|(pattern, trail)| self.refusal(*pattern, trail, &hopeful)).collect();
        let refused: HashMap<usize, Rights> =
            granted_links.iter().zip(&refusals).map(|((pattern, _), (verbs, _))| (*pattern, *verbs)).collect();
        for hit in hits.values_mut().flatten() {
            hit.verbs = hit.verbs - refused.get(&hit.pattern).copied().unwrap_or_default();
        }
        self.marks = examined(fold(&self.clauses, &hits), &mut explorer, &mut self.losses)?;
        hits.values_mut().for_each(|here| here.retain(|hit| hit.is_linked));
        self.linked = hits;

        for ((pattern, trail), (refused, why)) in granted_links.into_iter().zip(refusals) {
            self.account_for_link(pattern, trail, refused, &why);
        }
        Ok(())
    }

    /// The verbs for which a grant does not follow its links, and why.
    fn refusal(&self, pattern: usize, trail: &Trail, marks: &Marks) -> (Rights, String) {
        let (clause, written) = (self.clauses.of(pattern), self.clauses.patterns[pattern].glob.base());
        let Some(real) = &trail.real else { return (clause.verbs, "it leads to no fixed place".to_owned()) };
        let is_writable = |link: &&str| {
            let directory = path::parent(link).and_then(|directory| nearest(marks, directory));
            directory.is_some_and(|mark| mark.rights.has(Verb::Write))
        };
        if let Some(link) = trail.links.iter().map(|passed| &*passed.link).find(is_writable) {
            return (clause.verbs, format!("{} is in a directory that the sandbox can write", quote(link)));
        }
        let leads_out = |directory: &str| {
            trail.links.iter().any(|passed| path::is_within(&passed.link, directory))
                && !path::is_within(real, directory)
        };
        if self.distrusted.is_some_and(leads_out) {
            return (
                clause.verbs,
                "it leads out of the workspace, and the build had no `--here` or `--root`".to_owned(),
            );
        }
        if clause.excepted.contains(&Point::default().with_text(Field::Path, path::subject(written))) {
            return (clause.verbs, "the grant excepts it".to_owned());
        }
        let restricted = |path: &str| nearest(marks, path).map_or(Rights::NONE, |mark| mark.restricted);
        let verbs = clause.verbs & (restricted(written) | restricted(real));
        (verbs, format!("it or its target {} is restricted", quote(real)))
    }

    fn account_for_link(&mut self, pattern: usize, trail: Trail, refused: Rights, why: &str) {
        let (clause, written) = (self.clauses.of(pattern), self.clauses.patterns[pattern].glob.base());
        let held = trail.real.as_ref().map_or(Rights::NONE, |real| self.rights_at(real));
        let lost = refused - held;
        let reason = format!("the symbolic link in {} is not followed, since {why}", quote(written));
        for verb in clause.verbs.verbs() {
            let verdict = if lost.has(verb) {
                Verdict::stricter(&reason)
            } else {
                Verdict::snapshot(format!("{} stands for what it led to under `--root`", quote(written)))
            };
            self.losses.record(clause.subject, verb, verdict);
        }
        if !lost.is_empty() {
            self.warnings.push(reason);
        }
        if lost != clause.verbs {
            self.links.extend(trail.links.into_iter().map(|passed| (passed.link, passed.text)));
        }
    }
}

/// Says what each mark is. Nothing real is beneath a link, and a link grants nothing, so the marks at and beneath one
/// become a single mark on it if they take a right away, and none otherwise.
fn examined(marks: Marks, explorer: &mut Explorer, losses: &mut Ledger) -> Result<Marks, String> {
    let mut real = Marks::new();
    let mut on_links: BTreeMap<String, Vec<Mark>> = BTreeMap::new();
    for (path, mark) in marks {
        match explorer.look(&path)? {
            Sight::Entry(Entry::Link(_)) => {
                for (subject, _) in mark.grants.iter().filter(|(_, verbs)| (*verbs & mark.gained()).has(Verb::Delete)) {
                    let reason = format!("the symbolic link {} itself cannot be deleted", quote(&path));
                    losses.record(*subject, Verb::Delete, Verdict::stricter(reason));
                }
                on_links.entry(path).or_default().push(mark);
            }
            Sight::BeneathLink(link) => on_links.entry(link).or_default().push(mark),
            Sight::Entry(entry) => drop(real.insert(path, Mark { found: Found::Entry(entry), ..mark })),
            Sight::Missing => drop(real.insert(path, Mark { found: Found::Missing, ..mark })),
        }
    }
    for (link, marks) in on_links {
        let above = nearest(&real, &link).map_or(Rights::NONE, |mark| mark.rights);
        let rights = marks.iter().fold(above, |rights, mark| rights & mark.rights);
        if let (true, Sight::Entry(entry)) = (rights != above, explorer.look(&link)?) {
            let restrictions = marks.into_iter().flat_map(|mark| mark.restrictions).collect();
            let mark = Mark {
                rights,
                above,
                found: Found::Entry(entry),
                grants: Vec::new(),
                restrictions,
                restricted: above - rights,
                lost_to_links: Rights::NONE,
            };
            real.insert(link, mark);
        }
    }
    Ok(real)
}
