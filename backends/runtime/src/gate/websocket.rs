//! Relays a WebSocket once its server has accepted it. All its messages count as the one request that opened it.

use std::io::{self, Cursor};
use std::sync::Arc;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::byte_budget::ByteBudget;
use super::masker::Masker;
use super::recheck::Recheck;
use super::state::Gate;

const MAX_MESSAGE_BYTES: u64 = 16 << 20;
/// In the first two bytes of a frame, by RFC 6455.
const FINAL: u8 = 0x80;
const OPCODE: u8 = 0x0f;
const CONTROL: u8 = 0x08;
const LENGTH_IN_TWO_BYTES: u8 = 126;
const LENGTH_IN_EIGHT_BYTES: u8 = 127;

pub(crate) struct WebSocket {
    pub server: OnUpgrade,
    pub what: String,
    pub budget: ByteBudget,
    pub recheck: Arc<Recheck>,
    pub masker: Option<Masker>,
}

impl WebSocket {
    pub(crate) async fn relay(
        mut self,
        gate: &Gate,
        client: impl AsyncRead + AsyncWrite,
        early: Vec<u8>,
    ) -> io::Result<()> {
        let server = TokioIo::new(self.server.await.map_err(io::Error::other)?);
        let ((from_client, mut to_client), (mut from_server, mut to_server)) =
            (tokio::io::split(client), tokio::io::split(server));
        let upload = async {
            let (mut from_client, mut chunk) = (Cursor::new(early).chain(from_client), Vec::with_capacity(8 << 10));
            while from_client.read_buf(&mut chunk).await? > 0 {
                if let Some(reason) = self.recheck.objection(gate) {
                    return Err(gate.cut(&self.what, reason));
                }
                self.budget.spend(gate, chunk.len() as u64).map_err(|error| gate.cut(&self.what, error))?;
                to_server.write_all(&chunk).await?;
                to_server.flush().await?;
                chunk.clear();
            }
            to_server.shutdown().await
        };
        let download = async {
            match &self.masker {
                Some(masker) => mask_messages(BufReader::new(from_server), &mut to_client, masker).await?,
                None => _ = tokio::io::copy(&mut from_server, &mut to_client).await?,
            }
            to_client.shutdown().await
        };
        tokio::select! {
            ended = async { tokio::try_join!(upload, download) } => ended.map(drop),
            refusal = self.recheck.refusal(gate) => refusal.map(drop),
        }
    }
}

/// Each message is passed on as one frame, since a secret could lie across two.
pub(crate) async fn mask_messages(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    masker: &Masker,
) -> io::Result<()> {
    let (mut kind, mut message) = (0, Vec::new());
    while let Ok(first) = from.read_u8().await {
        let length = match from.read_u8().await? {
            LENGTH_IN_TWO_BYTES => from.read_u16().await?.into(),
            LENGTH_IN_EIGHT_BYTES => from.read_u64().await?,
            short @ ..LENGTH_IN_TWO_BYTES => short.into(),
            _ => return Err(io::Error::other("a server may not scramble its frames")),
        };
        // By section 5.4 the client must fail on such frames. Joining them would hide that, and would make up another
        // opcode.
        let (continues, has_begun) = (first & OPCODE == 0, kind & OPCODE != 0);
        if first & CONTROL == 0 && continues != has_begun {
            return Err(io::Error::other("the frames of a message are out of order"));
        }
        if length.saturating_add(message.len() as u64) > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("the message is too long to search"));
        }
        let mut payload = vec![0; length as usize];
        from.read_exact(&mut payload).await?;
        let (first, payload) = if first & CONTROL != 0 {
            (first, payload)
        } else {
            kind |= first;
            message.append(&mut payload);
            if first & FINAL == 0 {
                continue;
            }
            (std::mem::take(&mut kind), std::mem::take(&mut message))
        };
        let length = match payload.len() {
            short @ ..126 => vec![short as u8],
            medium @ ..=0xffff => [&[LENGTH_IN_TWO_BYTES][..], &(medium as u16).to_be_bytes()].concat(),
            long => [&[LENGTH_IN_EIGHT_BYTES][..], &(long as u64).to_be_bytes()].concat(),
        };
        to.write_all(&[&[first][..], &length, &masker.masked(&payload)].concat()).await?;
        to.flush().await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed_on(frames: &[u8]) -> io::Result<Vec<u8>> {
        let (mut passed, masker) = (Vec::new(), Masker::new(&["secret"]).unwrap());
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        runtime.block_on(mask_messages(frames, &mut passed, &masker)).map(|()| passed)
    }

    #[test]
    fn fragments_are_joined_around_a_ping_and_only_in_order() {
        assert_eq!(passed_on(b"\x01\x03sec\x89\x00\x80\x03ret").unwrap(), b"\x89\x00\x81\x06******");
        assert!(passed_on(b"\x01\x03sec\x82\x03ret").is_err() && passed_on(b"\x80\x03ret").is_err());
    }
}
