//! `writable-program`: a program with rights of its own that can be overwritten.

use polc_core::pattern::path::PathGlob;
use polc_core::policy::{Block, Effect, Pattern, PatternKind, Scope, Verb};
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;

use super::checker::Checker;
use super::facts::WritableProgram;
use super::finding::{Finding, Role};
use crate::rule_pattern::RulePattern;

pub fn run(checker: &Checker) {
    let mut programs: Vec<(RulePattern, &PathGlob)> = Vec::new();
    for grant in checker.grants() {
        let named = grant.pattern.endpoint().into_iter().flat_map(|endpoint| endpoint.programs.iter().flatten());
        // A pattern for every program singles none out.
        programs.extend(named.filter(|program| program.base() != "/").map(|program| (grant, program)));
    }
    let mut seen = std::collections::HashSet::new();
    for (grant, program) in programs.into_iter().filter(|(_, program)| seen.insert(program.language().clone())) {
        let facts =
            || WritableProgram::HasNetworkGrant { path: program.base().to_owned(), is_literal: program.is_literal() };
        let pattern = grant.pattern.with_kind(PatternKind::Paths(vec![program.clone()]));
        report_writers(checker, grant, &pattern, facts, |_| Formula::TRUE);
    }

    for grant in checker.grants().filter(|grant| grant.rule.block != Block::Top) {
        let first_word = grant
            .pattern
            .written
            .split_whitespace()
            .next()
            .filter(|word| word.contains('/') && !word.contains(['*', '?', '[', '{']));
        let program = if grant.has(Verb::Exec) {
            Some(grant.pattern.clone())
        } else {
            first_word.filter(|_| grant.has(Verb::Run)).and_then(|word| checker.literal_path(word))
        };
        let Some(program) = program else { continue };
        let facts =
            || WritableProgram::RunsInBlock { scope: grant.rule.block.into(), pattern: program.written.clone() };
        let outside = |writer: RulePattern| match has_more(checker, grant, writer.rule.block) {
            true => checker.model.block(grant.rule.block).negated(),
            false => Formula::FALSE,
        };
        report_writers(checker, grant, &program, facts, outside);
    }
}

/// Reports each grant that can overwrite `program`, in the scopes that `scopes` gives for that grant.
fn report_writers(
    checker: &Checker,
    grant: RulePattern,
    program: &Pattern,
    facts: impl Fn() -> WritableProgram,
    scopes: impl Fn(RulePattern) -> Formula,
) {
    for writer in checker.grants_near(Verb::Write, program) {
        let writes =
            Formula::all([checker.allowed_by(writer, Verb::Write), Formula::of(&program.region()), scopes(writer)]);
        checker.report_requests(Code::WritableProgram, writer, (Verb::Write, &writes, Effect::Allow), |_| {
            Finding::new(grant.span(), facts()).related(writer.span(), Role::GrantsWriting)
        });
    }
}

/// Whether the block of `runner` grants something, other than running programs, that a writer in this block lacks.
fn has_more(checker: &Checker, runner: RulePattern, writer: Block) -> bool {
    let (model, graph) = (checker.model, checker.graph());
    let inside = Scope::from(runner.rule.block);
    graph.grants_in(runner.rule.block).into_iter().any(|grant| {
        let theirs = model.in_scope(&model.view(grant.verb, Some(grant.pattern)).at_most(Effect::Allow), writer.into());
        let more = model.in_scope(&graph.through(grant, Effect::Ask), inside).without(&theirs);
        let is_the_program =
            grant.pattern.written == runner.pattern.written || matches!(grant.verb, Verb::Exec | Verb::Run);
        !is_the_program && checker.is_possible(runner, &more)
    })
}
