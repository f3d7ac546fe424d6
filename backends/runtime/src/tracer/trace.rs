//! What a traced command did.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;

use indexmap::IndexSet;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    List,
    /// A change of the file's content, mode, owner or times.
    Write,
    Execute,
    Create,
    /// A directory that the command would have created, had it been missing.
    Ensure,
    Remove,
    /// The path is a new hard link to this file, or this file was moved there.
    Arrive(PathBuf),
    /// A connection to a Unix socket.
    Connect,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileEvent {
    pub access: Access,
    /// With every link followed, as Landlock sees it.
    pub real: PathBuf,
    /// Absolute, and otherwise as the program gave it.
    pub named: PathBuf,
}

/// What a command and all its descendants did successfully.
#[derive(Default)]
pub struct Trace {
    /// In the order in which each first happened.
    pub file_events: IndexSet<FileEvent>,
    /// Each with the arguments that choose what it does, and zero for the others.
    pub syscalls: BTreeSet<(&'static str, [u64; 6])>,
    /// Where TCP connections went.
    pub connections: BTreeSet<SocketAddr>,
    pub datagrams: BTreeSet<SocketAddr>,
    /// The abstract Unix sockets of other programs that the command connected to.
    pub abstract_sockets: BTreeSet<String>,
    /// The TCP ports on which the command listened.
    pub ports: BTreeSet<u16>,
    /// Whether the kernel chose one of those ports.
    pub has_chosen_port: bool,
    /// Why some of what the command did may be missing.
    pub blind_spots: BTreeSet<BlindSpot>,
    /// How many processes and threads outlived the command, and were killed.
    pub stragglers: usize,
}

/// Why a trace may be incomplete. The variants are in the order in which they are listed to the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum BlindSpot {
    #[error("a program changed what paths mean to it")]
    ChangedMounts,
    #[error("a program does not let itself be looked into")]
    NotInspectable,
    #[error("a program is built for another processor")]
    ForeignArch,
    #[error("a program used io_uring")]
    IoUring,
}
