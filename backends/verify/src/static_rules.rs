//! What a policy allows whatever the history is and whatever an approver says: the behaviour expected of an artifact.
//!
//! The derivation is a case analysis of the reference evaluator. A rule's condition holds, does not hold, or is an
//! error, and each case gives the rule an [`Outcome`]. The targets derive the same sets in their own way.

use polc_core::linux;
use polc_core::policy::{Denial, Effect, Policy, Rule, Scope, Selector, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region, Set};
use polc_targets::subject::Subject;

/// A request of one verb is allowed if it is in some grant and in no restriction.
pub(crate) struct StaticRules<'p> {
    pub grants: Vec<Clause<'p>>,
    pub restrictions: Vec<Clause<'p>>,
    /// The statements that no static artifact can enforce as written, each with the reason.
    pub inexact: Vec<(Subject, &'static str)>,
}

/// The requests that one statement grants or refuses.
pub(crate) struct Clause<'p> {
    pub subject: Subject,
    pub selector: &'p Selector,
    /// The selector's region, or for a syscall the part of it that the condition picks.
    pub region: Region,
    pub denial: Option<Denial>,
}

/// What one rule contributes to the answer for a request that its selector matches.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Grants,
    /// The other rules decide. A grant with approval is of this kind, since a plain grant makes it needless.
    Abstains,
    /// The request is denied or waits for an approver, whatever grants it.
    Blocks,
}

/// The requests of a rule's selector, by what is known of its condition without a history.
struct Cases {
    holds: Region,
    /// A superset of `holds`.
    may_hold: Region,
}

impl Cases {
    fn of(rule: &Rule, verb: Verb) -> Self {
        let selected = rule.selector.region(verb);
        let Some(condition) = &rule.condition else {
            return Self { holds: selected.clone(), may_hold: selected.clone() };
        };
        if verb != Verb::Syscall {
            return Self { holds: Region::FALSE, may_hold: selected.clone() };
        }
        // A filter sees a syscall's arguments, whose widths differ from one syscall to the next.
        let (mut holds, mut may_hold) = (Vec::new(), Vec::new());
        for index in
            numbers_in(selected).intersection(&Ranges::between(0, linux::syscalls().len() as u128 - 1)).numbers()
        {
            let bounds = condition.bounds(&linux::syscalls()[index as usize]);
            let call = Region::numbers(Field::Syscall, Ranges::one(index));
            holds.push(call.and(&bounds.surely));
            may_hold.push(call.and(&bounds.possibly));
        }
        Self { holds: Region::any(holds), may_hold: Region::any(may_hold) }
    }

    fn is_decided(&self) -> bool {
        self.holds == self.may_hold
    }
}

fn outcome_if_true(rule: &Rule) -> Outcome {
    match (rule.effect, rule.approver) {
        (Effect::Allow, None) => Outcome::Grants,
        (Effect::Allow, Some(_)) => Outcome::Abstains,
        (Effect::Ask | Effect::Deny, _) => Outcome::Blocks,
    }
}

fn rules_for(policy: &Policy, scope: Scope, verb: Verb) -> impl Iterator<Item = (Subject, &Rule)> {
    let rules = policy.rules.iter_enumerated().map(|(id, rule)| (Subject::Rule(id), rule));
    rules.filter(move |(_, rule)| scope.includes(rule.block) && rule.selector.concerns(verb))
}

impl<'p> StaticRules<'p> {
    /// An under-approximation: each undecided condition takes its worst case, and each limit is used up.
    pub(crate) fn surely_allowed(policy: &'p Policy, scope: Scope, verb: Verb) -> Self {
        let mut rules = Self { grants: Vec::new(), restrictions: Vec::new(), inexact: Vec::new() };
        for (subject, rule) in rules_for(policy, scope, verb) {
            let (cases, outcome) = (Cases::of(rule, verb), outcome_if_true(rule));
            // The evaluator denies a request for which any rule's condition is an error.
            let may_fail = !cases.is_decided() && rule.condition.as_ref().is_some_and(|it| it.uses.can_fail);
            let blocked = match outcome {
                Outcome::Blocks => Some(cases.may_hold.clone()),
                Outcome::Grants | Outcome::Abstains => may_fail.then(|| cases.may_hold.without(&cases.holds)),
            };
            let reason = match (outcome, cases.is_decided()) {
                (Outcome::Blocks, _) if rule.effect == Effect::Ask => {
                    Some("this target cannot ask for approval, so it denies")
                }
                (Outcome::Blocks, false) => Some("this target cannot evaluate the condition, so it always denies"),
                (_, false) if may_fail => {
                    Some("this target cannot evaluate the condition, and an error in it would deny, so it denies")
                }
                (_, false) => Some("this target cannot evaluate the condition, so the grant is left out"),
                (Outcome::Abstains, true) => Some("this target cannot ask for approval, so the grant is left out"),
                (Outcome::Grants | Outcome::Blocks, true) => None,
            };
            let clause = |region| Clause { subject, selector: &rule.selector, region, denial: rule.denial };
            if let Some(blocked) = blocked {
                rules.restrictions.push(clause(blocked));
            }
            if outcome == Outcome::Grants && cases.holds != Region::FALSE {
                rules.grants.push(clause(cases.holds));
            }
            if let Some(reason) = reason {
                rules.inexact.push((subject, reason));
            }
        }
        for (id, limit) in policy.limits.iter_enumerated() {
            let (subject, selector) = (Subject::Limit(id), &limit.selector);
            if !scope.includes(limit.block) || !selector.concerns(verb) {
                continue;
            }
            rules.restrictions.push(Clause { subject, selector, region: selector.region(verb).clone(), denial: None });
            // The policy itself denies a raw connection that could carry the requests of an `http` limit.
            if !selector.is_raw(verb) {
                rules.inexact.push((subject, "this target cannot count, so it denies"));
            }
        }
        rules
    }

    /// An over-approximation of what passes without an approver: each undecided condition takes its best case.
    pub(crate) fn possibly_allowed(policy: &'p Policy, scope: Scope, verb: Verb) -> Self {
        let mut rules = Self { grants: Vec::new(), restrictions: Vec::new(), inexact: Vec::new() };
        for (subject, rule) in rules_for(policy, scope, verb) {
            let cases = Cases::of(rule, verb);
            let clause = |region| Clause { subject, selector: &rule.selector, region, denial: rule.denial };
            match outcome_if_true(rule) {
                Outcome::Grants => rules.grants.push(clause(cases.may_hold)),
                Outcome::Blocks if cases.holds != Region::FALSE => rules.restrictions.push(clause(cases.holds)),
                Outcome::Blocks | Outcome::Abstains => {}
            }
        }
        rules
    }

    pub fn granted(&self) -> Region {
        Region::any(self.grants.iter().map(|clause| clause.region.clone()))
    }

    pub fn allowed(&self) -> Region {
        self.granted().without(&Region::any(self.restrictions.iter().map(|clause| clause.region.clone())))
    }
}

/// Whether a region of syscalls has this one, with at least some arguments.
pub(crate) fn may_call(allowed: &Region, name: &str) -> bool {
    let call = |index| Point::default().with_number(Field::Syscall, index);
    linux::syscall(name).is_some_and(|syscall| allowed.given(&call(syscall.index)) != Region::FALSE)
}

/// The members of a region over one numeric field, such as the ports of `listen` requests.
pub(crate) fn numbers_in(region: &Region) -> Ranges {
    match region {
        Region::Const(holds) => Ranges::from_iter(holds.then(Ranges::all)),
        Region::Atom(atom) => match &atom.set {
            Set::Numbers(numbers) => Ranges::clone(numbers),
            Set::Texts(_) | Set::Masked(..) => Ranges::default(),
        },
        Region::Not(inner) => numbers_in(inner).complement(),
        Region::Any(parts) => parts.iter().map(numbers_in).collect(),
        Region::All(parts) => parts.iter().map(|part| numbers_in(part).complement()).collect::<Ranges>().complement(),
    }
}
