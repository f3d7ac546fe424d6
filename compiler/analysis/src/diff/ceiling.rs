//! What a ceiling demands beside its answers: its approvals, its limits and its `sandbox` settings.

use polc_solver::{Formula, Model};

use super::pair::{Pair, Side, Weakening};
use super::{approvals, history, limits, settings};

/// What the ceiling demands and the policy does not. The policy is the loose side.
pub(crate) fn weakenings<'a>(policy: &'a Model<'a>, ceiling: &'a Model<'a>, scopes: &'a Formula) -> Vec<Weakening> {
    let [loose, strict] = [policy, ceiling].map(Side::of);
    let pair = Pair { loose, strict, scopes, sessions: scopes, is_ceiling: true };
    let settings = strict.policy.sandbox.iter().filter_map(|entry| settings::weaker_setting(pair, entry));
    approvals::weakenings(pair)
        .into_iter()
        .chain(limits::weakenings(pair))
        .chain(history::weakenings(pair))
        .chain(settings)
        .collect()
}
