//! The approval server: the socket on which a monitor lists its waiting requests and takes votes.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::error::{MonitorError, VoteError};
use super::shared::SharedMonitor;
use crate::approvals::{Person, Query, Response, TIMEOUT, UnknownPeer, sockets};
use crate::system::{self, create_directory};

const MAX_QUERY_BYTES: u64 = 64 << 10;
const MAX_CLIENTS: usize = 64;

/// Why a query is not answered. The client gets the message as text.
#[derive(Debug, thiserror::Error)]
enum QueryError {
    #[error(transparent)]
    Peer(#[from] UnknownPeer),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Monitor(#[from] MonitorError),
}

/// Dropping the server removes its socket, and makes its thread release the monitor.
pub struct ApprovalServer {
    path: PathBuf,
    is_open: Arc<AtomicBool>,
}

impl Drop for ApprovalServer {
    fn drop(&mut self) {
        self.is_open.store(false, Ordering::SeqCst);
        // The thread is blocked in `accept`, so only a connection wakes it.
        _ = UnixStream::connect(&self.path);
        _ = fs::remove_file(&self.path);
    }
}

impl ApprovalServer {
    pub fn open(directory: &Path, monitor: &SharedMonitor) -> Result<Self, MonitorError> {
        create_directory(directory, 0o755)?;
        sweep(directory);
        let path = directory.join(format!("{}.sock", &system::token()?[..8]));
        // Anyone may connect. What a client sees and may do depends on its account.
        let (listener, is_open) = (system::listen(&path, 0o666)?, Arc::new(AtomicBool::new(true)));
        let server = Self { path, is_open: is_open.clone() };
        let (monitor, clients) = (monitor.clone(), Arc::new(()));
        let accept_loop = move || {
            let arrivals = listener.incoming().take_while(|_| is_open.load(Ordering::SeqCst)).flatten();
            for stream in arrivals.filter(|_| Arc::strong_count(&clients) <= MAX_CLIENTS) {
                let (monitor, permit) = (monitor.clone(), clients.clone());
                _ = system::spawn(move || {
                    let response =
                        respond(&stream, &monitor).unwrap_or_else(|error| Response::Error(error.to_string()));
                    _ = writeln!(&stream, "{}", json!(response));
                    drop(permit);
                });
            }
        };
        system::detach(accept_loop)?;
        Ok(server)
    }
}

/// Removes the sockets of monitors that were killed. A recent socket is kept, since it may be bound and not yet
/// listening.
fn sweep(directory: &Path) {
    for path in sockets(directory).unwrap_or_default() {
        let is_old = fs::metadata(&path)
            .and_then(|file| file.modified())
            .is_ok_and(|time| time.elapsed().unwrap_or_else(|ahead| ahead.duration()) > TIMEOUT);
        if is_old && system::is_abandoned(&path) {
            _ = fs::remove_file(path);
        }
    }
}

fn respond(stream: &UnixStream, monitor: &SharedMonitor) -> Result<Response, QueryError> {
    let person = Person::of_peer(stream)?;
    let objection = monitor.lock()?.hosts.objection(&person);
    let mut line = String::new();
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    BufReader::new(stream.take(MAX_QUERY_BYTES)).read_line(&mut line)?;
    let query = serde_json::from_str(&line)?;
    let response = monitor.durably(|monitor| match (query, objection) {
        (Query::Vote(ballot), Some(objection)) => {
            let error = objection.to_string();
            monitor.audit(
                "refused-vote",
                json!({"ticket": ballot.ticket, "by": person.account, "uid": person.uid, "error": error}),
            )?;
            Err(VoteError::Host(objection).into())
        }
        (Query::List, Some(objection)) => Err(VoteError::Host(objection).into()),
        (Query::Vote(ballot), None) => monitor.vote(&person, &ballot).map(Response::Counted),
        (Query::List, None) => Ok(Response::Waiting(monitor.approval_requests(&person))),
    });
    Ok(response?)
}
