//! The socket on which a monitor hears approvers, and how `polc approve` speaks to it: one line each way.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Card, Person};
use crate::monitor::{Ballot, Shared};
use crate::system::{self, cannot, create_directory};

const PATIENCE: Duration = Duration::from_secs(20);
const MOST_QUERY_BYTES: u64 = 64 << 10;
const MOST_VISITORS: usize = 64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Query {
    List,
    Vote(Ballot),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Response {
    Waiting(Vec<Card>),
    Counted(String),
    Error(String),
}

/// When it is dropped, its socket is removed and its thread lets go of the monitor.
pub struct Desk {
    path: PathBuf,
    is_open: Arc<AtomicBool>,
}

impl Drop for Desk {
    fn drop(&mut self) {
        self.is_open.store(false, Ordering::SeqCst);
        // Only a visitor wakes the thread.
        _ = UnixStream::connect(&self.path);
        _ = fs::remove_file(&self.path);
    }
}

impl Desk {
    pub fn open(directory: &Path, monitor: &Shared) -> Result<Self, String> {
        create_directory(directory, 0o755)?;
        sweep(directory);
        let path = directory.join(format!("{}.sock", &system::token()?[..8]));
        // Anyone may connect: what they see and may do follows from who they are.
        let (listener, is_open) = (system::listen(&path, 0o666)?, Arc::new(AtomicBool::new(true)));
        let desk = Self { path, is_open: is_open.clone() };
        let (monitor, visitors) = (monitor.clone(), Arc::new(()));
        let attend = move || {
            let arrivals = listener.incoming().take_while(|_| is_open.load(Ordering::SeqCst)).flatten();
            for stream in arrivals.filter(|_| Arc::strong_count(&visitors) <= MOST_VISITORS) {
                let (monitor, seat) = (monitor.clone(), visitors.clone());
                _ = system::spawn(move || {
                    let response = respond(&stream, &monitor).unwrap_or_else(Response::Error);
                    _ = writeln!(&stream, "{}", json!(response));
                    drop(seat);
                });
            }
        };
        system::detach(attend).map(|()| desk)
    }
}

/// Removes the sockets of monitors that were killed. A new one may be bound and not yet listening.
fn sweep(directory: &Path) {
    for path in sockets(directory).unwrap_or_default() {
        let is_old = fs::metadata(&path)
            .and_then(|file| file.modified())
            .is_ok_and(|time| time.elapsed().unwrap_or_else(|ahead| ahead.duration()) > PATIENCE);
        if is_old && system::is_abandoned(&path) {
            _ = fs::remove_file(path);
        }
    }
}

fn sockets(directory: &Path) -> Result<Vec<PathBuf>, String> {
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

fn respond(stream: &UnixStream, monitor: &Shared) -> Result<Response, String> {
    let person = Person::of_peer(stream)?;
    let objection = monitor.lock()?.hosts.objection(&person);
    let mut line = String::new();
    let patient = stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.set_write_timeout(Some(PATIENCE)));
    patient
        .and_then(|()| BufReader::new(stream.take(MOST_QUERY_BYTES)).read_line(&mut line))
        .map_err(|error| error.to_string())?;
    let query = serde_json::from_str(&line).map_err(|error| error.to_string())?;
    monitor.durably(|monitor| match (query, objection) {
        (Query::Vote(ballot), Some(objection)) => {
            monitor.audit(
                "refused-vote",
                json!({"ticket": ballot.ticket, "by": person.account, "uid": person.uid, "error": objection}),
            )?;
            Err(objection)
        }
        (Query::List, Some(objection)) => Err(objection),
        (Query::Vote(ballot), None) => monitor.vote(&person, &ballot).map(Response::Counted),
        (Query::List, None) => Ok(Response::Waiting(monitor.cards(&person))),
    })
}

/// `None` if the monitor has ended.
fn query(socket: &Path, query: &Query) -> Result<Option<Response>, String> {
    let stream = match UnixStream::connect(socket) {
        Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => return Ok(None),
        stream => stream.map_err(cannot("reach", socket))?,
    };
    let mut line = String::new();
    let sent = stream.set_read_timeout(Some(PATIENCE)).and_then(|()| writeln!(&stream, "{}", json!(query)));
    sent.and_then(|()| BufReader::new(&stream).read_line(&mut line)).map_err(cannot("hear from", socket))?;
    match serde_json::from_str(&line) {
        _ if line.is_empty() => Ok(None),
        Ok(Response::Error(error)) => Err(error),
        response => response.map(Some).map_err(|error| cannot("understand", socket)(error.into())),
    }
}

/// A request, and the monitor that holds it.
pub struct Waiting {
    pub card: Card,
    socket: PathBuf,
}

impl Waiting {
    pub fn vote(&self, approves: bool, seconds: Option<u64>, reason: Option<String>) -> Result<String, String> {
        match query(&self.socket, &Query::Vote(Ballot { ticket: self.card.ticket.clone(), approves, seconds, reason }))?
        {
            Some(Response::Counted(outcome)) => Ok(outcome),
            _ => Err("the request no longer waits".to_owned()),
        }
    }
}

/// What waits for this account at any monitor in a directory, and what each that would not say gave as its reason.
pub fn waiting(directory: &Path) -> Result<(Vec<Waiting>, Vec<String>), String> {
    let (mut found, mut refusals) = (Vec::<Waiting>::new(), Vec::new());
    for socket in sockets(directory)? {
        match query(&socket, &Query::List) {
            Ok(Some(Response::Waiting(cards))) => {
                // Monitors that share a session show the same requests.
                let new: Vec<Card> =
                    cards.into_iter().filter(|card| found.iter().all(|it| it.card.ticket != card.ticket)).collect();
                found.extend(new.into_iter().map(|card| Waiting { card, socket: socket.clone() }));
            }
            Ok(_) => {}
            Err(refusal) => refusals.push(refusal),
        }
    }
    refusals.dedup();
    Ok((found, refusals))
}
