//! The policy as a target sees it that can neither ask nor see history: what is allowed whatever has happened.

use polc_core::linux;
use polc_core::policy::{Bounds, Condition, Denial, Effect, Policy, Scope, Selector, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};

use crate::ledger::{Ledger, Subject, Verdict};

/// A request of this verb is allowed if it is in some grant and in no restriction.
pub struct Standing<'p> {
    pub grants: Vec<Part<'p>>,
    pub restrictions: Vec<Part<'p>>,
    /// An entry for each statement in scope and for the default denial: `stricter` where this view has lost something,
    /// and otherwise `exact`. A target starts from it, and records what it loses in turn.
    pub ledger: Ledger,
}

pub struct Part<'p> {
    pub subject: Subject,
    pub selector: &'p Selector,
    /// The selector's region, or for a syscall the part of it that the condition picks.
    pub region: Region,
    pub denial: Option<Denial>,
}

impl<'p> Standing<'p> {
    pub fn new(policy: &'p Policy, scope: Scope, verb: Verb) -> Self {
        let mut standing = Self { grants: Vec::new(), restrictions: Vec::new(), ledger: Ledger::default() };
        standing.ledger.record(Subject::Default, verb, Verdict::exact());

        let rules = policy.rules.iter_enumerated();
        for (index, rule) in rules.filter(|(_, rule)| scope.includes(rule.block) && rule.selector.concerns(verb)) {
            let subject = Subject::Rule(index);
            let part = |region| Part { subject, selector: &rule.selector, region, denial: rule.denial };
            let Bounds { surely, possibly } = bounds(&rule.selector, rule.condition.as_ref(), verb);
            let is_decided = surely == possibly;
            let loss = if rule.effect == Effect::Allow {
                // An error denies, whatever else grants the request.
                let can_fail = !is_decided && rule.condition.as_ref().is_some_and(|condition| condition.uses.can_fail);
                if can_fail {
                    standing.restrictions.push(part(possibly.without(&surely)));
                }
                if rule.approver.is_none() && surely != Region::FALSE {
                    standing.grants.push(part(surely));
                }
                match (can_fail, is_decided, rule.approver) {
                    (true, ..) => {
                        Some("this target cannot evaluate the condition, and an error in it would deny, so it denies")
                    }
                    (_, false, _) => Some("this target cannot evaluate the condition, so the grant is left out"),
                    (_, _, Some(_)) => Some("this target cannot ask for approval, so the grant is left out"),
                    (_, _, None) => None,
                }
            } else {
                standing.restrictions.push(part(possibly));
                match (rule.effect, is_decided) {
                    (Effect::Ask, _) => Some("this target cannot ask for approval, so it denies"),
                    (_, false) => Some("this target cannot evaluate the condition, so it always denies"),
                    (_, true) => None,
                }
            };
            standing.ledger.record(subject, verb, loss.map_or_else(Verdict::exact, Verdict::stricter));
        }

        let limits = policy.limits.iter_enumerated();
        for (index, limit) in limits.filter(|(_, limit)| scope.includes(limit.block) && limit.selector.concerns(verb)) {
            let (subject, selector) = (Subject::Limit(index), &limit.selector);
            standing.restrictions.push(Part { subject, selector, region: selector.region(verb).clone(), denial: None });
            // An `http` limit denies raw connections in the policy too.
            let verdict = if selector.is_raw(verb) {
                Verdict::exact()
            } else {
                Verdict::stricter("this target cannot count, so it denies")
            };
            standing.ledger.record(subject, verb, verdict);
        }
        standing
    }

    pub fn allowed(&self) -> Region {
        let union = |parts: &[Part]| Region::any(parts.iter().map(|part| part.region.clone()));
        union(&self.grants).without(&union(&self.restrictions))
    }

    /// What the default denial refuses.
    pub fn ungranted(&self) -> Region {
        Region::any(self.grants.iter().map(|part| part.region.clone())).negated()
    }
}

fn bounds(selector: &Selector, condition: Option<&Condition>, verb: Verb) -> Bounds {
    let matched = selector.region(verb);
    match condition {
        None => Bounds { surely: matched.clone(), possibly: matched.clone() },
        Some(_) if verb != Verb::Syscall => Bounds { surely: Region::FALSE, possibly: matched.clone() },
        Some(condition) => {
            let is_matched = |index| matched.contains(&Point::default().with_number(Field::Syscall, index));
            let each = linux::syscalls().iter().filter(|syscall| is_matched(syscall.index)).map(|syscall| {
                let (this, bounds) =
                    (Region::numbers(Field::Syscall, Ranges::one(syscall.index)), condition.bounds(syscall));
                (this.and(&bounds.surely), this.and(&bounds.possibly))
            });
            let (surely, possibly): (Vec<_>, Vec<_>) = each.unzip();
            Bounds { surely: Region::any(surely), possibly: Region::any(possibly) }
        }
    }
}
