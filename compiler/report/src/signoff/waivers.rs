//! Every waiver, with whether anything needs it. The list is never cut short.

use std::collections::HashSet;

use polc_analysis::signoff::{Statement, shortened};
use polc_core::policy::{self, Block, GapSubject, Waived};
use polc_syntax::source::Span;
use polc_syntax::text::Word;
use polc_targets::job::Job;
use serde::Serialize;

use super::coverage::Comparison;

#[derive(Serialize)]
pub struct Waiver {
    pub statement: Statement,
    /// The name of a check, or `gap`.
    pub waives: String,
    pub target: Option<&'static str>,
    /// What its selector names. Without one it accepts every such finding in its block.
    pub requests: Option<String>,
    pub task: Option<String>,
    pub tool: Option<String>,
    pub because: String,
    /// `None` for a gap of a target, or in a scope, that was not built.
    pub is_needed: Option<bool>,
}

/// `unused` are the waivers that no check needed.
pub(super) fn list(job: &Job, unused: &HashSet<(Span, Block)>, coverage: &Comparison) -> Vec<Waiver> {
    let policy = job.policy;
    let describe = |waiver: &policy::Waiver| {
        let span = waiver.origin.span;
        let (waives, target, is_needed) = match &waiver.subject {
            Waived::Check(name) => (name.clone(), None, Some(!unused.contains(&(span, waiver.block)))),
            Waived::Gap(target, _) => {
                let built = coverage.targets.iter().find(|built| built.name == *target && built.failure.is_none());
                let in_scope = built.filter(|_| job.scope.includes(waiver.block));
                ("gap".to_owned(), Some(target.word()), in_scope.map(|built| !built.unused_waivers.contains(&span)))
            }
        };
        let requests = waiver.selector.as_ref().map(|selector| {
            let verbs: Vec<&str> = selector.verbs.iter().map(|verb| verb.word()).collect();
            let patterns: Vec<&str> = selector.patterns.iter().map(|pattern| &*pattern.written).collect();
            shortened(&format!("{} {}", verbs.join(", "), patterns.join(", ")))
        });
        let requests = match &waiver.subject {
            Waived::Gap(_, GapSubject::Setting(key)) => Some(format!("setting {key}")),
            Waived::Gap(_, GapSubject::Default(verb)) => Some(format!("default {verb}")),
            Waived::Gap(_, GapSubject::Unmodelled(verb)) => Some(format!("unmodelled {verb}")),
            Waived::Gap(_, GapSubject::Anything) | Waived::Check(_) => requests,
        };
        Waiver {
            statement: Statement::of(&waiver.origin, job.sources),
            waives,
            target,
            requests,
            task: if let Block::Task(task) = waiver.block { Some(policy.tasks[task].clone()) } else { None },
            tool: if let Block::Tool(tool) = waiver.block { Some(policy.tools[tool].written.clone()) } else { None },
            because: waiver.because.clone(),
            is_needed,
        }
    };
    policy.waivers.iter().map(describe).collect()
}
