//! What becomes of a connection to a host and port: a tunnel, or a conversation in which each request is decided.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hyper::StatusCode;
use polc_core::pattern::url::Scheme;
use polc_core::policy::Verb;
use polc_core::request::{Destination, Request};
use polc_syntax::text::{quote, shorten};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;
use tokio::time::timeout;

use super::admission::{Admission, Wish};
use super::opening::{self, FirstLine, Opening};
use super::refusals::Failure;
use super::{Client, Gate, HANDSHAKE, IDLE, MOST_HEAD_BYTES, http, names, relay};

const UNREADABLE: &str = "its TLS greeting or HTTP head cannot be read";

pub struct Passage {
    to: Destination,
    /// Without it, nothing is decided until a request comes.
    tunnel: Option<(Admission, TcpStream)>,
}

impl Gate {
    pub(super) async fn open(&self, client: &Client, to: Destination) -> Result<Passage, Failure> {
        let wish = Wish { request: Request::Network(Verb::Connect, to.clone()), client, bytes: 0 };
        let reach = self.reach(&to);
        let is_watched = reach.has_grant && (reach.has_http_restriction || reach.has_credential);
        if is_watched || reach.has_http_grant && !self.would_allow(&wish)? {
            return Ok(Passage { to, tunnel: None });
        }
        Ok(Passage { to, tunnel: Some(self.connect(&wish).await?) })
    }

    /// As the name is pinned, if it is.
    pub(super) fn reach(&self, to: &Destination) -> super::reach::Reach {
        let address = self.options.names.known(to).and_then(|known| known.first().copied()).unwrap_or(to.address);
        self.reaches.of(self.loaded.policy(), self.options.scope, &Destination { address, ..to.clone() })
    }

    /// `early` is what has been read from the client already.
    pub(super) async fn pass(
        self: &Arc<Self>,
        client: &Arc<Client>,
        mut stream: TcpStream,
        mut early: Vec<u8>,
        Passage { to, tunnel }: Passage,
    ) -> io::Result<()> {
        let Some((Admission { request, mut meter, recheck, .. }, mut server)) = tunnel else {
            return self.inspect(client, stream, early, to).await;
        };
        let ((mut from_client, to_client), (from_server, mut to_server)) = (stream.split(), server.split());
        let cut = |reason| self.cut(&request.to_string(), reason);
        let still_allowed = || recheck.objection(self).map_or(Ok(()), |reason| Err(cut(reason)));
        let has_one_ended = AtomicBool::new(false);
        // The server may be the first to speak, so its bytes flow while the client's are awaited.
        let outward = async {
            let opening = self.hear_opening(&mut from_client, &mut early, &to).await?;
            let mut first_line = FirstLine::after(&opening, &early);
            let mut may_send = |bytes: &[u8]| {
                if first_line.turns_out_http(bytes) {
                    return Err(cut(UNREADABLE.to_owned()));
                }
                still_allowed()?;
                meter.spend(self, bytes.len() as u64).map_err(cut)
            };
            may_send(&early)?;
            to_server.write_all(&std::mem::take(&mut early)).await?;
            relay::pump(from_client, to_server, &has_one_ended, may_send).await
        };
        let inward = relay::pump(from_server, to_client, &has_one_ended, |_| still_allowed());
        tokio::select! {
            ended = async { tokio::try_join!(outward, inward) } => ended.map(drop),
            refusal = recheck.refusal(self) => refusal.map(drop),
        }
    }

    pub(super) fn cut(&self, what: &str, reason: String) -> io::Error {
        io::Error::other(self.refuse(StatusCode::FORBIDDEN, what, reason).reason)
    }

    /// Reads until the first bytes are understood. They may name no other host, or a
    /// server that hosts many would be a way to them all.
    async fn hear_opening(
        &self,
        client: &mut ReadHalf<'_>,
        heard: &mut Vec<u8>,
        to: &Destination,
    ) -> io::Result<Opening> {
        let what = || Request::Network(Verb::Connect, to.clone()).to_string();
        if heard.is_empty() {
            *heard = relay::first_bytes(client).await?;
        }
        let hear = async {
            loop {
                match opening::classify(heard) {
                    Some(opening) => return Ok(opening),
                    None if heard.len() > MOST_HEAD_BYTES => return Ok(Opening::Malformed),
                    None => heard.reserve(2_048),
                }
                if client.read_buf(heard).await? == 0 {
                    return io::Result::Ok(if heard.is_empty() { Opening::Other } else { Opening::Malformed });
                }
            }
        };
        let opening = timeout(HANDSHAKE, hear).await.unwrap_or(Ok(Opening::Malformed))?;
        let (kind, given) = match &opening {
            Opening::Tls(name) => ("TLS name", name.as_slice()),
            Opening::Http(hosts) => ("Host header", &hosts[..]),
            Opening::Other => ("", &[][..]),
            Opening::Malformed => {
                return Err(self.cut(&what(), UNREADABLE.to_owned()));
            }
        };
        match given.iter().find(|given| !names::agrees(given, to)) {
            Some(other) => {
                Err(self.cut(&what(), format!("its {kind} is {}, another host", quote(&shorten(other, 100)))))
            }
            None => Ok(opening),
        }
    }

    async fn inspect(
        self: &Arc<Self>,
        client: &Arc<Client>,
        mut stream: TcpStream,
        mut early: Vec<u8>,
        to: Destination,
    ) -> io::Result<()> {
        let what = Request::Network(Verb::Connect, to.clone()).to_string();
        let opening = timeout(IDLE, self.hear_opening(&mut stream.split().0, &mut early, &to)).await;
        let opening = opening.unwrap_or(Ok(Opening::Malformed))?;
        let has_spoken = !early.is_empty();
        let stream = relay::rewind(stream, early);
        match (opening, &self.authority) {
            (Opening::Tls(_), Some(authority)) => {
                let accepted = timeout(HANDSHAKE, authority.acceptor(&to)?.accept(stream)).await?;
                let distrust = |error| format!("the client did not accept the gate's certificate: {error}");
                let stream = accepted.map_err(|error| self.cut(&what, distrust(error)))?;
                http::serve(self, client, stream, Some((Scheme::Https, to))).await;
            }
            (Opening::Http(_), _) => _ = http::serve(self, client, stream, Some((Scheme::Http, to))).await,
            (Opening::Other, _) if !has_spoken => {}
            _ => return Err(self.cut(&what, "`http` rules govern this host and port, and this is not HTTP".to_owned())),
        }
        Ok(())
    }
}
