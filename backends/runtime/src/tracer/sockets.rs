//! What the calls on sockets do.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::files::{HERE, file_event};
use super::process::{Process, until_nul};
use super::trace::{Access, Trace};

/// Where Linux starts the ports that it chooses by itself, unless it is told otherwise.
const FIRST_CHOSEN_PORT: u16 = 32_768;

enum Address {
    Internet(SocketAddr),
    Path(PathBuf),
    Abstract(String),
}

/// The sockets of the traced processes, each identified by its inode.
#[derive(Default)]
pub(crate) struct Sockets {
    /// The sockets of type SOCK_STREAM.
    streams: HashSet<u64>,
    /// The destination of each socket, unless its program has been told that the connection failed.
    connected: HashMap<u64, SocketAddr>,
    /// The sockets that were bound to a specific port.
    numbered: HashSet<u64>,
    /// Whether any socket was bound to port 0.
    has_asked_for_port: bool,
    own_names: HashSet<String>,
}

impl Sockets {
    /// Records a call that has succeeded.
    pub(crate) fn record_call(
        &mut self,
        process: Process,
        call: &str,
        [a, b, c, d, e, f]: [u64; 6],
        trace: &mut Trace,
    ) -> Option<()> {
        let inode = || fs::metadata(process.descriptor(a)).ok().map(|socket| socket.ino());
        let is_about_errors = (b as libc::c_int, c as libc::c_int) == (libc::SOL_SOCKET, libc::SO_ERROR);
        match call {
            "connect" => self.record_destination(process, inode()?, address(process, b, c)?, trace),
            "sendto" if e != 0 => self.record_destination(process, inode()?, address(process, e, f)?, trace),
            // `struct msghdr` starts with the address and its length, and `struct mmsghdr` with that.
            "sendmsg" | "sendmmsg" => {
                let to = address(process, process.word(b)?, process.int(b.checked_add(8)?)?.into())?;
                self.record_destination(process, inode()?, to, trace);
            }
            "getsockopt" if is_about_errors && process.int(d)? != 0 => _ = self.connected.remove(&inode()?),
            "bind" => match address(process, b, c)? {
                Address::Internet(own) if own.port() == 0 => self.has_asked_for_port = true,
                Address::Internet(_) => _ = self.numbered.insert(inode()?),
                Address::Path(path) => {
                    trace.file_events.extend(file_event(Access::Create, process.absolute(HERE, &path)?, false))
                }
                Address::Abstract(name) => _ = self.own_names.insert(name),
            },
            "listen" => {
                let port = tcp_port(process, inode()?)?;
                // A program may ask for a free port on one socket, and listen on it with another.
                trace.has_chosen_port |=
                    !self.numbered.contains(&inode()?) || self.has_asked_for_port && port >= FIRST_CHOSEN_PORT;
                trace.ports.insert(port);
            }
            _ => {}
        }
        Some(())
    }

    /// Records a new socket.
    pub fn opened(&mut self, process: Process, descriptor: u64, kind: u64) {
        const SOCK_TYPE_MASK: libc::c_int = 0xf;
        if kind as libc::c_int & SOCK_TYPE_MASK == libc::SOCK_STREAM {
            self.streams.extend(fs::metadata(process.descriptor(descriptor)).map(|socket| socket.ino()));
        }
    }

    fn record_destination(&mut self, process: Process, socket: u64, to: Address, trace: &mut Trace) {
        match to {
            // getaddrinfo(3) does this to learn a route, and sends nothing.
            Address::Internet(to) if to.port() == 0 => {}
            Address::Internet(to) if self.streams.contains(&socket) => _ = self.connected.insert(socket, to),
            Address::Internet(to) => _ = trace.datagrams.insert(to),
            Address::Path(path) => {
                trace
                    .file_events
                    .extend(process.absolute(HERE, &path).and_then(|it| file_event(Access::Connect, it, true)));
            }
            Address::Abstract(name) if self.own_names.contains(&name) => {}
            Address::Abstract(name) => _ = trace.abstract_sockets.insert(name),
        }
    }

    pub fn connections(&self) -> BTreeSet<SocketAddr> {
        self.connected.values().copied().collect()
    }
}

/// The layouts are those of ip(7), ipv6(7) and unix(7).
fn address(process: Process, pointer: u64, length: u64) -> Option<Address> {
    let bytes = process.bytes(pointer, (length as u32 as usize).min(size_of::<libc::sockaddr_storage>()))?;
    let (family, rest) = bytes.split_first_chunk()?;
    let internet = |address: IpAddr| {
        Some(Address::Internet(SocketAddr::new(address.to_canonical(), u16::from_be_bytes(*rest.first_chunk()?))))
    };
    match (u16::from_ne_bytes(*family).into(), rest) {
        (libc::AF_INET, _) => internet((*rest.get(2..)?.first_chunk::<4>()?).into()),
        (libc::AF_INET6, _) => internet((*rest.get(6..)?.first_chunk::<16>()?).into()),
        (libc::AF_UNIX, [0, name @ ..]) => Some(Address::Abstract(String::from_utf8_lossy(name).into_owned())),
        (libc::AF_UNIX, [_, ..]) => Some(Address::Path(until_nul(rest))),
        _ => None,
    }
}

/// The columns are those of proc_net(5).
fn tcp_port(process: Process, socket: u64) -> Option<u16> {
    let socket = socket.to_string();
    ["net/tcp", "net/tcp6"].into_iter().find_map(|table| {
        let table = fs::read_to_string(process.entry(table)).ok()?;
        let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        let row = rows.find(|row| row.get(9) == Some(&&*socket))?;
        u16::from_str_radix(row[1].rsplit(':').next()?, 16).ok()
    })
}
