//! Runs the gate's parsers on bytes in memory, for fuzzing.

#![allow(clippy::unwrap_used)]

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};

use polc_core::request::Destination;
use tokio::io::AsyncReadExt;

use super::framing::FramingGuard;
use super::masker::Masker;
use super::{sniffer, socks, websocket};

const SECRET: &str = "tok/en+0123456789";
static MASKER: LazyLock<Masker> = LazyLock::new(|| Masker::new(&[SECRET]).unwrap());

pub(crate) const SEEDS: [&[u8]; 6] = [
    b"client\nPOST http://a.example/ HTTP/1.1\r\nHost: a.example\r\nTransfer-Encoding: chunked\r\n\r\n1;a\r\nb\r\n0\r\nC: d\r\n\r\n\
      PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\nabCONNECT a.example:443 HTTP/1.1\r\n\r\n",
    b"client\n\x05\x01\x00\x05\x01\x00\x03\x09a.example\x01\xbb",
    b"client\n\x05\x02\x02\x00\x05\x01\x00\x04\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\x01\x00\x50",
    b"client\n\x16\x03\x01\x00\x4b\x01\x00\x00\x47\x03\x03a random number of just 32 bytes\x00\x00\x02\xc0\x2b\x01\x00\x00\x1c\
      \x00\x00\x00\x0e\x00\x0c\x00\x00\x09a.example\x00\x0d\x00\x06\x00\x04\x04\x03\x08\x04",
    b"server\n\x01\x06tok/en\x89\x00\x80\x7e\x00\x0b+0123456789",
    b"server\na tok/en+0123456789\ntok%2Fen%2b0123456789 dG9rL2VuKzAx\r\nMjM0NTY3ODk=\n",
];

/// Polls a future once. That is enough, since reading bytes in memory never waits.
fn at_once<T>(reading: impl Future<Output = T>) -> T {
    match pin!(reading).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(read) => read,
        Poll::Pending => unreachable!(),
    }
}

pub(crate) fn read_client(bytes: &[u8]) {
    sniffer::classify(bytes);
    if let Ok((_, target)) = at_once(socks::read_request(&mut tokio::io::join(bytes, Vec::new()))) {
        _ = Destination::parse(&target, 0);
    }
    let is_ambiguous = |piece: usize| {
        let found = Arc::new(AtomicBool::new(false));
        let (mut guard, mut buffer) = (FramingGuard::new(bytes, found.clone()), vec![0; piece]);
        while at_once(guard.read(&mut buffer)).unwrap() > 0 {}
        found.load(Ordering::Relaxed)
    };
    assert_eq!(is_ambiguous(1), is_ambiguous(bytes.len()), "the framing depends on how the bytes arrive");
}

pub(crate) fn read_server(bytes: &[u8]) {
    _ = at_once(websocket::mask_messages(bytes, Vec::new(), &MASKER));
    for piece in [5, 300] {
        let mut masker = MASKER.clone();
        let mut passed: Vec<u8> = bytes.chunks(piece).flat_map(|chunk| masker.push(chunk)).collect();
        passed.extend(masker.finish());
        assert!(passed.len() == bytes.len() && memchr::memmem::find(&passed, SECRET.as_bytes()).is_none());
    }
}
