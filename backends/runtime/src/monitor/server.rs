//! Serves the monitor's line protocol, on a pair of streams or on a socket.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;

use super::error::MonitorError;
use super::lenient_json::LenientScanner;
use super::reply::Reply;
use super::shared::{Pending, SharedMonitor};
use crate::approvals::{Person, UnknownPeer};
use crate::system::{self, next_line_or};

const MAX_CLIENTS: usize = 512;

/// Why a client of the socket is not served.
#[derive(Debug, thiserror::Error)]
enum AcceptError {
    #[error(transparent)]
    Peer(#[from] UnknownPeer),
    #[error("the monitor has its limit of {MAX_CLIENTS} clients")]
    TooManyClients,
    #[error(transparent)]
    Monitor(#[from] MonitorError),
}

/// Answers until the input ends. Lines that have arrived together share one sync.
pub fn serve_stream(monitor: &SharedMonitor, input: impl Read, mut output: impl Write) -> io::Result<()> {
    let (mut input, mut pending) = (BufReader::new(input), Vec::new());
    loop {
        let mut scanner = LenientScanner::default();
        let answer = match next_line_or(&mut input, |bytes| scanner.feed(bytes))? {
            Some(Ok(line)) => monitor.answer(&line, |monitor| monitor.submit_line(&line)),
            Some(Err(error)) => monitor.answer("", |monitor| Some(monitor.reject(&scanner, error))),
            None => return Ok(()),
        };
        pending.push(answer);
        let next = input.buffer().trim_ascii_start();
        if !pending[0].is_ready() && next.starts_with(b"{") && next.contains(&b'\n') {
            continue;
        }
        for reply in pending.drain(..).filter_map(Pending::wait) {
            output.write_all(reply.line().as_bytes())?;
            output.flush()?;
        }
    }
}

/// A writer that ignores errors. A client that has gone gets no answers, but the messages and results that it sent must
/// still be read.
struct BestEffort<'a>(&'a UnixStream);

impl Write for BestEffort<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        _ = self.0.write_all(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives each client a thread, so that a client that stops reading blocks no other.
pub fn serve(monitor: &SharedMonitor, listener: &UnixListener) {
    let clients = Arc::new(());
    for stream in listener.incoming() {
        let Ok(mut stream) = stream else {
            // Out of descriptors, until some client leaves.
            std::thread::sleep(std::time::Duration::from_millis(50));
            continue;
        };
        let admitted = Person::of_peer(&stream).map_err(AcceptError::Peer).and_then(|host| {
            if Arc::strong_count(&clients) > MAX_CLIENTS {
                return Err(AcceptError::TooManyClients);
            }
            monitor.lock()?.hosts.add_client(&host);
            Ok(())
        });
        if let Err(error) = admitted {
            _ = stream.write_all(Reply::error(None, error).line().as_bytes());
            continue;
        }
        let (monitor, permit) = (monitor.clone(), clients.clone());
        // A client that gets no thread finds its connection closed.
        _ = system::spawn(move || {
            _ = serve_stream(&monitor, &stream, BestEffort(&stream));
            drop(permit);
        });
    }
}
