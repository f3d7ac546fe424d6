//! Moves bytes that need no understanding.

use std::cell::RefCell;
use std::io::{self, ErrorKind};

use tokio::io::AsyncWriteExt;
use tokio::net::tcp::{ReadHalf, WriteHalf};

const CHUNK_BYTES: usize = 128 << 10;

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
