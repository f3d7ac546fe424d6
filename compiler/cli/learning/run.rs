//! What a run shows. The tracer sees files, sockets and syscalls, and a gate that lets all through sees names.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use polc_core::linux;
use polc_core::pattern::{address, host};
use polc_core::policy::Verb;
use polc_core::request::{Destination, Request};
use polc_runtime::audit::Log;
use polc_runtime::gate::{Door, Gate, Names, Options, Users};
use polc_runtime::monitor::{Loaded, Monitor, Shared, Store};
use polc_runtime::system;
use polc_runtime::watch::{Trace, Watch, Watched};
use polc_syntax::text::quote;
use polc_targets::export::gate::proxy_variables;

use super::{Need, Seen, Standard, log, places};
use crate::disk;
use crate::loading::ScopedPolicy;

const OPEN_GATE: &str = r#"import "std/protect/metadata"
allow connect "**:*" at "0.0.0.0/0", "::/0""#;

/// `passed` are the variables that the command gets beside those of `std/base`.
pub fn from_run(
    command: &[OsString],
    passed: &[String],
    hosts: Option<&Path>,
    diverts_output: bool,
    standard: &Standard,
) -> Result<Seen, String> {
    let trouble = |error: std::io::Error| format!("cannot start the gate: {}", disk::reason(&error));
    let log = tempfile::NamedTempFile::new().map_err(trouble)?;
    let listener = system::listen_on((Ipv4Addr::LOCALHOST, 0).into()).map_err(trouble)?;
    let (proxy, gate) = (listener.local_addr().map_err(trouble)?, open_gate(log.path(), hosts, standard)?);
    let watch = Watch::new(command, variables(passed, proxy, standard), diverts_output)?;
    // Only now, since it raises a limit that the command would inherit.
    gate.serve(vec![Door { listener, leads_to: None }], None)?;
    let (status, trace) = match watch.follow()? {
        Watched::Ended(status, trace) => (status, trace),
        Watched::NotStarted(error) => {
            let program = command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
            return Err(format!("cannot start {}: {}", quote(&program), disk::reason(&error)));
        }
    };

    let mut seen = log::of_gate(log.path(), standard)?;
    seen.has_failed = !status.success();
    if seen.has_failed {
        let how =
            status.signal().map_or(format!("exit code {}", status.code().unwrap_or(0)), |it| format!("signal {it}"));
        seen.remarks.push(format!(
            "the command failed with {how}, so it may need more than this; if it lacked a variable, name that with --env"
        ));
    }
    seen.remarks.extend(trace.blind_spots.iter().map(|why| format!("some of the run was not seen, since {why}")));
    if trace.stragglers > 0 {
        seen.remarks.push("the command left processes running, which were killed".to_owned());
    }
    let temporary = std::env::var_os("TMPDIR").filter(|_| passed.iter().any(|name| name == "TMPDIR"));
    places::add(&mut seen, trace.touches.iter(), temporary, standard);
    add_network(&mut seen, &trace, proxy);
    for (name, arguments) in &trace.syscalls {
        linux::syscall(name).into_iter().for_each(|it| seen.add(Request::syscall(it, *arguments), Need::Itself));
    }
    passed.iter().for_each(|name| seen.add(Request::Env(name.clone()), Need::Itself));
    Ok(seen)
}

fn open_gate(log: &Path, hosts: Option<&Path>, standard: &Standard) -> Result<std::sync::Arc<Gate>, String> {
    let names = hosts.map(|path| disk::parse(path, Names::parse)).transpose()?.unwrap_or_default();
    let ScopedPolicy { policy, sources, scope, .. } = standard.resolve(OPEN_GATE, None)?;
    let (loaded, log) = (Loaded::new(policy, sources, scope, Vec::new()), Log::new(log.to_owned(), false));
    let (session, patience) = ("learn".to_owned(), Duration::ZERO);
    Gate::new(
        Shared::new(Monitor::new(loaded.into(), Store::Nowhere, Some(log))),
        Options { session, tool: None, scope, names, key: None, patience, users: Users::Any, unset_params: Vec::new() },
    )
}

/// No tracer sees which variables a program reads. With only those that it will get, it does here what it will do there.
fn variables(passed: &[String], proxy: SocketAddr, standard: &Standard) -> Vec<OsString> {
    let own = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let mut variables: BTreeMap<String, OsString> =
        own.filter(|(name, _)| passed.contains(name) || standard.allows(&Request::Env(name.clone()))).collect();
    variables.retain(|name, _| !name.eq_ignore_ascii_case("NO_PROXY"));
    variables.extend(proxy_variables(proxy).map(|(name, value)| (name, value.into())));
    variables.into_iter().map(|(name, value)| [OsString::from(name + "="), value].into_iter().collect()).collect()
}

fn add_network(seen: &mut Seen, trace: &Trace, proxy: SocketAddr) {
    let to = |to: &SocketAddr| {
        // The kernel takes the unspecified address for the loopback.
        let address = if to.ip().is_unspecified() { address::LOOPBACK_V4 } else { address::number(to.ip()) };
        Destination { name: None, address, port: to.port(), program: None }
    };
    for connection in trace.connections.iter().filter(|connection| **connection != proxy).map(to) {
        let need = match address::loopback().contains(connection.address) {
            true => Need::Itself,
            false => Need::Barred(
                "it went around the proxy, so its host's name is not known, and `polc run` has no other way out"
                    .to_owned(),
            ),
        };
        seen.add(Request::Network(Verb::Connect, connection), need);
    }
    for destination in trace.datagrams.iter().map(to) {
        let why = "`polc run` lets no UDP out, and has no name server";
        seen.add(Request::Network(Verb::Udp, destination), Need::Barred(why.to_owned()));
    }
    // Its own servers are on the sandbox's loopback, which needs no grant.
    seen.sights.retain(|sight| {
        let is_local = |to: &&Destination| {
            address::loopback().contains(to.address) && to.name.as_deref().is_none_or(|name| name == host::LOCALHOST)
        };
        let local = sight.request.destination().filter(is_local);
        sight.request.verb() == Verb::Udp || !local.is_some_and(|to| trace.ports.contains(&to.port))
    });
    for port in &trace.ports {
        seen.add(Request::Listen(*port), if trace.has_chosen_port { Need::Settled } else { Need::Itself });
    }
    if trace.has_chosen_port {
        seen.paragraphs.push("# It lets the kernel choose a port.\nallow listen 1-65535\n".to_owned());
    }
    let unreachable =
        |name: &String| format!("left out: the abstract socket {}, which no sandbox reaches", quote(name));
    seen.remarks.extend(trace.abstract_sockets.iter().map(unreachable));
}
