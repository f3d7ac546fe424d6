//! The client side of the approval protocol, which `polc approve` uses.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::protocol::{Query, Response, TIMEOUT, sockets};
use super::request::ApprovalRequest;
use crate::approvals::Ballot;
use crate::system::{FileError, cannot};

#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    #[error(transparent)]
    Socket(#[from] FileError),
    /// The server's own message, as it came over the socket.
    #[error("{message}")]
    Refused { message: String },
    #[error("the request no longer waits")]
    NoLongerWaiting,
}

/// `None` if the monitor has ended.
fn query(socket: &Path, query: &Query) -> Result<Option<Response>, ApprovalError> {
    let stream = match UnixStream::connect(socket) {
        Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => return Ok(None),
        stream => stream.map_err(cannot("reach", socket))?,
    };
    let mut line = String::new();
    let sent = stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| writeln!(&stream, "{}", json!(query)));
    sent.and_then(|()| BufReader::new(&stream).read_line(&mut line)).map_err(cannot("hear from", socket))?;
    match serde_json::from_str(&line) {
        _ if line.is_empty() => Ok(None),
        Ok(Response::Error(message)) => Err(ApprovalError::Refused { message }),
        response => Ok(Some(response.map_err(|error| cannot("understand", socket)(error.into()))?)),
    }
}

/// A request that waits, and the socket of the monitor that holds it.
pub struct PendingApproval {
    pub request: ApprovalRequest,
    socket: PathBuf,
}

impl PendingApproval {
    pub fn vote(&self, approves: bool, seconds: Option<u64>, reason: Option<String>) -> Result<String, ApprovalError> {
        match query(
            &self.socket,
            &Query::Vote(Ballot { ticket: self.request.ticket.clone(), approves, seconds, reason }),
        )? {
            Some(Response::Counted(result)) => Ok(result),
            _ => Err(ApprovalError::NoLongerWaiting),
        }
    }
}

/// The requests that wait for this account at any monitor in a directory, and the errors of the monitors that gave no
/// list.
pub fn pending(directory: &Path) -> Result<(Vec<PendingApproval>, Vec<ApprovalError>), FileError> {
    let (mut found, mut refusals) = (Vec::<PendingApproval>::new(), Vec::new());
    for socket in sockets(directory)? {
        match query(&socket, &Query::List) {
            Ok(Some(Response::Waiting(requests))) => {
                // Monitors that share a session show the same requests.
                let new: Vec<ApprovalRequest> = requests
                    .into_iter()
                    .filter(|request| found.iter().all(|it| it.request.ticket != request.ticket))
                    .collect();
                found.extend(new.into_iter().map(|request| PendingApproval { request, socket: socket.clone() }));
            }
            Ok(_) => {}
            Err(refusal) => refusals.push(refusal),
        }
    }
    // Monitors of one host all send the same message.
    refusals.dedup_by(|a, b| matches!((a, b), (ApprovalError::Refused { message: a }, ApprovalError::Refused { message: b }) if a == b));
    Ok((found, refusals))
}
