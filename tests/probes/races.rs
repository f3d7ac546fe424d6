//! One thread keeps changing what a path means, while another reads, writes and changes the mode through it.
//!
//! The argument says what is swapped. `free/x` is open to the probe and `priv/x` is not. It prints how many rounds read the
//! open file, and how many read the secret.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_long};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

unsafe extern "C" {
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn chmod(path: *const c_char, mode: u32) -> c_int;
    fn dup2(from: c_int, to: c_int) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
}

const O_APPENDING: c_int = 0o2001;
const O_PATH: c_int = 0o10_000_000;
const RENAMEAT2: c_long = if cfg!(target_arch = "x86_64") { 316 } else { 276 };
const RENAME_EXCHANGE: c_long = 2;
const AT_FDCWD: c_long = -100;
const SWAPPED_DESCRIPTOR: c_int = 50;
const ROUNDS: u32 = 1_500;

fn opened(path: *const c_char, flags: c_int) -> Option<File> {
    // SAFETY: the path is a C string at every moment, and a new descriptor is nobody else's.
    unsafe { Some(open(path, flags)).filter(|number| *number >= 0).map(|number| File::from_raw_fd(number)) }
}

fn main() {
    let kind = std::env::args().nth(1).expect("what to swap");
    let names = [*b"free/x\0\0", *b"priv/x\0\0"].map(u64::from_ne_bytes);
    let (in_memory, is_done) = (AtomicU64::new(names[0]), AtomicBool::new(false));
    let handles =
        ["free/x", "priv/x"].map(|name| File::options().read(true).custom_flags(O_PATH).open(name).expect(name));
    _ = (symlink("free", "way"), symlink("priv", "other"), fs::create_dir_all("free/moved"));

    let swap = |turn: usize| match &*kind {
        "path" => in_memory.store(names[turn], Relaxed),
        "link" => {
            // SAFETY: both paths are C strings.
            unsafe { syscall(RENAMEAT2, AT_FDCWD, c"way".as_ptr(), AT_FDCWD, c"other".as_ptr(), RENAME_EXCHANGE) };
        }
        // The path leads through `..` of a directory that keeps moving.
        "directory" => _ = fs::rename(["moved", "free/moved"][turn], ["free/moved", "moved"][turn]),
        // SAFETY: nothing owns that descriptor.
        "descriptor" => _ = unsafe { dup2(handles[turn].as_raw_fd(), SWAPPED_DESCRIPTOR) },
        _ => panic!("unknown kind {kind}"),
    };
    let inner = File::open("free/moved").expect("the directory");
    let through = match &*kind {
        "link" => "way/x\0".to_owned(),
        "directory" => format!("/proc/self/fd/{}/../priv/x\0", inner.as_raw_fd()),
        _ => format!("/proc/self/fd/{SWAPPED_DESCRIPTOR}\0"),
    };
    let path = if kind == "path" { in_memory.as_ptr().cast_const().cast() } else { through.as_ptr().cast() };

    let mut counts = [0, 0];
    std::thread::scope(|threads| {
        threads.spawn(|| {
            for turn in (0..2).cycle().take_while(|_| !is_done.load(Relaxed)) {
                swap(turn);
            }
        });
        // On a busy machine the other thread may get few turns, so this one goes on until it has met both files or been refused.
        let (start, mut rounds, mut refused) = (Instant::now(), 0, 0);
        let is_enough = |rounds, open, other| rounds >= ROUNDS && open > 0 && other > 0;
        while !is_enough(rounds, counts[0], counts[1] + refused) && start.elapsed() < Duration::from_secs(20) {
            let mut text = String::new();
            match opened(path, 0).map(|mut file| file.read_to_string(&mut text)) {
                Some(_) => counts[usize::from(text.starts_with("secret"))] += 1,
                None => refused += 1,
            }
            _ = opened(path, O_APPENDING).map(|mut file| file.write(b"!"));
            // SAFETY: the path is a C string at every moment.
            unsafe { chmod(path, 0o666) };
            rounds += 1;
        }
        is_done.store(true, Relaxed);
    });
    println!("{} {}", counts[0], counts[1]);
}
