//! From the start and the end of each system call to what it did.

use std::collections::HashMap;

use nix::errno::Errno;
use polc_core::linux::{self, Arch};

use super::Trace;
use super::files::{self, Intent};
use super::process::Process;
use super::sockets::Sockets;

/// A call that has started.
pub struct Call {
    name: &'static str,
    arguments: [u64; 6],
    /// Names are resolved before the call, which may change what they mean.
    intent: Option<Intent>,
}

pub struct Recorder {
    names: HashMap<u64, &'static str>,
    trace: Trace,
    sockets: Sockets,
}

impl Recorder {
    pub fn new(arch: Arch) -> Self {
        let names = linux::syscalls().iter().filter_map(|syscall| Some((syscall.number(arch)?.into(), syscall.name)));
        Self { names: names.collect(), trace: Trace::default(), sockets: Sockets::default() }
    }

    pub fn miss(&mut self, why: &'static str) {
        self.trace.blind_spots.insert(why);
    }

    pub fn enter(&self, process: Process, number: u64, mut arguments: [u64; 6]) -> Option<Call> {
        let mut name = *self.names.get(&number)?;
        // No filter can read its flags, so a sandbox refuses it and the C library falls back on `clone`.
        if name == "clone3" {
            (name, arguments[0]) = ("clone", process.word(arguments[0]).unwrap_or_default());
        }
        Some(Call { name, arguments, intent: files::intent(process, name, arguments) })
    }

    pub fn leave(&mut self, process: Process, Call { name, arguments, intent }: Call, result: Result<u64, Errno>) {
        self.trace.touches.extend(intent.into_iter().flat_map(|intent| intent.touches(process, result)));
        // A connection that is not waited for goes on after the call.
        if result.is_err_and(|error| error != Errno::EINPROGRESS) {
            return;
        }
        self.sockets.hear(process, name, arguments, &mut self.trace);
        let [first, second, third, ..] = arguments;
        let choice = match name {
            "socket" => [first, second, third, 0, 0, 0],
            "clone" => [first, 0, 0, 0, 0, 0],
            "ioctl" => [0, second, 0, 0, 0, 0],
            _ => [0; 6],
        };
        self.trace.syscalls.insert((name, choice));
        match name {
            "socket" => result.into_iter().for_each(|descriptor| self.sockets.opened(process, descriptor, second)),
            "io_uring_setup" => self.miss("a program used io_uring"),
            "chroot" | "pivot_root" | "mount" | "move_mount" => self.miss("a program changed what paths mean to it"),
            "openat" if !process.is_open() => self.miss(CLOSED),
            _ => {}
        }
    }

    pub fn executed(&mut self, process: Process) {
        match files::programs(process) {
            Some(programs) => self.trace.touches.extend(programs),
            None => self.miss(CLOSED),
        }
    }

    pub fn finish(self) -> Trace {
        Trace { connections: self.sockets.connections(), ..self.trace }
    }
}

const CLOSED: &str = "a program does not let itself be looked into";
