//! Says in plain words what a ruleset refuses because Landlock cannot deny inside a grant.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_syntax::text::{self, quote};

use super::paths::AccessGroup;
use crate::files::{Layout, LayoutError, NestedRestrictions};
use crate::job::Job;
use crate::path_map::beneath;
use crate::subject::Subject;

/// Beyond this many grants, the rest are only counted.
const MOST_GRANTS: usize = 3;

/// `withheld` has the directories that the policy gives each group of rights and the ruleset does not.
pub(super) fn sentences(
    job: &Job,
    layout: &Layout,
    nested: &mut NestedRestrictions,
    withheld: &BTreeMap<AccessGroup, BTreeSet<String>>,
) -> Result<Vec<String>, LayoutError> {
    // For each topmost directory, the groups of rights, by how many directories lose them.
    let mut tops: BTreeMap<&str, BTreeMap<usize, Vec<AccessGroup>>> = BTreeMap::new();
    for (group, directories) in withheld {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for directory in directories {
            let top = path::ancestors(directory).filter(|above| directories.contains(*above)).last();
            *counts.entry(top.unwrap_or(directory)).or_default() += 1;
        }
        for (top, count) in counts {
            tops.entry(top).or_default().entry(if job.root.is_some() { count } else { 1 }).or_default().push(*group);
        }
    }

    let mut sentences = Vec::new();
    for (top, by_count) in tops.iter().take(MOST_GRANTS) {
        for (count, groups) in by_count.iter().rev() {
            let mut causes = BTreeSet::new();
            for verb in groups.iter().flat_map(|group| group.stopped_by(job.root.is_some())) {
                causes.extend(nested.obstacles(top, *verb, usize::MAX)?);
                let lost =
                    beneath(&layout.boundaries, top).filter(|(_, it)| job.root.is_some() && it.lost().has(*verb));
                let restrictions = lost.flat_map(|(_, boundary)| &boundary.restrictions);
                causes.extend(restrictions.filter(|(_, verbs)| verbs.has(*verb)).map(|(subject, _)| *subject));
            }
            let what = match job.root {
                Some(_) => in_split_directories(top, *count, groups),
                None => format!("nothing in {} can be {}", quote(top), participles(groups.iter())),
            };
            sentences.push(match text::some_of(locations(job, &causes), "rule") {
                Some(locations) => format!("{what} (because of {locations})"),
                None => what,
            });
        }
    }
    if tops.len() > MOST_GRANTS {
        sentences.push(format!("the like holds for {}", text::count(tops.len() - MOST_GRANTS, "other granted path")));
    }
    Ok(sentences)
}

fn in_split_directories(top: &str, count: usize, groups: &[AccessGroup]) -> String {
    let scope = match count {
        1 => format!("directly in {}", quote(top)),
        2 => format!("in {} and 1 directory beneath it", quote(top)),
        _ => format!("in {} and {} directories beneath it", quote(top), count - 1),
    };
    let clauses = [(false, "nothing"), (true, "no file made after this build")].map(|(is_on_files, subject)| {
        let lost = participles(groups.iter().filter(|group| group.is_on_files() == is_on_files));
        (!lost.is_empty()).then(|| format!("{subject} can be {lost}"))
    });
    format!("{scope}, {}", clauses.into_iter().flatten().collect::<Vec<_>>().join(", and "))
}

fn participles<'f>(groups: impl Iterator<Item = &'f AccessGroup>) -> String {
    text::list(groups.map(|group| group.participle()), "or")
}

/// The locations of the statements, with the policy's own before those that it imports.
fn locations(job: &Job, causes: &BTreeSet<Subject>) -> Vec<String> {
    let spans: BTreeSet<_> = causes.iter().filter_map(|it| it.origin(job.policy)).map(|origin| origin.span).collect();
    spans.into_iter().map(|span| job.location(span)).collect()
}
