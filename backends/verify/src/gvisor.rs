//! The `gvisor` target's bundle, which is verified as the one that means the same under runc.

use std::collections::BTreeMap;

use polc_targets::gvisor;
use polc_targets::job::Artifact;

use super::audit::Audit;
use super::{Kind, export, oci};

/// The entries of the bundle, named from its own directory.
pub fn bundle(files: &BTreeMap<String, Artifact>) -> BTreeMap<String, Artifact> {
    let own =
        files.iter().filter_map(|(name, it)| Some((name.strip_prefix(gvisor::DIRECTORY)?.to_owned(), it.clone())));
    own.collect()
}

pub fn verify<'a>(audit: &mut Audit<'a>, bundle: &'a BTreeMap<String, Artifact>) -> Result<(), String> {
    let (script, config) = (audit.text(gvisor::SCRIPT), audit.json(gvisor::CONFIG));
    if let Some((script, config)) = script.zip(config.as_ref()) {
        export::expect_text(audit, gvisor::SCRIPT, script, &gvisor::script(config));
    }
    if config.as_ref().is_some_and(|config| !gvisor::has_tmp(config)) {
        audit.report(Kind::Widens, "nothing is mounted in /tmp, so runsc makes a writable one");
    }
    let config = config.map(gvisor::from_runsc);
    let config = config.and_then(|it| audit.understood(serde_json::from_value(it).map_err(|error| error.to_string())));
    audit.output.files = bundle;
    export::adopt(audit, &gvisor::losses(audit.job));
    oci::verify_bundle(audit, config, &gvisor::ASSUMPTIONS)
}
