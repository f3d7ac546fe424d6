//! SOCKS5 as RFC 1928 has it: `CONNECT`, with no authentication.

use std::fmt::Display;
use std::io;
use std::net::{IpAddr, SocketAddr};

use hyper::StatusCode;
use polc_core::request::Destination;
use polc_syntax::text::quote;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::admission::Route;
use super::limits::HANDSHAKE_TIMEOUT;
use super::relay::Rewound;
use super::state::{Client, Gate};

pub(crate) const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
pub(crate) const NO_ACCEPTABLE_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[derive(Clone, Copy)]
enum Reply {
    Succeeded = 0,
    NotAllowed = 2,
    HostUnreachable = 4,
    CommandNotSupported = 7,
    AddressTypeNotSupported = 8,
}

async fn fixed<const LENGTH: usize>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}

async fn counted(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}

async fn answer(stream: &mut (impl AsyncWrite + Unpin), reply: Reply) -> io::Result<()> {
    stream.write_all(&[VERSION, reply as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]).await
}

/// Reads the handshake and the request. Returns the command, and its `HOST:PORT`.
pub(crate) async fn read_request(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<(u8, String)> {
    stream.read_u8().await?;
    if !counted(stream).await?.contains(&NO_AUTHENTICATION) {
        stream.write_all(&[VERSION, NO_ACCEPTABLE_METHOD]).await?;
        return Err(io::ErrorKind::Unsupported.into());
    }
    stream.write_all(&[VERSION, NO_AUTHENTICATION]).await?;
    let [VERSION, command, _, kind] = fixed(stream).await? else { return Err(io::ErrorKind::InvalidData.into()) };
    let host = match kind {
        IPV4 => IpAddr::from(fixed::<4>(stream).await?).to_string(),
        IPV6 => IpAddr::from(fixed::<16>(stream).await?).to_string(),
        NAME => String::from_utf8_lossy(&counted(stream).await?).into_owned(),
        _ => {
            answer(stream, Reply::AddressTypeNotSupported).await?;
            return Err(io::ErrorKind::Unsupported.into());
        }
    };
    let port = stream.read_u16().await?;
    Ok((
        command,
        host.parse().map_or_else(|_| format!("{host}:{port}"), |address| SocketAddr::new(address, port).to_string()),
    ))
}

/// Serves a SOCKS handshake. The protocol cannot carry the reason for a refusal, so that goes only to the log and the
/// summary.
pub(crate) async fn negotiate(gate: &Gate, client: &Client, stream: &mut Rewound) -> io::Result<Option<Route>> {
    let (command, target) = tokio::time::timeout(HANDSHAKE_TIMEOUT, read_request(stream)).await??;
    let refuse = |reply, reason: &dyn Display| {
        gate.refuse(StatusCode::BAD_REQUEST, &format!("SOCKS to {}", quote(&target)), reason);
        Err(reply)
    };
    let opened = match Destination::parse(&target, 0) {
        _ if command != CONNECT => refuse(Reply::CommandNotSupported, &"the gate only makes TCP connections"),
        Err(reason) => refuse(Reply::NotAllowed, &reason),
        // A name that ends in a colon joins the port into an IPv6 address, which is then left without one.
        Ok(to) if to.port == 0 => refuse(Reply::NotAllowed, &"this is not a host and a port"),
        Ok(to) => gate.open(client, to).await.map_err(|failure| match failure.status {
            StatusCode::BAD_GATEWAY => Reply::HostUnreachable,
            _ => Reply::NotAllowed,
        }),
    };
    let reply = opened.as_ref().map_or_else(|reply| *reply, |_| Reply::Succeeded);
    answer(stream, reply).await?;
    Ok(opened.ok())
}
