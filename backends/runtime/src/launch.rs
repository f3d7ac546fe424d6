//! Confines this process and turns it into the command, so that signals, the terminal and the exit status need no help.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use polc_core::pattern::path::Anchors;
use polc_syntax::text::quote;
use polc_targets::landlock::Config;

use crate::{kernel, ruleset};

pub struct Confinement {
    pub landlock: Option<Config>,
    /// The bytes of `seccomp.bpf`.
    pub filter: Option<Vec<u8>>,
    pub anchors: Anchors,
    /// The files that all this was read from.
    pub sources: Vec<PathBuf>,
}

pub enum LaunchError {
    /// The kernel would not enforce it, and the command was not started.
    NotConfined(String),
    /// The process is confined, and the command could not be started within that.
    NotStarted(io::Error),
}

/// Returns only on failure. `note` is given what the user should know before the command starts.
pub fn launch(confinement: Confinement, program: &OsStr, arguments: &[OsString], note: impl Fn(&str)) -> LaunchError {
    let mut command = Command::new(program);
    command.args(arguments);
    if let Err(error) = nix::sys::prctl::set_no_new_privs() {
        return LaunchError::NotConfined(format!("cannot give up new privileges: {error}"));
    }
    if let Some(config) = &confinement.landlock {
        match ruleset::apply(config, &confinement.anchors) {
            Ok(notes) => notes.iter().for_each(|sentence| note(sentence)),
            Err(message) => return LaunchError::NotConfined(message),
        }
        // The ruleset is in force by now, so the kernel answers as it will to the command.
        if let Some(source) = confinement.sources.iter().find(|path| File::options().write(true).open(path).is_ok()) {
            note(&format!(
                "the command can rewrite {}, and so free its next run; build with an --out that it cannot write",
                quote(&source.to_string_lossy())
            ));
        }
        if is_git_configuration_refused() {
            command.env("GIT_CONFIG_GLOBAL", "/dev/null");
        }
    }
    if let Some(filter) = confinement.filter {
        kernel::process::filter_on_exec(&mut command, filter, |error| {
            io::Error::other(format!("the kernel refused seccomp.bpf: {error}"))
        });
    }
    let error = command.exec();
    if error.kind() == ErrorKind::Other {
        LaunchError::NotConfined(error.to_string())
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
