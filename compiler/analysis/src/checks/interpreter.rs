//! `interpreter`: a granted shell, interpreter or wrapper that no sandbox confines, or that walks around a restriction.

use std::cell::LazyCell;

use polc_core::policy::{Effect, Verb};
use polc_core::region::{Field, Region};
use polc_formats::commands::{self, Power};
use polc_solver::{Formula, Witness};
use polc_syntax::diagnostic::Code;

use super::checker::Checker;
use super::facts::Interpreter;
use super::finding::{Finding, Role};

pub fn escapes() -> impl Iterator<Item = Region> {
    commands::escapes().map(|commands| Region::texts(Field::Command, &commands))
}

pub fn run(checker: &Checker) {
    checker.report_hazards(Power::Interpret, Interpreter::Unconfined);
    let escapes = LazyCell::new(|| escapes().collect::<Vec<Region>>());
    for grant in checker.grants().filter(|grant| grant.has(Verb::Run)) {
        let Some(restriction) = checker.escaped_restriction(grant) else { continue };
        let named = grant.pattern.region();
        // One escape at a time keeps each search small.
        escapes.iter().filter(|escape| named.and(escape).find() != Ok(None)).any(|escape| {
            let requests = Formula::all([
                checker.allowed_by(grant, Verb::Run),
                Formula::of(escape),
                checker.model.block(restriction.rule.block),
            ]);
            let is_real = |witness: &Witness| witness.answer(checker.policy).effect == Effect::Allow;
            checker.model.find_witness(Verb::Run, &requests, &is_real).witness().is_some()
                && checker.report_requests(Code::Interpreter, grant, (Verb::Run, &requests, Effect::Allow), |_| {
                    Finding::new(grant.span(), Interpreter::EscapesRestriction { pattern: grant.written() })
                        .related(restriction.span(), Role::IsEscaped)
                })
        });
    }
}
