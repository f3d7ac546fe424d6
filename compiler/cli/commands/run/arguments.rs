//! The arguments of `polc run`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use crate::arguments::{DEFAULT_POLICY, LoadArgs, Output, ScopeArgs};
use crate::commands::gate_args::GateArgs;
use crate::state::StateOptions;

/// Run a command inside a policy
#[derive(Args)]
#[command(
    after_help = "Exits as the command does; 124 at the policy's timeout, 125 if polc fails, 126 if the command \
cannot be started, 127 if it is not found.\n\nExamples:\n  polc run policy.pol -- git status\n  polc run --stage ../stage -- make"
)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Run {
    #[arg(default_value = DEFAULT_POLICY)]
    pub(super) policy: String,
    /// Say what would become of each rule on this machine, and start nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// With json, --dry-run prints what coverage.json would hold
    #[arg(long, value_enum, default_value_t, requires = "dry_run")]
    pub(super) format: Output,
    /// Keep the command's writes in this directory, for `polc promote`
    #[arg(long, value_name = "DIR")]
    pub(super) stage: Option<PathBuf>,
    /// Let this machine's loopback reach this port of the sandbox, which `listen` must grant
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) publish: Vec<u16>,
    /// Start even if something that the policy refuses would get through
    #[arg(long)]
    pub(super) accept_gaps: bool,
    /// Also list the reads that merely lack a grant, with the lines that would allow them; may be slower
    #[arg(long, conflicts_with_all = ["quiet", "dry_run", "artifacts"])]
    pub(super) explain: bool,
    /// Print only errors
    #[arg(long, short)]
    pub(super) quiet: bool,
    /// Use no later Landlock ABI than this, as an older kernel would
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    pub(super) abi: Option<u8>,
    /// Enforce this build's file, socket, port, variable and syscall rules, with no namespaces and no gate
    #[arg(long, value_name = "DIR", conflicts_with_all = ["policy", "dry_run", "stage", "publish", "abi", "GateArgs", "StateOptions", "ScopeArgs", "LoadArgs"])]
    pub(super) artifacts: Option<PathBuf>,
    #[command(flatten)]
    pub(super) gate: GateArgs,
    #[command(flatten)]
    pub(super) state: StateOptions,
    #[command(flatten)]
    pub(super) scope: ScopeArgs,
    #[command(flatten)]
    pub(super) input: LoadArgs,
    #[arg(last = true, required_unless_present = "dry_run", value_name = "COMMAND")]
    pub(super) command: Vec<OsString>,
}

#[cfg(target_os = "linux")]
impl Run {
    /// Prints a message, unless `--quiet` is given.
    pub(super) fn note(&self, message: impl std::fmt::Display) {
        if !self.quiet {
            crate::report::error(&message.to_string());
        }
    }
}
