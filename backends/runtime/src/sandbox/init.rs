//! The sandbox's first process. When it ends, the kernel kills all the others.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::mount::{MsFlags, mount};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::resource::{Resource as Rlimit, getrlimit};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Pid, getpgid};
use polc_lang::policy::Resource;
use polc_lang::text::quote;

use super::command::{self, Inheritance};
use super::mounts;
use super::names::on_disk;
use super::orders::{self, End, Ending, FORWARDED, Orders, Report};
use crate::kernel::{self, process, signals};
use crate::system;

/// How often the masks are looked at. A mask that is removed is noticed at once, but not one that is moved.
const ROUND: Duration = Duration::from_millis(200);

pub struct Channels {
    pub orders: PipeReader,
    /// A byte for each signal. Its end is the supervisor's.
    pub signals: PipeReader,
    pub reports: OwnedFd,
    /// The command's input, output and stderr, if they are not the supervisor's.
    pub streams: Option<[OwnedFd; 3]>,
}

fn cannot<E: Into<io::Error>>(what: &str) -> impl Fn(E) -> End {
    move |error| End::NotConfined(format!("cannot {what}: {}", error.into()))
}

impl Channels {
    pub fn serve(mut self) {
        let end = self.run().unwrap_or_else(|end| end);
        let went_around = matches!(end, End::Code(1..)) && has_tried_the_network();
        _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        while process::reap(true).is_some() {}
        _ = self.report(&Report::Ended(Ending { end, went_around }), &[]);
    }

    fn report(&self, report: &Report, descriptors: &[i32]) -> io::Result<()> {
        kernel::send(&self.reports, &postcard::to_stdvec(report).map_err(io::Error::other)?, descriptors)
    }

    fn run(&mut self) -> Result<End, End> {
        let blocked = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(cannot("block signals"))?;
        prctl::set_pdeathsig(Signal::SIGKILL).and_then(|()| prctl::set_name(c"sandbox")).map_err(cannot("set up"))?;
        if let Some([input, output, errors]) = self.streams.take() {
            nix::unistd::dup2_stdin(input)
                .and_then(|()| nix::unistd::dup2_stdout(output))
                .and_then(|()| nix::unistd::dup2_stderr(errors))
                .map_err(cannot("set up"))?;
        }
        // Whatever needs no orders is done while the supervisor is still reading the policy.
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC)
            .and_then(|()| mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>))
            .map_err(|error| {
                End::NotConfined(format!("cannot make namespaces: {}; {}", error.desc(), super::restricted::advice()))
            })?;
        kernel::bring_up_loopback().map_err(cannot("bring up the sandbox's loopback"))?;
        let inheritance =
            Inheritance { blocked, open_files: getrlimit(Rlimit::RLIMIT_NOFILE).map_err(cannot("set up"))? };
        system::open_more_files();
        let processes = mounts::show_own_processes().map_err(End::NotConfined)?;
        let watched = Watched::new().map_err(cannot("watch the sandbox"))?;
        // This process keeps the capabilities that it has, and its child can get none back.
        process::empty_bounding_set().map_err(cannot("drop capabilities"))?;

        let orders: Orders = orders::receive(&self.orders).map_err(cannot("hear from polc"))?;
        // This process has polc's whole environment, secrets and all.
        prctl::set_dumpable(false).map_err(cannot("set up"))?;
        let usual = umask(Mode::empty());
        mounts::make(&orders).map_err(End::NotConfined)?;
        umask(usual);
        // The old one is beneath the masks.
        let directory = format!("enter {} in the sandbox", quote(&orders.directory.to_string_lossy()));
        std::env::set_current_dir(&orders.directory).map_err(cannot(&directory))?;
        self.open_doors(&orders, &processes).map_err(cannot("open the gate"))?;
        let ruleset = command::ruleset(&orders).map_err(End::NotConfined)?;
        let filter: Vec<u8> = orders::receive(&self.orders).map_err(cannot("hear from polc"))?;

        // The command has missed these, so the supervisor's copies must be passed on.
        while signals::take(FORWARDED.into_iter().collect()) {}
        let command = command::start(&orders, ruleset, &filter, &inheritance)?;
        process::close_standard_streams();
        self.watch(command, &orders, &watched).map_err(cannot("watch the sandbox"))
    }

    fn open_doors(&self, orders: &Orders, processes: &File) -> io::Result<()> {
        let mut doors = Vec::new();
        for (number, address) in orders.doors.iter().enumerate() {
            match system::listen_on(*address) {
                Err(_) if address.is_ipv6() => {}
                listener => doors.push((number, listener?)),
            }
        }
        let descriptors = [processes.as_raw_fd()].into_iter().chain(doors.iter().map(|(_, door)| door.as_raw_fd()));
        self.report(&Report::Doors(doors.iter().map(|(number, _)| *number).collect()), &descriptors.collect::<Vec<_>>())
    }

    fn watch(&mut self, command: Pid, orders: &Orders, watched: &Watched) -> io::Result<End> {
        let (masks, timeout) =
            (&orders.files.masks, orders.limits.get(&Resource::Timeout).copied().map(Duration::from_secs));
        let (start, mut last_round) = (Instant::now(), Instant::now());
        let mut is_stop_owed = false;
        let round = ROUND + Duration::from_micros(200) * masks.len() as u32;
        loop {
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            let pause = left.into_iter().chain((!masks.is_empty()).then_some(round)).min();
            let pause =
                pause.map(|pause| PollTimeout::try_from(pause + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX));
            let mut sources = [
                PollFd::new(watched.mount_table.as_fd(), PollFlags::POLLPRI),
                PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
                PollFd::new(watched.children.as_fd(), PollFlags::POLLIN),
            ];
            match poll(&mut sources, pause.unwrap_or(PollTimeout::NONE)) {
                Err(nix::errno::Errno::EINTR) => continue,
                polled => polled?,
            };
            let [has_changed, is_signalled, _] = sources.map(|source| source.any().unwrap_or(true));
            if has_changed || last_round.elapsed() >= round {
                last_round = Instant::now();
                if let Some(path) =
                    masks.iter().find(|path| !kernel::mounts::is_mounted_on(&on_disk(path)).unwrap_or(false))
                {
                    return Ok(End::Unmasked(path.clone()));
                }
            }
            watched.children.read_signal()?;
            while let Some((child, status)) = process::reap(false) {
                match status {
                    _ if child != command => {}
                    _ if libc::WIFSTOPPED(status) => {
                        // The supervisor's copy may come after a SIGCONT, which would have wiped this process's own.
                        is_stop_owed |= signals::take(Signal::SIGTSTP.into());
                        self.report(&Report::Stopped(libc::WSTOPSIG(status)), &[])?
                    }
                    _ if libc::WIFSIGNALED(status) => return Ok(End::Signal(libc::WTERMSIG(status))),
                    _ => return Ok(End::Code(libc::WEXITSTATUS(status))),
                }
            }
            if timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
                return Ok(End::TimedOut);
            }
            if is_signalled {
                let mut number = [0];
                self.signals.read_exact(&mut number)?;
                match Signal::try_from(i32::from(number[0]))? {
                    Signal::SIGTSTP if std::mem::take(&mut is_stop_owed) => _ = signals::take(Signal::SIGTSTP.into()),
                    signal => pass_on(signal, command),
                }
            }
        }
    }
}

/// A signal from the terminal, or for the whole group, has reached this process too, and so the command.
fn pass_on(signal: Signal, command: Pid) {
    let is_in_group = getpgid(Some(command)) == getpgid(None);
    match signals::take(signal.into()) {
        true if is_in_group => {}
        // A command that stopped its whole group has had polc stop in turn.
        _ if signal == Signal::SIGCONT && !is_in_group => {
            _ = kill(Pid::from_raw(-command.as_raw()), signal).or_else(|_| kill(command, signal))
        }
        _ => _ = kill(command, signal),
    }
}

struct Watched {
    mount_table: File,
    children: SignalFd,
}

impl Watched {
    fn new() -> io::Result<Self> {
        Ok(Self {
            mount_table: File::open("/proc/self/mountinfo")?,
            children: SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
        })
    }
}

/// Whether a packet had no route, or a name was asked of a server that is not there. Each table is a line of names and
/// a line of numbers.
fn has_tried_the_network() -> bool {
    let text = std::fs::read_to_string("/proc/self/net/snmp").unwrap_or_default();
    let lines: Vec<&str> = text.lines().collect();
    let mut counters = lines.chunks_exact(2).flat_map(|table| table[0].split(' ').zip(table[1].split(' ')));
    counters.any(|(name, count)| matches!(name, "OutNoRoutes" | "NoPorts") && count != "0")
}
