use polc_core::eval;
use polc_syntax::diagnostic::Code;

use super::Check;

pub const CHECK: Check = Check {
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
    run: |checker| eval::run_tests(checker.policy).into_iter().for_each(|failure| checker.report(failure, &[])),
};
