//! Why a finding, a change or a claim is neither proved nor refuted.

use polc_core::policy::Verb;

pub enum UnprovedReason {
    /// The solver found no witness, and did not prove that there is none.
    Search(polc_solver::UnprovedReason),
    OverBudget,
    /// A claim of the sign-off report has used up its replays.
    TooManyReplays,
    /// A tool's declared effects or its block differ, and so may what its calls record.
    DeclarationChanged,
    /// An approval's quorum differs, or the requests that need the approval do.
    ApprovalChanged,
    /// Commands are taken to make more requests of this verb, since more of them are granted.
    MoreGranted(Verb),
    /// Nothing with some label is granted any more, so commands are not taken to carry that label.
    LabelNotGranted,
    /// A condition reads refusals, and one more refusal can make a later answer looser.
    RefusalsAreRead,
    /// This entry of another tool's file may grant requests, and is unmodelled.
    UnmodelledGrant(String),
    /// This entry of another tool's file is hidden by the over-approximation of another grant.
    SubsumedGrant(String),
}

impl UnprovedReason {
    /// The literal that keeps the question open, if one does.
    pub fn culprit(&self) -> Option<&polc_solver::Culprit> {
        if let Self::Search(polc_solver::UnprovedReason::Literal(culprit)) = self { Some(culprit) } else { None }
    }
}
