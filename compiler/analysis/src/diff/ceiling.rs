//! What a ceiling demands beside its answers: its approvals, its limits and its `sandbox` settings.

use polc_solver::{Formula, Model, SearchResult, Vocabulary};
use polc_syntax::source::Origin;

use super::{Pair, Side, approvals, history, limits, settings};

/// Something that the ceiling demands and the policy does not.
pub struct Lapse {
    /// Reads on from "the policy".
    pub what: String,
    /// [`Outcome::None`] for one that is certain, though no request shows it.
    pub shown: SearchResult,
    /// The statements responsible, in the policy and in the ceiling.
    pub origins: [Vec<Origin>; 2],
}

pub fn lapses<'a>(
    policy: &'a Model<'a>,
    ceiling: &'a Model<'a>,
    scopes: &'a Formula,
    vocabulary: &'a Vocabulary,
) -> Vec<Lapse> {
    let [loose, strict] = [policy, ceiling].map(|model| Side { model, policy: model.policy });
    let pair = Pair { loose, strict, scopes, sessions: scopes, vocabulary, is_ceiling: true };
    let settings = strict.policy.sandbox.iter().filter_map(|entry| settings::weaker_setting(pair, entry));
    let weakenings = approvals::weakenings(pair)
        .into_iter()
        .chain(limits::weakenings(pair))
        .chain(history::weakenings(pair))
        .chain(settings);
    weakenings
        .map(|weakening| {
            let [what, _] = weakening.summaries;
            Lapse { what, shown: weakening.shown, origins: weakening.origins }
        })
        .collect()
}
