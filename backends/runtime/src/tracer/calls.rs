//! Turns the entry and the exit of each system call into a record of what the call did.

use std::collections::HashMap;

use nix::errno::Errno;
use polc_core::linux::{self, Arch};

use super::files::{self, Intent};
use super::process::Process;
use super::sockets::Sockets;
use super::trace::{BlindSpot, Trace};

/// A call that has started.
pub struct Call {
    name: &'static str,
    arguments: [u64; 6],
    /// Names are resolved before the call, which may change what they mean.
    intent: Option<Intent>,
}

pub(crate) struct Recorder {
    names: HashMap<u64, &'static str>,
    trace: Trace,
    sockets: Sockets,
}

impl Recorder {
    pub fn new(arch: Arch) -> Self {
        let names = linux::syscalls().iter().filter_map(|syscall| Some((syscall.number(arch)?.into(), syscall.name)));
        Self { names: names.collect(), trace: Trace::default(), sockets: Sockets::default() }
    }

    pub(crate) fn add_blind_spot(&mut self, blind_spot: BlindSpot) {
        self.trace.blind_spots.insert(blind_spot);
    }

    pub fn enter(&self, process: Process, number: u64, mut arguments: [u64; 6]) -> Option<Call> {
        let mut name = *self.names.get(&number)?;
        // No filter can read the flags of `clone3`, so a sandbox refuses it and the C library falls back on `clone`.
        if name == "clone3" {
            (name, arguments[0]) = ("clone", process.word(arguments[0]).unwrap_or_default());
        }
        Some(Call { name, arguments, intent: files::intent(process, name, arguments) })
    }

    pub fn leave(&mut self, process: Process, Call { name, arguments, intent }: Call, result: Result<u64, Errno>) {
        self.trace.file_events.extend(intent.into_iter().flat_map(|intent| intent.file_events(process, result)));
        // A non-blocking connection goes on after the call.
        if result.is_err_and(|error| error != Errno::EINPROGRESS) {
            return;
        }
        self.sockets.record_call(process, name, arguments, &mut self.trace);
        let [first, second, third, ..] = arguments;
        let choice = match name {
            "socket" => [first, second, third, 0, 0, 0],
            "clone" => [first, 0, 0, 0, 0, 0],
            "ioctl" => [0, second, 0, 0, 0, 0],
            _ => [0; 6],
        };
        self.trace.syscalls.insert((name, choice));
        match name {
            "socket" => {
                if let Ok(descriptor) = result {
                    self.sockets.opened(process, descriptor, second);
                }
            }
            "io_uring_setup" => self.add_blind_spot(BlindSpot::IoUring),
            "chroot" | "pivot_root" | "mount" | "move_mount" => self.add_blind_spot(BlindSpot::ChangedMounts),
            "openat" if !process.is_inspectable() => self.add_blind_spot(BlindSpot::NotInspectable),
            _ => {}
        }
    }

    pub fn executed(&mut self, process: Process) {
        match files::programs(process) {
            Some(programs) => self.trace.file_events.extend(programs),
            None => self.add_blind_spot(BlindSpot::NotInspectable),
        }
    }

    pub fn finish(self) -> Trace {
        Trace { connections: self.sockets.connections(), ..self.trace }
    }
}
