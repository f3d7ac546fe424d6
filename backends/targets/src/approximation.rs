//! The static under-approximation of a policy: the requests that are allowed after any history and without approval.
//!
//! A target that cannot ask, count or see history starts from this. A grant is kept where its condition surely holds,
//! and a restriction applies where its condition possibly holds.

use polc_core::linux;
use polc_core::policy::{Bounds, Condition, Denial, Effect, Policy, Scope, Selector, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};

use crate::enforcement::{CoverageEntries, Enforcement};
use crate::job::Job;
use crate::subject::Subject;

/// For one verb. A request is allowed if it is in some grant and in no restriction.
pub struct UnderApproximation<'p> {
    pub grants: Vec<StaticRule<'p>>,
    pub restrictions: Vec<StaticRule<'p>>,
    /// An entry for each statement in scope and for the default denial: `stricter` where the approximation has lost
    /// something, and otherwise `exact`. A target starts from these entries, and records what it loses in turn.
    pub coverage: CoverageEntries,
}

/// A rule or a limit, reduced to a region that depends on no history.
pub struct StaticRule<'p> {
    pub subject: Subject,
    pub selector: &'p Selector,
    /// The selector's region, or for a syscall the part of it that the condition picks.
    pub region: Region,
    pub denial: Option<Denial>,
}

impl<'p> UnderApproximation<'p> {
    pub fn of(job: &Job<'p>, verb: Verb) -> Self {
        Self::new(job.policy, job.scope, verb)
    }

    pub fn new(policy: &'p Policy, scope: Scope, verb: Verb) -> Self {
        let mut approximation =
            Self { grants: Vec::new(), restrictions: Vec::new(), coverage: CoverageEntries::default() };
        approximation.coverage.record(Subject::Default, verb, Enforcement::exact());

        let rules = policy.rules.iter_enumerated();
        for (index, rule) in rules.filter(|(_, rule)| scope.includes(rule.block) && rule.selector.concerns(verb)) {
            let subject = Subject::Rule(index);
            let static_rule = |region| StaticRule { subject, selector: &rule.selector, region, denial: rule.denial };
            let Bounds { surely, possibly } = bounds(&rule.selector, rule.condition.as_ref(), verb);
            let is_decided = surely == possibly;
            let loss = if rule.effect == Effect::Allow {
                // An error in a condition denies the request, whatever else grants it.
                let can_fail = !is_decided && rule.condition.as_ref().is_some_and(|condition| condition.uses.can_fail);
                if can_fail {
                    approximation.restrictions.push(static_rule(possibly.without(&surely)));
                }
                if rule.approver.is_none() && surely != Region::FALSE {
                    approximation.grants.push(static_rule(surely));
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
                approximation.restrictions.push(static_rule(possibly));
                match (rule.effect, is_decided) {
                    (Effect::Ask, _) => Some("this target cannot ask for approval, so it denies"),
                    (_, false) => Some("this target cannot evaluate the condition, so it always denies"),
                    (_, true) => None,
                }
            };
            approximation.coverage.record(subject, verb, loss.map_or_else(Enforcement::exact, Enforcement::stricter));
        }

        let limits = policy.limits.iter_enumerated();
        for (index, limit) in limits.filter(|(_, limit)| scope.includes(limit.block) && limit.selector.concerns(verb)) {
            let (subject, selector) = (Subject::Limit(index), &limit.selector);
            approximation.restrictions.push(StaticRule {
                subject,
                selector,
                region: selector.region(verb).clone(),
                denial: None,
            });
            // An `http` limit denies raw connections in the policy too.
            let enforcement = if selector.is_raw(verb) {
                Enforcement::exact()
            } else {
                Enforcement::stricter("this target cannot count, so it denies")
            };
            approximation.coverage.record(subject, verb, enforcement);
        }
        approximation
    }

    pub fn allowed(&self) -> Region {
        let union = |rules: &[StaticRule]| Region::any(rules.iter().map(|rule| rule.region.clone()));
        union(&self.grants).without(&union(&self.restrictions))
    }

    /// The requests that the default denial refuses.
    pub fn ungranted(&self) -> Region {
        Region::any(self.grants.iter().map(|rule| rule.region.clone())).negated()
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

/// Records the coverage of verbs that a target denies altogether, whatever is granted.
pub(crate) fn deny_all(job: &Job, verbs: &[Verb], reason: &str, coverage: &mut CoverageEntries) {
    for verb in verbs {
        let approximation = UnderApproximation::of(job, *verb);
        for grant in &approximation.grants {
            coverage.record(grant.subject, *verb, Enforcement::stricter(reason));
        }
        coverage.merge(approximation.coverage);
    }
}
