//! The coverage of the chosen targets, side by side. Each target is built alone, so that none hides another's gaps.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use polc_analysis::signoff::{Capped, shortened};
use polc_core::policy::{TargetName, Verb};
use polc_syntax::diagnostic::Code;
use polc_syntax::source::Span;
use polc_syntax::text::{self, Word};
use polc_targets::build::{self, Build, BuildError};
use polc_targets::coverage::{Entry, Kind, Status, TargetEntry, TargetSummary};
use polc_targets::job::{Job, Options};
use serde::Serialize;

const MOST_STATEMENTS: usize = 100;
const MOST_DEPARTURES: usize = 20;
const MOST_LOCATIONS: usize = 4;
const MOST_NOTES: usize = 20;

polc_syntax::words! {
    /// A status of `coverage.json`, with a waived gap told from an open one. Further from the policy is greater.
    pub enum Grade {
        Elsewhere = "elsewhere",
        Exact = "exact",
        Snapshot = "snapshot",
        Stricter = "stricter",
        Waived = "waived",
        Gap = "gap",
    }
}

#[derive(Serialize)]
pub struct Comparison {
    pub options: Options,
    pub targets: Vec<Target>,
    /// For each verb, the worst that each target does with its statements and its default denial.
    pub verbs: BTreeMap<Verb, Grades>,
    /// The worst first.
    pub statements: Capped<Row>,
    /// The verbs that none of the built targets governs.
    pub unenforced: Vec<Verb>,
}

pub type Grades = BTreeMap<TargetName, Grade>;

#[derive(Serialize)]
pub struct Target {
    pub name: TargetName,
    /// Why it cannot be built.
    pub failure: Option<String>,
    /// Statements, each by its worst verb.
    pub counts: BTreeMap<Grade, usize>,
    /// Where it is not exact, the worst first.
    pub departures: Capped<Departure>,
    pub assumptions: Capped<String>,
    pub baseline: Capped<String>,
    pub warnings: Capped<String>,
    #[serde(skip)]
    pub unused_waivers: HashSet<Span>,
}

/// The statements that a target departs from for one reason.
#[derive(Serialize)]
pub struct Departure {
    pub status: Grade,
    pub reason: String,
    #[serde(rename = "places")]
    pub locations: Capped<String>,
    /// A request that gets through the gap at one of them.
    pub witness: Option<String>,
    pub waived: Option<String>,
}

/// A statement, or all of a file of `std`.
#[derive(Serialize)]
pub struct Row {
    #[serde(rename = "place")]
    pub location: String,
    pub text: Option<String>,
    pub targets: Grades,
}

#[derive(Debug, thiserror::Error)]
enum NotBuilt {
    #[error("polc check finds {}, and an error stops a build", text::count(*.0, "error"))]
    CheckErrors(usize),
    #[error(transparent)]
    Build(BuildError),
}

impl Grade {
    fn of(target_entry: &TargetEntry) -> Self {
        match target_entry.status {
            Status::Elsewhere => Self::Elsewhere,
            Status::Exact => Self::Exact,
            Status::Snapshot => Self::Snapshot,
            Status::Stricter => Self::Stricter,
            Status::Gap if target_entry.waived.is_some() => Self::Waived,
            Status::Gap => Self::Gap,
        }
    }
}

impl Comparison {
    /// `errors` are those of the checks.
    pub fn of(job: &Job, chosen: &BTreeSet<TargetName>, errors: usize) -> Self {
        let files = job.sources.files.iter();
        let libraries: HashSet<&str> = files.filter(|file| file.is_std).map(|file| &*file.name).collect();
        let (mut targets, mut verbs) = (Vec::new(), BTreeMap::new());
        let (mut rows, mut indices) = (Vec::new(), HashMap::new());
        let mut unenforced = Verb::ALL.to_vec();
        for name in chosen.iter().copied() {
            let built = match errors {
                0 => build::build(job, &BTreeSet::from([name])).map_err(NotBuilt::Build),
                _ => Err(NotBuilt::CheckErrors(errors)),
            };
            if let Ok(built) = &built {
                let left = built.coverage.unenforced(|_| true);
                unenforced.retain(|verb| left.contains(verb));
            }
            for (entry, target_entry) in built.iter().flat_map(|built| entries(built, name)) {
                let key = match entry.file.as_deref().filter(|file| libraries.contains(file)) {
                    Some(library) => (library.to_owned(), None),
                    None => (entry.location(), Some(entry.text.clone())),
                };
                // The default denial differs between verbs, so it counts under each verb and has no row of its own.
                if entry.kind != Kind::Default {
                    let row = *indices.entry(key).or_insert_with_key(|(location, text)| {
                        rows.push(Row { location: location.clone(), text: text.clone(), targets: Grades::new() });
                        rows.len() - 1
                    });
                    worsen(&mut rows[row].targets, name, target_entry);
                }
                if let Some(verb) = entry.verb {
                    worsen(verbs.entry(verb).or_default(), name, target_entry);
                }
            }
            targets.push(Target::of(name, &built));
        }
        rows.sort_by_key(|row| Reverse(row.targets.values().copied().max()));
        let statements = Capped::of(rows, MOST_STATEMENTS, |row| row);
        Self { options: job.options.clone(), targets, verbs, statements, unenforced }
    }
}

impl Target {
    fn of(name: TargetName, built: &Result<Build, NotBuilt>) -> Self {
        let all = || built.iter().flat_map(|built| entries(built, name));
        let mut worst = HashMap::new();
        let mut reasons: BTreeMap<_, (Vec<String>, Option<&str>)> = BTreeMap::new();
        for (entry, target_entry) in all() {
            let grade = Grade::of(target_entry);
            let known = worst.entry((&entry.file, entry.line, &entry.text)).or_insert(grade);
            *known = grade.max(*known);
            if grade > Grade::Exact {
                let (locations, witness) =
                    reasons.entry((Reverse(grade), &target_entry.reason, &target_entry.waived)).or_default();
                let location = entry.location();
                if locations.last() != Some(&location) {
                    locations.push(location);
                }
                *witness = witness.or(target_entry.witness.as_deref());
            }
        }
        let mut counts = BTreeMap::new();
        for grade in worst.into_values() {
            *counts.entry(grade).or_default() += 1;
        }
        let notes = |pick: fn(&TargetSummary) -> &Vec<String>| {
            let summaries = built.iter().filter_map(|built| built.coverage.targets.get(&name));
            Capped::of(summaries.flat_map(pick), MOST_NOTES, |note| shortened(note))
        };
        let diagnostics = built.iter().flat_map(|built| &built.diagnostics);
        Self {
            name,
            failure: built.as_ref().err().map(ToString::to_string),
            counts,
            departures: Capped::of(reasons, MOST_DEPARTURES, |((status, reason, waived), (locations, witness))| {
                Departure {
                    status: status.0,
                    reason: shortened(reason),
                    locations: Capped::of(locations, MOST_LOCATIONS, |location| location),
                    witness: witness.map(str::to_owned),
                    waived: waived.as_deref().map(shortened),
                }
            }),
            assumptions: notes(|summary| &summary.assumptions),
            baseline: notes(|summary| &summary.baseline),
            warnings: notes(|summary| &summary.warnings),
            unused_waivers: diagnostics.filter(|it| it.code == Code::Unused).map(|it| it.span).collect(),
        }
    }
}

fn entries(built: &Build, target: TargetName) -> impl Iterator<Item = (&Entry, &TargetEntry)> {
    built.coverage.rules.iter().filter_map(move |entry| Some((entry, entry.targets.get(&target)?)))
}

fn worsen(grades: &mut Grades, target: TargetName, target_entry: &TargetEntry) {
    let grade = grades.entry(target).or_insert(Grade::Elsewhere);
    *grade = Grade::of(target_entry).max(*grade);
}
