//! The page and the messages of `writable-program`.

use polc_analysis::checks::facts::WritableProgram;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::quote;

use super::context::Context;
use super::page::Page;
use super::phrase::actor;

pub(crate) const PAGE: Page = Page {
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
};

pub fn describe(facts: &WritableProgram, context: Context) -> Diagnostic {
    let why = match facts {
        WritableProgram::HasNetworkGrant { path, is_literal } => {
            let within = if *is_literal { "" } else { "a program in " };
            format!("{within}{} has a network grant of its own", quote(path))
        }
        WritableProgram::RunsInBlock { scope, pattern } => {
            format!("{} runs {} with rights of its own", actor(context.policy, *scope), quote(pattern))
        }
    };
    context
        .diagnostic(format!("{why}, and it can be overwritten"))
        .help("deny writing the program, or move it out of the writable path")
}
