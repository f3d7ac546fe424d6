//! `config.json` with its root, as a runtime applies it.

pub mod launch;
mod mounts;
mod process;
mod tree;

use polc_targets::oci::config::{self, Config};
use polc_targets::{files, oci};

use super::audit::Audit;
use super::{Kind, accounts, seccomp};

pub fn verify(audit: &mut Audit) -> Result<(), String> {
    let config = audit.json(oci::FILE_NAME);
    if audit.job.options.launcher.is_none() {
        return verify_bundle(audit, config, &[]);
    }
    verify_bundle(audit, config, &oci::launch::ASSUMPTIONS)?;
    launch::verify_policy(audit, oci::LAUNCHER_POLICY, false);
    Ok(())
}

/// `assumptions` are those that the target has beyond a bundle's own.
pub fn verify_bundle(audit: &mut Audit, config: Option<Config>, assumptions: &[&str]) -> Result<(), String> {
    let assumptions = oci::ASSUMPTIONS.iter().chain(assumptions).map(|text| (*text).to_owned());
    let assumptions = assumptions.chain(files::assumptions(audit.job.root.is_some()));
    accounts::check_terms(audit, assumptions.collect(), oci::baseline(audit.job));
    process::delegate(audit);
    let Some(config) = config else { return Ok(()) };
    if config.oci_version != config::VERSION {
        audit.report(Kind::Unproved, format!("it is not of version {} of the specification", config::VERSION));
    }
    tree::verify(audit, &config)?;
    process::verify(audit, &config)?;
    seccomp::verify_profile(audit, &config.linux.seccomp);
    Ok(())
}
