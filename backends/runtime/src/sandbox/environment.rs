//! The variables that the command starts with, and the files that they name.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;

use polc_lang::policy::Scope;
use polc_targets::export::gate::{TRUST, placeholders, proxy_variables};
use polc_targets::launcher::Plan;

use super::git;
use super::orders::{Kit, kit_directory};
use crate::gate::Gate;
use crate::monitor::Loaded;

pub type Variables = BTreeMap<String, OsString>;

/// `unlisted` are the placeholders that git must be told to pass over.
pub fn prepare(
    loaded: &Loaded,
    scope: Scope,
    plan: &Plan,
    unlisted: &[String],
    gate: &Gate,
    proxy: SocketAddr,
) -> (Vec<OsString>, Kit) {
    let policy = loaded.policy();
    let named = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let passes = |(name, value): &(String, OsString)| {
        plan.passes_variable(name) && !loaded.redactor.is_credential(name.as_ref(), value) && !gate.holds_secret(value)
    };
    let mut variables: Variables = named.filter(passes).collect();

    let (mut kit, directory) = (Kit::new(), kit_directory(&plan.files));
    git::configure(policy, scope, &plan.files, unlisted, &mut variables, &mut kit);
    // A client must reach the sandbox's own servers without the gate, to which `localhost` is the host.
    let has_servers = plan.listening.as_ref().is_none_or(|ports| !ports.is_empty());
    for name in ["NO_PROXY", "no_proxy"] {
        variables.remove(name);
        variables.extend(has_servers.then(|| (name.to_owned(), "localhost,127.0.0.1,::1".into())));
    }
    variables.extend(proxy_variables(proxy).map(|(name, value)| (name, value.into())));
    if let Some(certificates) = gate.certificates() {
        kit.insert("authorities.pem".to_owned(), certificates.into());
        variables.extend(TRUST.map(|name| (name.to_owned(), format!("{directory}/authorities.pem").into())));
    }
    variables.extend(placeholders(policy, scope).map(|(name, value)| (name, value.into())));
    let assignment = |(name, value): (String, OsString)| [OsString::from(name + "="), value].into_iter().collect();
    (variables.into_iter().map(assignment).collect(), kit)
}
