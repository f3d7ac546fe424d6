//! `polc learn`: proposes a policy from a traced run or an audit log.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use polc_runtime::system::cannot;

use super::exit::{FINDINGS, SUCCESS};
use crate::disk::{self, DiskError};
use crate::error::Result;
use crate::learning::{self, Baseline, Observations};
use crate::report::{self, Stream, human};

#[derive(Debug, thiserror::Error)]
enum LearnError {
    #[error("--env takes only a name; give the variable its value before polc starts")]
    InvalidVariable,
    #[error("{0}; the policy is on stdout")]
    NotWritten(#[source] DiskError),
    #[cfg(not(target_os = "linux"))]
    #[error("only Linux can watch or confine a command; elsewhere, learn from an audit log with --log")]
    NotLinux,
    #[cfg(target_os = "linux")]
    #[error("--extend takes a .pol file")]
    NotExtensible,
}

/// Propose the least policy for a command that you trust, or for what an audit log allowed
#[derive(Args)]
#[command(after_help = "The command is NOT confined while it is watched. Exits with 1 if it fails.\n\n\
Examples:\n  polc learn --out learnt.pol -- make test\n  polc learn --extend policy.pol")]
#[command(group = ArgGroup::new("from_log").multiple(true))]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Learn {
    /// Write the policy to this new file [default: stdout, and the command's output goes to stderr]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Pass this variable on and grant it; the command otherwise gets only those of std/base
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// Take the addresses of names from this file, in the format of /etc/hosts
    #[arg(long, value_name = "FILE")]
    hosts: Option<PathBuf>,
    /// Learn from this audit log, and start nothing
    #[arg(long, value_name = "FILE", group = "from_log", conflicts_with_all = ["command", "env", "hosts"])]
    log: Option<PathBuf>,
    /// Print the lines to add to this policy, for what was refused in the last `polc run` here
    #[arg(long, value_name = "POLICY", group = "from_log", conflicts_with_all = ["command", "env", "hosts", "out"])]
    extend: Option<String>,
    /// Only from this session of the log
    #[arg(long, value_name = "NAME", requires = "from_log", conflicts_with = "command")]
    session: Option<String>,
    #[arg(last = true, required_unless_present = "from_log", value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Learn {
    pub fn run(self) -> Result<u8> {
        if self.env.iter().any(|name| name.is_empty() || name.contains('=')) {
            return Err(LearnError::InvalidVariable.into());
        }
        if let Some(policy) = &self.extend {
            return self.extend(policy);
        }
        let file = self.out.as_deref().map(new_file_path).transpose()?;
        let baseline = Baseline::here()?;
        let observed = match &self.log {
            Some(log) => learning::from_log(log, self.session.as_deref(), &baseline)?,
            None => self.watch(&baseline)?,
        };
        let proposal = learning::propose(&observed, &baseline, file.as_deref())?;
        report::note(&human::diagnostics(&proposal.warnings, &proposal.sources, Stream::Stderr));
        for note in &proposal.notes {
            report::error(note);
        }
        match file.map(|file| disk::create(&file, &proposal.text)) {
            Some(Ok(())) => {}
            // The proposal must not be lost, since the run may have been long, or impossible to repeat.
            Some(Err(error)) => {
                report::result(&proposal.text)?;
                return Err(LearnError::NotWritten(error).into());
            }
            None => _ = report::result(&proposal.text)?,
        }
        Ok(if observed.has_failed { FINDINGS } else { SUCCESS })
    }

    #[cfg(target_os = "linux")]
    fn watch(&self, baseline: &Baseline) -> Result<Observations> {
        Ok(learning::from_run(&self.command, &self.env, self.hosts.as_deref(), self.out.is_none(), baseline)?)
    }

    /// Prints only what is to be added, so that `>>` appends it.
    #[cfg(target_os = "linux")]
    fn extend(&self, path: &str) -> Result<u8> {
        let (input, scope) = (&Default::default(), &crate::arguments::ScopeArgs::default());
        let loaded = &crate::loading::load_for_sandbox(path, input)?.compile(&scope.names())?;
        let extended = learning::Extended { loaded, path, input, scope };
        if !extended.takes_lines() {
            return Err(LearnError::NotExtensible.into());
        }
        let log = self.log.clone().map_or_else(|| crate::state::StateOptions::default().audit_or_default(), Ok)?;
        let workspace = &loaded.policy().anchors.workspace;
        let refused = learning::refusals_of_last_run(&log, self.session.as_deref(), workspace)?;
        let remedies = extended.remedies(&refused, learning::Breadth::Similar)?;
        for note in &remedies.left_out {
            report::error(&format!("no line for {note}"));
        }
        if remedies.lines.is_empty() {
            report::error("there is nothing to add; only `polc run --explain` logs the reads that lack a grant");
        } else {
            let heading = "# Proposed by `polc learn` for what a run was refused. Keep only what it should have.";
            report::result(&format!("\n{heading}\n{}\n", remedies.lines.join("\n")))?;
        }
        Ok(SUCCESS)
    }

    #[cfg(not(target_os = "linux"))]
    fn extend(&self, _: &str) -> Result<u8> {
        Err(LearnError::NotLinux.into())
    }

    #[cfg(not(target_os = "linux"))]
    fn watch(&self, _: &Baseline) -> Result<Observations> {
        Err(LearnError::NotLinux.into())
    }
}

/// The real path of a file that does not exist yet. It is an error if the file exists.
fn new_file_path(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path).map_err(cannot("write", path))?;
    match (absolute.parent(), absolute.file_name()) {
        (Some(directory), Some(name)) if absolute.symlink_metadata().is_err() => {
            Ok(directory.canonicalize().map_err(cannot("write", path))?.join(name))
        }
        _ => Err(DiskError::PolicyExists(path.into()).into()),
    }
}
