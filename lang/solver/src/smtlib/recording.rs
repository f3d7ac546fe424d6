//! Collects the queries that are asked while a job runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use polc_core::region::Region;

use super::fields;
use super::script::{Script, Section, Status};
use super::terms::Writer;
use crate::smt::Solver;

/// For the whole process, since a diff asks its queries on two threads.
static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static RECORDED: Mutex<BTreeMap<String, BTreeSet<Status>>> = Mutex::new(BTreeMap::new());

fn recorded() -> MutexGuard<'static, BTreeMap<String, BTreeSet<Status>>> {
    RECORDED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a job, and returns an SMT-LIB script for each distinct query that any thread asked meanwhile.
pub fn record_queries<T>(job: impl FnOnce() -> T) -> (T, Vec<String>) {
    IS_RECORDING.store(true, Ordering::Relaxed);
    let result = job();
    IS_RECORDING.store(false, Ordering::Relaxed);
    let mut scripts = Vec::new();
    for (commands, mut answers) in std::mem::take(&mut *recorded()) {
        if answers.len() > 1 {
            answers.remove(&Status::Unknown);
        }
        scripts.extend(answers.into_iter().map(|status| status.header() + &commands));
    }
    (result, scripts)
}

fn record(script: Script, status: Status) {
    let (status, commands) = (if script.lacks_characters { Status::Unknown } else { status }, script.finish());
    recorded().entry(commands).or_default().insert(status);
}

/// The query whether a region has a member.
pub(crate) fn record_region(region: &Region, status: Status) {
    if !IS_RECORDING.load(Ordering::Relaxed) || region.constant().is_some() {
        return;
    }
    let mut script = Script::default();
    let goal = fields::membership(region, &mut script, &mut |script, field| {
        let name = script.declare(&fields::name(field), &[], fields::sort(field));
        if let Some(is_valid) = fields::validity(field, &name, script) {
            script.assert(Section::Axioms, is_valid);
        }
        name
    });
    script.assert(Section::Goal, goal);
    record(script, status);
}

/// The query that a solver has worked on, without its lemmas: a wrong one would hide a wrong answer.
pub(crate) fn record_terms(solver: &Solver, status: Status) {
    if !IS_RECORDING.load(Ordering::Relaxed) || solver.assertions().iter().all(|it| it.as_bool().is_some()) {
        return;
    }
    let mut writer = Writer::new(solver.assertions());
    for (index, formula) in solver.assertions().iter().enumerate() {
        writer.assert(if index == 0 { Section::Goal } else { Section::Assumptions }, formula);
    }
    record(writer.script, status);
}
