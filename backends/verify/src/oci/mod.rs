//! Compares `config.json` and its root, as a runtime applies them, with the policy.

mod kernel_files;
mod launch;
mod mounts;
mod path_set;
mod process;
mod sockets;
mod tree;

use polc_targets::files;
use polc_targets::oci::config::{self, Config};
use polc_targets::oci::{self};

pub use self::kernel_files::gaps_in;
pub use self::launch::verify_policy as verify_launcher_policy;
pub use self::tree::private_directories;
use crate::checker::Checker;
use crate::coverage_check::check_assumptions;
use crate::error::VerifyError;
use crate::report::FindingKind;
use crate::seccomp;

pub fn verify(checker: &mut Checker) -> Result<(), VerifyError> {
    let config = checker.json(oci::FILE_NAME);
    if checker.job.options.launcher.is_none() {
        return verify_bundle(checker, config, &[]);
    }
    verify_bundle(checker, config, &oci::launcher_policy::ASSUMPTIONS)?;
    launch::verify_policy(checker, oci::LAUNCHER_POLICY, false);
    Ok(())
}

/// `assumptions` are those that the target has beyond a bundle's own.
pub(crate) fn verify_bundle(
    checker: &mut Checker,
    config: Option<Config>,
    assumptions: &[&str],
) -> Result<(), VerifyError> {
    let assumptions = oci::ASSUMPTIONS.iter().chain(assumptions).map(|text| (*text).to_owned());
    let assumptions = assumptions.chain(files::assumptions(checker.job.root.is_some()));
    check_assumptions(checker, assumptions.collect(), oci::baseline(checker.job));
    process::delegate_timeout(checker);
    let Some(config) = config else { return Ok(()) };
    if config.oci_version != config::VERSION {
        checker.report(FindingKind::Unproved, format!("it is not of version {} of the specification", config::VERSION));
    }
    tree::verify(checker, &config)?;
    process::verify(checker, &config)?;
    seccomp::verify_profile(checker, &config.linux.seccomp);
    Ok(())
}
