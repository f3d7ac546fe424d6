//! Compares the BDD of a filter with that of the policy, and reports each input on which they differ.

use polc_core::linux::Syscall;
use polc_core::policy::{Denial, Verb};
use polc_core::region::{Atom, Field, Region, Set};
use polc_core::request::Request;
use polc_targets::subject::Subject;

use super::action::{ALLOW, KILL_PROCESS, answer, errno, is_wider};
use super::error::FilterError;
use super::layout::Data;
use crate::bdd::{Assignment, Bdd, FALSE, Node, TRUE};
use crate::checker::Checker;
use crate::report::FindingKind;
use crate::static_rules::{Clause, StaticRules};

/// An input on which a filter has the wrong action.
struct Mismatch {
    syscall: Option<&'static Syscall>,
    input: Assignment,
    actual: u32,
    expected: u32,
}

/// One attempt at a proof, in one order of the variables.
pub(crate) struct Proof<'s> {
    pub bdd: Bdd,
    pub data: Data,
    pub rules: &'s StaticRules<'s>,
    mismatches: Vec<Mismatch>,
}

impl Proof<'_> {
    fn arguments_of(&mut self, region: &Region, syscall: &Syscall) -> Node {
        let truth = |holds| if holds { TRUE } else { FALSE };
        match region {
            Region::Const(holds) => truth(*holds),
            Region::Atom(Atom { field: Field::Argument(index), set: Set::Masked(mask, numbers) }) => {
                self.bdd.masked(self.data.argument((*index).into()), (*mask).into(), numbers)
            }
            Region::Atom(Atom { set, .. }) => truth(matches!(set, Set::Numbers(all) if all.contains(syscall.index))),
            Region::Not(inner) => {
                let inner = self.arguments_of(inner, syscall);
                self.bdd.not(inner)
            }
            Region::All(parts) => {
                let each =
                    parts.iter().map(|part| Some(self.arguments_of(part, syscall)).filter(|node| *node != FALSE));
                each.collect::<Option<Vec<_>>>().map_or(FALSE, |nodes| self.bdd.all(&nodes))
            }
            Region::Any(parts) => {
                let nodes: Vec<_> = parts.iter().map(|part| self.arguments_of(part, syscall)).collect();
                self.bdd.any(&nodes)
            }
        }
    }

    /// The policy's action for each value of a syscall's registers, and the statements that match some.
    pub fn expected(&mut self, syscall: &Syscall) -> (Node, Vec<Subject>) {
        self.actions(self.rules, syscall)
    }

    /// The same for any rules.
    pub fn actions(&mut self, rules: &StaticRules, syscall: &Syscall) -> (Node, Vec<Subject>) {
        let mut matching = |parts: &[Clause]| -> Vec<_> {
            let each = parts.iter().map(|it| (it.denial, it.subject, self.arguments_of(&it.region, syscall)));
            each.filter(|(.., node)| *node != FALSE).collect()
        };
        let (grants, mut restrictions) = (matching(&rules.grants), matching(&rules.restrictions));
        restrictions.sort_by_key(|(denial, ..)| *denial);
        let refused = errno(syscall.default_errno());
        let layers = restrictions.chunk_by(|a, b| a.0 == b.0).map(|layer| match layer[0].0 {
            None => (layer, refused),
            Some(Denial::Errno(number)) => (layer, errno(number)),
            Some(Denial::Kill) => (layer, KILL_PROCESS),
        });
        let mut expected = self.bdd.leaf(refused);
        for (layer, action) in [(&grants[..], ALLOW)].into_iter().chain(layers) {
            let matched = self.bdd.any(&layer.iter().map(|(.., node)| *node).collect::<Vec<_>>());
            let action = self.bdd.leaf(action);
            expected = self.bdd.ite(matched, action, expected);
        }
        (expected, grants.iter().chain(&restrictions).map(|(_, subject, _)| *subject).collect())
    }

    /// Records one mismatch, preferring one that widens.
    pub fn compare(&mut self, syscall: Option<&'static Syscall>, actual: Node, expected: Node) {
        let counts: [fn(u32, u32) -> bool; 3] = [|actual, _| actual == ALLOW, is_wider, |_, _| true];
        let input = counts.into_iter().find_map(|counts| {
            let differing = self.bdd.difference(actual, expected, counts);
            self.bdd.least_model(differing)
        });
        if let Some(input) = input {
            let [actual, expected] = [actual, expected].map(|node| self.bdd.value(node, &input));
            self.mismatches.push(Mismatch { syscall, input, actual, expected });
        }
    }
}

/// Runs `attempt` in one variable order, and in the other if the first takes too many steps.
pub fn prove(checker: &mut Checker, attempt: impl Fn(&mut Proof, &Checker) -> Result<(), FilterError>) {
    let rules = checker.static_rules(Verb::Syscall);
    let in_order = |data| {
        let mut proof = Proof { bdd: Bdd::new(), data, rules: &rules, mismatches: Vec::new() };
        let result = attempt(&mut proof, checker);
        proof.bdd.checked((data, proof.mismatches, result))
    };
    let proved = in_order(Data::suited_to(&rules)).or_else(|_| in_order(Data::ByBit));
    let Some((data, mismatches, result)) = checker.or_unproved(proved) else { return };
    for Mismatch { syscall, input, actual, expected } in mismatches {
        let kind = if is_wider(actual, expected) { FindingKind::Widens } else { FindingKind::Narrows };
        let registers: [u64; 6] = std::array::from_fn(|index| input.get(data.argument(index as u16)) as u64);
        let pointer = Some(input.get(Data::POINTER)).filter(|pointer| *pointer != 0);
        let pointer = pointer.map_or(String::new(), |pointer| format!(" from the address {pointer:#x}"));
        let shown = format!("the registers {}{pointer}", registers.map(|register| format!("{register:#x}")).join(", "));
        let Some(syscall) = syscall else {
            let (number, arch) = (input.get(Data::NUMBER), input.get(Data::ARCH));
            let (actual, expected) = (answer(actual), answer(expected));
            let call = format!("the number {number:#x} of the architecture {arch:#x}, with {shown}");
            checker.report(kind, format!("for {call}, it says \"{actual}\" in place of \"{expected}\""));
            continue;
        };
        let request = Request::syscall(syscall, registers);
        let is_whole = pointer.is_empty() && matches!(request, Request::Syscall(_, cut) if cut == registers);
        let what = match (actual, expected) {
            (ALLOW, _) => "it allows what the policy does not",
            (_, ALLOW) => "it does not allow what the policy does",
            _ => "it denies in another way than the policy",
        };
        let message = if is_whole { what.to_owned() } else { format!("{what}, with {shown}") };
        checker.report_difference(kind, &request, &answer(actual), message);
    }
    checker.or_unproved(result);
}
