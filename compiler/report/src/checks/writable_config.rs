//! The page and the messages of `writable-config`.

use polc_analysis::checks::facts::WritableConfig;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;
use super::phrase::some_paths;

pub(crate) const PAGE: Page = Page {
    code: Code::WritableConfig,
    finds: "writable configuration that runs outside the sandbox, or a writable policy",
    about: "A shell, git, an editor and the next agent all run what their configuration says, with the user's rights. The paths \
are those that `std/protect` keeps from being written. The policy's own files count too: a relative name on the command line \
is taken to start at the workspace, and an absolute one counts if it is in the workspace or the home. In another tool's \
file, the workspace does not count.

Import `std/protect` and deny writing the policy, or narrow the grant.",
    examples: [
        r#"allow write ".""#,
        r#"import "std/protect"
allow write "."
deny write "./policy.pol""#,
    ],
};

pub fn describe(facts: &WritableConfig, context: Context) -> Diagnostic {
    match facts {
        WritableConfig::WellKnown(paths) => context
            .diagnostic(format!(
                "this allows writing configuration that runs outside the sandbox: {}",
                some_paths(paths)
            ))
            .help(context.protect_with("std/protect")),
        WritableConfig::Policy(paths) => context
            .diagnostic(format!("this allows rewriting the policy itself: {}", some_paths(paths)))
            .help("add a `deny write` for it, or keep it outside the workspace"),
    }
}
