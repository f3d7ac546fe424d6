//! The egress gate: an HTTP and SOCKS5 proxy that asks the monitor about every connection and request.

mod admission;
mod authority;
mod byte_counts;
mod credentials;
mod crowd;
mod forward;
mod framing;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod http;
mod masking;
mod meters;
mod method_field;
mod names;
mod opening;
mod passage;
mod peers;
mod programs;
mod reach;
mod recheck;
mod refusals;
mod relay;
mod renewal;
mod shared_paths;
mod socks;
mod websocket;

use std::fs::File;
use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use polc_core::eval::labels_of_files;
use polc_core::pattern::address;
use polc_core::policy::{RuleId, Scope};
use polc_core::request::Destination;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use self::authority::Authority;
pub use self::authority::{certificates_of, new_key, system_certificates};
use self::credentials::Credentials;
pub(crate) use self::credentials::read_secret;
use self::crowd::{Crowd, Seat};
pub(crate) use self::masking::Masker;
pub use self::names::Names;
pub use self::peers::Users;
pub use self::reach::{can_ask, forwarded_ports};
pub use self::shared_paths::reads_paths_in;
use crate::monitor::{Event, Loaded, Shared, Turn};
use crate::system;

/// How long a client may take over a handshake, and a server over accepting a connection.
const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long a connection may stay open with no whole request on it.
const IDLE: Duration = Duration::from_secs(60);
/// Of a request's line and headers, or a TLS greeting.
const MOST_HEAD_BYTES: usize = 64 << 10;
/// After so many new clients, those that are here have their turn.
const MOST_IN_A_ROW: u64 = 8;

pub struct Options {
    pub session: String,
    /// The tool whose block is in scope, beside the monitor's own scope.
    pub tool: Option<String>,
    pub scope: Scope,
    pub names: Names,
    /// The certificate authority's, as PEM. Without one, it has a new key that never leaves the process.
    pub key: Option<String>,
    /// How long a request may wait for approval.
    pub patience: Duration,
    pub users: Users,
    /// Those of the params `workspace` and `home` that only stand in for the sandbox's real directories.
    pub unset_params: Vec<&'static str>,
}

pub struct Gate {
    monitor: Shared,
    loaded: Arc<Loaded>,
    options: Options,
    credentials: Credentials,
    authority: Option<Authority>,
    can_ask: bool,
    reaches: reach::Reaches,
    /// Places in the policy's rules.
    conditional_rules: Vec<RuleId>,
    meters: meters::Meters,
    refusals: refusals::Refusals,
    /// Set once the labels of the granted files are in history.
    begun: OnceLock<Result<(), String>>,
    /// What the ids of its events start with, and how many there were.
    ids: (String, AtomicU64),
}

/// A socket on which clients arrive, from [`system::listen_on`].
pub struct Door {
    pub listener: std::net::TcpListener,
    /// Where its connections go, for a port that stands for one of the host's. Otherwise clients say.
    pub leads_to: Option<SocketAddr>,
}

struct Client {
    /// The program that connected and those that started it, under each name that they have.
    programs: Vec<String>,
    seat: Seat,
}

impl Gate {
    /// Reads the credentials, whose lifetimes start now.
    pub fn new(monitor: Shared, options: Options) -> Result<Arc<Self>, String> {
        let loaded = monitor.loaded()?;
        let policy = loaded.policy();
        Ok(Arc::new(Self {
            credentials: Credentials::read(&loaded, options.scope)?,
            authority: reach::may_inspect(policy, options.scope)
                .then(|| Authority::new(options.key.as_deref()))
                .transpose()?,
            can_ask: can_ask(policy, options.scope),
            reaches: reach::Reaches::default(),
            conditional_rules: reach::conditional_rules(policy, options.scope),
            meters: meters::Meters::new(policy, options.scope, || {
                monitor.turn(&options.session, |turn| Ok(turn.journal_path().map(Into::into)))
            })?,
            refusals: refusals::Refusals::default(),
            begun: OnceLock::new(),
            ids: (format!("gate-{}", &system::token()?[..8]), AtomicU64::new(0)),
            monitor,
            loaded,
            options,
        }))
    }

    /// What a client must trust, as PEM: the gate's own authority and then the machine's. `None` if it only tunnels.
    pub fn certificates(&self) -> Option<String> {
        self.authority.as_ref().map(Authority::bundle)
    }

    /// The gate cannot see which files its clients have read, so it takes them to have read all that they may.
    pub fn begin(&self) -> Result<(), String> {
        let begin = || {
            let (policy, scope) = (self.loaded.policy(), self.options.scope);
            let mut labels = if policy.labels.is_empty() { Vec::new() } else { labels_of_files(policy, scope) };
            labels.sort();
            labels.dedup();
            if labels.is_empty() {
                return Ok(());
            }
            self.turn(|turn| turn.submit(Event { labels, ..Event::message("system", String::new()) })).map(drop)
        };
        self.begun.get_or_init(begin).clone()
    }

    fn turn<T>(&self, work: impl FnOnce(&mut Turn) -> Result<T, String>) -> Result<T, String> {
        self.monitor.turn(&self.options.session, work)
    }

    /// Adds a record to the audit log. `details` is an object.
    pub fn audit(&self, kind: &str, mut details: serde_json::Value) -> Result<(), String> {
        details["session"] = self.options.session.clone().into();
        self.monitor.lock()?.audit(kind, details)
    }

    /// Serves on a thread of its own until the process ends. `processes` is the /proc in which the clients are.
    pub fn serve(self: &Arc<Self>, doors: Vec<Door>, processes: Option<File>) -> Result<(), String> {
        let cannot = |error: std::io::Error| format!("cannot start the gate: {error}");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot)?;
        let finder =
            processes.and_then(|processes| programs::Finder::new(processes, self.loaded.policy())).map(Arc::new);
        let crowd = Crowd::new(system::open_more_files());
        for Door { listener, leads_to } in doors {
            let _context = runtime.enter();
            let listener =
                listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).map_err(cannot)?;
            runtime.spawn(self.clone().attend(listener, leads_to, crowd.clone(), finder.clone()));
        }
        system::detach(move || runtime.block_on(std::future::pending()))
    }

    async fn attend(
        self: Arc<Self>,
        listener: TcpListener,
        leads_to: Option<SocketAddr>,
        crowd: Crowd,
        finder: Option<Arc<programs::Finder>>,
    ) {
        for arrivals in 1_u64.. {
            let Ok((stream, peer)) = listener.accept().await else {
                // Out of descriptors, until some client leaves.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let (gate, finder) = (self.clone(), finder.clone());
            // At once, since a socket that has been closed has no account.
            let Ok(own) = stream.local_addr() else { continue };
            let objection = self.options.users.objection(peer, own);
            crowd.admit(peer.ip(), |seat| async move {
                if let Some(reason) = objection {
                    _ = tokio::time::timeout(HANDSHAKE, gate.turn_away(stream, reason)).await;
                    return;
                }
                let programs = match finder {
                    Some(finder) => {
                        let find = move || finder.programs(peer.port(), own.port());
                        tokio::task::spawn_blocking(find).await.unwrap_or_default()
                    }
                    None => Vec::new(),
                };
                _ = gate.converse(stream, Arc::new(Client { programs, seat }), leads_to).await;
            });
            if arrivals.is_multiple_of(MOST_IN_A_ROW) {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Refuses a client whatever it asks for.
    async fn turn_away(&self, mut stream: TcpStream, reason: String) -> std::io::Result<()> {
        let failure = self.refuse(hyper::StatusCode::FORBIDDEN, "a connection", reason);
        let first = relay::first_bytes(&mut stream.split().0).await?;
        if first.first() == Some(&socks::VERSION) {
            return stream.write_all(&[socks::VERSION, socks::NO_ACCEPTABLE_METHOD]).await;
        }
        http::serve_refusal(relay::rewind(stream, first), failure).await;
        Ok(())
    }

    async fn converse(
        self: Arc<Self>,
        mut stream: TcpStream,
        client: Arc<Client>,
        leads_to: Option<SocketAddr>,
    ) -> std::io::Result<()> {
        if let Some(to) = leads_to {
            let to = Destination { name: None, address: address::number(to.ip()), port: to.port(), program: None };
            let Ok(passage) = self.open(&client, to).await else { return Ok(()) };
            return self.pass(&client, stream, Vec::new(), passage).await;
        }
        let first = tokio::time::timeout(HANDSHAKE, relay::first_bytes(&mut stream.split().0)).await??;
        let is_socks = first.first() == Some(&socks::VERSION);
        let mut stream = relay::rewind(stream, first);
        let opened = if is_socks {
            socks::negotiate(&self, &client, &mut stream).await?.map(|passage| (stream, Vec::new(), passage))
        } else {
            http::serve(&self, &client, stream, None).await
        };
        let Some((stream, mut early, passage)) = opened else { return Ok(()) };
        let stream = relay::unwind(stream, &mut early)?;
        self.pass(&client, stream, early, passage).await
    }
}
