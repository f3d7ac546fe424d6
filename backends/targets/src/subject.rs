//! The things that a target needs a coverage entry for.

use polc_core::policy::{LimitId, Policy, RuleId, Selector};
use polc_syntax::source::Origin;

/// A statement, or the default denial. The numbers are indices into the policy's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Subject {
    Rule(RuleId),
    Limit(LimitId),
    /// The only subject without a verb.
    Setting(usize),
    Credential(usize),
    Unmodelled(usize),
    /// The denial of what nothing grants.
    Default,
}

impl Subject {
    /// The origin of a rule or a limit.
    pub fn origin(self, policy: &Policy) -> Option<&Origin> {
        match self {
            Self::Rule(index) => Some(&policy.rules[index].origin),
            Self::Limit(index) => Some(&policy.limits[index].origin),
            Self::Setting(_) | Self::Credential(_) | Self::Unmodelled(_) | Self::Default => None,
        }
    }

    pub fn selector(self, policy: &Policy) -> Option<&Selector> {
        match self {
            Self::Rule(index) => Some(&policy.rules[index].selector),
            Self::Limit(index) => Some(&policy.limits[index].selector),
            Self::Setting(_) | Self::Credential(_) | Self::Unmodelled(_) | Self::Default => None,
        }
    }
}
