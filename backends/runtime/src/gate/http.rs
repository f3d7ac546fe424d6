//! The client's side of HTTP: what it asks for, and what it is told when it may not have it.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{CONNECTION, CONTENT_TYPE, HOST, HeaderMap, HeaderValue, MAX_FORWARDS, UPGRADE};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use polc_core::pattern::url::{self, Scheme};
use polc_core::request::{Destination, Http};
use polc_syntax::text::{quote, shorten};
use tokio::io::{AsyncRead, AsyncWrite};

use super::forward::Upstream;
use super::framing::Watched;
use super::passage::Passage;
use super::refusals::Failure;
use super::websocket::WebSocket;
use super::{Client, Gate, IDLE, MOST_HEAD_BYTES, names};
use crate::system::locked;

pub const WEBSOCKET: &str = "WEBSOCKET";
/// Some servers obey these in the place of the method, the path or the host that was decided on.
#[rustfmt::skip]
const OVERRIDES: [&str; 7] = [
    "x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url", "x-forwarded-host",
    "forwarded",
];

pub type Request = hyper::Request<Incoming>;
pub type Response = hyper::Response<BoxBody<Bytes, hyper::Error>>;

pub struct Conversation {
    pub gate: Arc<Gate>,
    pub client: Arc<Client>,
    /// Where all its requests go. Otherwise each says, as to a proxy.
    pub origin: Option<(Scheme, Destination)>,
    is_ambiguous: Arc<AtomicBool>,
    pub upstream: Mutex<Option<Upstream>>,
    /// What the connection turns into once the response is sent.
    pub sequel: Mutex<Option<(OnUpgrade, Sequel)>>,
}

pub enum Sequel {
    Passage(Box<Passage>),
    WebSocket(WebSocket),
}

/// Answers requests until the connection ends. After a `CONNECT`, gives it back with what was read beyond that.
pub async fn serve<S: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
    gate: &Arc<Gate>,
    client: &Arc<Client>,
    stream: S,
    origin: Option<(Scheme, Destination)>,
) -> Option<(S, Vec<u8>, Passage)> {
    let (is_ambiguous, upstream, sequel) = Default::default();
    let conversation =
        Arc::new(Conversation { gate: gate.clone(), client: client.clone(), origin, is_ambiguous, upstream, sequel });
    let stream = TokioIo::new(Watched::new(stream, conversation.is_ambiguous.clone()));
    let service = hyper::service::service_fn(|request| {
        let conversation = conversation.clone();
        Box::pin(async move { Ok::<_, Infallible>(conversation.respond(request).await.unwrap_or_else(refusal)) })
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_header_size(MOST_HEAD_BYTES);
    // A client that has closed its side may still be reading, or may have left and want no approval any more.
    builder.half_close(!gate.can_ask);
    match builder.serve_connection(stream, service).with_upgrades().await {
        Err(error) if error.is_parse() => _ = gate.refuse(StatusCode::BAD_REQUEST, "a request", error.to_string()),
        _ => {}
    }
    let (upgrade, sequel) = locked(&conversation.sequel).take()?;
    let parts = upgrade.await.ok()?.downcast::<TokioIo<Watched<S>>>().ok()?;
    let (stream, early) = (parts.io.into_inner().stream, parts.read_buf.to_vec());
    match sequel {
        Sequel::Passage(passage) => Some((stream, early, *passage)),
        Sequel::WebSocket(socket) => {
            _ = socket.relay(gate, stream, early).await;
            None
        }
    }
}

/// Answers the first request with this refusal, which closes the connection.
pub async fn serve_refusal(stream: impl AsyncRead + AsyncWrite + Unpin, failure: Failure) {
    let service = hyper::service::service_fn(|_| std::future::ready(Ok::<_, Infallible>(refusal(failure.clone()))));
    let mut builder = hyper::server::conn::http1::Builder::new();
    _ = builder.max_header_size(MOST_HEAD_BYTES).serve_connection(TokioIo::new(stream), service).await;
}

fn text(text: String) -> BoxBody<Bytes, hyper::Error> {
    Full::from(text).map_err(|never| match never {}).boxed()
}

/// Clients show different parts of a failed response, so each part has the reason.
fn refusal(Failure { status, reason }: Failure) -> Response {
    let said = format!("{} polc: {reason}", if status == StatusCode::BAD_GATEWAY { "Failed in" } else { "Refused by" });
    let line: String =
        shorten(&said, 500).chars().map(|c| if c.is_ascii() && !c.is_control() { c } else { '?' }).collect();
    let mut response = Response::new(text(said + "\n"));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert(CONNECTION, HeaderValue::from_static("close"));
    HeaderValue::try_from(&line).into_iter().for_each(|line| _ = headers.insert("x-polc-reason", line));
    ReasonPhrase::try_from(line).into_iter().for_each(|phrase| _ = response.extensions_mut().insert(phrase));
    response
}

/// The words of a header that is a list, in lower case.
pub fn words(headers: &HeaderMap, name: hyper::header::HeaderName) -> Vec<String> {
    let values =
        headers.get_all(name).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase());
    values.flat_map(|value| value.split(',').map(|word| word.trim().to_owned()).collect::<Vec<_>>()).collect()
}

/// RFC 9110, section 7.6.2.
fn count_hop(request: &mut Request) -> Result<(), String> {
    let is_counted = matches!(*request.method(), Method::OPTIONS | Method::TRACE);
    let Some(value) = request.headers_mut().get_mut(MAX_FORWARDS).filter(|_| is_counted) else { return Ok(()) };
    let left = value.to_str().ok().and_then(|text| text.parse::<u64>().ok()?.checked_sub(1));
    *value = left.ok_or("its Max-Forwards lets it go no further")?.into();
    Ok(())
}

impl Conversation {
    async fn respond(&self, mut request: Request) -> Result<Response, Failure> {
        let bad = |request: &Request, reason: String| {
            let place =
                self.origin.as_ref().map(|(_, to)| format!(" on {}:{}", to.host(), to.port)).unwrap_or_default();
            let what = format!("{} {}{place}", request.method(), quote(&request.uri().to_string()));
            self.gate.refuse(StatusCode::BAD_REQUEST, &what, reason)
        };
        if self.is_ambiguous.load(Ordering::Relaxed) {
            return Err(bad(
                &request,
                "its framing is ambiguous: give one length or `chunked`, and end lines with CRLF".into(),
            ));
        }
        if request.method() != Method::CONNECT {
            let http = self.read(&request).map_err(|reason| bad(&request, reason))?;
            count_hop(&mut request).map_err(|reason| bad(&request, reason))?;
            return self.forward(http, request).await;
        }
        let to = request.uri().authority().filter(|to| self.origin.is_none() && to.port().is_some());
        let to = to.ok_or_else(|| "CONNECT takes a host and a port, and only at the proxy".to_owned());
        let to = to.and_then(|to| Destination::parse(to.as_str(), 443)).map_err(|reason| bad(&request, reason))?;
        let passage = self.gate.open(&self.client, to).await?;
        *locked(&self.sequel) = Some((hyper::upgrade::on(&mut request), Sequel::Passage(Box::new(passage))));
        Ok(Response::new(text(String::new())))
    }

    /// The request as the policy speaks of it.
    fn read(&self, request: &Request) -> Result<Http, String> {
        let (uri, headers) = (request.uri(), request.headers());
        let origin = match (&self.origin, uri.scheme().zip(uri.authority())) {
            (Some((scheme, to)), _) => format!("{scheme}://{}:{}", to.host(), to.port),
            (None, Some((scheme, authority))) => format!("{scheme}://{authority}"),
            (None, None) => return Err("this is a proxy, so a request must give a whole URL".to_owned()),
        };
        let is_websocket =
            request.method() == Method::GET && words(headers, UPGRADE).iter().any(|it| it == "websocket");
        if request.method().as_str().eq_ignore_ascii_case(WEBSOCKET)
            || request.method().as_str().eq_ignore_ascii_case("connect")
        {
            return Err("this method is not passed on".to_owned());
        }
        // CGI and its heirs turn the punctuation of a name into `_`.
        let folded = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        if let Some(name) = headers.keys().find(|name| OVERRIDES.contains(&&*folded(name.as_str()))) {
            return Err(format!("the header {name} could make it another request"));
        }
        let names_method = |query| url::query_pairs(query).iter().any(|(name, _)| folded(name.trim()) == "-method");
        if request.method().as_str().eq_ignore_ascii_case("post") && uri.query().is_some_and(names_method) {
            return Err("the `_method` of its query could make it another request".to_owned());
        }
        if is_websocket && !request.body().is_end_stream() {
            return Err("a WebSocket is opened without a body".to_owned());
        }
        if !uri.path().starts_with('/') {
            return Err("its path does not start with `/`".to_owned());
        }
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let method = if is_websocket { WEBSOCKET } else { request.method().as_str() };
        let http = Http::parse(method, &format!("{origin}{}{query}", uri.path()))?;
        let hosts = headers.get_all(HOST).into_iter().map(|host| String::from_utf8_lossy(host.as_bytes()).into_owned());
        match hosts.chain(uri.authority().map(ToString::to_string)).find(|host| !names::agrees(host, &http.destination))
        {
            Some(other) => Err(format!("its Host header is {}, another host", quote(&shorten(&other, 100)))),
            None => Ok(http),
        }
    }
}
