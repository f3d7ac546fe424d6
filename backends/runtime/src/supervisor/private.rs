//! What the supervisor does for a sandbox that has processes and a loopback of its own.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::answer::{Answer, Refusal, Result};
use super::caller::Caller;
use super::lookup::in_process;

/// What `ps` and `uptime` read beside the processes. sysinfo(2) and uname(2) tell as much.
const BESIDE_PROCESSES: [&str; 8] = [
    "/proc",
    "/proc/loadavg",
    "/proc/uptime",
    "/proc/version",
    "/proc/tty/drivers",
    "/proc/sys/kernel/osrelease",
    "/proc/sys/kernel/ostype",
    "/proc/sys/kernel/pid_max",
];

/// Whether a real path is among what /proc says of the sandbox's processes. Their memory is for a debugger, which needs
/// a grant. The resolver has refused the supervisor's own directory already.
pub(super) fn describes_processes(real: &str) -> bool {
    in_process(real).map_or_else(|| BESIDE_PROCESSES.contains(&real), |(_, rest)| rest != "/mem")
}

/// Whether the sandbox has a TCP server on a port. A row of these tables has its number, the local address and port,
/// the remote ones, and the state, of which `0A` is listening.
fn has_server(port: u16) -> bool {
    let suffix = format!(":{port:04X}");
    let is_server = |row: &str| {
        let mut fields = row.split_whitespace();
        fields.nth(1).is_some_and(|local| local.ends_with(&suffix)) && fields.nth(1) == Some("0A")
    };
    ["/proc/self/net/tcp", "/proc/self/net/tcp6"]
        .into_iter()
        .any(|table| std::fs::read_to_string(table).is_ok_and(|rows| rows.lines().any(is_server)))
}

impl Caller<'_> {
    /// Reports a connection that finds nothing on the sandbox's loopback. This decides nothing.
    pub(super) fn watch_connection(&self, socket: i32, address: u64) -> Result<Answer> {
        if let Some(port) = self.loopback_port(address).filter(|port| self.is_stream(socket) && !has_server(*port)) {
            (self.supervisor.report)(Refusal::Connect(port));
        }
        Ok(Answer::Continue)
    }

    /// The port of a `sockaddr_in` or a `sockaddr_in6` that is on the loopback.
    fn loopback_port(&self, address: u64) -> Option<u16> {
        let [a, b, c, d, rest @ ..]: [u8; 8] = self.bytes(address, 8).ok()?.try_into().ok()?;
        let is_loopback = match i32::from(u16::from_ne_bytes([a, b])) {
            libc::AF_INET => Ipv4Addr::from(rest) == Ipv4Addr::LOCALHOST,
            libc::AF_INET6 => {
                let bytes: [u8; 16] = self.bytes(address.wrapping_add(8), 16).ok()?.try_into().ok()?;
                Ipv6Addr::from(bytes).to_canonical().is_loopback()
            }
            _ => false,
        };
        Some(u16::from_be_bytes([c, d])).filter(|port| is_loopback && *port != 0)
    }

    /// tcsetpgrp(3). polc's process group has no number in the pid namespace, so a shell that gives the terminal back
    /// names the group 0, which the kernel would refuse. polc takes the terminal back when the command ends.
    pub(super) fn set_foreground(&self, group: u64) -> Result<Answer> {
        let is_polcs = nix::unistd::getpgrp().as_raw() == 0 && self.bytes(group, 4).is_ok_and(|it| it == [0; 4]);
        Ok(if is_polcs { Answer::Done } else { Answer::Continue })
    }
}
