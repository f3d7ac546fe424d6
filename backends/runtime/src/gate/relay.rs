//! Moves bytes that need no understanding.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};

use super::masking::Masker;

const CHUNK_BYTES: usize = 128 << 10;
/// After this, a message that merely ends as a secret starts is passed on.
const PAUSE: Duration = Duration::from_millis(50);

thread_local! {
    /// One for all tunnels, so that an idle one holds no buffer.
    static CHUNK: RefCell<Vec<u8>> = RefCell::new(vec![0; CHUNK_BYTES]);
}

fn unless_busy(result: io::Result<usize>) -> io::Result<Option<usize>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(None) } else { Err(error) })
}

/// Copies one direction to its end. `spend` is told of the bytes before they go.
pub async fn pump(
    from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut spend: impl FnMut(usize) -> io::Result<()>,
) -> io::Result<()> {
    loop {
        from.readable().await?;
        let unsent = CHUNK.with_borrow_mut(|chunk| match unless_busy(from.try_read(chunk))? {
            None => Ok(Some(Vec::new())),
            Some(0) => io::Result::Ok(None),
            Some(length) => {
                spend(length)?;
                let sent = unless_busy(to.try_write(&chunk[..length]))?.unwrap_or(0);
                Ok(Some(chunk[sent..length].to_vec()))
            }
        })?;
        let Some(unsent) = unsent else { return to.shutdown().await };
        to.write_all(&unsent).await?;
        tokio::task::coop::consume_budget().await;
    }
}

/// The same for streams of any kind, with secrets masked.
pub async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut masker: Masker,
    mut spend: impl FnMut(usize) -> io::Result<()>,
) -> io::Result<()> {
    let mut chunk = Vec::with_capacity(8 << 10);
    loop {
        chunk.clear();
        let read = from.read_buf(&mut chunk);
        let length =
            if masker.holds_little() { tokio::time::timeout(PAUSE, read).await.ok() } else { Some(read.await) };
        let passed = match length.transpose()? {
            None => masker.release(),
            Some(0) => {
                to.write_all(&masker.release()).await?;
                return to.shutdown().await;
            }
            Some(length) => spend(length).map(|()| masker.push(&chunk))?,
        };
        to.write_all(&passed).await?;
        to.flush().await?;
    }
}
