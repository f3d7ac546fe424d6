//! The clock, randomness, threads, files, lines and sockets, as every part of the runtime uses them.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use polc_syntax::limits;
use polc_syntax::text::{quote, visible};
use polc_syntax::value::Decimal;
use sha2::{Digest, Sha256};

/// Input is bounded in depth, but the bounds multiply. Untouched stack costs nothing.
const STACK_BYTES: usize = 256 << 20;

/// Starts a thread that can load policies and decide requests.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<std::thread::JoinHandle<T>> {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work)
}

/// The same for work that nobody waits for.
pub(crate) fn detach(work: impl FnOnce() + Send + 'static) -> Result<(), String> {
    spawn(work).map(drop).map_err(no_thread)
}

fn no_thread(error: io::Error) -> String {
    format!("cannot start a thread: {error}")
}

/// For a lock that guards nothing which a panic could leave half changed.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells whoever watches polc of something that no answer carries.
pub(crate) fn warn(message: &str) {
    _ = io::stderr().write_all(format!("polc: {}\n", visible(message)).as_bytes());
}

/// Does two jobs at once, each with such a stack.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> Result<(A, B), String> {
    std::thread::scope(|threads| {
        let first = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, first);
        let (first, second) = (first.map_err(no_thread)?, second());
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

pub(crate) fn random<const LENGTH: usize>() -> Result<[u8; LENGTH], String> {
    let mut bytes = [0; LENGTH];
    getrandom::fill(&mut bytes).map_err(|error| format!("cannot get random numbers: {error}"))?;
    Ok(bytes)
}

/// 32 hex digits that nobody can guess.
pub fn token() -> Result<String, String> {
    random().map(|bytes| format!("{:032x}", u128::from_ne_bytes(bytes)))
}

/// A path as one word of a command that a person can paste, in any directory.
pub(crate) fn shell_word(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    shlex::try_quote(&path.to_string_lossy()).map(String::from).unwrap_or_default()
}

/// The names in a directory that are text. One that is missing has none.
pub(crate) fn file_names(directory: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.filter_map(|entry| entry.map(|it| it.file_name().into_string().ok()).transpose()).collect(),
    }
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

/// Adds a whole line or nothing to a file of this length, and gives the new one.
pub(crate) fn append(mut file: &File, length: u64, line: &[u8], syncs: bool) -> io::Result<u64> {
    let written = file.write_all(line).and_then(|()| if syncs { file.sync_data() } else { Ok(()) });
    written.inspect_err(|_| _ = file.set_len(length)).map(|()| length + line.len() as u64)
}

/// Waits until a file's content, or a directory's entries, are on the disk.
pub(crate) fn sync(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    if file.metadata()?.is_dir() { file.sync_all() } else { file.sync_data() }
}

/// Tells this build of polc from any other, for what is remembered only to save work.
pub fn build_id() -> Option<String> {
    let program = std::env::current_exe().and_then(fs::metadata).ok()?;
    Some(format!("{} {}.{}", program.size(), program.mtime(), program.mtime_nsec()))
}

/// The parent of a process and the time at which it started, from its file of proc_pid_stat(5).
pub(crate) fn parent_and_start(stat: &Path) -> Option<(i32, u64)> {
    let text = String::from_utf8_lossy(&fs::read(stat).ok()?).into_owned();
    // The name, in brackets, may hold any bytes. After it come fields 3 and up.
    let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
    Some((fields.get(1)?.parse().ok()?, fields.get(19)?.parse().ok()?))
}

/// With any directories above it. Those that exist keep their modes.
pub fn create_directory(path: &Path, mode: u32) -> Result<(), String> {
    if path.is_dir() {
        return Ok(());
    }
    let create = |path, mode| DirBuilder::new().recursive(true).mode(mode).create(path);
    path.parent()
        .map_or(Ok(()), |above| create(above, 0o711))
        .and_then(|()| create(path, mode))
        .map_err(cannot("create", path))
}

/// The next line that is not blank, or why it is not one to read.
pub(crate) fn next_line(input: &mut impl BufRead) -> io::Result<Option<Result<String, String>>> {
    next_line_or(input, |_| {})
}

/// The same. `unreadable` is given all of a line that is not one to read, piece by piece.
pub(crate) fn next_line_or(
    input: &mut impl BufRead,
    mut unreadable: impl FnMut(&[u8]),
) -> io::Result<Option<Result<String, String>>> {
    loop {
        let mut bytes = Vec::new();
        if input.take(limits::EVENT_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(None);
        }
        if bytes.len() > limits::EVENT_BYTES && !bytes.ends_with(b"\n") {
            while !bytes.is_empty() {
                unreadable(&bytes);
                let has_ended = bytes.ends_with(b"\n");
                bytes.clear();
                if !has_ended {
                    input.take(64 << 10).read_until(b'\n', &mut bytes)?;
                }
            }
            return Ok(Some(Err(format!("the line is longer than the limit of {} MiB", limits::EVENT_BYTES >> 20))));
        }
        match str::from_utf8(&bytes).map(|line| line.trim_start_matches('\u{feff}').trim_ascii()) {
            Ok("") => {}
            Ok(line) => return Ok(Some(Ok(line.to_owned()))),
            Err(_) => {
                unreadable(&bytes);
                return Ok(Some(Err("the line is not UTF-8 text".to_owned())));
            }
        }
    }
}

/// Raises the limit on open files as far as it goes, and gives it.
pub fn open_more_files() -> u64 {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    let (soft, hard) = getrlimit(RLIMIT_NOFILE).unwrap_or((1_024, 1_024));
    setrlimit(RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard)
}

/// A TCP socket with room for a burst of clients. Its connections inherit `TCP_NODELAY`.
pub fn listen_on(address: SocketAddr) -> io::Result<TcpListener> {
    // The standard library offers the option only on a stream.
    let socket = TcpStream::from(OwnedFd::from(TcpListener::bind(address)?));
    socket.set_nodelay(true)?;
    let listener = TcpListener::from(OwnedFd::from(socket));
    nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXCONN)?;
    Ok(listener)
}

/// Drops what was typed at the terminal and has not been read.
pub fn discard_typeahead() {
    _ = nix::sys::termios::tcflush(io::stdin(), nix::sys::termios::FlushArg::TCIFLUSH);
}

/// Whether nobody listens on this Unix socket any more.
pub(crate) fn is_abandoned(socket: &Path) -> bool {
    UnixStream::connect(socket).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

/// Listens on a Unix socket with this mode, in the place of an abandoned one.
pub fn listen(path: &Path, mode: u32) -> Result<UnixListener, String> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    if is_socket && is_abandoned(path) {
        fs::remove_file(path).map_err(cannot("remove", path))?;
    }
    let open = || {
        use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr};
        let unbound = socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::empty(), None)?;
        // Unlike the original, a copy is closed on exec, on every system.
        let listener = unbound.try_clone()?;
        socket::bind(listener.as_raw_fd(), &UnixAddr::new(path)?)?;
        // Nobody can connect before it listens.
        fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
        socket::listen(&listener, Backlog::MAXCONN)?;
        Ok(UnixListener::from(listener))
    };
    open().map_err(cannot("listen on", path))
}
