//! The operations that Landlock does not see, whatever its rules say.
//!
//! No ruleset can refuse them, so leaving out a grant does not help. They are a gap in the default denial, which
//! `polc run --artifacts` closes by enforcing the [`super::POLICY_FILE`] of the same build.

use polc_core::pattern::host;
use polc_core::policy::{Effect, Pattern, TargetName, Verb};

use super::format::BUT_FOR_DEFAULT;
use crate::approximation::{StaticRule, UnderApproximation};
use crate::coverage::{Status, TargetEntry};
use crate::job::Job;
use crate::subject::Subject;

/// How requests of the verb get past the ruleset. `None` if none do, or if the policy refuses none.
pub fn bypass(job: &Job, verb: Verb) -> Option<&'static str> {
    let approximation = || UnderApproximation::of(job, verb);
    match verb {
        Verb::Write => {
            let is_everything = |grant: &StaticRule| {
                let mut globs = grant.selector.patterns.iter().flat_map(Pattern::paths);
                grant.selector.except.is_empty() && globs.any(|glob| glob.is_literal() && glob.base() == "/")
            };
            let UnderApproximation { grants, restrictions, .. } = approximation();
            (!restrictions.is_empty() || !grants.iter().any(is_everything))
                .then_some("the mode, owner, times and attributes of any file can be changed, if the account may")
        }
        Verb::Listen => (super::listening(&approximation()) != host::all_ports())
            .then_some("a program can listen on a port that is not granted, with an unbound socket or with MPTCP"),
        _ => None,
    }
}

/// Adds the bypass to a coverage entry, after waivers and other targets have been applied to the entry.
pub fn record_bypass(job: &Job, subject: Subject, verb: Option<Verb>, entry: &mut TargetEntry) {
    let Some(verb @ (Verb::Write | Verb::Listen)) = verb else { return };
    match subject {
        Subject::Default => match (bypass(job, verb), entry.status) {
            (None, _) => {}
            (Some(how), Status::Gap) => entry.reason += &format!("; {how}"),
            (Some(how), _) => {
                (entry.status, entry.closed_by) = (Status::Gap, Some(TargetName::Run));
                how.clone_into(&mut entry.reason);
            }
        },
        Subject::Rule(index) if job.policy.rules[index].effect == Effect::Allow => {}
        _ if entry.status == Status::Exact => entry.reason += BUT_FOR_DEFAULT,
        _ => {}
    }
}
