//! Copies bytes between sockets without parsing them.

use std::cell::RefCell;
use std::io::{self, Cursor, ErrorKind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, Chain, Join, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf, ReadHalf, WriteHalf};

const CHUNK_BYTES: usize = 128 << 10;
/// Enough for the usual HTTP head or TLS ClientHello.
const FIRST_BYTES: usize = 4 << 10;

thread_local! {
    /// One buffer for all connections, so that an idle connection holds none.
    static CHUNK: RefCell<Vec<u8>> = RefCell::new(vec![0; CHUNK_BYTES]);
}

/// A connection whose first bytes can be read once more.
pub(crate) type Rewound = Join<Chain<Cursor<Vec<u8>>, OwnedReadHalf>, OwnedWriteHalf>;

pub(crate) fn rewind(stream: TcpStream, received: Vec<u8>) -> Rewound {
    let (reader, writer) = stream.into_split();
    tokio::io::join(Cursor::new(received).chain(reader), writer)
}

/// Undoes [`rewind`]. The first bytes that have not been read again are added to `early`.
pub(crate) fn unwind(stream: Rewound, early: &mut Vec<u8>) -> io::Result<TcpStream> {
    let (reader, writer) = stream.into_inner();
    let (mut received, reader) = reader.into_inner();
    io::Read::read_to_end(&mut received, early)?;
    reader.reunite(writer).map_err(io::Error::other)
}

/// Hands the next bytes to `take`, or no bytes at the end of the stream. Unlike `try_read`, this needs no second system
/// call to learn that a short read has left nothing.
async fn receive<T>(
    from: &mut ReadHalf<'_>,
    most: usize,
    mut take: impl FnMut(&[u8]) -> io::Result<T>,
) -> io::Result<T> {
    std::future::poll_fn(|context| {
        CHUNK.with_borrow_mut(|chunk| {
            let mut buffer = ReadBuf::new(&mut chunk[..most]);
            ready!(Pin::new(&mut *from).poll_read(context, &mut buffer))?;
            Poll::Ready(take(buffer.filled()))
        })
    })
    .await
}

pub(crate) async fn first_bytes(from: &mut ReadHalf<'_>) -> io::Result<Vec<u8>> {
    receive(from, FIRST_BYTES, |bytes| Ok(bytes.to_vec())).await
}

/// Copies one direction to its end. `may_send` checks the bytes before they are sent. The two directions share
/// `has_one_ended`: the direction that ends last skips `shutdown`, since the sockets are about to be closed.
pub(crate) async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    has_one_ended: &AtomicBool,
    mut may_send: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    loop {
        let pass_on = |bytes: &[u8]| {
            if bytes.is_empty() {
                return Ok(None);
            }
            may_send(bytes)?;
            match to.try_write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Some(bytes.to_vec())),
                sent => Ok(Some(bytes[sent?..].to_vec())),
            }
        };
        match receive(&mut from, CHUNK_BYTES, pass_on).await? {
            Some(unsent) => to.write_all(&unsent).await?,
            None if has_one_ended.swap(true, Ordering::Relaxed) => return Ok(()),
            None => return to.shutdown().await,
        }
    }
}
