use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use polc_runtime::approvals::Desk;
use polc_runtime::gate::{self, Door};
use polc_runtime::monitor::Shared;
use polc_runtime::system::{self, cannot};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::FINE;
use super::arguments::{DEFAULT_POLICY, Input, ScopeNames};
use crate::gating::Gating;
use crate::keeping::{self, Keeping};
use crate::{disk, loading, report};

/// Be the HTTP and SOCKS5 proxy through which a sandbox reaches what the policy grants
#[derive(Args)]
#[command(
    after_help = "All clients are one session. The state directory is polc in $XDG_STATE_HOME or ~/.local/state, \
unless --state names another.\n\nExample:\n  polc gate policy.pol --listen 127.0.0.1:3128 --ca gate.pem"
)]
pub struct Gate {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,
    /// Whoever can connect here gets what the policy grants, credentials included
    #[arg(long, value_name = "ADDR:PORT", default_value = "127.0.0.1:3128")]
    listen: SocketAddr,
    /// Write the certificates that clients must trust to this file; they are new at each start
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    #[command(flatten)]
    gating: Gating,
    #[command(flatten)]
    keeping: Keeping,
    #[command(flatten)]
    scope: ScopeNames,
    #[command(flatten)]
    input: Input,
}

impl Gate {
    pub fn run(self) -> Result<u8, String> {
        let trouble = |error: std::io::Error| format!("cannot listen on {}: {}", self.listen, disk::reason(&error));
        let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(trouble)?;
        let loaded = keeping::prepare(loading::load(&self.policy, &self.input)?, &self.scope)?;
        let (keeping, scope) = (self.keeping.settled()?.made()?, loaded.scope);
        let can_ask = gate::can_ask(loaded.policy(), scope);
        let monitor = Shared::new(keeping.monitor_of_gate(loaded, self.gating.session.is_some(), can_ask)?);
        monitor.lock()?.audit_load()?;
        let gate = self.gating.gate(&monitor, self.gating.session_or_new("gate")?, scope, None)?;
        let _desk = can_ask.then(|| Desk::open(&keeping.approvals_or_usual()?, &monitor)).transpose()?;
        let listener = system::listen_on(self.listen).map_err(trouble)?;
        match (gate.certificates(), &self.ca) {
            (Some(certificates), Some(path)) => std::fs::write(path, certificates).map_err(cannot("write", path))?,
            (Some(_), None) => {
                report::error("no client will trust the gate where it reads HTTPS; name a file with --ca")
            }
            (None, Some(path)) => std::fs::write(path, gate::system_certificates()).map_err(cannot("write", path))?,
            (None, None) => {}
        }
        let address = listener.local_addr().map_err(trouble)?;
        gate.begin().and_then(|()| gate.serve(vec![Door { listener, leads_to: None }], None))?;
        report::error(&format!("listening on {address}"));
        signals.forever().next();
        gate.summary().into_iter().for_each(|summary| report::error(&summary));
        Ok(FINE)
    }
}
