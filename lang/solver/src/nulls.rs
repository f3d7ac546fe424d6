//! `null` for an optional argument. Formulas speak of a call as it is sent, and conditions see it without such arguments.
//! Two policies may disagree on which those are, and then one condition can mean two things.

use std::collections::{BTreeSet, HashSet};

use polc_core::pattern::Language;
use polc_core::policy::{Builtin, Input, Pattern, PatternKind, Policy, Tool, ToolId};
use polc_core::region::{Field, Region};

use super::model::Model;
use super::predicate::Quantified;
use super::predicate::{Formula, Predicate, Root, Slot, Sort, Truth};
use super::term::{Head, Term, Vocabulary};

/// The tools and the arguments for which a policy takes `null` for absent.
pub type Optionals = Vec<(Language, String)>;

/// How one policy's [`Optionals`] differ from those of the first policy that used the vocabulary.
pub struct Difference {
    number: usize,
    arguments: BTreeSet<String>,
}

impl Difference {
    pub fn of(policy: &Policy, vocabulary: &Vocabulary) -> Self {
        let of_tool = |tool: &Tool| -> Optionals {
            let optional = tool.parameters.iter().filter(|parameter| parameter.takes_null_for_absent());
            optional.map(|parameter| (tool.names.clone(), parameter.name.clone())).collect()
        };
        let number = vocabulary.optionals.number(policy.tools.iter().flat_map(of_tool).collect());
        let lists = [0, number].map(|number| vocabulary.optionals.get(number));
        let [first, own] = lists.each_ref().map(|list| list.iter().collect::<HashSet<_>>());
        Self { number, arguments: first.symmetric_difference(&own).map(|(_, name)| name.clone()).collect() }
    }

    /// A conjunction, marked as this policy's own if the difference may bear on it.
    pub fn marked(&self, conjunction: Term, vocabulary: &Vocabulary) -> Term {
        let mut is_affected = |form: &Term| {
            form.as_text().is_some_and(|text| self.arguments.contains(text))
                || form.head() == Some(&Head::Clause) && reads_all_arguments(form)
        };
        if !self.arguments.is_empty()
            && (reads_all_arguments(&conjunction) || vocabulary.reaches(&conjunction, &mut is_affected))
        {
            return Term::node(Head::AllUnder(self.number), conjunction.parts().iter().cloned());
        }
        conjunction
    }
}

/// Whether it uses the arguments of this call or an earlier one other than by naming a field.
fn reads_all_arguments(form: &Term) -> bool {
    let is_call =
        |it: &Term| matches!(it.head(), Some(Head::Builtin(Builtin::Called | Builtin::Returned | Builtin::Failed)));
    let mut whole = vec![&Term::Input(Input::Args)];
    for call in form.descendants().filter(|it| is_call(it)) {
        if whole.contains(&&call.parts()[2]) {
            return true;
        }
        whole.push(&call.parts()[2]);
    }
    form.descendants().filter(|it| !is_call(it)).any(|node| match (node.head(), node.parts()) {
        (Some(Head::Index | Head::Has), [_, Term::Constant(_), ..]) => false,
        (_, parts) => parts.iter().any(|part| whole.contains(&part)),
    })
}

impl Model<'_> {
    /// Turns a formula on the arguments that conditions see into one on those that are sent. With `targets`, it need only
    /// be right for their calls.
    pub(super) fn as_sent(&self, formula: &Formula, targets: Option<&[Pattern]>) -> Formula {
        let [absent, null] = [Sort::Absent, Sort::Null].map(|sort| 1 << sort as u16);
        let tells_apart = |fact: &Predicate| match fact {
            Predicate::Is(Slot { root: Root::Input(Input::Args), steps }, sorts) => {
                steps.len() == 1 && (sorts & absent == 0) != (sorts & null == 0)
            }
            _ => false,
        };
        if !formula.facts().into_iter().any(tells_apart) {
            return formula.clone();
        }
        formula.rewritten(&mut |fact| {
            let (Predicate::Is(slot, sorts), true) = (fact, tells_apart(fact)) else { return None };
            let is_optional = self.takes_null_for_absent(slot.steps[0].as_deref()?, targets);
            let flipped = slot.is_among(sorts ^ null);
            Some(is_optional.and(&flipped).or(&Formula::Atom(fact.clone()).without(&is_optional)))
        })
    }

    pub(super) fn truth_as_sent(&self, truth: &Truth, targets: Option<&[Pattern]>) -> Truth {
        let yes = self.as_sent(&truth.yes, targets);
        let no = if truth.no == truth.yes.negated() { yes.negated() } else { self.as_sent(&truth.no, targets) };
        Truth { yes, no }
    }

    /// The calls in which `null` for this argument means absent.
    pub(super) fn takes_null_for_absent(&self, name: &str, targets: Option<&[Pattern]>) -> Formula {
        let places: BTreeSet<ToolId> = match targets {
            Some(targets) => targets.iter().flat_map(|target| self.declarations(Some(target))).collect(),
            None => self.policy.tools.keys().collect(),
        };
        let tools = places.into_iter().map(|place| &self.policy.tools[place]);
        let tools: Vec<&Tool> =
            tools.filter(|it| it.parameter(name).is_some_and(|it| it.takes_null_for_absent())).collect();
        let is_covered = |target: &Pattern| matches!(&target.kind, PatternKind::Texts(_, names) if tools.iter().any(|tool| tool.names == *names));
        if targets.is_some_and(|targets| targets.iter().all(is_covered)) {
            return Formula::TRUE;
        }
        Formula::of(&Region::any(tools.iter().map(|tool| Region::texts(Field::Name, &tool.names))))
    }
}
