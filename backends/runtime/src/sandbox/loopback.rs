//! The addresses of the sandbox's loopback.
//!
//! With `AI_ADDRCONFIG`, glibc resolves no name of a family that has no address but `127.0.0.1` or `::1`, not even
//! `localhost`. So each family gets a second one.

use std::net::{Ipv4Addr, Ipv6Addr};

use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};

/// In every network namespace.
const LOOPBACK_INDEX: u32 = 1;
const SECOND_V4: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const SECOND_V6: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);

/// An `RTM_NEWADDR` request, as in rtnetlink(7): a `nlmsghdr`, an `ifaddrmsg` and one attribute.
fn request(family: i32, prefix: u8, address: &[u8]) -> Vec<u8> {
    let attribute = [&(4 + address.len() as u16).to_ne_bytes()[..], &libc::IFA_LOCAL.to_ne_bytes(), address].concat();
    let interface = [[family as u8, prefix, 0, libc::RT_SCOPE_HOST], LOOPBACK_INDEX.to_ne_bytes()].concat();
    let (length, flags) = (16 + interface.len() + attribute.len(), libc::NLM_F_REQUEST | libc::NLM_F_CREATE);
    let (length, kind, flags) = ((length as u32).to_ne_bytes(), libc::RTM_NEWADDR.to_ne_bytes(), flags as u16);
    [&length[..], &kind, &flags.to_ne_bytes(), &[0; 8], &interface, &attribute].concat()
}

/// A failure, as on a kernel without IPv6, is ignored: nothing else depends on these addresses.
pub(super) fn add_second_addresses() {
    let routes = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute);
    let requests = [request(libc::AF_INET, 8, &SECOND_V4.octets()), request(libc::AF_INET6, 128, &SECOND_V6.octets())];
    _ = routes.and_then(|routes| nix::unistd::write(routes, &requests.concat()));
}
