//! Shows the gate's certificates at the system's paths, for clients that no variable can tell of them, such as wget.

use std::collections::BTreeSet;
use std::path::Path;

use polc_core::pattern::path;
use polc_core::policy::Verb;

use super::launch_spec::{LaunchSpec, runtime_directory};
use crate::kernel::mounts::{attach, copy};
use crate::kernel::open_without_links;
use crate::names::on_disk;
use crate::paths::existing;
use crate::system::{FileError, cannot};

/// The runtime file with the gate's authority and the machine's.
pub(super) const AUTHORITIES: &str = "authorities.pem";

/// Where Debian, Fedora, SUSE and Alpine keep their bundles.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Mounts the runtime file over each bundle, in the sandbox's mount namespace. A bundle that the command may write is
/// left alone.
pub(super) fn cover(spec: &LaunchSpec) -> Result<(), FileError> {
    if !spec.runtime_files.contains_key(AUTHORITIES) {
        return Ok(());
    }
    let source = path::child(&runtime_directory(&spec.files), AUTHORITIES);
    let bundles: BTreeSet<String> = SYSTEM_BUNDLES.into_iter().filter_map(existing).collect();
    for bundle in bundles.iter().filter(|it| on_disk(it).is_file() && !spec.files.rules.allows(Verb::Write, it)) {
        let mount = || attach(&copy(&open_without_links(on_disk(&source))?)?, &open_without_links(on_disk(bundle))?);
        mount().map_err(cannot("mount on", Path::new(bundle)))?;
    }
    Ok(())
}
