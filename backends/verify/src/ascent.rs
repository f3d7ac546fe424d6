//! Rust source cannot be proved against a policy, so `policy.rs` must be just what this polc writes for it.

use polc_core::policy::Verb;
use polc_targets::ascent::{self, FILE_NAME};
use polc_targets::job::Artifact;

use super::audit::Audit;
use super::{Kind, accounts};

pub fn verify(audit: &mut Audit) -> Result<(), String> {
    let (found, wanted) = (audit.bytes(FILE_NAME), ascent::emit(audit.job)?);
    accounts::check_terms(audit, wanted.assumptions, Vec::new());
    if found.is_some_and(|found| wanted.files[FILE_NAME] != Artifact::File(found.to_vec())) {
        audit.report(Kind::Unproved, "it is not the source that this version of polc writes for the policy".to_owned());
    }
    for item in audit.claims.items.iter().filter(|item| item.verbs.contains(&Some(Verb::Call))) {
        let verb = Some(Verb::Call);
        wanted
            .ledger
            .get(item.subject, verb)
            .inspect(|verdict| audit.derive(item.subject, verb, verdict.status, &verdict.reason));
    }
    Ok(())
}
