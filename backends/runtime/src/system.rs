//! The clock, randomness, threads, lines and sockets, as the monitor's commands use them.

use std::fs::{self, DirBuilder};
use std::io::{self, BufRead, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::SystemTime;

use polc_lang::limits;
use polc_lang::text::quote;
use polc_lang::value::Decimal;
use sha2::{Digest, Sha256};

/// Input is bounded in depth, but the bounds multiply. Untouched stack costs nothing.
const STACK_BYTES: usize = 256 << 20;

/// Starts a thread that can load policies and decide requests.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<std::thread::JoinHandle<T>> {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work)
}

/// Does two such jobs at once.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> Result<(A, B), String> {
    std::thread::scope(|threads| {
        let first = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, first);
        let (first, second) = (first.map_err(|error| format!("cannot start a thread: {error}"))?, second());
        Ok((first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second))
    })
}

/// Seconds since 1970 began.
pub fn now() -> Decimal {
    Decimal::new(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64, 3)
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// 32 hex digits that nobody can guess.
pub fn token() -> Result<String, String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| format!("cannot get random numbers: {error}"))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

/// "cannot VERB PATH: why".
pub fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot {verb} {}: {error}", quote(&path.to_string_lossy()))
}

/// The text of a file that holds a secret or a setting. A pipe or a device is not waited for.
pub fn small_file(path: &str) -> Result<String, String> {
    const MOST_BYTES: u64 = 64 << 10;
    let cannot_read = cannot("read", Path::new(path));
    match fs::metadata(path).map_err(&cannot_read)? {
        file if file.is_file() && file.len() <= MOST_BYTES => fs::read_to_string(path).map_err(cannot_read),
        _ => Err(format!("{} is no regular file of at most {} KiB", quote(path), MOST_BYTES >> 10)),
    }
}

/// With any directories above it. Those that exist keep their modes.
pub fn create_directory(path: &Path, mode: u32) -> Result<(), String> {
    let create = |path, mode| DirBuilder::new().recursive(true).mode(mode).create(path);
    path.parent()
        .map_or(Ok(()), |above| create(above, 0o711))
        .and_then(|()| create(path, mode))
        .map_err(cannot("create", path))
}

/// The next line that is not blank, or why it is not one to read.
pub fn next_line(input: &mut impl BufRead) -> io::Result<Option<Result<String, String>>> {
    loop {
        let mut bytes = Vec::new();
        if input.take(limits::EVENT_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(None);
        }
        if bytes.len() > limits::EVENT_BYTES && !bytes.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            return Ok(Some(Err(format!("the line is longer than the limit of {} MiB", limits::EVENT_BYTES >> 20))));
        }
        match str::from_utf8(&bytes).map(|line| line.trim_start_matches('\u{feff}').trim_ascii()) {
            Ok("") => {}
            line => return Ok(Some(line.map(str::to_owned).map_err(|_| "the line is not UTF-8 text".to_owned()))),
        }
    }
}

/// Raises the limit on open files as far as it goes, and gives it.
pub fn open_more_files() -> u64 {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    let (soft, hard) = getrlimit(RLIMIT_NOFILE).unwrap_or((1_024, 1_024));
    setrlimit(RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard)
}

/// A TCP socket with room for a burst of clients.
pub fn listen_on(address: std::net::SocketAddr) -> io::Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXCONN)?;
    Ok(listener)
}

/// Drops what was typed at the terminal and has not been read.
pub fn discard_typeahead() {
    _ = nix::sys::termios::tcflush(io::stdin(), nix::sys::termios::FlushArg::TCIFLUSH);
}

/// Listens on a Unix socket, in the place of one that nobody listens on any more.
pub fn listen(path: &Path) -> Result<UnixListener, String> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
        fs::remove_file(path).map_err(cannot("remove", path))?;
    }
    UnixListener::bind(path).map_err(cannot("listen on", path))
}
