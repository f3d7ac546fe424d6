//! The check that a policy must pass before it is enforced: `polc check` finds no error in it.

use std::path::Path;

use polc_core::policy::Policy;
use polc_report::checks;
use polc_runtime::monitor::RuntimePolicy;
use polc_runtime::system;
use polc_syntax::diagnostic::{Diagnostic, Severity};
use polc_syntax::source::{FileId, Sources};
use polc_syntax::text::quote;

use crate::error::PolicyErrors;
use crate::loading::LoadedPolicy;

/// In the state directory: one file for each policy that has passed, which holds the id of the polc that checked it.
const CACHE: &str = "checked";

#[derive(Debug, thiserror::Error)]
#[error("{} is not enforced, because of {}", quote(&.0.sources.file(FileId::ROOT).name), .0)]
pub struct NotEnforced(#[source] PolicyErrors);

/// The findings of `polc check` for which a policy is not enforced.
pub fn errors(policy: &Policy, sources: &Sources) -> Vec<Diagnostic> {
    checks::run(policy, sources, Vec::new(), Severity::Error)
}

/// Gives the policy back unless it has [`errors`].
pub fn check(loaded: RuntimePolicy) -> Result<RuntimePolicy, NotEnforced> {
    let errors = errors(loaded.policy(), &loaded.sources);
    if errors.is_empty() { Ok(loaded) } else { Err(NotEnforced(PolicyErrors { errors, sources: loaded.sources })) }
}

/// As [`check`], for a process that lives for one event. A policy that has passed is recorded in the state directory.
pub fn check_cached(loaded: LoadedPolicy, state: &Path) -> Result<LoadedPolicy, NotEnforced> {
    // A policy that does not resolve is refused when it is compiled.
    let (Some(policy), sources) = (&loaded.resolution.policy, &loaded.resolution.sources) else { return Ok(loaded) };
    let texts: Vec<&str> = sources.files.iter().map(|file| &*file.text).collect();
    let directory = state.join(CACHE);
    let record = directory.join(system::sha256(serde_json::json!([texts, policy.params]).to_string()));
    let build = system::build_id();
    if build.as_ref().is_some_and(|build| std::fs::read_to_string(&record).is_ok_and(|passed| passed == *build)) {
        return Ok(loaded);
    }
    let errors = errors(policy, sources);
    if !errors.is_empty() {
        return Err(NotEnforced(PolicyErrors { errors, sources: loaded.resolution.sources }));
    }
    if let Some(build) = build {
        // Without the record, the next call only checks again.
        _ = system::create_directory(&directory, 0o700).map(|()| std::fs::write(record, build));
    }
    Ok(loaded)
}
