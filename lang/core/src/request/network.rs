//! Where a network request goes, and what an HTTP request asks there.

use std::net::IpAddr;

use polc_syntax::limits;
use polc_syntax::text::{escape_glob, quote};

use super::RequestError;
use crate::pattern::host::{self, LOCALHOST};
use crate::pattern::url::{self, Scheme};
use crate::pattern::{address, path};
use crate::region::{Field, Point};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub name: Option<String>,
    pub address: u128,
    pub port: u16,
    pub program: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Http {
    pub method: String,
    pub scheme: Scheme,
    pub destination: Destination,
    /// The path as it was sent. The decision considers every interpretation of it.
    pub path: String,
    pub query: Option<String>,
}

pub(super) fn usual_address(name: &str) -> u128 {
    if name == LOCALHOST { address::LOOPBACK_V4 } else { address::ORDINARY_PUBLIC }
}

impl Destination {
    pub fn parse(text: &str, default_port: u16) -> Result<Self, RequestError> {
        let (host, port) = host::split_port(text);
        let port = port.map_or(Ok(default_port), host::parse_port)?;
        if let Some(address) = address::parse(host) {
            return Ok(Self { name: None, address, port, program: None });
        }
        let name = host::normal_name(host)?;
        Ok(Self { address: usual_address(&name), name: Some(name), port, program: None })
    }

    pub(super) fn from_point(point: &Point) -> Self {
        let name = point.text(Field::Host).filter(|name| !name.is_empty());
        Self {
            name: name.map(str::to_owned),
            address: point.number(Field::Address).unwrap_or(usual_address(name.unwrap_or_default())),
            port: point.number(Field::Port).map_or(443, |port| port as u16),
            program: point.text(Field::Program).filter(|program| !program.is_empty()).map(str::to_owned),
        }
    }

    pub fn point(&self) -> Point {
        Point::default()
            .with_text(Field::Host, self.name.as_deref().unwrap_or_default())
            .with_number(Field::Address, self.address)
            .with_number(Field::Port, self.port)
            .with_text(Field::Program, path::subject(self.program.as_deref().unwrap_or_default()))
    }

    pub fn host(&self) -> String {
        match (&self.name, address::from_number(self.address)) {
            (Some(name), _) => name.clone(),
            (None, IpAddr::V4(address)) => address.to_string(),
            (None, IpAddr::V6(address)) => format!("[{address}]"),
        }
    }

    /// The same destination without the address that its name resolved to.
    #[must_use]
    pub fn unresolved(&self) -> Self {
        Self { address: self.name.as_deref().map_or(self.address, usual_address), ..self.clone() }
    }

    /// The `at` and `from` that follow the target.
    pub(super) fn details(&self, escape: fn(&str) -> String) -> String {
        let is_unusual = self.name.as_deref().is_some_and(|name| self.address != usual_address(name));
        let at = is_unusual.then(|| format!(" at \"{}\"", address::from_number(self.address)));
        let from = self.program.as_deref().map(|program| format!(" from {}", quote(&escape(program))));
        at.into_iter().chain(from).collect()
    }
}

impl Http {
    pub fn parse(method: &str, url: &str) -> Result<Self, RequestError> {
        if method.is_empty() || !method.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(&byte)) {
            return Err(RequestError::InvalidMethod(method.to_owned()));
        }
        // URL parsers disagree on these: some drop them, some end the URL there.
        if url.contains(char::is_control) || url.ends_with(' ') {
            return Err(RequestError::ControlInUrl);
        }
        let (scheme, rest) = url::split_scheme(url.split('#').next().unwrap_or(url))?;
        let (rest, query) = rest.split_once('?').map_or((rest, None), |(rest, query)| (rest, Some(query.to_owned())));
        let (authority, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
        if authority.contains('@') {
            return Err(RequestError::UserInUrl);
        }
        if path.len() > limits::URL_PATH_BYTES {
            return Err(RequestError::UrlPathTooLong);
        }
        if url::gains_escapes(path) {
            return Err(RequestError::DoubleEncoding);
        }
        let destination = Destination::parse(authority, scheme.default_port())?;
        Ok(Self { method: method.to_ascii_uppercase(), scheme, destination, path: path.to_owned(), query })
    }

    /// The selector for the request's method, scheme and destination, whatever the path.
    pub fn origin_selector(&self) -> String {
        let Self { method, scheme, destination: to, .. } = self;
        format!("http {method} \"{scheme}://{}:{}\"{}", to.host(), to.port, to.details(escape_glob))
    }

    pub(super) fn url(&self) -> String {
        self.origin() + &self.path + &self.query.as_ref().map_or(String::new(), |query| format!("?{query}"))
    }

    pub(super) fn origin(&self) -> String {
        let port = Some(self.destination.port).filter(|port| *port != self.scheme.default_port());
        format!(
            "{}://{}{}",
            self.scheme,
            self.destination.host(),
            port.map_or(String::new(), |port| format!(":{port}"))
        )
    }
}
