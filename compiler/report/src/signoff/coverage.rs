//! The coverage of the chosen targets, side by side. Each target is built alone, so that none hides another's gaps.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use polc_analysis::signoff::{Capped, shortened};
use polc_core::policy::{TargetName, Verb};
use polc_syntax::diagnostic::Code;
use polc_syntax::source::Span;
use polc_syntax::text::{self, Word};
use polc_targets::build::{self, Build};
use polc_targets::coverage::{Account, Entry, Kind, Terms};
use polc_targets::job::{Job, Options};
use polc_targets::ledger::Status;
use serde::Serialize;

const MOST_STATEMENTS: usize = 100;
const MOST_DEPARTURES: usize = 20;
const MOST_LOCATIONS: usize = 4;
const MOST_TERMS: usize = 20;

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

impl Grade {
    fn of(account: &Account) -> Self {
        match account.status {
            Status::Elsewhere => Self::Elsewhere,
            Status::Exact => Self::Exact,
            Status::Snapshot => Self::Snapshot,
            Status::Stricter => Self::Stricter,
            Status::Gap if account.waived.is_some() => Self::Waived,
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
                0 => build::build(job, &BTreeSet::from([name])),
                _ => Err(format!("polc check finds {}, and an error stops a build", text::count(errors, "error"))),
            };
            if let Ok(built) = &built {
                let left = built.coverage.unenforced(|_| true);
                unenforced.retain(|verb| left.contains(verb));
            }
            for (entry, account) in built.iter().flat_map(|built| accounts(built, name)) {
                let key = match entry.file.as_deref().filter(|file| libraries.contains(file)) {
                    Some(library) => (library.to_owned(), None),
                    None => (entry.place(), Some(entry.text.clone())),
                };
                // The default denial differs between verbs, so it counts under each verb and has no row of its own.
                if entry.kind != Kind::Default {
                    let row = *indices.entry(key).or_insert_with_key(|(location, text)| {
                        rows.push(Row { location: location.clone(), text: text.clone(), targets: Grades::new() });
                        rows.len() - 1
                    });
                    worsen(&mut rows[row].targets, name, account);
                }
                if let Some(verb) = entry.verb {
                    worsen(verbs.entry(verb).or_default(), name, account);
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
    fn of(name: TargetName, built: &Result<Build, String>) -> Self {
        let all = || built.iter().flat_map(|built| accounts(built, name));
        let mut worst = HashMap::new();
        let mut reasons: BTreeMap<_, (Vec<String>, Option<&str>)> = BTreeMap::new();
        for (entry, account) in all() {
            let grade = Grade::of(account);
            let known = worst.entry((&entry.file, entry.line, &entry.text)).or_insert(grade);
            *known = grade.max(*known);
            if grade > Grade::Exact {
                let (locations, witness) =
                    reasons.entry((Reverse(grade), &account.reason, &account.waived)).or_default();
                let location = entry.place();
                if locations.last() != Some(&location) {
                    locations.push(location);
                }
                *witness = witness.or(account.witness.as_deref());
            }
        }
        let mut counts = BTreeMap::new();
        for grade in worst.into_values() {
            *counts.entry(grade).or_default() += 1;
        }
        let terms = |pick: fn(&Terms) -> &Vec<String>| {
            let terms = built.iter().filter_map(|built| built.coverage.targets.get(&name));
            Capped::of(terms.flat_map(pick), MOST_TERMS, |term| shortened(term))
        };
        let diagnostics = built.iter().flat_map(|built| &built.diagnostics);
        Self {
            name,
            failure: built.as_ref().err().cloned(),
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
            assumptions: terms(|terms| &terms.assumptions),
            baseline: terms(|terms| &terms.baseline),
            warnings: terms(|terms| &terms.warnings),
            unused_waivers: diagnostics.filter(|it| it.code == Code::Unused).map(|it| it.span).collect(),
        }
    }
}

fn accounts(built: &Build, target: TargetName) -> impl Iterator<Item = (&Entry, &Account)> {
    built.coverage.rules.iter().filter_map(move |entry| Some((entry, entry.targets.get(&target)?)))
}

fn worsen(grades: &mut Grades, target: TargetName, account: &Account) {
    let grade = grades.entry(target).or_insert(Grade::Elsewhere);
    *grade = Grade::of(account).max(*grade);
}
