//! `exec-without-read`: a program that cannot start.

use polc_core::policy::{Effect, Verb};
use polc_syntax::diagnostic::Code;

use super::checker::Checker;
use super::facts::ExecWithoutRead;
use super::finding::{Finding, Role};

pub fn run(checker: &Checker) {
    for grant in checker.grants().filter(|grant| grant.has(Verb::Exec)) {
        let reads = checker.view(grant, Verb::Read);
        // A tool's block also has the outer grants, so reading is looked up in the scope of the `exec` grant.
        let scopes = checker.model.scope(grant.rule.block.into());
        let programs = checker.permitted_by(grant, Verb::Exec).and(&scopes);
        let is_never_readable = checker.is_impossible(grant, &programs.and(&reads.at_most(Effect::Ask)));
        let unreadable = if is_never_readable { programs } else { programs.without(&reads.granted()) };
        checker.report_requests(Code::ExecWithoutRead, grant, (Verb::Exec, &unreadable, Effect::Ask), |left| {
            let finding = Finding::new(grant.span(), ExecWithoutRead { pattern: grant.written() });
            let denials = reads.parts.iter().filter(|part| part.effect == Effect::Deny);
            checker.involving(finding, denials, left, Role::DeniesReading)
        });
    }
}
