//! The identity of an approver or a client, as the operating system reports it.

use std::os::unix::net::UnixStream;

use nix::unistd::{Gid, Group, Uid, User};
use polc_core::policy::Approval;

#[derive(Debug, thiserror::Error)]
#[error("cannot tell who is connected: {0}")]
pub struct UnknownPeer(nix::errno::Errno);

#[derive(Clone, Debug)]
pub(crate) struct Person {
    pub uid: u32,
    /// The account's name, or its number if it has none.
    pub account: String,
    primary_group: Option<Gid>,
    pub(super) process: Option<i32>,
}

impl Person {
    fn new(uid: Uid, process: Option<i32>) -> Self {
        let user = User::from_uid(uid).ok().flatten();
        let primary_group = user.as_ref().map(|user| user.gid);
        Self {
            uid: uid.as_raw(),
            account: user.map_or_else(|| uid.to_string(), |user| user.name),
            primary_group,
            process,
        }
    }

    /// Whoever started polc.
    pub fn operator() -> Self {
        Self::new(Uid::effective(), None)
    }

    pub(crate) fn of_peer(stream: &UnixStream) -> Result<Self, UnknownPeer> {
        #[cfg(target_os = "linux")]
        let peer = nix::sys::socket::getsockopt(stream, nix::sys::socket::sockopt::PeerCredentials)
            .map(|peer| Self::new(Uid::from_raw(peer.uid()), Some(peer.pid())));
        #[cfg(not(target_os = "linux"))]
        let peer = nix::unistd::getpeereid(stream).map(|(uid, _)| Self::new(uid, None));
        peer.map_err(UnknownPeer)
    }

    pub(super) fn is_operator(&self) -> bool {
        self.uid == Uid::effective().as_raw()
    }

    /// Whether this person may give an approval. `None` is the approval of whoever started polc. Root counts only if it
    /// is named.
    pub(crate) fn speaks_for(&self, approval: Option<&Approval>) -> bool {
        let Some(Approval { users, groups, .. }) = approval else { return self.is_operator() };
        let is_member = |name: &String| {
            let group = Group::from_name(name).ok().flatten();
            group.is_some_and(|group| self.primary_group == Some(group.gid) || group.mem.contains(&self.account))
        };
        users.contains(&self.account) || groups.iter().any(is_member)
    }
}
