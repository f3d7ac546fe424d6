//! Detects request smuggling: a request whose length two servers could read differently. hyper settles on one reading
//! and hides that there was another, so the bytes are parsed here on their way to hyper.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use httparse::Status;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::limits::MAX_HEAD_BYTES;
use super::sniffer::MAX_HEADERS;

pub(crate) struct FramingGuard<S> {
    pub stream: S,
    /// Once set, no later request is taken.
    is_ambiguous: Arc<AtomicBool>,
    /// Bytes of a body that are still to come before the next part.
    skipped: u64,
    next: Part,
    text: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Head,
    ChunkSize,
    Trailers,
    /// The connection is no longer HTTP, or is about to end.
    Nothing,
}

impl<S> FramingGuard<S> {
    pub fn new(stream: S, is_ambiguous: Arc<AtomicBool>) -> Self {
        Self { stream, is_ambiguous, skipped: 0, next: Part::Head, text: Vec::new() }
    }

    fn follow(&mut self, mut bytes: &[u8]) {
        while self.next != Part::Nothing && !bytes.is_empty() {
            let skipped = self.skipped.min(bytes.len() as u64);
            self.skipped -= skipped;
            bytes = &bytes[skipped as usize..];
            let (line, rest) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1));
            self.text.extend_from_slice(line);
            bytes = rest;
            let is_whole = line.ends_with(b"\n");
            if self.text.len() > MAX_HEAD_BYTES || is_whole && self.take_line().is_none() {
                self.is_ambiguous.store(true, Ordering::Relaxed);
                self.next = Part::Nothing;
            }
        }
    }

    /// `None` if the text so far can be read in more than one way.
    fn take_line(&mut self) -> Option<()> {
        let before = self.text.strip_suffix(b"\r\n")?;
        (self.skipped, self.next) = match self.next {
            Part::Head if before.ends_with(b"\r\n") => after_head(&self.text)?,
            Part::Head if !before.is_empty() => return Some(()),
            Part::ChunkSize => match httparse::parse_chunk_size(&self.text).ok()? {
                Status::Complete((_, 0)) => (0, Part::Trailers),
                Status::Complete((_, size)) => (size.checked_add(2)?, Part::ChunkSize),
                Status::Partial => return None,
            },
            Part::Trailers if before.is_empty() => (0, Part::Head),
            same => (0, same),
        };
        self.text.clear();
        Some(())
    }
}

fn after_head(head: &[u8]) -> Option<(u64, Part)> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok()?;
    let values = |name| -> Vec<&[u8]> {
        request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name)).map(|it| it.value).collect()
    };
    match (&values("content-length")[..], &values("transfer-encoding")[..]) {
        ([] | [b"0"], []) if request.method == Some("CONNECT") => Some((0, Part::Nothing)),
        _ if request.method == Some("CONNECT") => None,
        ([], []) => Some((0, Part::Head)),
        ([length], []) => Some((str::from_utf8(length).ok()?.parse().ok()?, Part::Head)),
        ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => Some((0, Part::ChunkSize)),
        _ => None,
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for FramingGuard<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.follow(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for FramingGuard<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
