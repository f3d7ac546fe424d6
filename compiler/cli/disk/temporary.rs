//! A temporary directory that is removed when polc ends, even if polc is killed.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

pub struct Directory {
    directory: TempDir,
    /// A shell that waits for the end of a pipe from polc, and then removes the directory.
    remover: Option<Child>,
}

impl Directory {
    pub fn new() -> io::Result<Self> {
        let directory = tempfile::tempdir()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"read -r line; command -p rm -rf -- "$1""#, "sh"]).arg(directory.path());
        // In a process group of its own, the shell outlives a signal to polc's group.
        shell.env_clear().process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { directory, remover: shell.spawn().ok() })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Waiting closes the pipe. Where there is no shell, `TempDir` removes the directory.
        if let Some(remover) = &mut self.remover {
            _ = remover.wait();
        }
    }
}
