//! The last steps before the command: its limits, its Landlock domain and the filter.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use landlock::RulesetCreated;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::resource::{Resource as Rlimit, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;
use polc_core::policy::Resource;

use super::error::InitError;
use super::launch_spec::LaunchSpec;
use crate::kernel::process::{self, Program};
use crate::kernel::{notify, signals};
use crate::supervisor::Supervisor;

/// Sentinels for the listener's descriptor: the filter is not loaded yet, or has failed to load.
const NOT_YET: i32 = -1;
const NEVER: i32 = -2;

/// The process state that the first process changes for itself, and that is restored for the command.
pub(crate) struct InheritedState {
    pub blocked: SigSet,
    pub open_files: (u64, u64),
    pub umask: Mode,
}

fn limit(spec: &LaunchSpec, inherited: &InheritedState) -> io::Result<()> {
    let (soft, hard) = inherited.open_files;
    let files = spec.limits.get(&Resource::Files).map_or((soft, hard), |most| (hard.min(*most), hard.min(*most)));
    let lower = |resource, most: u64| {
        getrlimit(resource).and_then(|(_, hard)| setrlimit(resource, hard.min(most), hard.min(most)))
    };
    // A cgroup's `cpu.max` does not limit a real-time task.
    setrlimit(Rlimit::RLIMIT_RTPRIO, 0, 0)?;
    for (resource, amount) in &spec.limits {
        match resource {
            // A limit on address space would stop runtimes that only reserve it.
            Resource::Memory => lower(Rlimit::RLIMIT_DATA, *amount)?,
            // The limit counts the account's threads in this user namespace, among them those of the first process.
            Resource::Processes => lower(Rlimit::RLIMIT_NPROC, amount.saturating_add(1 + spec.threads as u64))?,
            Resource::Cpus => {
                let (allowed, mut chosen) = (sched_getaffinity(Pid::from_raw(0))?, CpuSet::new());
                let processors = (0..CpuSet::count()).filter(|processor| allowed.is_set(*processor) == Ok(true));
                processors.take(amount.div_ceil(1_000) as usize).try_for_each(|processor| chosen.set(processor))?;
                sched_setaffinity(Pid::from_raw(0), &chosen)?;
            }
            Resource::Files | Resource::Timeout => {}
        }
    }
    Ok(setrlimit(Rlimit::RLIMIT_NOFILE, files.0, files.1)?)
}

pub fn start(
    spec: &LaunchSpec,
    supervisor: &Arc<Supervisor>,
    ruleset: RulesetCreated,
    filter: &[u8],
    inherited: &InheritedState,
) -> Result<Pid, InitError> {
    let program = Program::new(&spec.command, &spec.variables).ok_or(InitError::NotStarted(libc::ENOENT))?;
    // Under the filter the child may be unable to make any call, so it reports through the memory that it shares with
    // this process.
    let (listener, mut failure) = (Arc::new(AtomicI32::new(NOT_YET)), None);
    let awaited = listener.clone();
    let await_listener = move || loop {
        match awaited.load(Ordering::Acquire) {
            NOT_YET => std::thread::yield_now(),
            number => return (number != NEVER).then_some(number),
        }
    };
    let cannot = |action, source| InitError::Step { action, source };
    supervisor.serve(spec.threads, await_listener).map_err(|error| cannot("start the supervisor", error))?;

    let mut ruleset = Some(ruleset);
    let mut confine = || {
        let step = |what, result: io::Result<()>| result.map_err(|error| (what, error));
        step("tie the command to its supervisor", prctl::set_pdeathsig(Signal::SIGKILL).map_err(io::Error::from))?;
        step("apply the Landlock ruleset", ruleset.take().map_or(Ok(()), super::landlock::enforce))?;
        step("set the limits", limit(spec, inherited))?;
        umask(inherited.umask);
        // Rust ignores SIGPIPE, and the command would inherit that.
        signals::reset(libc::SIGPIPE);
        step("restore the signals", inherited.blocked.thread_set_mask().map_err(io::Error::from))?;
        step("load the seccomp filter", notify::load_filter(filter).map(|it| listener.store(it, Ordering::Release)))
    };
    let started = process::start_sharing_memory(|| failure = Some(confine().map(|()| program.execute())));
    _ = listener.compare_exchange(NOT_YET, NEVER, Ordering::AcqRel, Ordering::Acquire);
    match (started, failure) {
        (Ok(child), None) => Ok(child),
        (Ok(_), Some(Ok(error))) => Err(InitError::NotStarted(error.raw_os_error().unwrap_or_default())),
        (Ok(_), Some(Err((_, error)))) if error.raw_os_error() == Some(libc::EBUSY) => Err(InitError::NestedSupervisor),
        (Ok(_), Some(Err((what, error)))) => Err(cannot(what, error)),
        (Err(error), _) => Err(cannot("start a process", error)),
    }
}
