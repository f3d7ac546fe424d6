use polc_core::pattern::path::PathGlob;
use polc_core::policy::{Block, Effect, Pattern, PatternKind, Scope, Verb};
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;
use polc_syntax::text::quote;

use super::Check;
use super::checker::{Checker, Item};

pub const CHECK: Check = Check {
    code: Code::WritableProgram,
    finds: "a program with rights of its own that can be overwritten",
    about: "A grant with `from` trusts whatever is at that path. A block that grants `exec`, or `run` with a path, trusts that \
program with all else that the block grants. Whoever can write the file gets those rights. The second case is reported if the \
writer is outside the block, and lacks something that the block has.

Keep such programs outside the writable paths, or deny writing them.",
    examples: [
        r#"allow read, write "./tools"
allow connect "prod.example.com" from "./tools/deploy""#,
        r#"allow read, write "./tools"
deny write "./tools/deploy"
allow connect "prod.example.com" from "./tools/deploy""#,
    ],
    run,
};

fn run(checker: &Checker) {
    let mut programs: Vec<(Item, &PathGlob)> = Vec::new();
    for grant in checker.grants() {
        let named = grant.target.endpoint().into_iter().flat_map(|endpoint| endpoint.programs.iter().flatten());
        // A pattern for every program singles none out.
        programs.extend(named.filter(|program| program.base() != "/").map(|program| (grant, program)));
    }
    let mut seen = std::collections::HashSet::new();
    for (grant, program) in programs.into_iter().filter(|(_, program)| seen.insert(program.language().clone())) {
        let written = if program.is_literal() {
            quote(program.base())
        } else {
            format!("a program in {}", quote(program.base()))
        };
        let target = Pattern { kind: PatternKind::Paths(vec![program.clone()]), ..grant.target.clone() };
        report_writers(checker, grant, &target, &format!("{written} has a network grant of its own"), |_| {
            Formula::TRUE
        });
    }

    for grant in checker.grants().filter(|grant| grant.rule.block != Block::Top) {
        let first_word = grant
            .target
            .written
            .split_whitespace()
            .next()
            .filter(|word| word.contains('/') && !word.contains(['*', '?', '[', '{']));
        let program = if grant.has(Verb::Exec) {
            Some(grant.target.clone())
        } else {
            first_word.filter(|_| grant.has(Verb::Run)).and_then(|word| checker.literal_path(word))
        };
        let Some(program) = program else { continue };
        let actor = checker.graph().actor(grant.rule.block.into());
        let outside = |writer: Item| match has_more(checker, grant, writer.rule.block) {
            true => checker.model.block(grant.rule.block).negated(),
            false => Formula::FALSE,
        };
        report_writers(
            checker,
            grant,
            &program,
            &format!("{actor} runs {} with rights of its own", quote(&program.written)),
            outside,
        );
    }
}

fn report_writers(checker: &Checker, grant: Item, program: &Pattern, why: &str, scopes: impl Fn(Item) -> Formula) {
    for writer in checker.grants_near(Verb::Write, program) {
        let writes =
            Formula::all([checker.allowed_by(writer, Verb::Write), Formula::of(&program.region()), scopes(writer)]);
        checker.report_requests(Code::WritableProgram, writer, (Verb::Write, &writes, Effect::Allow), |_| {
            let finding = grant.finding(Code::WritableProgram, format!("{why}, and it can be overwritten"));
            finding
                .related(writer.span(), "writable here")
                .help("deny writing the program, or move it out of the writable path")
        });
    }
}

/// Whether the block of `runner` grants something, other than running programs, that a writer in this block lacks.
fn has_more(checker: &Checker, runner: Item, writer: Block) -> bool {
    let (model, graph) = (checker.model, checker.graph());
    let inside = Scope::from(runner.rule.block);
    graph.grants_in(runner.rule.block).into_iter().any(|grant| {
        let theirs = model.in_scope(&model.view(grant.verb, Some(grant.target)).at_most(Effect::Allow), writer.into());
        let more = model.in_scope(&graph.through(grant, Effect::Ask), inside).without(&theirs);
        let is_the_program =
            grant.target.written == runner.target.written || matches!(grant.verb, Verb::Exec | Verb::Run);
        !is_the_program && checker.is_possible(runner, &more)
    })
}
