//! `std/protect` as a policy, which is the one list of well-known secrets, configuration files and syscalls.

use std::collections::BTreeMap;

use polc_core::document::Location;
use polc_core::policy::Policy;

/// `std/protect`, with this policy's workspace and home.
pub(crate) fn protecting_policy(policy: &Policy) -> Option<Policy> {
    let name = "protect.pol".to_owned();
    let mut files = BTreeMap::from([(name.clone(), "import \"std/protect\"".to_owned())]);
    let anchors = [("workspace", &policy.anchors.workspace), ("home", &policy.anchors.home)];
    let settings = anchors.map(|(name, value)| (name.to_owned(), value.clone())).into();
    polc_core::resolve(&mut files, &Location { identity: name.clone(), name }, &settings).ok()?.policy
}
