//! The server's side of HTTP: a request is decided, written anew with its credentials, and its response masked.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode, Version};
use hyper_util::rt::TokioIo;
use polc_core::pattern::url::{self, Scheme};
use polc_core::request::{Http, Request};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::admission::{Admission, Wish, dial};
use super::http::{self, Conversation, Response, Sequel, WEBSOCKET, words};
use super::masking::Masker;
use super::meters::Meter;
use super::method_field::MethodField;
use super::recheck::Recheck;
use super::refusals::Failure;
use super::websocket::WebSocket;
use super::{Gate, authority, reach};
use crate::system::locked;

/// RFC 9110, section 7.6.1, and what is meant for a proxy.
const OF_ONE_HOP: [&str; 8] = [
    "connection",
    "proxy-connection",
    "keep-alive",
    "te",
    "trailer",
    "upgrade",
    "proxy-authorization",
    "proxy-authenticate",
];

/// A connection to a server, kept for the client's next request.
pub struct Upstream {
    origin: String,
    address: u128,
    sender: SendRequest<Outgoing>,
}

/// A request's body without its trailers, which no rule has seen.
struct Outgoing {
    body: Incoming,
    gate: Arc<Gate>,
    what: String,
    recheck: Arc<Recheck>,
    /// For one whose length was not known in time.
    meter: Option<Meter>,
    /// For a form that could name another method.
    form: Option<MethodField>,
    /// Why it was cut off, if it was.
    refusal: Arc<OnceLock<Failure>>,
}

/// A response's body without its secrets.
struct Masked {
    body: Incoming,
    masker: Masker,
}

fn drop_one_hop(headers: &mut HeaderMap) {
    let named = words(headers, header::CONNECTION);
    let is_framing = |name: &&str| ["content-length", "transfer-encoding"].contains(name);
    named
        .iter()
        .map(String::as_str)
        .filter(|name| !is_framing(name))
        .chain(OF_ONE_HOP)
        .for_each(|name| _ = headers.remove(name));
}

fn upgrade_to_websocket(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

/// RFC 9110, section 7.6.3.
fn via(received: Version) -> HeaderValue {
    HeaderValue::from_static(if received == Version::HTTP_10 { "1.0 polc" } else { "1.1 polc" })
}

fn host_header(Http { scheme, destination, .. }: &Http) -> String {
    let port = (destination.port != scheme.default_port()).then(|| format!(":{}", destination.port));
    destination.host() + &port.unwrap_or_default()
}

impl Conversation {
    pub async fn forward(&self, http: Http, mut request: http::Request) -> Result<Response, Failure> {
        let (gate, is_websocket) = (&self.gate, http.method == WEBSOCKET);
        let masker = gate.reach(&http.destination).has_credential.then(|| gate.credentials.masker.clone());
        let upgrade = is_websocket.then(|| hyper::upgrade::on(&mut request));
        let (head, body) = request.into_parts();
        let (mut headers, mut query, length) = (head.headers, http.query.clone(), body.size_hint().exact());
        drop_one_hop(&mut headers);
        headers.remove(header::EXPECT);
        let texts = headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        let head_bytes =
            texts.sum::<usize>() + http.method.len() + http.path.len() + query.as_ref().map_or(0, String::len);
        let bytes = length.unwrap_or(0).saturating_add(head_bytes as u64);
        let wish = Wish { request: Request::Http(Box::new(http.clone())), client: &self.client, bytes };
        let (admission, mut upstream) = self.upstream(&wish, &http).await?;

        let (what, refusal) = (admission.request.to_string(), Arc::new(OnceLock::new()));
        let refuse = |status, reason: String| gate.refuse(status, &what, reason);
        let fail =
            |error: &dyn std::fmt::Display| gate.unreachable(&wish.request, format!("the exchange failed: {error}"));
        headers.insert(header::HOST, HeaderValue::try_from(host_header(&http)).map_err(|error| fail(&error))?);
        // Inside a tunnel the client speaks to the server itself, and many servers compress nothing for a proxy.
        let is_proxy = self.origin.is_none();
        if is_proxy {
            headers.append(header::VIA, via(head.version));
        }
        if is_websocket {
            if reach::is_restricted_as_get(gate.loaded.policy(), gate.options.scope, &admission.request) {
                let reason = "its server could take it for a GET, which a rule restricts; grant WEBSOCKET by name";
                return Err(refuse(StatusCode::FORBIDDEN, reason.to_owned()));
            }
            upgrade_to_websocket(&mut headers);
        }
        // A server that expects no content may leave it unread, and take it for a next request: RFC 9110, section 9.3.1.
        if length != Some(0) && !matches!(&*http.method, "POST" | "PUT" | "PATCH") {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        if masker.is_some() {
            // A secret cannot be found in what is compressed, or fetched in pieces.
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            for name in [header::RANGE, header::IF_RANGE, header::SEC_WEBSOCKET_EXTENSIONS] {
                headers.remove(name);
            }
            gate.add_credentials(&admission, &mut headers, &mut query)
                .await
                .map_err(|why| refuse(StatusCode::FORBIDDEN, why))?;
        }
        let target = url::normal_path(&http.path) + &query.map(|query| format!("?{query}")).unwrap_or_default();
        // History may have grown while the connection was made.
        let recheck = Arc::new(admission.recheck);
        if let Some(reason) = recheck.objection(gate) {
            return Err(refuse(StatusCode::FORBIDDEN, reason));
        }
        let (meter_of_body, meter) = match length {
            Some(_) => (None, Some(admission.meter)),
            None => (Some(admission.meter), None),
        };
        let body = Outgoing {
            body,
            gate: gate.clone(),
            what: what.clone(),
            recheck: recheck.clone(),
            meter: meter_of_body,
            form: MethodField::of(&http.method, &headers).filter(|_| gate.reach(&http.destination).names_methods),
            refusal: refusal.clone(),
        };
        let method = if is_websocket { Method::GET.as_str() } else { &http.method };
        let outgoing = hyper::Request::builder().method(method).uri(target).body(body);
        let mut outgoing = outgoing.map_err(|error| fail(&error))?;
        *outgoing.headers_mut() = headers;

        let sent = match upstream.sender.try_send_request(outgoing).await {
            // The server closed a connection that was kept, before any of this was written.
            Err(mut error) if error.message().is_some() => {
                let stream = dial(upstream.address, http.destination.port).await.map_err(|error| fail(&error))?;
                upstream.sender = self.handshake(stream, &http).await?;
                upstream.sender.send_request(error.take_message().expect("it was just seen")).await
            }
            sent => sent.map_err(|error| error.into_error()),
        };
        let mut response = sent.map_err(|error| refusal.get().cloned().unwrap_or_else(|| fail(&error)))?;
        *locked(&self.upstream) = Some(upstream);
        let has_switched = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if is_websocket && !(has_switched && words(response.headers(), header::UPGRADE) == ["websocket"]) {
            // Its content would be that of a GET, which was not decided.
            let status = Some(response.status()).filter(StatusCode::is_client_error).unwrap_or(StatusCode::BAD_GATEWAY);
            return Err(refuse(status, format!("the server answered {} and opened no WebSocket", response.status())));
        }
        if is_proxy {
            let version = response.version();
            response.headers_mut().append(header::VIA, via(version));
        }
        let server = has_switched.then(|| hyper::upgrade::on(&mut response));
        let mut response =
            passed_on(response, masker.clone()).map_err(|why| refuse(StatusCode::BAD_GATEWAY, why.to_owned()))?;
        match (server, upgrade.zip(meter)) {
            (None, _) => {}
            (Some(server), Some((client, meter))) => {
                upgrade_to_websocket(response.headers_mut());
                let socket = WebSocket { server, what, meter, recheck, masker };
                *locked(&self.sequel) = Some((client, Sequel::WebSocket(socket)));
            }
            (Some(_), None) => {
                return Err(refuse(StatusCode::BAD_GATEWAY, "the server switched protocols unasked".to_owned()));
            }
        }
        Ok(response)
    }

    /// Decides the request, at the address of the connection that is kept or else of a new one.
    async fn upstream(&self, wish: &Wish<'_>, http: &Http) -> Result<(Admission, Upstream), Failure> {
        let origin = format!("{}://{}", http.scheme, host_header(http));
        let kept = locked(&self.upstream).take().filter(|kept| kept.origin == origin);
        if let Some(mut kept) = kept
            && kept.sender.ready().await.is_ok()
        {
            return Ok((self.gate.admit(wish, kept.address, None).await?, kept));
        }
        let (admission, stream) = self.gate.connect(wish).await?;
        let upstream = Upstream { origin, address: admission.address, sender: self.handshake(stream, http).await? };
        Ok((admission, upstream))
    }

    async fn handshake(&self, stream: TcpStream, http: &Http) -> Result<SendRequest<Outgoing>, Failure> {
        async fn start(
            stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        ) -> io::Result<SendRequest<Outgoing>> {
            let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
            tokio::spawn(connection.with_upgrades());
            Ok(sender)
        }
        let started = match http.scheme {
            Scheme::Http => start(stream).await,
            Scheme::Https => async { start(authority::secure(stream, &http.destination).await?).await }.await,
        };
        let what = || Request::Http(Box::new(http.clone())).to_string();
        let distrust = |error| format!("the server could not prove who it is: {error}");
        started.map_err(|error| self.gate.refuse(StatusCode::BAD_GATEWAY, &what(), distrust(error)))
    }
}

/// A new response, since the server's own words for its status could hold a secret too.
fn passed_on(response: hyper::Response<Incoming>, masker: Option<Masker>) -> Result<Response, &'static str> {
    let (head, body) = response.into_parts();
    let mut headers = head.headers;
    match &words(&headers, header::TRANSFER_ENCODING)[..] {
        [] => {}
        [only] if only == "chunked" && !headers.contains_key(header::CONTENT_LENGTH) => {}
        _ => return Err("the framing of the response is ambiguous"),
    }
    drop_one_hop(&mut headers);
    headers.remove(header::TRANSFER_ENCODING);
    let body = match masker {
        None => body.boxed(),
        Some(_)
            if words(&headers, header::CONTENT_ENCODING).iter().any(|coding| coding != "identity")
                && !body.is_end_stream() =>
        {
            return Err("the response is compressed, so it cannot be searched for the credential");
        }
        Some(_) if headers.contains_key(header::SEC_WEBSOCKET_EXTENSIONS) => {
            return Err("the server added an extension unasked");
        }
        Some(masker) => {
            let kept = headers.iter().filter(|(name, _)| !masker.is_in_lower_case(name.as_str()));
            let masked =
                kept.filter_map(|(name, value)| Some((name.clone(), masker.masked(value.as_bytes()).try_into().ok()?)));
            headers = masked.collect();
            Masked { body, masker }.boxed()
        }
    };
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (head.status, headers);
    Ok(response)
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context)).transpose().map_err(io::Error::other)?;
        let Some(data) = frame.and_then(|frame| frame.into_data().ok()) else { return Poll::Ready(None) };
        let Self { gate, what, recheck, meter, form, refusal, .. } = &mut *self;
        let objection = recheck
            .objection(gate)
            .or_else(|| form.as_mut()?.objection(&data))
            .or_else(|| meter.as_mut()?.spend(gate, data.len() as u64).err());
        if let Some(reason) = objection {
            let failure = refusal.get_or_init(|| gate.refuse(StatusCode::FORBIDDEN, what, reason));
            return Poll::Ready(Some(Err(io::Error::other(failure.reason.clone()))));
        }
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Body for Masked {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        loop {
            let passed = match ready!(Pin::new(&mut self.body).poll_frame(context)).transpose()? {
                Some(frame) => frame.data_ref().map(|data| self.masker.push(data)).unwrap_or_default(),
                None if self.masker.holds_nothing() => return Poll::Ready(None),
                None => self.masker.finish(),
            };
            if !passed.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(passed.into()))));
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && self.masker.holds_nothing()
    }
}
