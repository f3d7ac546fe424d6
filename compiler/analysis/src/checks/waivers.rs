//! Applies a policy's waivers to warnings, and remembers which were needed.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use polc_core::policy::{Block, Verb, Waived, Waiver};
use polc_solver::{Formula, Model};
use polc_syntax::diagnostic::Code;
use polc_syntax::text::Word;

pub struct Waivers<'a> {
    model: &'a Model<'a>,
    /// Indices into the policy's waivers.
    by_check: HashMap<Code, Vec<usize>>,
    used: RefCell<BTreeSet<usize>>,
}

impl<'a> Waivers<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        let mut by_check: HashMap<Code, Vec<usize>> = HashMap::new();
        for (index, waiver) in model.policy.waivers.iter().enumerate() {
            if let Waived::Check(name) = &waiver.subject
                && let Some(code) = Code::from_word(name)
            {
                by_check.entry(code).or_default().push(index);
            }
        }
        Self { model, by_check, used: RefCell::default() }
    }

    pub fn none(model: &'a Model<'a>) -> Self {
        Self { model, by_check: HashMap::new(), used: RefCell::default() }
    }

    fn of(&self, code: Code) -> impl Iterator<Item = (usize, &'a Waiver)> {
        let policy = self.model.policy;
        self.by_check.get(&code).into_iter().flatten().map(move |index| (*index, &policy.waivers[*index]))
    }

    fn accepted(&self, waiver: &Waiver, verb: Verb) -> Formula {
        let named = waiver.selector.as_ref().map_or(Formula::TRUE, |selector| Formula::of(selector.region(verb)));
        self.model.block(waiver.block).and(&named)
    }

    /// The waivers that meet some of the requests, with what each accepts.
    fn meeting(&self, code: Code, verb: Verb, requests: &Formula) -> Vec<(usize, Formula)> {
        let accepted = self.of(code).map(|(index, waiver)| (index, self.accepted(waiver, verb)));
        accepted.filter(|(_, accepted)| self.model.is_possible(&requests.and(accepted), None) == Ok(true)).collect()
    }

    /// The requests of a finding that no waiver accepts. The waivers that accept some count as used.
    pub fn subtract(&self, code: Code, verb: Verb, requests: &Formula) -> Formula {
        let (indices, accepted): (Vec<_>, Vec<_>) = self.meeting(code, verb, requests).into_iter().unzip();
        self.used.borrow_mut().extend(indices);
        requests.without(&Formula::any(accepted))
    }

    /// Whether all the requests of some verb are accepted. A finding about no requests needs a waiver with no selector.
    pub fn cover(&self, code: Code, about: &[(Verb, Formula)]) -> bool {
        let blanket = self.of(code).find(|(_, waiver)| waiver.selector.is_none() && waiver.block == Block::Top);
        let covering = |(verb, requests): &(Verb, Formula)| {
            let (indices, accepted): (Vec<_>, Vec<_>) = self.meeting(code, *verb, requests).into_iter().unzip();
            let is_covered = || self.model.is_possible(&requests.without(&Formula::any(accepted)), None) == Ok(false);
            (!indices.is_empty() && is_covered()).then_some(indices)
        };
        let indices = blanket.map(|(index, _)| vec![index]).or_else(|| about.iter().find_map(covering));
        let Some(indices) = indices else { return false };
        self.used.borrow_mut().extend(indices);
        true
    }

    /// What the waivers that have been needed so far accept.
    pub fn in_use(&self, code: Code, verb: Verb) -> Formula {
        let used = self.of(code).filter(|(index, _)| self.used.borrow().contains(index));
        Formula::any(used.map(|(_, waiver)| self.accepted(waiver, verb)))
    }

    pub(crate) fn count_in_use(&self) -> usize {
        self.used.borrow().len()
    }

    pub fn unused(&self) -> Vec<&'a Waiver> {
        let indices: BTreeSet<usize> = self.by_check.values().flatten().copied().collect();
        indices.difference(&self.used.borrow()).map(|index| &self.model.policy.waivers[*index]).collect()
    }
}
