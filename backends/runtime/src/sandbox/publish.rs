//! Publishes ports of the sandbox's loopback on the host's.
//!
//! polc cannot enter the sandbox's network namespace, but a socket stays in the namespace in which it was made. So for
//! each client, the first process makes sockets and hands them to polc, which connects one and copies the bytes.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket, socketpair};
use polc_core::policy::Verb;
use polc_core::request::Request;
use polc_targets::approximation::UnderApproximation;
use polc_targets::job::Job;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::kernel;
use crate::system::{self, ThreadError};

/// A server on `localhost` may have either address. The sockets are made and tried in this order.
const LOOPBACKS: [(AddressFamily, IpAddr); 2] =
    [(AddressFamily::Inet, IpAddr::V4(Ipv4Addr::LOCALHOST)), (AddressFamily::Inet6, IpAddr::V6(Ipv6Addr::LOCALHOST))];

#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error("cannot publish port {0}, which the policy does not grant; that takes `allow listen {0}`")]
    NotGranted(u16),
    #[error("cannot publish port {0}, which leads to the gate within the sandbox; use another")]
    OfGate(u16),
    #[error("cannot publish port {port}: {source}")]
    Listen { port: u16, source: io::Error },
    #[error("cannot publish a port: {0}")]
    Start(io::Error),
    #[error(transparent)]
    Thread(#[from] ThreadError),
}

/// Serves on a thread of its own until the process ends. `of_gate` are the gate's addresses within the sandbox, and
/// `init` is the socket to the first process.
pub(super) fn start(ports: &[u16], job: &Job, of_gate: &[SocketAddr], init: &OwnedFd) -> Result<(), PublishError> {
    let granted = UnderApproximation::of(job, Verb::Listen).allowed();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(PublishError::Start)?;
    let init = Arc::new(init.try_clone().map_err(PublishError::Start)?);
    for port in ports.iter().copied().collect::<BTreeSet<_>>() {
        if !granted.contains(&Request::Listen(port).point()) {
            return Err(PublishError::NotGranted(port));
        }
        // Any account of the host would get what the policy grants, credentials included.
        if of_gate.iter().any(|address| address.port() == port) {
            return Err(PublishError::OfGate(port));
        }
        let _context = runtime.enter();
        let listener = system::listen_on((Ipv4Addr::LOCALHOST, port).into())
            .and_then(|socket| socket.set_nonblocking(true).and_then(|()| TcpListener::from_std(socket)))
            .map_err(|source| PublishError::Listen { port, source })?;
        runtime.spawn(accept_loop(listener, port, init.clone()));
    }
    Ok(system::detach(move || runtime.block_on(std::future::pending()))?)
}

async fn accept_loop(listener: TcpListener, port: u16, init: Arc<OwnedFd>) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => _ = tokio::spawn(relay(client, port, init.clone())),
            // Out of descriptors, until some client leaves.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// If nothing listens in the sandbox, the client's connection is closed.
async fn relay(mut client: TcpStream, port: u16, init: Arc<OwnedFd>) -> io::Result<()> {
    let sockets = tokio::task::spawn_blocking(move || ask_for_sockets(&init)).await??;
    let mut server = connect(sockets, port).await?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

async fn connect(sockets: Vec<OwnedFd>, port: u16) -> io::Result<TcpStream> {
    for (socket, (_, address)) in sockets.into_iter().zip(LOOPBACKS) {
        if let Ok(server) = TcpSocket::from_std_stream(socket.into()).connect((address, port).into()).await {
            return Ok(server);
        }
    }
    Err(io::ErrorKind::ConnectionRefused.into())
}

/// The request carries the socket on which it is to be answered.
fn ask_for_sockets(init: &OwnedFd) -> io::Result<Vec<OwnedFd>> {
    let (answers, theirs) = socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
    kernel::send(init, &[0], &[theirs.as_raw_fd()])?;
    drop(theirs);
    Ok(kernel::receive(&answers)?.1)
}

/// Answers one request of polc. This runs in the first process.
pub(super) fn give_sockets(polc: &OwnedFd) -> io::Result<()> {
    let Some(answers) = kernel::receive(polc)?.1.pop() else { return Ok(()) };
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    // A kernel may have no IPv6.
    let sockets: Vec<_> =
        LOOPBACKS.iter().map_while(|(family, _)| socket(*family, SockType::Stream, flags, None).ok()).collect();
    kernel::send(&answers, &[0], &sockets.iter().map(AsRawFd::as_raw_fd).collect::<Vec<_>>())
}
