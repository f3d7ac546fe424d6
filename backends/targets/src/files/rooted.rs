//! Resolves the file statements against a real tree, with its symbolic links.

use std::collections::{BTreeMap, HashMap};

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_core::region::{Field, Point};
use polc_syntax::text::quote;

use super::clauses::{Hits, Role};
use super::fold::fold;
use super::{Boundaries, Boundary, Found, Layout, LayoutError, Purpose, Rights, walk};
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::links::{Lookup, Resolution, Resolver};
use crate::path_map::nearest;
use crate::tree::{Entry, Tree};
use crate::warning::{LinkRefusal, Warning};

impl Layout<'_> {
    pub(super) fn resolve_in(&mut self, tree: &dyn Tree) -> Result<(), LayoutError> {
        let mut resolver = Resolver::new(tree);
        let mut hits = Hits::new();
        let mut granted_links = Vec::new();
        for (index, pattern) in self.clauses.patterns.iter().enumerate() {
            let resolution = resolver.resolve(pattern.glob.base())?;
            if pattern.glob.is_literal() {
                self.clauses.hit(&mut hits, pattern.glob.base(), index, false);
                for name in resolution.names() {
                    self.clauses.hit(&mut hits, name, index, true);
                }
            }
            if pattern.role == Role::Grant && !resolution.links.is_empty() {
                granted_links.push((index, resolution));
            }
        }
        walk::expand(&self.clauses, Some(&mut resolver), None, &mut hits)?;
        let area = self.area(&hits, granted_links.iter().flat_map(|(_, resolution)| resolution.names()));
        walk::expand(&self.clauses, Some(&mut resolver), Some(&area), &mut hits)?;

        // Each link is judged as if all links were followed, so that no link is trusted because another was refused.
        let all_followed = fold(&self.clauses, &hits);
        let refusals: Vec<_> = granted_links
            .iter()
            .map(|(pattern, resolution)| self.refusal(*pattern, resolution, &all_followed))
            .collect();
        let refused: HashMap<usize, Rights> =
            granted_links.iter().zip(&refusals).map(|((pattern, _), (verbs, _))| (*pattern, *verbs)).collect();
        for hit in hits.values_mut().flatten() {
            hit.verbs = hit.verbs - refused.get(&hit.pattern).copied().unwrap_or_default();
        }
        self.boundaries = with_entries(fold(&self.clauses, &hits), &mut resolver, &mut self.link_coverage)?;
        for here in hits.values_mut() {
            here.retain(|hit| hit.is_linked);
        }
        self.linked = hits;

        for ((pattern, resolution), (refused, why)) in granted_links.into_iter().zip(refusals) {
            self.record_link(pattern, resolution, refused, why);
        }
        Ok(())
    }

    /// The verbs for which a grant does not follow its links, and why.
    fn refusal(&self, pattern: usize, resolution: &Resolution, boundaries: &Boundaries) -> (Rights, LinkRefusal) {
        let (clause, written) = (self.clauses.of(pattern), self.clauses.patterns[pattern].glob.base());
        let Some(real) = &resolution.real else { return (clause.verbs, LinkRefusal::NoFixedTarget) };
        let is_writable = |link: &&str| {
            let directory = path::parent(link).and_then(|directory| nearest(boundaries, directory));
            directory.is_some_and(|boundary| boundary.rights.has(Verb::Write))
        };
        if let Some(link) = resolution.links.iter().map(|passed| &*passed.link).find(is_writable) {
            return (clause.verbs, LinkRefusal::InWritableDirectory(link.to_owned()));
        }
        let leads_out = |directory: &str| {
            resolution.links.iter().any(|passed| path::is_within(&passed.link, directory))
                && !path::is_within(real, directory)
        };
        if self.distrusted.is_some_and(leads_out) {
            return (clause.verbs, LinkRefusal::LeavesWorkspace);
        }
        if clause.excepted.contains(&Point::default().with_text(Field::Path, path::subject(written))) {
            return (clause.verbs, LinkRefusal::Excepted);
        }
        let restricted = |path: &str| nearest(boundaries, path).map_or(Rights::NONE, |boundary| boundary.restricted);
        let verbs = clause.verbs & (restricted(written) | restricted(real));
        (verbs, LinkRefusal::Restricted { target: real.clone() })
    }

    fn record_link(&mut self, pattern: usize, resolution: Resolution, refused: Rights, why: LinkRefusal) {
        let (clause, written) = (self.clauses.of(pattern), self.clauses.patterns[pattern].glob.base());
        let held = resolution.real.as_ref().map_or(Rights::NONE, |real| self.rights_at(real));
        let lost = refused - held;
        let warning = Warning::LinkNotFollowed { path: written.to_owned(), why };
        let when = match self.purpose {
            Purpose::Build => "under `--root`",
            Purpose::Run { .. } => "at the start",
        };
        for verb in clause.verbs.verbs() {
            let enforcement = if lost.has(verb) {
                Enforcement::stricter(warning.to_string())
            } else {
                Enforcement::snapshot(format!("{} stands for what it led to {when}", quote(written)))
            };
            self.link_coverage.record(clause.subject, verb, enforcement);
        }
        if !lost.is_empty() {
            self.warnings.push(warning);
        }
        if lost != clause.verbs {
            self.links.extend(resolution.links.into_iter().map(|passed| (passed.link, passed.text)));
        }
    }
}

/// Sets `found` on each boundary. Nothing real is beneath a link, and a link grants nothing. So the boundaries at and
/// beneath a link become a single boundary on it if they take a right away, and are dropped otherwise.
fn with_entries(
    boundaries: Boundaries,
    resolver: &mut Resolver,
    link_coverage: &mut CoverageEntries,
) -> Result<Boundaries, LayoutError> {
    let mut real = Boundaries::new();
    let mut on_links: BTreeMap<String, Vec<Boundary>> = BTreeMap::new();
    for (path, boundary) in boundaries {
        match resolver.look(&path)? {
            Lookup::Entry(Entry::Link(_)) => {
                for (subject, _) in
                    boundary.grants.iter().filter(|(_, verbs)| (*verbs & boundary.gained()).has(Verb::Delete))
                {
                    let reason = format!("the symbolic link {} itself cannot be deleted", quote(&path));
                    link_coverage.record(*subject, Verb::Delete, Enforcement::stricter(reason));
                }
                on_links.entry(path).or_default().push(boundary);
            }
            Lookup::BeneathLink(link) => on_links.entry(link).or_default().push(boundary),
            Lookup::Entry(entry) => drop(real.insert(path, Boundary { found: Found::Entry(entry), ..boundary })),
            Lookup::Missing => drop(real.insert(path, Boundary { found: Found::Missing, ..boundary })),
        }
    }
    for (link, boundaries) in on_links {
        let above = nearest(&real, &link).map_or(Rights::NONE, |boundary| boundary.rights);
        let rights = boundaries.iter().fold(above, |rights, boundary| rights & boundary.rights);
        if let (true, Lookup::Entry(entry)) = (rights != above, resolver.look(&link)?) {
            let restrictions = boundaries.into_iter().flat_map(|boundary| boundary.restrictions).collect();
            let boundary = Boundary {
                rights,
                above,
                found: Found::Entry(entry),
                grants: Vec::new(),
                restrictions,
                restricted: above - rights,
                lost_to_links: Rights::NONE,
            };
            real.insert(link, boundary);
        }
    }
    Ok(real)
}
