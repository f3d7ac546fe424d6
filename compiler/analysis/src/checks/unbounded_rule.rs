use polc_monitor::{Unbounded, unbounded_statements};
use polc_solver::Formula;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::Check;
use super::checker::Checker;

pub const CHECK: Check = Check {
    code: Code::UnboundedRule,
    finds: "a condition whose cost in the monitor grows with the length of the session",
    about: "The monitor keeps what each rule asks of history in a form that one lookup answers. That is not possible when a \
rule must hold the request against every earlier row in turn. Such a rule still gives the right answer, but ever more slowly, \
and past the work budget it is an error and denies. [The monitor's page](../monitor.md#cost) lists the forms that are bounded.

Look rows up by `==` with a value of the request, or reduce them with an aggregate. If the rows stay few, waive it.",
    examples: [
        r#"tool pay(account: string)
allow call list_accounts, pay
deny call pay unless returned(_, "list_accounts", _, R), A in R, lower(A) like args.account"#,
        r#"tool pay(account: string)
allow call list_accounts, pay
deny call pay unless returned(_, "list_accounts", _, R), A in R, lower(A) == args.account"#,
    ],
    run,
};

fn run(checker: &Checker) {
    let policy = checker.policy;
    let rules = policy.rules.iter().map(|rule| (&rule.origin, rule.block, &rule.selector));
    let statements = rules.chain(policy.labels.iter().map(|label| (&label.origin, label.block, &label.selector)));
    for ((origin, block, selector), unbounded) in statements.zip(unbounded_statements(policy)) {
        let Some(Unbounded { span, reason, remedy }) = unbounded.filter(|_| checker.is_own(origin)) else { continue };
        let mut finding =
            Diagnostic::new(Code::UnboundedRule, origin.span, "this gets slower as the session grows").help(remedy);
        finding.related.push((span, reason.to_owned()));
        let about = selector
            .verbs
            .iter()
            .map(|verb| (*verb, checker.model.block(block).and(&Formula::of(selector.region(*verb)))));
        checker.report(finding, &about.collect::<Vec<_>>());
    }
}
