//! What one policy allows that another does not.

use std::collections::BTreeSet;

use polc_core::pattern::Language;
use polc_core::policy::{Does, Effect, Pattern, Tool, Verb};
use polc_syntax::text::Word;

use super::model::Model;
use super::predicate::Formula;
use super::search::SearchResult;
use super::view::{Part, View};
use super::witness::Witness;

/// Requests that a grant lets through, and to which the other policy gives a stricter answer.
pub struct Excess<'a> {
    pub grant: Part<'a>,
    /// Never [`SearchResult::None`].
    pub outcome: SearchResult,
}

impl<'a> Model<'a> {
    /// One for each pattern of a grant that goes beyond the other policy, in the scopes given.
    /// The other's limits are left to the caller.
    pub fn beyond(&self, other: &Model, scopes: &Formula) -> Vec<Excess<'a>> {
        let mut found: Vec<Excess> = Vec::new();
        let mut reported = std::collections::HashSet::new();
        for verb in Verb::ALL.iter().copied() {
            for grant in self.view(verb, None).parts.iter().filter(|part| part.effect == Effect::Allow) {
                if reported.contains(&grant.target.id()) {
                    continue;
                }
                let outcomes = [Effect::Ask, Effect::Allow]
                    .into_iter()
                    .map(|effect| self.exceeds(other, grant, verb, effect, scopes));
                let mut outcomes: Vec<SearchResult> =
                    outcomes.filter(|outcome| !matches!(outcome, SearchResult::None)).collect();
                outcomes.sort_by_key(|outcome| !matches!(outcome, SearchResult::Found(_)));
                if let Some(outcome) = outcomes.into_iter().next() {
                    reported.insert(grant.target.id());
                    found.push(Excess { grant: Part::clone(grant), outcome });
                }
            }
        }
        found
    }

    /// Where a grant gives this answer or a looser one, and the other policy a stricter one.
    fn exceeds(&self, other: &Model, grant: &Part, verb: Verb, effect: Effect, scopes: &Formula) -> SearchResult {
        let near = Some(grant.target);
        let here = self.through(grant.target, verb, effect);
        let there = other.at_most_beside(self, &other.view(verb, near).uncounted(), near, effect);
        let confirms = |witness: &Witness| {
            witness.answer(self.policy).effect <= effect && witness.answer(other.policy).effect > effect
        };
        self.find_witness(verb, &Formula::all([scopes.clone(), here, there.negated()]), &confirms)
    }

    /// Like [`Self::at_most`], but without what a tool does under both policies. That is compared with the other requests
    /// of its verb, so a change there is not reported again for each tool.
    pub fn at_most_beside(&self, other: &Model, view: &View, near: Option<&Pattern>, effect: Effect) -> Formula {
        self.at_most_doing(view, near, effect, |tool, does| !other.declares(tool, does, self))
    }

    /// Equal for two declarations, of any policies, that admit the same calls and make the same requests.
    pub fn signature(tool: &Tool) -> impl Eq + std::hash::Hash + use<> {
        let parameters = tool
            .parameters
            .iter()
            .map(|parameter| (parameter.name.clone(), parameter.is_optional, parameter.argument_type.to_string()));
        (
            tool.names.clone(),
            BTreeSet::from_iter(parameters),
            tool.is_open,
            tool.has_block,
            BTreeSet::from_iter(tool.does.iter().map(shape)),
        )
    }

    /// Whether this policy has the tool do the same as the other does, in the same scope.
    fn declares(&self, tool: &Tool, does: &Does, other: &Model) -> bool {
        let mut own = self.tools_near(tool).filter(|own| own.names == tool.names);
        own.any(|own| own.does.iter().any(|own| shape(own) == shape(does))) && self.blocks(tool) == other.blocks(tool)
    }

    /// The scopes in which some calls of a tool, which may be another policy's, would run.
    pub fn blocks(&self, tool: &Tool) -> Vec<&'a Language> {
        self.tools_near(tool).filter(|other| other.has_block).map(|other| &other.names).collect()
    }

    fn tools_near(&self, tool: &Tool) -> impl Iterator<Item = &'a Tool> {
        self.declarations(Some(&tool.pattern())).into_iter().map(|other| &self.policy.tools[other])
    }
}

fn shape(does: &Does) -> (Verb, String) {
    (does.verb, format!("{:?}", (&does.method, &does.target)))
}
