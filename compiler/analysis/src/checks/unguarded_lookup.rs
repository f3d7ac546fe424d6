use polc_core::policy::{ArgumentType, Condition, Input, Verb};
use polc_solver::{Formula, HistoryAssumption};
use polc_syntax::diagnostic::Code;

use super::Check;
use super::checker::{Checker, Item};

pub const CHECK: Check = Check {
    code: Code::UnguardedLookup,
    finds: "a restriction that is escaped by never making the lookup, or by omitting an optional argument",
    about: "`deny … if LOOKUP, BAD` denies nothing until the agent has made the lookup, and the agent need not. In the same way, \
`has args.x, args.x > 100` lets through a call without `x`, for which the tool will choose a value. Optional flags and lists \
are not reported, since leaving one out is the harmless choice.

Say what must be true: `deny … unless LOOKUP, GOOD`.",
    examples: [
        r#"tool cancel(id: string)
allow call get_booking, cancel
deny call cancel if returned(_, "get_booking", A, B), A.id == args.id, B.refundable == false"#,
        r#"tool cancel(id: string)
allow call get_booking, cancel
deny call cancel unless returned(_, "get_booking", A, B), A.id == args.id, B.refundable == true"#,
    ],
    run,
};

fn run(checker: &Checker) {
    for item in checker.restrictions() {
        let Some(condition) = &item.rule.condition else { continue };
        let (model, verb) = (checker.model, item.rule.selector.verbs[0]);
        let looser = item.next_looser();
        let part = checker.part(item, verb);
        let fitting = part.matches.and(&model.fits(verb, item.near()));
        let escaped = || fitting.and(&model.at_most(&checker.view(item, verb), item.near(), looser));
        let at_rest = |formula: &Formula| model.assuming(formula, HistoryAssumption::Empty);

        if model.reads_a_lookup(condition) && checker.is_impossible(item, &at_rest(&fitting.and(&part.holds))) {
            // Another rule may demand the lookup in just the cases where this one could apply.
            let could_apply = model.forgetting(&part.holds);
            checker.report_requests(
                Code::UnguardedLookup,
                item,
                (verb, &at_rest(&escaped()).and(&could_apply), looser),
                |_| {
                    let finding = item.finding(
                        Code::UnguardedLookup,
                        "this restricts nothing until the agent makes the lookup, and it need not",
                    );
                    finding.help("turn it round: `unless LOOKUP, GOOD` also holds when there was no lookup")
                },
            );
        }
        for name in optional_values(checker, item, condition) {
            let is_given = model.has_argument(&name);
            let needs_it = checker.is_impossible(item, &fitting.and(&part.holds.or(&part.fails)).without(&is_given));
            let others_pass = model.guard(&item.rule.selector, Some(condition), verb, false).no;
            let tests_its_value = model.tests_value_of(&part.holds, &name)
                && checker.is_possible(item, &fitting.and(&others_pass).and(&is_given));
            if needs_it && tests_its_value {
                checker.report_requests(
                    Code::UnguardedLookup,
                    item,
                    (verb, &escaped().without(&is_given), looser),
                    |_| {
                        let finding =
                            item.finding(Code::UnguardedLookup, format!("a call escapes this by leaving out `{name}`"));
                        finding.help(format!(
                            "turn it round, as in `unless has args.{name}, …`, or make the argument required"
                        ))
                    },
                );
            }
        }
    }
}

/// The strings and numbers that a condition asks for with `has`, and that a declaration lets a call omit.
fn optional_values(checker: &Checker, item: Item, condition: &Condition) -> Vec<String> {
    let tested = condition.uses.tested_fields.iter().filter(|(input, _)| *input == Input::Args && item.has(Verb::Call));
    let is_optional = |name: &&String| {
        checker
            .model
            .declarations(item.near())
            .into_iter()
            .filter_map(|tool| checker.policy.tools[tool].parameter(name))
            .any(|parameter| {
                parameter.is_optional && !matches!(parameter.argument_type, ArgumentType::Bool | ArgumentType::List(_))
            })
    };
    tested.map(|(_, name)| name).filter(is_optional).cloned().collect()
}
