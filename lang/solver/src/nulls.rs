//! `null` for an optional argument. Formulas speak of a call as it is sent, and conditions see it without such arguments.
//! Two policies may disagree on which those are, and then one condition can mean two things.

use std::collections::BTreeSet;

use polc_core::policy::{Input, Pattern, PatternKind, Tool, ToolId};
use polc_core::region::{Field, Region};

use super::model::Model;
use super::predicate::Quantified;
use super::predicate::{Formula, Predicate, Root, Slot, Sort, Truth};

impl Model<'_> {
    /// Turns a formula on the arguments that conditions see into one on those that are sent. With `targets`, it need only
    /// be right for their calls.
    pub(super) fn as_sent(&self, formula: &Formula, patterns: Option<&[Pattern]>) -> Formula {
        let [absent, null] = [Sort::Absent, Sort::Null].map(|sort| 1 << sort as u16);
        let tells_apart = |atom: &Predicate| match atom {
            Predicate::Is(Slot { root: Root::Input(Input::Args), steps }, sorts) => {
                steps.len() == 1 && (sorts & absent == 0) != (sorts & null == 0)
            }
            _ => false,
        };
        if !formula.facts().into_iter().any(tells_apart) {
            return formula.clone();
        }
        formula.rewritten(&mut |atom| {
            let (Predicate::Is(slot, sorts), true) = (atom, tells_apart(atom)) else { return None };
            let is_optional = self.takes_null_for_absent(slot.steps[0].as_deref()?, patterns);
            let flipped = slot.is_among(sorts ^ null);
            Some(is_optional.and(&flipped).or(&Formula::Atom(atom.clone()).without(&is_optional)))
        })
    }

    pub(super) fn truth_as_sent(&self, truth: &Truth, patterns: Option<&[Pattern]>) -> Truth {
        let yes = self.as_sent(&truth.yes, patterns);
        let no = if truth.no == truth.yes.negated() { yes.negated() } else { self.as_sent(&truth.no, patterns) };
        Truth { yes, no }
    }

    /// The calls in which `null` for this argument means absent.
    pub(super) fn takes_null_for_absent(&self, name: &str, patterns: Option<&[Pattern]>) -> Formula {
        let indexes: BTreeSet<ToolId> = match patterns {
            Some(patterns) => patterns.iter().flat_map(|pattern| self.declarations(Some(pattern))).collect(),
            None => self.policy.tools.keys().collect(),
        };
        let tools = indexes.into_iter().map(|index| &self.policy.tools[index]);
        let tools: Vec<&Tool> =
            tools.filter(|it| it.parameter(name).is_some_and(|it| it.takes_null_for_absent())).collect();
        let is_covered = |pattern: &Pattern| matches!(&pattern.kind, PatternKind::Texts(_, names) if tools.iter().any(|tool| tool.names == *names));
        if patterns.is_some_and(|patterns| patterns.iter().all(is_covered)) {
            return Formula::TRUE;
        }
        Formula::of(&Region::any(tools.iter().map(|tool| Region::texts(Field::Name, &tool.names))))
    }
}
