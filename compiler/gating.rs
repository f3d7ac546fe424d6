//! Sets a gate up, for `gate`, `run` and `mcp`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use polc_lang::policy::Scope;
use polc_lang::text::quote;
use polc_runtime::gate::{Gate, Names, Options};
use polc_runtime::monitor::Shared;
use polc_runtime::system;

use crate::commands::arguments::seconds;
use crate::disk::policies;
use crate::report;

#[derive(Args)]
pub struct Gating {
    /// Share history with every polc that names this session and state [default: a new one]
    #[arg(long, value_name = "NAME")]
    pub session: Option<String>,
    /// Take the addresses of names from this file, in the format of /etc/hosts; the policy still decides them
    #[arg(long, value_name = "FILE")]
    pub hosts: Option<PathBuf>,
    /// Deny a request that has waited this long for approval
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = seconds)]
    wait: u64,
    #[arg(skip)]
    pub key: Option<String>,
}

impl Gating {
    pub fn session_or_new(&self, prefix: &str) -> Result<String, String> {
        self.session.clone().map_or_else(|| system::token().map(|token| format!("{prefix}-{}", &token[..12])), Ok)
    }

    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.wait)
    }

    /// `tool` is the one whose block `scope` adds to the monitor's own.
    pub fn gate(
        &self,
        monitor: &Shared,
        session: String,
        scope: Scope,
        tool: Option<String>,
    ) -> Result<Arc<Gate>, String> {
        let read = |path: &PathBuf| {
            let names = policies::read_text(path).and_then(|text| Names::parse(&text));
            names.map_err(|why| format!("cannot read {}: {why}", quote(&path.to_string_lossy())))
        };
        let names = self.hosts.as_ref().map(read).transpose()?.unwrap_or_default();
        Gate::new(
            monitor.clone(),
            Options {
                session,
                tool,
                scope,
                names,
                key: self.key.clone(),
                patience: self.patience(),
                notice: report::error,
            },
        )
    }
}
