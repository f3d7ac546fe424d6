//! Makes the raw syscalls given on its input, one a line as `ENTRY NUMBER ARGUMENT…`, and prints what became of each:
//! `ok`, `errno N`, `signal N` or `thread killed`. ENTRY is `native` or `i386`.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_long, c_ulong};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering};

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn waitpid(child: c_int, status: *mut c_int, options: c_int) -> c_int;
    fn setrlimit(resource: c_int, limits: *const [c_ulong; 2]) -> c_int;
    fn fork() -> c_int;
    safe fn _exit(code: c_int) -> !;
}

const RLIMIT_CORE: c_int = 4;
const THREAD_KILLED: c_int = 255;

fn native(number: u64, [a, b, c, d, e, f]: [u64; 6]) -> c_int {
    // SAFETY: the tests name only calls that take no pointer, or that the filter refuses.
    let result = unsafe { syscall(number as c_long, a, b, c, d, e, f) };
    if result == -1 { io::Error::last_os_error().raw_os_error().expect("an errno") } else { 0 }
}

#[cfg(target_arch = "x86_64")]
fn i386(number: u64) -> c_int {
    let mut result = number as c_int;
    // SAFETY: the tests name only calls without arguments, and the registers that the entry point clears are declared.
    unsafe { std::arch::asm!("int 0x80", inout("eax") result, out("r8") _, out("r9") _, out("r10") _, out("r11") _) };
    -result.min(0)
}

/// Calls from a second thread, so that the end of a thread can be told from the end of the process.
fn in_child(entry: &str, number: u64, arguments: [u64; 6]) -> ! {
    static ERRNO: AtomicI32 = AtomicI32::new(THREAD_KILLED);
    let call: fn(u64, [u64; 6]) -> c_int = match entry {
        "native" => native,
        #[cfg(target_arch = "x86_64")]
        "i386" => |number, _| i386(number),
        _ => std::process::abort(),
    };
    let thread = std::thread::spawn(move || ERRNO.store(call(number, arguments), Ordering::SeqCst));
    // Joining a thread that was killed panics.
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| thread.join()));
    _exit(ERRNO.load(Ordering::SeqCst))
}

fn main() {
    // SAFETY: the pointer is to a whole `struct rlimit`.
    assert_eq!(unsafe { setrlimit(RLIMIT_CORE, &[0, 0]) }, 0);
    for line in io::read_to_string(io::stdin()).expect("text").lines() {
        let (entry, numbers) = line.split_once(' ').expect("an entry point and a number");
        let mut numbers = numbers.split(' ').map(|word| word.parse::<u64>().expect("a number"));
        let number = numbers.next().expect("a number");
        let arguments = std::array::from_fn(|_| numbers.next().unwrap_or(0));

        // SAFETY: this process has one thread.
        let child = unsafe { fork() };
        if child == 0 {
            in_child(entry, number, arguments);
        }
        let mut status = 0;
        // SAFETY: the pointer is to a live integer.
        assert!(child > 0 && unsafe { waitpid(child, &mut status, 0) } == child);
        let status = ExitStatus::from_raw(status);
        match status.code() {
            Some(0) => println!("ok"),
            Some(THREAD_KILLED) => println!("thread killed"),
            Some(errno) => println!("errno {errno}"),
            None => println!("signal {}", status.signal().expect("a signal")),
        }
    }
}
