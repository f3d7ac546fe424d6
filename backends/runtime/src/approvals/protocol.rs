//! The protocol between `polc approve` and an approval server: one JSON line each way, on a Unix socket.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::request::ApprovalRequest;
use crate::system::{FileError, cannot};

/// For one exchange.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Query {
    List,
    Vote(Ballot),
}

/// One person's answer to a ticket.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ballot {
    pub ticket: String,
    pub approves: bool,
    pub seconds: Option<u64>,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Response {
    Waiting(Vec<ApprovalRequest>),
    Counted(String),
    Error(String),
}

/// The sockets of the approval servers in a directory, sorted.
pub fn sockets(directory: &Path) -> Result<Vec<PathBuf>, FileError> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(cannot("read", directory))?,
    };
    let found = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()));
    let mut sockets: Vec<PathBuf> =
        found.map(|entry| entry.path()).filter(|path| path.extension() == Some("sock".as_ref())).collect();
    sockets.sort();
    Ok(sockets)
}
