use polc_core::policy::{Block, Effect, Verb};
use polc_syntax::diagnostic::Code;

use super::Check;
use super::checker::{Checker, quoted, selector, span_in};

pub const CHECK: Check = Check {
    code: Code::UnguardedIrreversible,
    finds: "an `irreversible` action that is allowed with no approval",
    about: "What cannot be undone should wait for a person. A grant in a tool's block is not reported if every way to that tool \
needs approval.

Add an `ask`. If small cases may go ahead, give the label a guard that leaves them out.",
    examples: [
        "allow call drop_table
label irreversible call drop_table",
        "allow call drop_table with approval
label irreversible call drop_table",
    ],
    run,
};

fn run(checker: &Checker) {
    for label in checker.policy.labels.iter().filter(|label| label.name == "irreversible") {
        for target in &label.selector.patterns {
            let mut reported = Vec::new();
            for verb in
                label.selector.verbs.iter().copied().chain(label.selector.concerns(Verb::Http).then_some(Verb::Http))
            {
                for grant in checker.grants_near(verb, target) {
                    let block = if matches!(label.block, Block::Tool(_)) { label.block } else { grant.rule.block };
                    let labelled = checker.model.labelled(label, target, verb, false).and(&checker.unattended(block));
                    let requests = labelled.and(&checker.allowed_by(grant, verb));
                    let finding = |_: &_| {
                        let quoted = quoted(target);
                        grant
                            .finding(
                                Code::UnguardedIrreversible,
                                format!("{quoted} is irreversible, and is allowed with no approval"),
                            )
                            .related(span_in(&label.origin, target), "labelled here")
                            .help(format!(
                                "add `ask {}`",
                                selector(if verb.is_file() { verb } else { label.selector.verbs[0] }, target)
                            ))
                    };
                    if !reported.contains(&grant.span())
                        && checker.report_requests(
                            Code::UnguardedIrreversible,
                            grant,
                            (verb, &requests, Effect::Allow),
                            finding,
                        )
                    {
                        reported.push(grant.span());
                    }
                }
            }
        }
    }
}
