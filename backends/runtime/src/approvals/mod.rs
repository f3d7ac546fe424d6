//! How people answer the requests that wait. Each monitor listens on a socket of its own in a directory, apart from the
//! channel that brings events, and learns from the kernel who is speaking.

mod card;
mod desk;
mod hosts;
mod notifier;
mod person;

pub(crate) use card::permanent_change;
pub use card::{Card, Dependency, Need};
pub use desk::{Desk, Waiting, waiting};
pub use hosts::Hosts;
pub use notifier::Notifier;
pub(crate) use person::Person;

/// How often a call that waits looks at its ticket. The vote may reach another process that shares the session.
pub(crate) const POLL: std::time::Duration = std::time::Duration::from_millis(50);
