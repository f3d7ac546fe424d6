//! Protocol sniffing: tells from the first bytes of a connection which protocol it speaks and which host it names.

use rustls::server::Acceptor;

const METHODS: [&str; 9] = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];
/// A handshake record, and the major version of every TLS.
const TLS: [u8; 2] = [0x16, 0x03];
/// What cleartext HTTP/2 starts with: RFC 9113, section 3.4.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub(crate) const MAX_HEADERS: usize = 100;

#[derive(Debug, PartialEq)]
pub(crate) enum Protocol {
    Tls(Option<String>),
    /// With each host that the request names.
    Http(Vec<String>),
    Malformed,
    Other,
}

/// `None` if more bytes are needed.
pub fn classify(bytes: &[u8]) -> Option<Protocol> {
    match bytes {
        _ if TLS.starts_with(bytes) => None,
        _ if bytes.starts_with(&TLS) => classify_tls(bytes),
        _ if bytes.starts_with(PREFACE) => Some(Protocol::Other),
        _ if PREFACE.starts_with(bytes) => None,
        _ => classify_http(bytes),
    }
}

fn classify_tls(mut bytes: &[u8]) -> Option<Protocol> {
    let mut acceptor = Acceptor::default();
    while !bytes.is_empty() {
        match acceptor.read_tls(&mut bytes).ok().map(|_| acceptor.accept()) {
            Some(Ok(Some(hello))) => return Some(Protocol::Tls(hello.client_hello().server_name().map(str::to_owned))),
            Some(Ok(None)) => {}
            Some(Err(_)) | None => return Some(Protocol::Malformed),
        }
    }
    None
}

fn classify_http(bytes: &[u8]) -> Option<Protocol> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let parsed = request.parse(bytes);
    let could_be_method = |method: &&str| method.as_bytes().starts_with(bytes) || request.method == Some(*method);
    match parsed {
        Ok(httparse::Status::Complete(_)) => {
            let hosts = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("host"));
            let hosts = hosts.map(|header| String::from_utf8_lossy(header.value).into_owned());
            let target = request.path.and_then(|target| target.parse::<hyper::Uri>().ok());
            Some(Protocol::Http(hosts.chain(target.and_then(|it| Some(it.authority()?.to_string()))).collect()))
        }
        Ok(httparse::Status::Partial) if request.version.is_some() || METHODS.iter().any(could_be_method) => None,
        // A server may take any run of blanks for one: RFC 9112, section 3.
        Err(_) if request.version.is_some() || first_line(bytes).any(|word| word.starts_with(b"HTTP/")) => {
            Some(Protocol::Malformed)
        }
        Ok(httparse::Status::Partial) | Err(_) => Some(Protocol::Other),
    }
}

fn first_line(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let line = bytes.trim_ascii_start().split(|byte| *byte == b'\n').next().unwrap_or_default();
    line.split(|byte| is_blank(*byte))
}

/// Follows the first line of a connection that was classified as another protocol, whose client may be waiting for an
/// answer. The line may also be a request line with an unusual method that comes in pieces, and then its Host header
/// would go unchecked.
pub(crate) struct FirstLine {
    /// The line's latest bytes, until it has ended.
    latest: Option<Vec<u8>>,
}

impl FirstLine {
    pub fn after(protocol: &Protocol, received: &[u8]) -> Self {
        Self { latest: (*protocol == Protocol::Other && !received.starts_with(PREFACE)).then(Vec::new) }
    }

    /// Takes the connection's next bytes, and says whether the line has come to a word that starts with `HTTP/`.
    pub(crate) fn turns_out_http(&mut self, bytes: &[u8]) -> bool {
        const VERSION: &[u8] = b" HTTP/";
        let Some(latest) = &mut self.latest else { return false };
        for &byte in bytes {
            match byte {
                // Servers skip empty lines before a request.
                _ if latest.is_empty() && is_blank(byte) => continue,
                b'\n' => {
                    self.latest = None;
                    return false;
                }
                _ => latest.push(if is_blank(byte) { b' ' } else { byte.to_ascii_uppercase() }),
            }
            if latest.len() > VERSION.len() {
                latest.remove(0);
            }
            if latest == VERSION {
                return true;
            }
        }
        false
    }
}

fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loose_request_line_is_not_taken_for_another_protocol() {
        assert_eq!(classify(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"), Some(Protocol::Http(vec!["a".into()])));
        assert_eq!(classify(b"GET  /\tHTTP/1.1\r\nHost: a\r\n\r\n"), Some(Protocol::Malformed));
        assert_eq!(classify(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), Some(Protocol::Other));
        assert_eq!(classify(b"PRI * HTTP/2.0\r\n"), None);
        assert_eq!(classify(b"GET / HTTP/2.0\r\nHost: a\r\n\r\n"), Some(Protocol::Malformed));
        assert_eq!(classify(b"GET key\r\n"), Some(Protocol::Other));
    }
}
