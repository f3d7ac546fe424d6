use polc_core::policy::{Effect, Verb};
use polc_syntax::diagnostic::Code;

use super::Check;
use super::checker::Checker;

pub const CHECK: Check = Check {
    code: Code::ExecWithoutRead,
    finds: "a program that cannot start",
    about: "The kernel opens a program for reading when it starts it, and an interpreter reads its script. So `exec` without \
`read` fails with \"Permission denied\". A few files that a restriction hides within a readable directory are not reported.

Grant both verbs.",
    examples: [r#"allow exec "/opt/tool/bin""#, r#"allow read, exec "/opt/tool/bin""#],
    run,
};

fn run(checker: &Checker) {
    for grant in checker.grants().filter(|grant| grant.has(Verb::Exec)) {
        let reads = checker.view(grant, Verb::Read);
        // A tool's block has what is granted outside it, so the grant's own scope is the one to ask.
        let scopes = checker.model.scope(grant.rule.block.into());
        let programs = checker.permitted_by(grant, Verb::Exec).and(&scopes);
        let is_never_readable = checker.is_impossible(grant, &programs.and(&reads.at_most(Effect::Ask)));
        let unreadable = if is_never_readable { programs } else { programs.without(&reads.granted()) };
        checker.report_requests(Code::ExecWithoutRead, grant, (Verb::Exec, &unreadable, Effect::Ask), |left| {
            let finding = grant.finding(
                Code::ExecWithoutRead,
                format!("a program in {} cannot start, since it cannot be read", grant.quoted()),
            );
            let finding = checker.involving(
                finding,
                reads.parts.iter().filter(|part| part.effect == Effect::Deny),
                left,
                "reading is denied here",
            );
            finding.help(format!("write `allow read, exec {}`", grant.quoted()))
        });
    }
}
