//! The page of `test-failed`. The evaluator words each failure.

use polc_syntax::diagnostic::Code;

use super::page::Page;

pub(crate) const PAGE: Page = Page {
    code: Code::TestFailed,
    finds: "an `expect` that does not hold",
    about: "Each [`test` block](../language.md#tests) runs in the scope where it stands. A failure shows the answer and the \
rules behind it.",
    examples: [
        r#"allow connect "api.example.com"
test "the database is reachable" { expect allow connect "api.example.com:5432" }"#,
        r#"allow connect "api.example.com:5432"
test "the database is reachable" { expect allow connect "api.example.com:5432" }"#,
    ],
};
