use polc_syntax::diagnostic::Code;

use super::Check;

pub const CHECK: Check = Check {
    code: Code::Unproved,
    finds: "a claim that polc could neither prove nor refute",
    about: "polc is exact for patterns and for comparisons of one value with constants. It takes any other literal for an \
unknown, which is the same in two conditions only if they spell it the same and the rules beneath it agree. A claim that \
then seems to fail, though no request and history that polc tries shows it, is unproved. So is a search that passes \
[its budget](../language.md#limits-on-input). Neither is ever counted as safe.

Use the same literals, or one helper rule, in the assertion and in the rule that backs it.",
    examples: [
        r#"tool pay(amount: number)
allow call pay
ask call pay if args.amount * 2 > 100
assert gated call pay if args.amount + args.amount > 100"#,
        r#"tool pay(amount: number)
allow call pay
ask call pay if args.amount * 2 > 100
assert gated call pay if args.amount * 2 > 100"#,
    ],
    // The other checks report what they cannot decide.
    run: |_| {},
};

pub const HELP: &str = "spell the condition the same in each statement, or put it in one helper rule";
