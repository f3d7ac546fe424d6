use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use polc_lang::text::quote;
use polc_runtime::approvals::Desk;
use polc_runtime::mcp::{self, Options, Pins};
use polc_runtime::monitor::Shared;
use polc_runtime::system;

use super::FINE;
use super::arguments::{DEFAULT_POLICY, Input, ScopeNames, seconds};
use crate::disk::policies;
use crate::keeping::{self, Keeping};
use crate::loading;

/// Stand between an MCP client and a server on stdio, and decide each call
#[derive(Args)]
#[command(
    after_help = "The state directory is polc in $XDG_STATE_HOME or ~/.local/state, unless --state names another.\n\nExample:\n  polc mcp policy.pol --session work --prefix files_ -- mcp-server-filesystem ."
)]
pub struct Mcp {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,

    /// Share history with every proxy that names this session [default: a new one]
    #[arg(long, value_name = "NAME")]
    session: Option<String>,

    /// In the policy, this stands before the server's names
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    prefix: String,

    /// Refuse every tool that is not as this file has it; `polc init --mcp --pins` writes one
    #[arg(long, value_name = "FILE")]
    pins: Option<PathBuf>,

    /// Take credentials and well-known shapes of token out of what the server sends
    #[arg(long)]
    withhold_secrets: bool,

    /// Ask only through `polc approve`, and never by a form in the client
    #[arg(long)]
    no_elicitation: bool,

    /// Deny a call that has waited this long for approval
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = seconds)]
    wait: u64,

    #[command(flatten)]
    keeping: Keeping,

    #[command(flatten)]
    scope: ScopeNames,

    #[command(flatten)]
    input: Input,

    /// The server's command
    #[arg(last = true, required = true, value_name = "SERVER")]
    server: Vec<String>,
}

impl Mcp {
    pub fn run(self) -> Result<u8, String> {
        let keeping = self.keeping.settled()?;
        let loaded = keeping::prepare(loading::load_here(&self.policy, &self.input, None)?, &self.scope)?;
        let read_pins = |path: &PathBuf| {
            policies::read_text(path)
                .and_then(|text| Pins::parse(&text))
                .map_err(|why| format!("cannot read {}: {why}", quote(&path.to_string_lossy())))
        };
        let options = Options {
            session: self.session.map_or_else(|| system::token().map(|token| format!("mcp-{}", &token[..12])), Ok)?,
            prefix: self.prefix,
            pins: self.pins.as_ref().map(read_pins).transpose()?,
            withholds_secrets: self.withhold_secrets,
            elicits: !self.no_elicitation,
            patience: Duration::from_secs(self.wait),
            protected: keeping.protected(&loaded, self.pins),
        };
        let mut monitor = keeping.monitor(loaded, false)?;
        monitor.audit_load()?;
        monitor.hosts.add_starter();
        let monitor = Shared::new(monitor);
        let _desk = Desk::open(&keeping.approvals_or_usual()?, &monitor)?;
        match mcp::run(monitor, &self.server, options)? {
            None | Some(0) => Ok(FINE),
            Some(code) => Err(format!("the server ended with code {code}")),
        }
    }
}
