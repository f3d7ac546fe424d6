//! Tries the operations in its arguments, in order, and prints `0` or the errno for each.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_long};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

unsafe extern "C" {
    fn execv(path: *const c_char, arguments: *const *const c_char) -> c_int;
    fn truncate(path: *const c_char, length: i64) -> c_int;
    fn mknod(path: *const c_char, mode: u32, device: u64) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    fn kill(process: c_int, signal: c_int) -> c_int;
}

const LANDLOCK_CREATE_RULESET: c_long = 444;
const ENOEXEC: i32 = 8;
const CHARACTER_DEVICE: u32 = 0o020_600;
const NULL_DEVICE: u64 = 0x103;

fn checked(result: c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn attempt(operation: &str, mut next: impl FnMut() -> String) -> io::Result<()> {
    let operand = next();
    let path = CString::new(&*operand)?;
    match operation {
        "read" => File::open(operand).map(drop),
        "list" => fs::read_dir(operand).map(drop),
        "append" => OpenOptions::new().append(true).open(operand).map(drop),
        "create" => OpenOptions::new().write(true).create_new(true).open(operand).map(drop),
        "chmod" => fs::set_permissions(operand, std::os::unix::fs::PermissionsExt::from_mode(0o700)),
        "mkdir" => fs::create_dir(operand),
        "unlink" => fs::remove_file(operand),
        "rmdir" => fs::remove_dir(operand),
        "rename" => fs::rename(operand, next()),
        "link" => fs::hard_link(operand, next()),
        "symlink" => std::os::unix::fs::symlink(operand, next()),
        "listen" => TcpListener::bind(format!("127.0.0.1:{operand}")).map(drop),
        "connect" => TcpStream::connect(format!("127.0.0.1:{operand}")).map(drop),
        "abstract" => UnixStream::connect_addr(&SocketAddr::from_abstract_name(operand)?).map(drop),
        "abi" => {
            // SAFETY: with flag 1 the call reads no memory, and returns the kernel's ABI.
            let abi = unsafe { syscall(LANDLOCK_CREATE_RULESET, 0_usize, 0_usize, 1_u32) };
            let wanted: c_long = operand.parse().map_err(io::Error::other)?;
            if abi >= wanted { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
        }
        // SAFETY: signal 0 only asks whether a signal could be sent.
        "signal" => checked(unsafe { kill(operand.parse().map_err(io::Error::other)?, 0) }),
        // SAFETY: the path is a C string.
        "truncate" => checked(unsafe { truncate(path.as_ptr(), 0) }),
        // SAFETY: the path is a C string.
        "mknod" => checked(unsafe { mknod(path.as_ptr(), CHARACTER_DEVICE, NULL_DEVICE) }),
        // The tests' files are not programs. The kernel looks at a file's format only after it has allowed it to run.
        // SAFETY: the path is a C string, and the list of arguments ends with a null pointer.
        "exec" => match checked(unsafe { execv(path.as_ptr(), [path.as_ptr(), std::ptr::null()].as_ptr()) }) {
            Err(error) if error.raw_os_error() == Some(ENOEXEC) => Ok(()),
            other => other,
        },
        _ => panic!("unknown operation {operation}"),
    }
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    while let Some(operation) = arguments.next() {
        let result = attempt(&operation, || arguments.next().expect("an operand"));
        println!("{}", result.map_or_else(|error| error.raw_os_error().unwrap_or(-1), |()| 0));
    }
}
