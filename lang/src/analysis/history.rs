//! Makes up a history under which the unknowns have the values that a solution gives them.

use std::collections::BTreeSet;

use super::fact::{Formula, Root};
use super::form::{Form, Head};
use super::model::Model;
use super::solve::{Solution, Variable};
use super::witness::{Given, Witness};
use crate::policy::{Builtin, Effect, NETWORK_LABELS, TRUSTED, Verb};
use crate::request::Request;
use crate::text::Word;
use crate::value::Value;

/// A longer history shows a reader nothing.
const MOST_REPEATS: usize = 200;

impl Model<'_> {
    /// The witness as it is, or with the history that it needs, if `confirms` accepts either.
    pub(super) fn with_history(
        &self,
        witness: &Witness,
        solution: &Solution,
        confirms: &dyn Fn(&Witness) -> bool,
    ) -> Option<Witness> {
        if confirms(witness) {
            return Some(witness.clone());
        }
        let number =
            |variable: &Variable| if let Variable::Unknown(unknown, 0) = variable { Some(*unknown) } else { None };
        let true_unknowns: BTreeSet<usize> =
            solution.fields.numbered.keys().filter(|variable| solution.is_set(variable)).filter_map(number).collect();
        let mut longer = witness.clone();
        for unknown in true_unknowns {
            longer.given.extend(
                self.vocabulary.unknowns.get(unknown).parts().iter().filter_map(|literal| self.step(literal, witness)),
            );
        }
        let counts = solution.fields.slots.iter().filter(|slot| matches!(slot.root, Root::Counter(_)));
        let repeats = counts.filter_map(|slot| usize::try_from(solution.amount(slot)?).ok()).max().unwrap_or(0);
        let again = Given::Request { request: witness.request.clone(), tool: witness.tool.clone(), result: None };
        longer.given.extend(std::iter::repeat_n(again, repeats.min(MOST_REPEATS)));
        Some(longer).filter(|longer| longer.given.len() > witness.given.len() && confirms(longer))
    }

    /// An event that makes a literal true.
    fn step(&self, literal: &Form, witness: &Witness) -> Option<Given> {
        let text = |column: usize| literal.parts().get(column).and_then(Form::as_text).map(str::to_owned);
        let call = |result| {
            Some(Given::Request { request: Request::Call(text(1)?, Value::empty_object()), tool: None, result })
        };
        match literal.head()? {
            Head::Builtin(Builtin::Role) => text(0).map(Given::Role),
            Head::Builtin(Builtin::Message) => Some(Given::Message {
                role: text(1).unwrap_or_else(|| "user".into()),
                text: text(2).unwrap_or_default(),
            }),
            Head::Builtin(Builtin::Called) => call(None),
            Head::Builtin(Builtin::Returned) => call(Some(Ok(Value::empty_object()))),
            Head::Builtin(Builtin::Failed) => call(Some(Err(text(3).unwrap_or_default()))),
            Head::Labelled(..) => self.request_labelled(literal.parts().last()?.as_text()?, witness),
            _ => None,
        }
    }

    /// A request with this label in the witness's task: one that the policy permits, if there is any.
    fn request_labelled(&self, name: &str, witness: &Witness) -> Option<Given> {
        let task = self.task(self.policy.tasks.iter().position(|task| Some(task) == witness.task.as_ref()));
        let mut choices = Vec::new();
        for label in self.policy.labels.iter().filter(|label| label.name == name) {
            let (verb, target) = (label.selector.verbs[0], label.selector.targets.first()?);
            choices.push((
                verb,
                Some(target),
                self.labelled(label, target, verb, name == TRUSTED).and(&self.fits(verb, Some(target))),
            ));
        }
        for verb in Verb::ALL.iter().copied().filter(|verb| verb.is_outbound() && NETWORK_LABELS.contains(&name)) {
            choices.push((verb, None, self.marked(name, verb, None)));
        }
        [Effect::Ask, Effect::Deny].into_iter().find_map(|effect| {
            choices.iter().find_map(|(verb, near, labelled)| {
                let wanted = Formula::all([task.clone(), labelled.clone(), self.view(*verb, *near).at_most(effect)]);
                let found = self.show(*verb, &self.assuming(&wanted, super::Past::Empty), &|_| true).witness()?;
                Some(Given::Request { request: found.request, tool: found.tool, result: None })
            })
        })
    }
}
