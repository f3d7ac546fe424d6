//! The limits on time and size that all of the gate's protocols share.

use std::time::Duration;

/// How long a client may take over a handshake, and a server over accepting a connection.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection may stay open with no whole request on it.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// The longest request line with its headers, or TLS ClientHello.
pub(crate) const MAX_HEAD_BYTES: usize = 64 << 10;
