use polc_core::policy::{SecretSource, Verb};
use polc_syntax::diagnostic::Code;

use super::Check;
use super::checker::Checker;

pub const CHECK: Check = Check {
    code: Code::ReadableSecret,
    finds: "a well-known store of credentials that can be read",
    about: "The stores are those that `std/protect` denies, such as `~/.ssh`, `~/.aws` and the workspace's `.env`, and the file \
from which a `credential` takes its value. The system's secrets in `/etc` are left out if `sandbox` names a user other than \
root. A read that needs approval is not reported.

Import `std/protect`, or narrow the grant.",
    examples: [
        r#"allow read "~""#,
        r#"import "std/protect"
allow read "~""#,
    ],
    run,
};

fn run(checker: &Checker) {
    let mut stores = checker.protected_paths(Verb::Read, |_| true);
    stores.retain(|store| !checker.is_closed_by_its_mode(store));
    checker.report_paths(Code::ReadableSecret, Verb::Read, &stores, |names| {
        (format!("this allows reading secrets: {names}"), "import \"std/protect\", or narrow the grant".to_owned())
    });

    let files = checker.policy.credentials.iter().filter(|credential| credential.source.0 == SecretSource::File);
    let files: Vec<_> = files.filter_map(|credential| checker.literal_path(&credential.source.1)).collect();
    checker.report_paths(Code::ReadableSecret, Verb::Read, &files, |names| {
        (
            format!("this allows reading the source of a credential: {names}"),
            "deny it, or keep it outside the granted paths".to_owned(),
        )
    });
}
