//! The container's process: who it is, what it is given and what limits it.

use std::collections::BTreeSet;

use polc_core::linux;
use polc_core::pattern::path;
use polc_core::policy::{Isolation, Resource, Setting, TargetName, User, Verb};
use polc_core::region::{Field, Point, Region};
use polc_core::request::Request;
use polc_syntax::text::{Word, quote};
use polc_targets::ledger::{Status, Subject};
use polc_targets::oci::config::{Account, Capabilities, Config, IdMapping, NamespaceKind};
use polc_targets::oci::process::{AROUND_MOUNTS, arguments};
use polc_targets::oci::settings::{MOST_PROCESSES, NOBODY};
use polc_targets::tree::Tree;

use crate::Kind;
use crate::audit::Audit;
use crate::files::{Ground, Sight};
use crate::gaps::Gap;

pub fn delegate(audit: &mut Audit) {
    for (subject, _) in audit.job.settings().filter(|it| matches!(it.1, Setting::Limit(Resource::Timeout, _))) {
        audit.delegated.insert((subject, None));
        if audit.account(subject, None).is_some_and(|account| account.status != Status::Elsewhere) {
            audit.misstated(subject, None, "for whatever starts the runtime to enforce");
        }
    }
}

pub fn verify(audit: &mut Audit, config: &Config) -> Result<(), String> {
    isolation(audit, config);
    capabilities(audit, &config.process.capabilities);
    environment(audit, &config.process.env);
    limits(audit, config);
    account(audit, config)
}

fn isolation(audit: &mut Audit, Config { process, linux, .. }: &Config) {
    let is_rootless = audit.job.options.rootless.is_some();
    for &kind in NamespaceKind::ALL {
        let wanted = usize::from(kind != NamespaceKind::User || is_rootless);
        match linux.namespaces.iter().filter(|namespace| namespace.kind == kind).count() {
            count if count == wanted => {}
            0 => audit.report(Kind::Widens, format!("it shares the host's {kind} namespace")),
            _ => audit.report(Kind::Unproved, format!("it has a {kind} namespace too many")),
        }
    }
    let denies_devices = linux.resources.as_ref().is_some_and(|it| {
        it.devices.iter().all(|rule| !rule.allow)
            && it.devices.iter().any(|rule| "rwm".chars().all(|c| rule.access.contains(c)))
    });
    let faults = [
        (!process.no_new_privileges, "it lets a program gain privileges"),
        (process.terminal, "it gives the process a terminal"),
        (!is_rootless && !denies_devices, "it does not deny devices"),
        // A descriptor of the runtime's, named through /proc, would be a directory of the host.
        (path::is_within(&path::join("/", &process.cwd), "/proc"), "it starts in /proc"),
        (path::is_within(&path::join("/", &process.cwd), "/dev/fd"), "it starts in /dev/fd"),
    ];
    faults.into_iter().filter(|(is_so, _)| *is_so).for_each(|(_, fault)| audit.report(Kind::Widens, fault));
    if process.args != arguments(audit.job) {
        audit.report(Kind::Misstates, "its command is not the one in force");
    }
    let provided = if audit.target == TargetName::Gvisor { Isolation::Gvisor } else { Isolation::Container };
    for (subject, setting) in audit.job.settings() {
        if matches!(setting, Setting::Isolation(level) if *level > provided) {
            audit.gaps.push(Gap::without_request(subject, None, "a bundle cannot choose its runtime"));
        }
    }
}

fn capabilities(audit: &mut Audit, sets: &Capabilities) {
    let sets = [&sets.bounding, &sets.effective, &sets.permitted, &sets.inheritable, &sets.ambient];
    let is_known = |name: &str| name.starts_with("CAP_") && linux::capability(name).is_some();
    for name in sets.into_iter().flatten().filter(|name| !is_known(name)) {
        audit.report(Kind::Unproved, format!("polc knows no capability {}", quote(name)));
    }
    let standing = audit.standing(Verb::Capability);
    let (allowed, syscalls) = (standing.allowed(), audit.standing(Verb::Syscall).allowed());
    let may_call = |name: &&str| {
        let given = |index| syscalls.given(&Point::default().with_number(Field::Syscall, index));
        linux::syscall(name).is_some_and(|syscall| given(syscall.index) != Region::FALSE)
    };
    for (number, name) in linux::CAPABILITIES.iter().enumerate() {
        let request = Request::Capability(number);
        let count = sets.iter().filter(|set| set.contains(&format!("CAP_{name}"))).count();
        if !allowed.contains(&request.point()) {
            if count > 0 {
                audit.allows(&request);
            }
            continue;
        }
        let escapes = AROUND_MOUNTS.iter().any(|(capability, calls)| capability == name && calls.iter().any(may_call));
        for grant in standing.grants.iter().filter(|grant| grant.region.contains(&request.point())) {
            if count < sets.len() && audit.is_promised(grant.subject, Verb::Capability) {
                audit.refuses(grant.subject, &request);
            } else if escapes && count > 0 {
                let reason = "with this capability a granted syscall gets around the mounts";
                audit.gaps.push(Gap::without_request(grant.subject, Some(Verb::Capability), reason));
            } else if audit.job.options.rootless.is_some() {
                audit.derive(
                    grant.subject,
                    Verb::Capability,
                    Status::Stricter,
                    "it holds only in the bundle's namespaces",
                );
            }
        }
    }
}

fn environment(audit: &mut Audit, variables: &[String]) {
    let standing = audit.standing(Verb::Env);
    let allowed = standing.allowed();
    for variable in variables {
        match variable
            .split_once('=')
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, _)| Request::Env(name.to_owned()))
        {
            Some(request) if allowed.contains(&request.point()) => {}
            Some(request) => audit.allows(&request),
            None => audit.report(Kind::Unproved, "an entry of `env` is not NAME=VALUE"),
        }
    }
    for grant in &standing.grants {
        audit.derive(grant.subject, Verb::Env, Status::Stricter, "a bundle passes no variable in");
    }
}

fn limits(audit: &mut Audit, Config { process, linux, .. }: &Config) {
    // To the kernel or the runtime, a number that is not positive means no limit.
    let bounded = |number: i64| u128::try_from(number).ok().filter(|number| *number > 0);
    let open_files = match &process.rlimits[..] {
        [] => None,
        [only] if only.kind == "RLIMIT_NOFILE" => Some(only.soft.max(only.hard).into()),
        _ => return audit.report(Kind::Unproved, "polc reads no resource limit but one RLIMIT_NOFILE"),
    };
    let cgroup = linux.resources.as_ref();
    let strictest = audit.job.policy.sandbox_in(audit.job.scope).limits;
    for (subject, setting) in audit.job.settings() {
        let &Setting::Limit(resource, _) = setting else { continue };
        let (found, most) = match resource {
            Resource::Timeout => continue,
            Resource::Files => (open_files, u64::MAX),
            _ if audit.job.options.rootless.is_some() => {
                audit.gaps.push(Gap::without_request(subject, None, "a rootless bundle has no cgroup"));
                continue;
            }
            Resource::Memory => {
                let memory = cgroup.and_then(|it| it.memory.as_ref());
                (memory.and_then(|it| Some(bounded(it.limit)?.max(bounded(it.swap)?))), i64::MAX as u64)
            }
            Resource::Cpus => {
                let cpu = cgroup.and_then(|it| it.cpu.as_ref()).filter(|it| it.period > 0);
                (cpu.and_then(|it| Some((bounded(it.quota)? * 1000).div_ceil(it.period.into()))), u64::from(u32::MAX))
            }
            Resource::Processes => (cgroup.and_then(|it| bounded(it.pids.as_ref()?.limit)), MOST_PROCESSES),
        };
        let wanted = strictest[&resource];
        match found {
            Some(found) if found < wanted.min(most).into() => {
                audit.derive(subject, None, Status::Stricter, &format!("the bundle's limit on {resource} is {found}"));
            }
            Some(found) if found <= wanted.into() => {}
            _ => audit.report_on(Kind::Widens, subject, format!("it does not keep the limit on {resource}")),
        }
    }
}

fn account(audit: &mut Audit, Config { process, linux, .. }: &Config) -> Result<(), String> {
    let named = audit.job.settings().filter_map(|(subject, setting)| match setting {
        Setting::User(user) => Some((subject, user)),
        _ => None,
    });
    let named: Vec<_> = named.collect();
    let wanted =
        named.first().map_or(Ok(Some(NOBODY)), |(_, user)| look_up(user, audit.job.image.or(audit.job.root)))?;
    let starter = audit.job.options.rootless.map(|(uid, gid)| Account { uid, gid });
    if wanted.is_none() || starter.is_some_and(|starter| Some(starter) != wanted) {
        let reason = "the bundle cannot run as this user";
        audit.gaps.extend(named.iter().map(|(subject, _)| Gap::without_request(*subject, None, reason)));
    }
    let outside = |mappings: &[IdMapping], id: u32| match mappings {
        [] if starter.is_none() => Some(id),
        [IdMapping { container_id, host_id, size: 1 }] if starter.is_some() && *container_id == id => Some(*host_id),
        _ => None,
    };
    let Account { uid, gid } = starter.or(wanted).unwrap_or(NOBODY);
    if (outside(&linux.uid_mappings, process.user.uid), outside(&linux.gid_mappings, process.user.gid))
        != (Some(uid), Some(gid))
    {
        let subject = named.first().map_or(Subject::Default, |(subject, _)| *subject);
        audit.report_on(Kind::Widens, subject, format!("it does not run as {uid}:{gid} alone"));
    }
    Ok(())
}

fn look_up(user: &User, tree: Option<&dyn Tree>) -> Result<Option<Account>, String> {
    let (written, tree) = match (user, tree) {
        (User::Ids { uid, gid }, _) => return Ok(Some(Account { uid: *uid, gid: *gid })),
        (User::Named(_), None) => return Ok(None),
        (User::Named(written), Some(tree)) => (written, tree),
    };
    let mut ground = Ground::new(Some(tree), BTreeSet::new());
    let mut table = |file| match ground.follow(file)?.real {
        Some(real) if ground.sight(&real)? == Sight::File => Ok(tree.text(&real).unwrap_or_default()),
        _ => Ok::<_, String>(String::new()),
    };
    let (users, groups) = (table("/etc/passwd")?, table("/etc/group")?);
    // To the kernel the highest id is none.
    let number = |text: &str| text.parse().ok().filter(|id| *id != u32::MAX);
    let column = |table: &str, name: &str, place| {
        number(table.lines().find(|row| row.split(':').next() == Some(name))?.split(':').nth(place)?)
    };
    let (name, group) = written.split_once(':').map_or((&**written, None), |(name, group)| (name, Some(group)));
    let uid = number(name).or_else(|| column(&users, name, 2));
    let gid =
        group.map_or_else(|| column(&users, name, 3), |group| number(group).or_else(|| column(&groups, group, 2)));
    Ok(uid.zip(gid).map(|(uid, gid)| Account { uid, gid }))
}
