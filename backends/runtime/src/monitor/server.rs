//! The line protocol, on a pair of streams or on a socket.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;

use super::shared::Pending;
use super::{Reply, Salvage, Shared};
use crate::approvals::Person;
use crate::system::{self, next_line_or};

const MOST_CLIENTS: usize = 512;

/// Answers until the input ends. Lines that have arrived together share one sync.
pub fn converse(monitor: &Shared, input: impl Read, mut output: impl Write) -> io::Result<()> {
    let (mut input, mut pending) = (BufReader::new(input), Vec::new());
    loop {
        let mut salvage = Salvage::default();
        let answer = match next_line_or(&mut input, |bytes| salvage.feed(bytes))? {
            Some(Ok(line)) => monitor.answer(&line, |monitor| monitor.submit_line(&line)),
            Some(Err(error)) => monitor.answer("", |monitor| Some(monitor.reject(&salvage, error))),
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

/// A client that has gone gets no answers, but the messages and results that it had sent must still be read.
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

/// Gives each client a thread, so that one which stops reading holds up nobody else.
pub fn serve(monitor: &Shared, listener: &UnixListener) {
    let clients = Arc::new(());
    for stream in listener.incoming() {
        let Ok(mut stream) = stream else {
            // Out of descriptors, until some client leaves.
            std::thread::sleep(std::time::Duration::from_millis(50));
            continue;
        };
        let admitted = Person::of_peer(&stream).and_then(|host| {
            if Arc::strong_count(&clients) > MOST_CLIENTS {
                return Err(format!("the monitor has its limit of {MOST_CLIENTS} clients"));
            }
            monitor.lock().map(|mut monitor| monitor.hosts.add_client(&host))
        });
        if let Err(error) = admitted {
            _ = stream.write_all(Reply::error(None, error).line().as_bytes());
            continue;
        }
        let (monitor, seat) = (monitor.clone(), clients.clone());
        // A client that gets no thread finds its connection closed.
        _ = system::spawn(move || {
            _ = converse(&monitor, &stream, BestEffort(&stream));
            drop(seat);
        });
    }
}
