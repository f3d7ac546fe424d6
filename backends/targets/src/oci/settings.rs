//! What becomes of the `sandbox` block: the account, cgroup limits and resource limits.

use polc_core::policy::{Isolation, Resource, Sandbox, Setting, User};
use polc_syntax::text::quote;

use super::config::{Account, Cpu, DeviceRule, IdMapping, Memory, Pids, Resources, Rlimit};
use crate::files;
use crate::job::Job;
use crate::ledger::{Ledger, Verdict};
use crate::tree::{Entry, Tree};

pub const NOBODY: Account = Account { uid: 65_534, gid: 65_534 };
pub const CPU_PERIOD_MICROSECONDS: u64 = 100_000;
pub const QUOTA_PER_THOUSANDTH: u64 = CPU_PERIOD_MICROSECONDS / 1_000;
/// The kernel's `PID_MAX_LIMIT`, above which it refuses a value for `pids.max`.
pub const MOST_PROCESSES: u64 = 1 << 22;

pub struct Settings {
    /// As the container sees it.
    pub account: Account,
    pub uid_mappings: Vec<IdMapping>,
    pub gid_mappings: Vec<IdMapping>,
    pub resources: Option<Resources>,
    pub rlimits: Vec<Rlimit>,
}

pub fn settle(job: &Job, sandbox: &Sandbox, provided: Isolation, ledger: &mut Ledger) -> Result<Settings, String> {
    let starter = job.options.rootless.map(|(uid, gid)| Account { uid, gid });
    if starter.is_some_and(|starter| starter.uid == u32::MAX || starter.gid == u32::MAX) {
        return Err(format!("--uid and --gid cannot be {}: the kernel reads it as -1", u32::MAX));
    }
    let wanted = sandbox.user.as_ref().map_or(Ok(NOBODY), |user| look_up(user, job.image.or(job.root)));

    for (subject, setting) in job.settings() {
        let verdict = match setting {
            Setting::User(_) => user_verdict(&wanted, starter),
            Setting::Limit(resource, _) => limit_verdict(*resource, starter.is_some()),
            Setting::Scratch { .. } => Verdict::exact(),
            Setting::Isolation(isolation) if *isolation <= provided => Verdict::exact(),
            Setting::Isolation(isolation) => Verdict::gap(
                format!("a bundle cannot choose its runtime, so nothing makes it run under `{isolation}`"),
                None,
                &["build for a target that isolates so much: `gvisor`, `docker`, `kubernetes` or `firecracker`"],
            ),
        };
        ledger.record(subject, None, verdict);
    }

    // runc refuses a user namespace without id 0, and an account without privileges can map only one id.
    let as_zero = |host_id| IdMapping { container_id: 0, host_id, size: 1 };
    let open_files = |&most: &u64| Rlimit { kind: "RLIMIT_NOFILE".into(), soft: most, hard: most };
    Ok(Settings {
        account: if starter.is_some() { Account { uid: 0, gid: 0 } } else { wanted.unwrap_or(NOBODY) },
        uid_mappings: starter.iter().map(|starter| as_zero(starter.uid)).collect(),
        gid_mappings: starter.iter().map(|starter| as_zero(starter.gid)).collect(),
        resources: starter.is_none().then(|| cgroup(sandbox)),
        rlimits: sandbox.limits.get(&Resource::Files).map(open_files).into_iter().collect(),
    })
}

fn user_verdict(wanted: &Result<Account, String>, starter: Option<Account>) -> Verdict {
    match (wanted, starter) {
        (Err(reason), _) => Verdict::gap(
            reason,
            None,
            &["name a tree that has the account with --rootfs or --root", "give the user as numbers"],
        ),
        (Ok(wanted), Some(starter)) if *wanted != starter => Verdict::gap(
            format!("a rootless bundle runs as the account that starts it, {}:{}", starter.uid, starter.gid),
            None,
            &[
                &format!("build with --uid {} --gid {}, and start it as that account", wanted.uid, wanted.gid),
                "build without --rootless",
            ],
        ),
        (Ok(_), _) => Verdict::exact(),
    }
}

fn limit_verdict(resource: Resource, is_rootless: bool) -> Verdict {
    match resource {
        Resource::Timeout => Verdict::elsewhere("a runtime has no time limit, so whatever starts it must keep one"),
        Resource::Memory | Resource::Cpus | Resource::Processes if is_rootless => {
            Verdict::gap("a rootless bundle has no cgroup to hold this limit", None, &["build without --rootless"])
        }
        Resource::Memory | Resource::Cpus | Resource::Processes | Resource::Files => Verdict::exact(),
    }
}

fn cgroup(sandbox: &Sandbox) -> Resources {
    let limit = |resource| sandbox.limits.get(&resource).copied();
    // A negative number would mean no limit.
    let signed = |amount: u64| i64::try_from(amount).unwrap_or(i64::MAX);
    Resources {
        devices: vec![DeviceRule { allow: false, access: "rwm".into() }],
        memory: limit(Resource::Memory).map(signed).map(|bytes| Memory { limit: bytes, swap: bytes }),
        cpu: limit(Resource::Cpus).map(|thousandths| Cpu {
            quota: signed(thousandths.saturating_mul(QUOTA_PER_THOUSANDTH)),
            period: CPU_PERIOD_MICROSECONDS,
        }),
        pids: limit(Resource::Processes).map(|most| Pids { limit: signed(most.min(MOST_PROCESSES)) }),
    }
}

/// The error is the reason for a gap.
pub fn look_up(user: &User, tree: Option<&dyn Tree>) -> Result<Account, String> {
    let written = match user {
        User::Ids { uid, gid } => return Ok(Account { uid: *uid, gid: *gid }),
        User::Named(written) => written,
    };
    let tree = tree.ok_or("a bundle gives its user as numbers, and there is no tree to look this name up in")?;
    let (name, group) = written.split_once(':').map_or((&**written, None), |(name, group)| (name, Some(group)));
    let id = |file: &str, name: &str, column: usize| {
        let table = match files::real(tree, file)? {
            Some((real, Some(Entry::File))) => tree.text(&real)?,
            _ => String::new(),
        };
        let row = table.lines().find(|row| row.split(':').next() == Some(name));
        row.and_then(|row| number(row.split(':').nth(column)?)).ok_or_else(|| format!("{file} has no {}", quote(name)))
    };
    Ok(Account {
        uid: number(name).map_or_else(|| id("/etc/passwd", name, 2), Ok)?,
        gid: match group {
            Some(group) => number(group).map_or_else(|| id("/etc/group", group, 2), Ok)?,
            None => id("/etc/passwd", name, 3)?,
        },
    })
}

/// The highest id means "leave it as it is" to the kernel, which would leave the process root.
fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}
