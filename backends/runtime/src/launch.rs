//! Confines this process and replaces it with the command, so that signals, the terminal and the exit status need no
//! forwarding.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use polc_core::pattern::path::Anchors;
use polc_targets::landlock::Config;

use crate::kernel;
use crate::ruleset::{self, ConfinementError, LaunchWarning};

pub struct Confinement {
    pub landlock: Option<Config>,
    /// The bytes of `seccomp.bpf`.
    pub filter: Option<Vec<u8>>,
    pub anchors: Anchors,
    /// The artifact files that the confinement was read from.
    pub sources: Vec<PathBuf>,
}

/// Why the command was not started.
pub enum LaunchError {
    /// The kernel would not enforce the confinement.
    NotConfined(ConfinementError),
    /// The process is confined, and `execve` failed under that confinement.
    NotStarted(io::Error),
}

/// Confines this process and executes the command. Returns only on failure. `warn` is called before the command starts.
pub fn launch(
    confinement: Confinement,
    program: &OsStr,
    arguments: &[OsString],
    warn: impl Fn(&LaunchWarning),
) -> LaunchError {
    let mut command = Command::new(program);
    command.args(arguments);
    if let Err(error) = nix::sys::prctl::set_no_new_privs() {
        return LaunchError::NotConfined(ConfinementError::NoNewPrivileges(error));
    }
    if let Some(config) = &confinement.landlock {
        match ruleset::apply(config, &confinement.anchors) {
            Ok(warnings) => {
                for warning in &warnings {
                    warn(warning);
                }
            }
            Err(error) => return LaunchError::NotConfined(error),
        }
        // The ruleset is in force by now, so the kernel answers this process as it will answer the command.
        if let Some(source) = confinement.sources.iter().find(|path| File::options().write(true).open(path).is_ok()) {
            warn(&LaunchWarning::WritableArtifact(source.clone()));
        }
        if is_git_configuration_refused() {
            command.env("GIT_CONFIG_GLOBAL", "/dev/null");
        }
    }
    if let Some(filter) = confinement.filter {
        // Errors of the operating system never have the kind `Other`, so it marks the filter's failure.
        kernel::process::filter_on_exec(&mut command, filter, io::Error::other);
    }
    let error = command.exec();
    if error.kind() == ErrorKind::Other {
        LaunchError::NotConfined(ConfinementError::SeccompRefused(error))
    } else {
        LaunchError::NotStarted(error)
    }
}

/// git stops if the user's configuration exists and cannot be read, which Landlock makes the usual case.
fn is_git_configuration_refused() -> bool {
    let is_refused = |path| File::open(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    let home = std::env::var_os("HOME").filter(|_| std::env::var_os("GIT_CONFIG_GLOBAL").is_none());
    home.is_some_and(|home| {
        [".gitconfig", ".config/git/config"].iter().any(|name| is_refused(Path::new(&home).join(name)))
    })
}
