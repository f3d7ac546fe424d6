//! What `--launcher` adds to a container. The launcher bounds all that the mounts show, so its policy is what is proved.

use polc_targets::job::Artifact;
use polc_targets::oci::config::Config;
use polc_targets::oci::{self, launch};

use crate::audit::Audit;
use crate::{Kind, export, monitor};

pub fn verify_policy(audit: &mut Audit, name: &'static str, has_gate: bool) {
    let own = audit.text(name).map(|text| launch::without_additions(audit.job, has_gate, text));
    if let Some(own) = own.and_then(|own| audit.understood(own)) {
        monitor::verify_text(audit, name, &own);
    }
}

/// Any other mount could show a file under a name that the policy allows, or put another program in polc's place.
pub fn verify_mounts(audit: &mut Audit, config: &Config) -> Result<(), String> {
    let emitted = oci::emit(audit.job)?;
    let Some(Artifact::File(wanted)) = emitted.files.get(oci::FILE_NAME) else { return Ok(()) };
    let wanted: Config = serde_json::from_slice(wanted).map_err(|error| error.to_string())?;
    if config.mounts != wanted.mounts || config.process.cwd != wanted.process.cwd {
        let message = "its mounts or its working directory are not those that the policy and the launcher give; if \
                       another polc is its launcher, name that with --launcher=POLC";
        audit.report(Kind::Unproved, message);
    }
    // The loader would obey a variable such as LD_PRELOAD before the launcher is in force.
    if config.process.env != wanted.process.env {
        audit.report(Kind::Unproved, "its variables are not those that polc writes");
    }
    export::adopt(audit, &emitted.ledger);
    Ok(())
}
