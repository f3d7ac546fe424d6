//! The wording of why something is unproved.

use polc_analysis::unproved::UnprovedReason;
use polc_core::region::OverBudget;
use polc_syntax::source::Sources;
use polc_syntax::text::{quote, shorten};

pub(crate) fn neither_proved_nor_refuted(claim: &str, reason: &UnprovedReason, sources: &Sources) -> String {
    format!("neither proved nor refuted that {claim}: {}", why(reason, Some(sources)))
}

/// A clause that follows the claim and a colon. `sources` are those that have the reason's literal.
pub fn why(reason: &UnprovedReason, sources: Option<&Sources>) -> String {
    if let (Some(culprit), Some(sources)) = (reason.culprit(), sources) {
        let written = sources.file(culprit.span.file).text.get(culprit.span.range()).unwrap_or_default();
        let literal = quote(&shorten(&Vec::from_iter(written.split_whitespace()).join(" "), 120));
        return format!("at {literal} on line {}, {}", sources.line(culprit.span), culprit.obstacle);
    }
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
