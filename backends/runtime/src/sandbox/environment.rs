//! The variables that the command starts with, and the files that they name.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;

use polc_lang::policy::{Policy, Scope, SecretSource};
use polc_targets::export::gate::{PROXIES, TRUST, placeholders};
use polc_targets::launcher::Plan;

use super::git;
use super::orders::{Kit, kit_directory};
use crate::gate::Gate;

pub type Variables = BTreeMap<String, OsString>;

pub fn prepare(policy: &Policy, scope: Scope, plan: &Plan, gate: &Gate, proxy: SocketAddr) -> (Vec<OsString>, Kit) {
    let sources = policy.credentials.iter().map(|it| &it.source).filter(|(kind, _)| *kind == SecretSource::Env);
    let is_source = |name: &String| sources.clone().any(|(_, source)| source == name);
    let named = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let passes = |(name, value): &(String, OsString)| {
        plan.passes_variable(name) && !is_source(name) && !gate.holds_secret(value)
    };
    let mut variables: Variables = named.filter(passes).collect();

    let (mut kit, directory) = (Kit::new(), kit_directory(&plan.files));
    git::configure(policy, scope, &plan.files, &mut variables, &mut kit);
    // A client must reach the sandbox's own servers without the gate, to which `localhost` is the host.
    let has_servers = plan.listening.as_ref().is_none_or(|ports| !ports.is_empty());
    let direct = has_servers.then(|| "localhost,127.0.0.1,::1".to_owned());
    for (name, value) in
        PROXIES.map(|name| (name, Some(format!("http://{proxy}")))).into_iter().chain([("NO_PROXY", direct)])
    {
        for name in [name.to_owned(), name.to_lowercase()] {
            variables.remove(&name);
            variables.extend(value.clone().map(|value| (name, value.into())));
        }
    }
    variables.insert("NODE_USE_ENV_PROXY".to_owned(), "1".into());
    if let Some(certificates) = gate.certificates() {
        kit.insert("authorities.pem".to_owned(), certificates);
        variables.extend(TRUST.map(|name| (name.to_owned(), format!("{directory}/authorities.pem").into())));
    }
    variables.extend(placeholders(policy, scope).map(|(name, value)| (name, value.into())));
    let assignment = |(name, value): (String, OsString)| [OsString::from(name + "="), value].into_iter().collect();
    (variables.into_iter().map(assignment).collect(), kit)
}
