//! Why text is not a valid request.

use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::limits;

use crate::pattern::PatternError;
use crate::verb::Verb;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// From [`Request::parse`](super::Request::parse): the error, with its span in the request's text.
    #[error("{}", .0.one_line())]
    Syntax(Box<Diagnostic>),
    /// Its path, host, port or URL scheme is invalid.
    #[error(transparent)]
    Operand(#[from] PatternError),
    #[error("the request is longer than the limit of {} bytes", limits::REQUEST_BYTES)]
    TooLong,
    #[error("a name cannot be empty or hold a NUL character")]
    InvalidName,
    #[error("`{0}` needs more than a string")]
    NeedsMoreThanString(Verb),
    #[error("a `udp` request goes to an address, not to a name")]
    NameForUdp,
    #[error("`at` and `from` are for `connect` and `http`")]
    StrayAtOrFrom,
    #[error("`at` gives the one address that a name resolved to")]
    InvalidAt,
    #[error("`{0}` is not an HTTP method")]
    InvalidMethod(String),
    #[error("a URL cannot hold a control character or end with a space")]
    ControlInUrl,
    #[error("a URL cannot hold a user name or password")]
    UserInUrl,
    #[error("the URL's path is longer than the limit of {} bytes", limits::URL_PATH_BYTES)]
    UrlPathTooLong,
    #[error("decoding the URL's path makes a new escape; write a literal `%` as `%25`")]
    DoubleEncoding,
}
