//! The egress gate: an HTTP and SOCKS5 proxy that asks the monitor about every connection and request.

mod admission;
mod authority;
mod bodies;
mod byte_budget;
mod byte_counts;
mod byte_limits;
mod connection;
mod credentials;
mod dns;
mod forward;
mod framing;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod headers;
mod host_rules;
mod http;
mod injection;
mod limiter;
mod limits;
mod masker;
mod method_field;
mod peers;
mod programs;
mod recheck;
mod refusals;
mod relay;
mod renewal;
mod server;
mod shared_paths;
mod sniffer;
mod socks;
mod state;
mod tunnel;
mod websocket;

pub use self::authority::{AuthorityError, certificates_of, new_key, system_certificates};
pub(crate) use self::credentials::read_secret;
pub use self::dns::{HostsFileError, PinnedHosts};
pub use self::host_rules::{can_ask, forwarded_ports};
pub(crate) use self::masker::Masker;
pub use self::masker::SecretTooLong;
pub use self::peers::{Users, UsersError};
pub use self::server::Listener;
pub use self::shared_paths::reads_paths_in;
pub use self::state::{Gate, GateError, Options};
