//! The state of one HTTP connection of a client.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use http_body_util::combinators::BoxBody;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::upgrade::OnUpgrade;
use polc_core::pattern::url::Scheme;
use polc_core::request::Destination;

use super::admission::Route;
use super::bodies::Outgoing;
use super::dial::NextHop;
use super::state::{Client, Gate};
use super::websocket::WebSocket;

pub type Request = hyper::Request<Incoming>;
pub type Response = hyper::Response<BoxBody<Bytes, hyper::Error>>;

pub(crate) struct HttpConnection {
    pub gate: Arc<Gate>,
    pub client: Arc<Client>,
    /// Inside a tunnel, where all requests go. Otherwise each request gives a whole URL, as to a proxy.
    pub origin: Option<(Scheme, Destination)>,
    pub(super) is_ambiguous: Arc<AtomicBool>,
    pub upstream: Mutex<Option<Upstream>>,
    /// What the connection is upgraded to once the response is sent.
    pub upgraded: Mutex<Option<(OnUpgrade, Upgraded)>>,
}

pub(crate) enum Upgraded {
    Route(Box<Route>),
    WebSocket(WebSocket),
}

/// A connection to a server, kept for the client's next request.
pub(crate) struct Upstream {
    pub(super) origin: String,
    pub(super) hop: NextHop,
    pub(super) sender: SendRequest<Outgoing>,
}
