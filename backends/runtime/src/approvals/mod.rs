//! What a person needs in order to answer a request that waits for approval. Each monitor has an approval server on a
//! socket of its own, apart from the channel that brings events, and asks the kernel who is connected.

mod client;
mod hosts;
mod notifier;
mod person;
mod protocol;
mod request;

pub use client::{ApprovalError, PendingApproval, pending};
pub use hosts::{HostIdentities, HostObjection};
pub use notifier::Notifier;
pub(crate) use person::Person;
pub use person::UnknownPeer;
pub(crate) use protocol::{Ballot, Query, Response, TIMEOUT, sockets};
pub(crate) use request::permanent_change;
pub use request::{ApprovalRequest, Dependency, RequiredApproval};

/// How often a waiting call polls its ticket. The vote may reach another process that shares the session.
pub(crate) const POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(50);
