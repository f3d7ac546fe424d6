//! The wording of why something is unproved.

use polc_analysis::unproved::UnprovedReason;
use polc_core::region::OverBudget;
use polc_syntax::text::{quote, shorten};

pub(crate) fn neither_proved_nor_refuted(claim: &str, reason: &UnprovedReason) -> String {
    format!("neither proved nor refuted that {claim}: {}", why(reason))
}

/// A clause that follows the claim and a colon.
pub fn why(reason: &UnprovedReason) -> String {
    match reason {
        UnprovedReason::Search(reason) => reason.to_string(),
        UnprovedReason::OverBudget => OverBudget.to_string(),
        UnprovedReason::TooManyReplays => "too many requests have been tried already".to_owned(),
        UnprovedReason::DeclarationChanged => "its `does` or its block has changed".to_owned(),
        UnprovedReason::ApprovalChanged => "its quorum or the requests that need it have changed".to_owned(),
        UnprovedReason::MoreGranted(verb) => format!("they are taken to {verb} more"),
        UnprovedReason::LabelNotGranted => "they are no longer granted anything that has it".to_owned(),
        UnprovedReason::RefusalsAreRead => {
            "a condition that sees refusals can let a later request through for that".to_owned()
        }
        UnprovedReason::UnmodelledGrant(entry) => format!("polc cannot represent {}", quote(&shorten(entry, 160))),
        UnprovedReason::SubsumedGrant(entry) => format!("polc cannot represent {}", quote(entry)),
    }
}
