//! The line protocol, on a pair of streams or on a socket.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use super::{Reply, Shared};
use crate::approvals::Person;
use crate::system::{self, next_line};

const MOST_CLIENTS: usize = 512;

/// Answers until the input ends.
pub fn converse(monitor: &Shared, mut input: impl BufRead, mut output: impl Write) -> io::Result<()> {
    while let Some(line) = next_line(&mut input)? {
        if let Some(reply) = monitor.submit_line(line.as_deref()) {
            output.write_all(reply.line().as_bytes())?;
            output.flush()?;
        }
    }
    Ok(())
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
            _ = converse(&monitor, BufReader::new(&stream), &stream);
            drop(seat);
        });
    }
}
