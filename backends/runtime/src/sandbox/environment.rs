//! The variables that the command starts with, and the files that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::net::SocketAddr;

use polc_targets::export::gate::{TRUST, placeholders, proxy_variables};

use super::orders::Kit;
use super::{Sandbox, git};
use crate::gate::Gate;

const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];

pub type Variables = BTreeMap<String, OsString>;

/// How the command reaches the network.
pub enum Network<'g> {
    /// Through the sandbox's own gate, at this address.
    Gate(&'g Gate, SocketAddr),
    /// Through a gate that is deployed beside it, and that polc's own variables name.
    OuterGate,
    Direct,
}

impl Sandbox<'_> {
    /// The files will be in `directory`, if there is one.
    pub(super) fn environment(&self, network: &Network, directory: Option<&str>) -> (Vec<OsString>, Kit) {
        let (policy, scope) = (self.loaded.policy(), self.scope);
        let proxies = proxy_variables("").map(|(name, _)| name);
        let of_gate: BTreeSet<String> = proxies.chain(TRUST.into_iter().chain(NO_PROXY).map(str::to_owned)).collect();
        let passes = |(name, value): &(String, OsString)| {
            let (names_outer_gate, is_gates_secret) = match network {
                Network::Gate(gate, _) => (false, gate.holds_secret(value)),
                Network::OuterGate => (of_gate.contains(name), false),
                Network::Direct => (false, false),
            };
            let is_secret = is_gates_secret || self.loaded.redactor.is_credential(name.as_ref(), value);
            (names_outer_gate || self.plan.passes_variable(name)) && !is_secret
        };
        let named = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        let mut variables: Variables = named.filter(passes).collect();

        let mut kit = Kit::new();
        git::configure(policy, scope, &self.plan, directory, &mut variables, &mut kit);
        if let Network::Gate(gate, proxy) = network {
            // A client must reach the sandbox's own servers without the gate, to which `localhost` is the host.
            let has_servers = self.plan.listening.as_ref().is_none_or(|ports| !ports.is_empty());
            for name in NO_PROXY {
                variables.remove(name);
                variables.extend(has_servers.then(|| (name.to_owned(), "localhost,127.0.0.1,::1".into())));
            }
            variables.extend(proxy_variables(proxy).map(|(name, value)| (name, value.into())));
            if let Some((certificates, directory)) = gate.certificates().zip(directory) {
                kit.insert("authorities.pem".to_owned(), certificates.into());
                variables.extend(TRUST.map(|name| (name.to_owned(), format!("{directory}/authorities.pem").into())));
            }
        }
        if !matches!(network, Network::Direct) {
            variables.extend(placeholders(policy, scope).map(|(name, value)| (name, value.into())));
        }
        let assignment = |(name, value): (String, OsString)| [OsString::from(name + "="), value].into_iter().collect();
        (variables.into_iter().map(assignment).collect(), kit)
    }
}
