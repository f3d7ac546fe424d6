//! Stricter answers that may loosen later ones: each adds a refusal to history, which a condition can read.

use polc_core::pattern::Language;
use polc_core::policy::{Effect, Verb};
use polc_core::region::{Field, Region};
use polc_solver::Formula;
use polc_syntax::text::Word;

use super::change::ChangeKind;
use super::pair::{Pair, Side, Weakening};
use super::polarity::Polarities;
use crate::unproved::UnprovedReason;

pub(crate) fn weakening(pair: Pair, polarities: &Polarities) -> Option<Weakening> {
    let are_seen = || [pair.loose, pair.strict].iter().all(|side| side.model.may_see_refusals());
    let tools = Some(polarities.loosening_refusals()).filter(|tools| !tools.is_empty() && are_seen())?;
    let tool = tools.into_iter().find(|tool| may_refuse_more(pair, *tool))?;
    let kind = ChangeKind::MoreRefusals { tool: tool.map(str::to_owned) };
    Some(Weakening::new(kind, 48).unproved(UnprovedReason::RefusalsAreRead))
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
