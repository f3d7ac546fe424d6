//! The page and the messages of `readable-secret`.

use polc_analysis::checks::facts::ReadableSecret;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;
use super::phrase::some_paths;

pub(crate) const PAGE: Page = Page {
    code: Code::ReadableSecret,
    finds: "a well-known store of credentials that can be read",
    about: "The stores are those that `std/protect` denies, such as `~/.ssh`, `~/.aws` and the workspace's `.env`, and the file \
from which a `credential` takes its value. The system's secrets in `/etc` are left out if `sandbox` names a user other than \
root. A read that needs approval is not reported. Nor, in another tool's file, is what agents read by default: the \
workspace, and for Codex every file.

Import `std/protect`, or narrow the grant.",
    examples: [
        r#"allow read "~""#,
        r#"import "std/protect"
allow read "~""#,
    ],
};

pub fn describe(facts: &ReadableSecret, context: Context) -> Diagnostic {
    match facts {
        ReadableSecret::WellKnown(paths) => context
            .diagnostic(format!("this allows reading secrets: {}", some_paths(paths)))
            .help(context.protect_with("std/protect")),
        ReadableSecret::CredentialSources(paths) => context
            .diagnostic(format!("this allows reading the source of a credential: {}", some_paths(paths)))
            .help("deny it, or keep it outside the granted paths"),
    }
}
