//! What polc and the sandbox's first process tell each other.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, OsString};
use std::io::{self, Read, Write};
use std::net::SocketAddr;

use nix::sys::signal::Signal;
use polc_core::policy::Resource;
use polc_targets::launcher::{Account, Files};
use polc_targets::ledger::Subject;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::stage::Overlay;
use crate::supervisor::Refusal;

/// What polc passes on to the command. A terminal stops a whole group for SIGTTIN and SIGTTOU by itself.
pub const FORWARDED: [Signal; 10] = {
    use Signal::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGCONT]
};

/// The files that polc gives the command, by name.
pub type Kit = BTreeMap<String, Vec<u8>>;

/// In a mount namespace.
pub fn kit_directory(files: &Files) -> String {
    format!("{}/.polc", files.shared_memory)
}

/// After its length, so that a part of a message is never taken for the whole.
pub fn send(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    pipe.write_all(&[&bytes.len().to_ne_bytes()[..], &bytes].concat())
}

pub fn receive<T: DeserializeOwned>(mut pipe: impl Read) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    pipe.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    pipe.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// The first message to the sandbox. The second is the seccomp filter.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub files: Files,
    pub overlays: Vec<Overlay>,
    pub kit: Kit,
    pub sockets: BTreeSet<String>,
    pub listening: Option<Vec<u16>>,
    pub connecting: Option<Vec<u16>>,
    /// The statements of `std/protect/git`.
    pub of_git: BTreeSet<Subject>,
    /// The supervisor's.
    pub threads: usize,
    pub doors: Vec<SocketAddr>,
    pub abi: u8,
    /// If it is another than polc's.
    pub account: Option<Account>,
    pub limits: BTreeMap<Resource, u64>,
    pub directory: OsString,
    pub command: Vec<CString>,
    pub variables: Vec<CString>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// It comes with the sandbox's /proc, and a socket for each of these doors.
    Doors(Vec<usize>),
    Stopped(i32),
    Refused(Refusal),
    Ended(Ending),
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub end: End,
    /// Whether some program tried to reach the network without the gate.
    pub went_around: bool,
    /// Whether processes that the command started are still there, which they can be only without namespaces.
    pub has_left_processes: bool,
    /// A few lines on what the supervisor refused.
    pub refusals: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum End {
    Code(i32),
    Signal(i32),
    TimedOut,
    /// The first process was killed, and the command with it.
    SupervisorDied,
    /// The sandbox was ready, and executing the command gave this errno.
    NotStarted(i32),
    NotConfined(String),
}

impl From<End> for Ending {
    fn from(end: End) -> Self {
        Self { end, went_around: false, has_left_processes: false, refusals: None }
    }
}
