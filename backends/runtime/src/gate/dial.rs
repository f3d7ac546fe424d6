//! Opens the connection for a request that was allowed: directly, or through an upstream proxy.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;

use hyper::StatusCode;
use polc_core::pattern::address;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::time::timeout;

use super::dns::ConnectError;
use super::limits::{HANDSHAKE_TIMEOUT, MAX_HEAD_BYTES};
use super::proxies::Proxy;

const MAX_HEADERS: usize = 100;

/// The way to a server.
#[derive(Clone)]
pub(crate) struct NextHop {
    /// The address at which the request was decided.
    pub address: u128,
    pub port: u16,
    pub way: Way,
}

#[derive(Clone)]
pub(crate) enum Way {
    Direct,
    /// A tunnel through a proxy, to this name or else to the address.
    Tunnel(Arc<Proxy>, Option<String>),
    /// Each request goes to a proxy with its whole URL. Many proxies open no tunnel for plain HTTP.
    Forwarded(Arc<Proxy>),
}

impl NextHop {
    /// Whether a proxy finds the server's address, so that trying another of the gate's would change nothing.
    pub fn is_by_name(&self) -> bool {
        matches!(self.way, Way::Tunnel(_, Some(_)) | Way::Forwarded(_))
    }

    pub async fn dial(&self) -> Result<TcpStream, ConnectError> {
        let to = SocketAddr::new(address::from_number(self.address), self.port);
        let (proxy, target) = match &self.way {
            Way::Direct => return connect(to).await.map_err(|source| ConnectError::Connect { to, source }),
            Way::Tunnel(proxy, Some(name)) => (proxy, Some(format!("{name}:{}", self.port))),
            Way::Tunnel(proxy, None) => (proxy, Some(to.to_string())),
            Way::Forwarded(proxy) => (proxy, None),
        };
        let failed = |source| ConnectError::Proxy { variable: proxy.variable, source };
        let mut stream = connect((&*proxy.host, proxy.port)).await.map_err(failed)?;
        let Some(target) = target else { return Ok(stream) };
        let asked = timeout(HANDSHAKE_TIMEOUT, ask_for_tunnel(&mut stream, proxy, &target)).await;
        match asked.unwrap_or_else(|late| Err(late.into())).map_err(failed)? {
            status if status.is_success() => Ok(stream),
            status => Err(ConnectError::ProxyRefused { variable: proxy.variable, status }),
        }
    }
}

async fn connect(to: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let stream = timeout(HANDSHAKE_TIMEOUT, TcpStream::connect(to)).await.map_err(|_| ErrorKind::TimedOut)??;
    stream.set_nodelay(true).map(|()| stream)
}

/// Sends a `CONNECT`, by RFC 9110, section 9.3.6. Of the answer only the status is kept, since the rest could repeat
/// the credentials.
async fn ask_for_tunnel(stream: &mut TcpStream, proxy: &Proxy, target: &str) -> io::Result<StatusCode> {
    let authorization = proxy.authorization().map(|it| format!("Proxy-Authorization: {it}\r\n")).unwrap_or_default();
    stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n").as_bytes()).await?;
    loop {
        let status = read_status(stream).await?;
        if !status.is_informational() {
            return Ok(status);
        }
    }
}

/// Reads a response's head and not a byte more, since the server may be the first to speak.
async fn read_status(stream: &mut TcpStream) -> io::Result<StatusCode> {
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") && head.len() < MAX_HEAD_BYTES {
        head.push(stream.read_u8().await?);
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let is_whole = response.parse(&head).is_ok_and(|parsed| parsed.is_complete());
    let status = response.code.filter(|_| is_whole).and_then(|code| StatusCode::from_u16(code).ok());
    status.ok_or_else(|| io::Error::other("its answer is not HTTP"))
}
