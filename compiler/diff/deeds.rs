//! A tool that is no longer declared to do something. Its calls may get the same answers, and yet lose the labels and the
//! approvers of what they did.

use polc_lang::analysis::Outcome;
use polc_lang::policy::{Does, Effect, Tool, Verb};
use polc_lang::region::{Field, Region};

use super::{Aspect, Pair, Weakening, phrase};

pub fn weakenings(Pair { loose, strict, is_ceiling, .. }: Pair) -> Vec<Weakening> {
    let carries_something = |does: &&Does| {
        let is_labelled = strict.policy.labels.iter().any(|label| label.selector.concerns(does.verb));
        let needs_approval =
            strict.policy.rules.iter().any(|rule| rule.approver.is_some() && rule.selector.concerns(does.verb));
        needs_approval || !is_ceiling && (is_labelled || does.verb.is_outbound() || does.verb == Verb::Run)
    };
    let is_kept = |tool: &Tool, does: &Does| {
        let covers = |other: &&Tool| {
            other.names == tool.names || tool.names.as_literal().is_some_and(|name| other.names.matches(&name))
        };
        let is_same =
            |other: &Does| (other.verb, format!("{:?}", other.target)) == (does.verb, format!("{:?}", does.target));
        loose.policy.tools.iter().filter(covers).flat_map(|other| &other.does).any(is_same)
    };
    let may_be_called = |tool: &Tool| {
        let names = Region::texts(Field::Name, &tool.names);
        let mut grants = loose.policy.rules.iter().filter(|rule| rule.effect == Effect::Allow);
        grants.any(|rule| rule.selector.region(Verb::Call).and(&names).find() != Ok(None))
    };
    let weakening = |tool: &Tool| {
        let lost = tool.does.iter().filter(carries_something).find(|does| !is_kept(tool, does))?;
        let (name, verb) = (phrase::quoted(&tool.written), lost.verb);
        let summaries = [
            format!("no longer gives calls of {name} the labels and approvals of what they {verb}"),
            format!("gives calls of {name} the labels and approvals of what they {verb}"),
        ];
        let shown = Outcome::Unproved("its `does` has changed".to_owned());
        Some(Weakening {
            shown,
            ..Weakening::new(Aspect::Label, format!("the tool {name}"), 48, summaries).strict(&tool.origin)
        })
    };
    strict
        .policy
        .tools
        .iter()
        .filter(|tool| !tool.does.is_empty())
        .filter_map(|tool| weakening(tool).filter(|_| may_be_called(tool)))
        .collect()
}
