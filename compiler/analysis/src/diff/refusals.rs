//! A stricter answer adds a refusal to history, and a condition that sees it may let a later request through for it.

use polc_core::pattern::Language;
use polc_core::policy::{Effect, Verb};
use polc_core::region::{Field, Region};
use polc_solver::{Formula, SearchResult};
use polc_syntax::text::Word;

use super::readings::Readings;
use super::{Aspect, Pair, Side, Weakening, phrase};

pub fn weakening(pair: Pair, readings: &Readings) -> Option<Weakening> {
    let tool = readings.easing_refusals().into_iter().find(|tool| may_refuse_more(pair, *tool))?;
    let requests = tool.map_or("requests".to_owned(), |tool| format!("calls of {}", phrase::quoted(tool)));
    let summaries = ["more", "fewer"].map(|amount| format!("refuses {amount} {requests}"));
    Some(Weakening {
        shown: SearchResult::Unproved(
            "a condition that sees refusals can let a later request through for that".to_owned(),
        ),
        ..Weakening::new(Aspect::Answer, "refused requests", 48, summaries)
    })
}

/// Whether the loose side gives a stricter answer to some call of this tool, or without one to any request. An `ask`
/// counts, since a rejection is a refusal too, and so do limits.
fn may_refuse_more(Pair { loose, strict, sessions, .. }: Pair, tool: Option<&str>) -> bool {
    // What a tool does can have its call refused, and is compared with the other requests of its verb.
    let does_something = |tool: &str| {
        let mut declarations = loose.policy.tools.iter().chain(&strict.policy.tools);
        declarations.any(|declared| declared.names.matches(tool) && !declared.does.is_empty())
    };
    let verbs = if tool.is_some_and(|tool| !does_something(tool)) { &[Verb::Call] } else { Verb::ALL };
    verbs.iter().copied().any(|verb| {
        let named = match tool {
            Some(tool) if verb == Verb::Call => Formula::of(&Region::texts(Field::Name, &Language::literal(tool))),
            _ => Formula::TRUE,
        };
        [Effect::Allow, Effect::Ask].into_iter().any(|effect| {
            let gives = |side: Side, other: Side| {
                side.model.at_most_beside(other.model, &side.model.view(verb, None), None, effect)
            };
            let (before, after) = (gives(strict, loose), gives(loose, strict));
            let stricter = Formula::all([sessions.clone(), named.clone(), before.without(&after)]);
            before != after && loose.model.is_possible(&stricter, None) != Ok(false)
        })
    })
}
