//! The operations that Landlock does not see, whatever its rules say.
//!
//! No ruleset can refuse them, so leaving out a grant does not help. They are a gap in the default denial, which
//! `polc run --artifacts` closes by enforcing the [`super::POLICY_FILE`] of the same build.

use polc_core::pattern::host;
use polc_core::policy::{Effect, Pattern, TargetName, Verb};

use crate::coverage::Account;
use crate::job::Job;
use crate::ledger::{Status, Subject};
use crate::standing::{Part, Standing};

/// Follows the reason of a restriction that is otherwise exact.
pub const BUT_FOR_DEFAULT: &str = ", but for the gap in the default denial";

/// How requests of the verb get past the ruleset. `None` if none do, or if the policy refuses none.
pub fn bypass(job: &Job, verb: Verb) -> Option<&'static str> {
    let standing = || Standing::new(job.policy, job.scope, verb);
    match verb {
        Verb::Write => {
            let is_everything = |grant: &Part| {
                let mut globs = grant.selector.patterns.iter().flat_map(Pattern::paths);
                grant.selector.except.is_empty() && globs.any(|glob| glob.is_literal() && glob.base() == "/")
            };
            let Standing { grants, restrictions, .. } = standing();
            (!restrictions.is_empty() || !grants.iter().any(is_everything))
                .then_some("the mode, owner, times and attributes of any file can be changed, if the account may")
        }
        Verb::Listen => (super::listening(&standing()) != host::all_ports())
            .then_some("a program can listen on a port that is not granted, with an unbound socket or with MPTCP"),
        _ => None,
    }
}

/// Adds the bypass to an account that is otherwise settled.
pub fn admit_bypass(job: &Job, subject: Subject, verb: Option<Verb>, account: &mut Account) {
    let Some(verb @ (Verb::Write | Verb::Listen)) = verb else { return };
    match subject {
        Subject::Default => match (bypass(job, verb), account.status) {
            (None, _) => {}
            (Some(how), Status::Gap) => account.reason += &format!("; {how}"),
            (Some(how), _) => {
                (account.status, account.closed_by) = (Status::Gap, Some(TargetName::Run));
                how.clone_into(&mut account.reason);
            }
        },
        Subject::Rule(index) if job.policy.rules[index].effect == Effect::Allow => {}
        _ if account.status == Status::Exact => account.reason += BUT_FOR_DEFAULT,
        _ => {}
    }
}
