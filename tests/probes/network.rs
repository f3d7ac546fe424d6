//! One end of a network. It answers each line of its input with one word, and ends when the input does.
//!
//! | Line | Does |
//! |---|---|
//! | `serve ADDRESS` | echoes TCP and UDP there from now on |
//! | `tcp ADDRESS`, `udp ADDRESS` | sends a byte and waits for its echo |
//! | `keep ADDRESS` | like `tcp`, and keeps the connection |
//! | `again` | sends a byte on the kept connection |
//! | `patience MILLISECONDS` | sets how long to wait for an echo |
//!
//! The answer is `open`, `refused` if the kernel reported an error, or `silent` if nothing came back.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::thread;
use std::time::Duration;

fn serve(address: SocketAddr) -> io::Result<()> {
    let (listener, datagrams) = (TcpListener::bind(address)?, UdpSocket::bind(address)?);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
    thread::spawn(move || {
        let mut byte = [0];
        loop {
            datagrams.recv_from(&mut byte).and_then(|(_, peer)| datagrams.send_to(&byte, peer)).ok();
        }
    });
    Ok(())
}

fn echo(mut stream: &TcpStream, patience: Duration) -> io::Result<()> {
    stream.set_read_timeout(Some(patience))?;
    stream.write_all(b"x")?;
    stream.read_exact(&mut [0])
}

fn tcp(address: SocketAddr, patience: Duration) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, patience)?;
    echo(&stream, patience).map(|()| stream)
}

fn udp(address: SocketAddr, patience: Duration) -> io::Result<()> {
    let socket = UdpSocket::bind(if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
    socket.set_read_timeout(Some(patience))?;
    socket.connect(address)?;
    socket.send(b"x")?;
    socket.recv(&mut [0]).map(drop)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut kept, mut patience) = (None, Duration::from_secs(10));
    for line in io::stdin().lines() {
        let line = line?;
        let outcome = match line.split_once(' ').unwrap_or((&line, "")) {
            ("serve", address) => serve(address.parse()?),
            ("tcp", address) => tcp(address.parse()?, patience).map(drop),
            ("udp", address) => udp(address.parse()?, patience),
            ("keep", address) => tcp(address.parse()?, patience).map(|stream| kept = Some(stream)),
            ("again", _) => echo(kept.as_ref().ok_or("no connection is kept")?, patience),
            ("patience", milliseconds) => {
                patience = Duration::from_millis(milliseconds.parse()?);
                Ok(())
            }
            _ => return Err(format!("unknown line: {line}").into()),
        };
        match outcome.map_err(|error| error.kind()) {
            Ok(()) => println!("open"),
            Err(ErrorKind::TimedOut | ErrorKind::WouldBlock) => println!("silent"),
            Err(_) => println!("refused"),
        }
    }
    Ok(())
}
