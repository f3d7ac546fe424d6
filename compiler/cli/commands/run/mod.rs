#[cfg(target_os = "linux")]
mod artifacts;
#[cfg(target_os = "linux")]
mod fitting;
#[cfg(target_os = "linux")]
mod launcher;
#[cfg(target_os = "linux")]
mod policy;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use crate::arguments::{DEFAULT_POLICY, Input, Output, ScopeArgs};
use crate::commands::gating::Gating;
use crate::keeping::Keeping;

/// Run a command inside a policy
#[derive(Args)]
#[command(
    after_help = "Exits as the command does; 124 at the policy's timeout, 125 if polc fails, 126 if the command \
cannot be started, 127 if it is not found.\n\nExamples:\n  polc run policy.pol -- git status\n  polc run --stage ../stage -- make"
)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Run {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,
    /// Say what would become of each rule on this machine, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// With json, --dry-run prints what coverage.json would hold
    #[arg(long, value_enum, default_value_t, requires = "dry_run")]
    format: Output,
    /// Keep the command's writes in this directory, for `polc promote`
    #[arg(long, value_name = "DIR")]
    stage: Option<PathBuf>,
    /// Start even if something that the policy refuses would get through
    #[arg(long)]
    accept_gaps: bool,
    /// Print only errors
    #[arg(long, short)]
    quiet: bool,
    /// Use no later Landlock ABI than this, as an older kernel would
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    abi: Option<u8>,
    /// Enforce this build's file, socket, port, variable and syscall rules, with no namespaces and no gate
    #[arg(long, value_name = "DIR", conflicts_with_all = ["policy", "dry_run", "stage", "abi", "Gating", "Keeping", "ScopeArgs", "Input"])]
    artifacts: Option<PathBuf>,
    #[command(flatten)]
    gating: Gating,
    #[command(flatten)]
    keeping: Keeping,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    input: Input,
    #[arg(last = true, required_unless_present = "dry_run", value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    #[cfg(target_os = "linux")]
    pub fn run(self) -> Result<u8, String> {
        match &self.artifacts {
            Some(directory) => self.under_artifacts(directory),
            None => self.under_policy(),
        }
    }

    #[cfg(target_os = "linux")]
    fn note(&self, sentence: &str) {
        if !self.quiet {
            crate::report::error(sentence);
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn run(self) -> Result<u8, String> {
        Err("only Linux can confine a command; elsewhere, build for a target".into())
    }
}
