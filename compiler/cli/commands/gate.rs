//! `polc gate`: runs the egress proxy by itself.

use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::Args;
use polc_runtime::gate::{self, Listener, Options, Users};
use polc_runtime::monitor::ApprovalServer;
use polc_runtime::monitor::SharedMonitor;
use polc_runtime::system::{self, cannot};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::exit::SUCCESS;
use super::gate_args::GateArgs;
use crate::arguments::{DEFAULT_POLICY, LoadArgs, ScopeArgs};
use crate::error::Result;
use crate::state::StateOptions;
use crate::{disk, enforcement, loading, report};

#[derive(Debug, thiserror::Error)]
enum GateError {
    #[error("--ca would overwrite the file of --key")]
    CaIsKey,
    #[error("cannot listen on {address}: {}", disk::reason(source))]
    Listen { address: SocketAddr, source: std::io::Error },
    #[error(
        "a network rule looks for paths of the {param} in the session's history; say where that is with --set {param}=DIR"
    )]
    UnsetParam { param: &'static str },
}

/// Be the HTTP and SOCKS5 proxy through which a sandbox reaches what the policy grants
#[derive(Args)]
#[command(
    after_help = "All clients are one session. The state directory is polc in $XDG_STATE_HOME or ~/.local/state, \
unless --state names another.\n\nExample:\n  polc gate policy.pol --listen 127.0.0.1:3128 --ca gate.pem"
)]
pub struct Gate {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,
    /// Another machine that can connect here gets what the policy grants, credentials included
    #[arg(long, value_name = "ADDR:PORT", default_value = "127.0.0.1:3128")]
    listen: SocketAddr,
    /// Also serve this account of this machine: a name, a number or `any` [default: only the gate's own]
    #[arg(long, value_name = "USER")]
    allow_user: Vec<String>,
    /// Write the certificates that clients must trust to this file; without --key they are new at each start
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Keep the key of the gate's certificate authority in this file, which is made if it is missing
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Write --ca for --key, and do not listen
    #[arg(long, requires_all = ["ca", "key"])]
    ca_only: bool,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    state: StateOptions,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    input: LoadArgs,
}

impl Gate {
    pub fn run(self) -> Result<u8> {
        let key = self.key.as_deref().map(read_or_create_key).transpose()?;
        let [key_file, ca_file] =
            [&self.key, &self.ca].map(|path| path.as_ref().and_then(|path| path.canonicalize().ok()));
        if key_file.is_some() && key_file == ca_file {
            return Err(GateError::CaIsKey.into());
        }
        if let (true, Some(key), Some(path)) = (self.ca_only, &key, &self.ca) {
            std::fs::write(path, gate::certificates_of(key)?).map_err(cannot("write", path))?;
            return Ok(SUCCESS);
        }
        let cannot_listen = |source| GateError::Listen { address: self.listen, source };
        let users = Users::own_and(&self.allow_user)?;
        let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(cannot_listen)?;
        let loaded = loading::load(&self.policy, &self.input)?;
        // A `monitor.json` was built for the sandbox's own directories.
        let is_unset = |param: &&str| loaded.bundle.is_none() && !self.input.sets(param);
        let unset_params: Vec<_> = ["workspace", "home"].into_iter().filter(is_unset).collect();
        let loaded = loaded.compile(&self.scope.names())?;
        for &param in unset_params.iter().filter(|_| self.gate.session.is_some()) {
            if gate::reads_paths_in(loaded.policy(), loaded.scope, &loaded.policy().params[param]) {
                return Err(GateError::UnsetParam { param }.into());
            }
        }
        let (state, scope) = (self.state.with_default_directory()?.create()?, loaded.scope);
        let can_ask = gate::can_ask(loaded.policy(), scope);
        let loaded = enforcement::check(loaded)?;
        let monitor = SharedMonitor::new(state.monitor_for_gate(loaded, self.gate.session.is_some(), can_ask)?);
        monitor.lock()?.audit_load()?;
        let mut options = Options { key, users, unset_params, ..self.gate.options("gate", scope)? };
        options.proxies.leave_out(self.listen);
        let gate = gate::Gate::new(monitor.clone(), options)?;
        let _approvals =
            if can_ask { Some(ApprovalServer::open(&state.approvals_or_default()?, &monitor)?) } else { None };
        let listener = system::listen_on(self.listen).map_err(cannot_listen)?;
        match (gate.certificates(), &self.ca) {
            (Some(certificates), Some(path)) => std::fs::write(path, certificates).map_err(cannot("write", path))?,
            (Some(_), None) if self.key.is_none() => {
                report::error("no client will trust the gate where it reads HTTPS; name a file with --ca")
            }
            (None, Some(path)) => std::fs::write(path, gate::system_certificates()).map_err(cannot("write", path))?,
            (_, None) => {}
        }
        let address = listener.local_addr().map_err(cannot_listen)?;
        gate.begin()?;
        gate.serve(vec![Listener { socket: listener, forwards_to: None }], None)?;
        report::error(&format!("listening on {address}"));
        signals.forever().next();
        if let Some(summary) = gate.summary() {
            report::error(&summary);
        }
        Ok(SUCCESS)
    }
}

fn read_or_create_key(path: &Path) -> Result<String> {
    if !path.try_exists().map_err(cannot("read", path))? {
        let (key, directory) = (gate::new_key()?, path.parent().unwrap_or(Path::new(".")));
        // Only its owner can read a temporary file, and no other gate sees it half written.
        let mut file = tempfile::NamedTempFile::new_in(directory).map_err(cannot("write", path))?;
        file.write_all(key.as_bytes()).and_then(|()| file.as_file().sync_all()).map_err(cannot("write", path))?;
        file.persist_noclobber(path).map_err(|error| cannot("write", path)(error.error))?;
    }
    if path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o066 != 0) {
        report::error(&format!(
            "others can read or change {}, and so pose as any host to the gate's clients; give it mode 600",
            disk::quoted(path)
        ));
    }
    Ok(disk::policies::read_text(path).map_err(|error| disk::cannot_read(path, error))?)
}
