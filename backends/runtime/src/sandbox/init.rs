//! The sandbox's first process, which supervises the command. In a pid namespace, the kernel kills all others when it ends.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::mount::{MsFlags, mount};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::resource::{Resource as Rlimit, getrlimit};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getpgid};
use polc_core::policy::{Resource, Verb};
use polc_syntax::text::quote;

use super::command::{self, Inheritance};
use super::orders::{self, End, Ending, FORWARDED, Orders, Report};
use super::{landlock, mounts};
use crate::kernel::{self, process, signals};
use crate::supervisor::{self, Rules, Supervisor};
use crate::system;

/// Without a user namespace, root keeps those that its work on granted files and ports needs: CHOWN, DAC_OVERRIDE, FOWNER,
/// FSETID and NET_BIND_SERVICE. With any other it could take another account than the supervisor's, or pass it by.
const KEPT_WITHOUT_NAMESPACES: u32 = 1 << 0 | 1 << 1 | 1 << 3 | 1 << 4 | 1 << 10;

pub struct Channels {
    pub has_namespaces: bool,
    /// The descriptors beyond the standard three that the command gets.
    pub inherited: Vec<RawFd>,
    /// A byte for each signal. Its end is polc's.
    pub signals: PipeReader,
    pub reports: Arc<OwnedFd>,
    /// The command's input, output and stderr, if they are not polc's.
    pub streams: Option<[OwnedFd; 3]>,
}

fn report(reports: &OwnedFd, report: &Report, descriptors: &[i32]) -> io::Result<()> {
    kernel::send(reports, &postcard::to_stdvec(report).map_err(io::Error::other)?, descriptors)
}

fn cannot<E: Into<io::Error>>(what: &str) -> impl Fn(E) -> End {
    move |error| End::NotConfined(format!("cannot {what}: {}", error.into()))
}

impl Channels {
    pub fn serve(mut self, orders: PipeReader) {
        let end = self.run(orders).unwrap_or_else(|end| end);
        let went_around = self.has_namespaces && matches!(end, End::Code(1..)) && has_tried_the_network();
        if self.has_namespaces {
            _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
            while process::reap(true).is_some() {}
        }
        while process::reap(false).is_some() {}
        let has_left_processes =
            waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL)) != Err(nix::errno::Errno::ECHILD);
        _ = report(&self.reports, &Report::Ended(Ending { went_around, has_left_processes, ..end.into() }), &[]);
        // Without namespaces, what the command has left in the background goes on, and needs its supervisor.
        while process::reap(true).is_some() {}
    }

    fn run(&mut self, pipe: PipeReader) -> Result<End, End> {
        let blocked = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(cannot("block signals"))?;
        self.tie().and_then(|()| prctl::set_name(c"sandbox")).map_err(cannot("set up"))?;
        if let Some([input, output, errors]) = self.streams.take() {
            nix::unistd::dup2_stdin(input)
                .and_then(|()| nix::unistd::dup2_stdout(output))
                .and_then(|()| nix::unistd::dup2_stderr(errors))
                .map_err(cannot("set up"))?;
        }
        // Whatever needs no orders is done while polc is still reading the policy.
        let open_files = getrlimit(Rlimit::RLIMIT_NOFILE).map_err(cannot("set up"))?;
        let inheritance = Inheritance { blocked, open_files, umask: umask(Mode::empty()) };
        system::open_more_files();
        let processes = self.has_namespaces.then(enter_namespaces).transpose()?;
        let streams = supervisor::standard_streams().map_err(cannot("hand over the standard streams"))?;

        let mut orders: Orders = orders::receive(&pipe).map_err(cannot("hear from polc"))?;
        if let Some(processes) = processes {
            mounts::make(&orders).map_err(End::NotConfined)?;
            // The old one is beneath the mounts.
            let directory = format!("enter {} in the sandbox", quote(&orders.directory.to_string_lossy()));
            std::env::set_current_dir(&orders.directory).map_err(cannot(&directory))?;
            self.open_doors(&orders, &processes).map_err(cannot("open the gate"))?;
        }
        if io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal() {
            orders.files.grant("/dev/tty", [Verb::Read, Verb::Write].into_iter().collect());
        }
        let rulesets = landlock::rulesets(&orders, &streams).map_err(End::NotConfined)?;
        self.give_up_privileges(&orders).map_err(cannot("give up privileges"))?;
        landlock::enforce(rulesets.of_supervisor).map_err(cannot("apply the Landlock ruleset"))?;

        let program: Vec<u8> = orders::receive(pipe).map_err(cannot("hear from polc"))?;
        let listening = orders.listening.take().filter(|_| !self.has_namespaces);
        let filter = supervisor::filter::with_supervisor(&program, orders.files.supervises_reads, listening.is_some());
        let (files, of_git) = (std::mem::take(&mut orders.files.rules), std::mem::take(&mut orders.of_git));
        let reports = self.reports.clone();
        let tell = move |refusal| _ = report(&reports, &Report::Refused(refusal), &[]);
        let supervisor = Supervisor::new(Rules { files, of_git, listening }, program, streams, tell)
            .map_err(cannot("start the supervisor, which needs /proc"))?;

        // The command has missed these, so polc's copies must be passed on.
        while signals::take(FORWARDED.into_iter().collect()) {}
        // Until it has executed, the command shares this memory, and the supervisor must see it in /proc.
        prctl::set_dumpable(true).map_err(cannot("set up"))?;
        let command = command::start(&orders, &supervisor, rulesets.of_command, &filter, &inheritance)?;
        // This process has polc's whole environment, secrets and all.
        prctl::set_dumpable(false).map_err(cannot("set up"))?;
        for descriptor in self.inherited.drain(..) {
            _ = nix::unistd::close(descriptor);
        }
        // These are replaced, not closed, so that no file which the supervisor opens becomes its stderr.
        nix::unistd::dup2_stdin(&self.signals)
            .and_then(|()| nix::unistd::dup2_stdout(&self.signals))
            .and_then(|()| nix::unistd::dup2_stderr(&self.signals))
            .map_err(cannot("set up"))?;
        self.watch(command, &orders).map_err(cannot("watch the sandbox"))
    }

    /// In namespaces, all ends with polc. Without, this process stays the ancestor of all, as Yama asks of a supervisor.
    fn tie(&self) -> nix::Result<()> {
        if self.has_namespaces { prctl::set_pdeathsig(Signal::SIGKILL) } else { prctl::set_child_subreaper(true) }
    }

    /// The supervisor acts for the command, so it has the same account and capabilities.
    fn give_up_privileges(&self, orders: &Orders) -> io::Result<()> {
        if let Some(account) = orders.account {
            process::change_account(account.uid, account.gid)?;
            // The kernel has undone it.
            self.tie()?;
        }
        process::drop_capabilities(if self.has_namespaces { 0 } else { KEPT_WITHOUT_NAMESPACES })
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
        report(
            &self.reports,
            &Report::Doors(doors.iter().map(|(number, _)| *number).collect()),
            &descriptors.collect::<Vec<_>>(),
        )
    }

    fn watch(&mut self, command: Pid, orders: &Orders) -> io::Result<End> {
        let children = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let (start, timeout) =
            (Instant::now(), orders.limits.get(&Resource::Timeout).copied().map(Duration::from_secs));
        let mut is_stop_owed = false;
        loop {
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()) + Duration::from_millis(1));
            let pause = left.map(|left| PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX));
            let mut sources = [self.signals.as_fd(), children.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
            match poll(&mut sources, pause.unwrap_or(PollTimeout::NONE)) {
                Err(nix::errno::Errno::EINTR) => continue,
                polled => polled?,
            };
            let is_signalled = sources[0].any().unwrap_or(true);
            children.read_signal()?;
            while let Some((child, status)) = process::reap(false) {
                match status {
                    _ if child != command => {}
                    _ if libc::WIFSTOPPED(status) => {
                        // polc's copy may come after a SIGCONT, which would have wiped this process's own.
                        is_stop_owed |= signals::take(Signal::SIGTSTP.into());
                        report(&self.reports, &Report::Stopped(libc::WSTOPSIG(status)), &[])?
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
                // It ends only if polc was killed.
                self.signals.read_exact(&mut number).inspect_err(|_| _ = kill(command, Signal::SIGKILL))?;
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

/// Gives the new /proc.
fn enter_namespaces() -> Result<File, End> {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC)
        .and_then(|()| mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>))
        .map_err(|error| {
            End::NotConfined(format!("cannot make namespaces: {}; {}", error.desc(), super::restricted::advice()))
        })?;
    kernel::bring_up_loopback().map_err(cannot("bring up the sandbox's loopback"))?;
    // This process keeps the capabilities that it has for now, and its child can get none back.
    process::empty_bounding_set().map_err(cannot("drop capabilities"))?;
    mounts::show_own_processes().map_err(End::NotConfined)
}

/// Whether a packet had no route, or a name was asked of a server that is not there. Each table is a line of names and
/// a line of numbers.
fn has_tried_the_network() -> bool {
    let text = std::fs::read_to_string("/proc/self/net/snmp").unwrap_or_default();
    let lines: Vec<&str> = text.lines().collect();
    let mut counters = lines.chunks_exact(2).flat_map(|table| table[0].split(' ').zip(table[1].split(' ')));
    counters.any(|(name, count)| matches!(name, "OutNoRoutes" | "NoPorts") && count != "0")
}
