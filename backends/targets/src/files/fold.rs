//! Computes the rights at each path from the patterns that match there, in one preorder traversal.

use std::collections::BTreeMap;

use polc_core::pattern::path;
use polc_core::policy::Verb;

use super::clauses::{Clauses, Hit, Hits, Role};
use super::{Boundaries, Boundary, Found, Rights};

/// How many of a clause's patterns cover the current path, by name and through links.
#[derive(Clone, Copy, Default)]
struct Cover {
    patterns: [i32; 2],
    excepts: [i32; 2],
}

impl Cover {
    /// Whether the clause applies, and whether it would apply if links took nothing away. An `except` that is reached
    /// through a link never frees what a restriction covers by name.
    fn holds(self, is_grant: bool) -> [bool; 2] {
        let [named, linked] = self.patterns.map(|count| count > 0);
        let [excepted, excepted_by_link] = self.excepts.map(|count| count > 0);
        if is_grant {
            [(named || linked) && !excepted && !excepted_by_link, (named || linked) && !excepted]
        } else {
            [(named || linked && !excepted_by_link) && !excepted, named && !excepted]
        }
    }
}

/// The counts for one verb at the current path.
#[derive(Clone)]
struct Counts {
    covers: Vec<Cover>,
    /// How many clauses apply, in each of the two senses of [`Cover::holds`].
    grants: [i32; 2],
    restrictions: [i32; 2],
}

impl Counts {
    /// `step` is 1 on the way into the hit's path, and -1 on the way out.
    fn count(&mut self, clauses: &Clauses, hit: &Hit, step: i32) {
        let (pattern, is_grant) = (&clauses.patterns[hit.pattern], clauses.of(hit.pattern).is_grant);
        let cover = &mut self.covers[pattern.clause];
        let before = cover.holds(is_grant);
        match pattern.role {
            Role::Grant | Role::Restriction => cover.patterns[usize::from(hit.is_linked)] += step,
            Role::GrantExcept | Role::RestrictionExcept => cover.excepts[usize::from(hit.is_linked)] += step,
        }
        let totals = if is_grant { &mut self.grants } else { &mut self.restrictions };
        for ((total, now), before) in totals.iter_mut().zip(cover.holds(is_grant)).zip(before) {
            *total += i32::from(now) - i32::from(before);
        }
    }

    fn allows(&self, sense: usize) -> bool {
        self.grants[sense] > 0 && self.restrictions[sense] == 0
    }
}

/// One pass over the paths, parents first, in which each hit is counted in once and out once.
pub(super) fn fold(clauses: &Clauses, hits: &Hits) -> Boundaries {
    let empty = Counts { covers: vec![Cover::default(); clauses.clauses.len()], grants: [0; 2], restrictions: [0; 2] };
    let mut counts_by_verb = Verb::FILES.map(|verb| (verb, empty.clone()));
    let count = |counts_by_verb: &mut [(Verb, Counts)], hits: &[Hit], step| {
        for (verb, counts) in counts_by_verb {
            for hit in hits.iter().filter(|hit| hit.verbs.has(*verb)) {
                counts.count(clauses, hit, step);
            }
        }
    };

    let mut in_order: Vec<_> = hits.iter().collect();
    // With the separator sorted first, the paths beneath a directory follow it directly.
    in_order.sort_by_cached_key(|(path, _)| path.replace('/', "\0"));
    let mut entered: Vec<(&str, &[Hit], Rights)> = Vec::new();
    let mut boundaries = BTreeMap::new();
    for (path, here) in in_order {
        while let Some((_, left, _)) = entered.pop_if(|(directory, ..)| !path::is_within(path, directory)) {
            count(&mut counts_by_verb, left, -1);
        }
        count(&mut counts_by_verb, here, 1);
        let verbs_where = |holds: fn(&Counts) -> bool| -> Rights {
            counts_by_verb.iter().filter(|(_, counts)| holds(counts)).map(|(verb, _)| *verb).collect()
        };
        let statements = |fits: fn(Role) -> bool| {
            let fitting = here.iter().filter(|hit| fits(clauses.patterns[hit.pattern].role));
            fitting.map(|hit| (clauses.of(hit.pattern).subject, hit.verbs)).collect()
        };
        let rights = verbs_where(|counts| counts.allows(0));
        let boundary = Boundary {
            rights,
            above: entered.last().map_or(Rights::NONE, |(.., rights)| *rights),
            found: Found::Unknown,
            grants: statements(|role| role == Role::Grant),
            restrictions: statements(Role::narrows),
            restricted: verbs_where(|counts| counts.restrictions[0] > 0),
            lost_to_links: verbs_where(|counts| counts.allows(1)) - rights,
        };
        boundaries.insert(path.clone(), boundary);
        entered.push((path, here, rights));
    }
    boundaries
}
