use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;
use polc_runtime::system::cannot;

use super::{FINDINGS, FINE};
use crate::disk;
use crate::learning::{self, Seen, Standard};
use crate::report::{self, Stream, human};

/// Propose the least policy for a command that you trust, or for what an audit log allowed
#[derive(Args)]
#[command(after_help = "The command is NOT confined while it is watched. Exits with 1 if it fails.\n\n\
Example:\n  polc learn --out learnt.pol -- make test")]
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
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "env", "hosts"])]
    log: Option<PathBuf>,
    /// Only from this session of the log
    #[arg(long, value_name = "NAME", requires = "log", conflicts_with = "command")]
    session: Option<String>,
    #[arg(last = true, required_unless_present = "log", value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Learn {
    pub fn run(self) -> Result<u8, String> {
        if self.env.iter().any(|name| name.is_empty() || name.contains('=')) {
            return Err("--env takes only a name; give the variable its value before polc starts".to_owned());
        }
        let file = self.out.as_deref().map(vacant).transpose()?;
        let standard = Standard::here()?;
        let seen = match &self.log {
            Some(log) => learning::from_log(log, self.session.as_deref(), &standard)?,
            None => self.watch(&standard)?,
        };
        let proposal = learning::propose(&seen, &standard, file.as_deref())?;
        report::note(&human::diagnostics(&proposal.warnings, &proposal.sources, Stream::Stderr));
        proposal.notes.iter().for_each(|note| report::error(note));
        match file.map(|file| disk::create(&file, &proposal.text)) {
            Some(Ok(())) => {}
            // The run may have been long, or one that cannot be repeated.
            Some(Err(why)) => {
                return report::result(&proposal.text).and(Err(format!("{why}; the policy is on stdout")));
            }
            None => _ = report::result(&proposal.text)?,
        }
        Ok(if seen.has_failed { FINDINGS } else { FINE })
    }

    #[cfg(target_os = "linux")]
    fn watch(&self, standard: &Standard) -> Result<Seen, String> {
        learning::from_run(&self.command, &self.env, self.hosts.as_deref(), self.out.is_none(), standard)
    }

    #[cfg(not(target_os = "linux"))]
    fn watch(&self, _: &Standard) -> Result<Seen, String> {
        Err("only Linux can watch a command; elsewhere, learn from an audit log with --log".into())
    }
}

/// The real name of a file that is yet to be made.
fn vacant(path: &Path) -> Result<PathBuf, String> {
    let absolute = std::path::absolute(path).map_err(cannot("write", path))?;
    match (absolute.parent(), absolute.file_name()) {
        (Some(directory), Some(name)) if absolute.symlink_metadata().is_err() => {
            Ok(directory.canonicalize().map_err(cannot("write", path))?.join(name))
        }
        _ => Err(disk::in_the_way(path)),
    }
}
