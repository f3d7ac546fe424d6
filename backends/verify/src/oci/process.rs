//! Compares the container's process with the policy: its isolation, capabilities, variables, limits and user.

use std::collections::BTreeSet;

use polc_core::linux;
use polc_core::pattern::path;
use polc_core::policy::{Isolation, Resource, Setting, TargetName, User, Verb};
use polc_core::request::Request;
use polc_syntax::text::{Word, quote};
use polc_targets::account::{Account, NOBODY};
use polc_targets::coverage::Status;
use polc_targets::oci::config::{Capabilities, Config, IdMapping, MOST_PROCESSES, NamespaceKind};
use polc_targets::oci::kernel::AROUND_MOUNTS;
use polc_targets::subject::Subject;
use polc_targets::tree::Tree;

use crate::checker::Checker;
use crate::error::VerifyError;
use crate::files::{FileKind, TreeView};
use crate::gap::Gap;
use crate::report::FindingKind;
use crate::static_rules::may_call;

/// No runtime ends a container after a time, so `timeout` is left to whatever starts the runtime.
pub(crate) fn delegate_timeout(checker: &mut Checker) {
    for (subject, _) in checker.job.settings().filter(|it| matches!(it.1, Setting::Limit(Resource::Timeout, _))) {
        checker.delegated.insert((subject, None));
        if checker.entry(subject, None).is_some_and(|entry| entry.status != Status::Elsewhere) {
            checker.report_misstatement(subject, None, "for whatever starts the runtime to enforce");
        }
    }
}

pub fn verify(checker: &mut Checker, config: &Config) -> Result<(), VerifyError> {
    check_isolation(checker, config);
    check_capabilities(checker, &config.process.capabilities);
    check_environment(checker, &config.process.env);
    check_limits(checker, config);
    check_user(checker, config)
}

fn check_isolation(checker: &mut Checker, Config { process, linux, .. }: &Config) {
    let is_rootless = checker.job.options.rootless.is_some();
    for &kind in NamespaceKind::ALL {
        let expected = usize::from(kind != NamespaceKind::User || is_rootless);
        match linux.namespaces.iter().filter(|namespace| namespace.kind == kind).count() {
            count if count == expected => {}
            0 => checker.report(FindingKind::Widens, format!("it shares the host's {kind} namespace")),
            _ => checker.report(FindingKind::Unproved, format!("it has a {kind} namespace too many")),
        }
    }
    let denies_devices = linux.resources.as_ref().is_some_and(|it| {
        it.devices.iter().all(|rule| !rule.allow)
            && it.devices.iter().any(|rule| "rwm".chars().all(|c| rule.access.contains(c)))
    });
    let weakenings = [
        (!process.no_new_privileges, "it lets a program gain privileges"),
        (process.terminal, "it gives the process a terminal"),
        (!is_rootless && !denies_devices, "it does not deny devices"),
        // A descriptor of the runtime's, named through /proc, would be a directory of the host.
        (path::is_within(&path::join("/", &process.cwd), "/proc"), "it starts in /proc"),
        (path::is_within(&path::join("/", &process.cwd), "/dev/fd"), "it starts in /dev/fd"),
    ];
    for (_, message) in weakenings.into_iter().filter(|(is_present, _)| *is_present) {
        checker.report(FindingKind::Widens, message);
    }
    let launcher = checker.job.options.launcher.iter().flat_map(|launcher| launcher.command());
    if !launcher.chain(checker.job.options.command.iter().cloned()).eq(process.args.iter().cloned()) {
        checker.report(FindingKind::Misstates, "its command is not the one in force");
    }
    let provided = if checker.target == TargetName::Gvisor { Isolation::Gvisor } else { Isolation::Container };
    for (subject, setting) in checker.job.settings() {
        if matches!(setting, Setting::Isolation(level) if *level > provided) {
            checker.gaps.push(Gap::without_request(subject, None, "a bundle cannot choose its runtime"));
        }
    }
}

fn check_capabilities(checker: &mut Checker, sets: &Capabilities) {
    let sets = [&sets.bounding, &sets.effective, &sets.permitted, &sets.inheritable, &sets.ambient];
    let is_known = |name: &str| name.starts_with("CAP_") && linux::capability(name).is_some();
    for name in sets.into_iter().flatten().filter(|name| !is_known(name)) {
        checker.report(FindingKind::Unproved, format!("polc knows no capability {}", quote(name)));
    }
    let rules = checker.static_rules(Verb::Capability);
    let (allowed, syscalls) = (rules.allowed(), checker.static_rules(Verb::Syscall).allowed());
    for (number, name) in linux::CAPABILITIES.iter().enumerate() {
        let request = Request::Capability(number);
        let count = sets.iter().filter(|set| set.contains(&format!("CAP_{name}"))).count();
        if !allowed.contains(&request.point()) {
            if count > 0 {
                checker.report_allowed(&request);
            }
            continue;
        }
        let escapes = AROUND_MOUNTS
            .iter()
            .any(|(capability, calls)| capability == name && calls.iter().any(|call| may_call(&syscalls, call)));
        for grant in rules.grants.iter().filter(|grant| grant.region.contains(&request.point())) {
            if count < sets.len() && checker.is_claimed_whole(grant.subject, Verb::Capability) {
                checker.report_refused(grant.subject, &request);
            } else if escapes && count > 0 {
                let reason = "with this capability a granted syscall gets around the mounts";
                checker.gaps.push(Gap::without_request(grant.subject, Some(Verb::Capability), reason));
            } else if checker.job.options.rootless.is_some() {
                checker.require_status(
                    grant.subject,
                    Verb::Capability,
                    Status::Stricter,
                    "it holds only in the bundle's namespaces",
                );
            }
        }
    }
}

fn check_environment(checker: &mut Checker, variables: &[String]) {
    let rules = checker.static_rules(Verb::Env);
    let allowed = rules.allowed();
    for variable in variables {
        match variable
            .split_once('=')
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, _)| Request::Env(name.to_owned()))
        {
            Some(request) if allowed.contains(&request.point()) => {}
            Some(request) => checker.report_allowed(&request),
            None => checker.report(FindingKind::Unproved, "an entry of `env` is not NAME=VALUE"),
        }
    }
    for grant in &rules.grants {
        checker.require_status(grant.subject, Verb::Env, Status::Stricter, "a bundle passes no variable in");
    }
}

fn check_limits(checker: &mut Checker, Config { process, linux, .. }: &Config) {
    // To the kernel or the runtime, a number that is not positive means no limit.
    let bounded = |number: i64| u128::try_from(number).ok().filter(|number| *number > 0);
    let open_files = match &process.rlimits[..] {
        [] => None,
        [only] if only.kind == "RLIMIT_NOFILE" => Some(only.soft.max(only.hard).into()),
        _ => return checker.report(FindingKind::Unproved, "polc reads no resource limit but one RLIMIT_NOFILE"),
    };
    let cgroup = linux.resources.as_ref();
    let strictest = checker.job.policy.sandbox_in(checker.job.scope).limits;
    for (subject, setting) in checker.job.settings() {
        let &Setting::Limit(resource, _) = setting else { continue };
        let (actual, most) = match resource {
            Resource::Timeout => continue,
            Resource::Files => (open_files, u64::MAX),
            _ if checker.job.options.rootless.is_some() => {
                checker.gaps.push(Gap::without_request(subject, None, "a rootless bundle has no cgroup"));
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
        let expected = strictest[&resource];
        match actual {
            Some(actual) if actual < expected.min(most).into() => {
                checker.require_status(
                    subject,
                    None,
                    Status::Stricter,
                    &format!("the bundle's limit on {resource} is {actual}"),
                );
            }
            Some(actual) if actual <= expected.into() => {}
            _ => checker.report_on(FindingKind::Widens, subject, format!("it does not keep the limit on {resource}")),
        }
    }
}

fn check_user(checker: &mut Checker, Config { process, linux, .. }: &Config) -> Result<(), VerifyError> {
    let named = checker.job.settings().filter_map(|(subject, setting)| match setting {
        Setting::User(user) => Some((subject, user)),
        _ => None,
    });
    let named: Vec<_> = named.collect();
    let expected =
        named.first().map_or(Ok(Some(NOBODY)), |(_, user)| look_up(user, checker.job.image.or(checker.job.root)))?;
    let starter = checker.job.options.rootless.map(|(uid, gid)| Account { uid, gid });
    if expected.is_none() || starter.is_some_and(|starter| Some(starter) != expected) {
        let reason = "the bundle cannot run as this user";
        checker.gaps.extend(named.iter().map(|(subject, _)| Gap::without_request(*subject, None, reason)));
    }
    let outside = |mappings: &[IdMapping], id: u32| match mappings {
        [] if starter.is_none() => Some(id),
        [IdMapping { container_id, host_id, size: 1 }] if starter.is_some() && *container_id == id => Some(*host_id),
        _ => None,
    };
    let Account { uid, gid } = starter.or(expected).unwrap_or(NOBODY);
    if (outside(&linux.uid_mappings, process.user.uid), outside(&linux.gid_mappings, process.user.gid))
        != (Some(uid), Some(gid))
    {
        let subject = named.first().map_or(Subject::Default, |(subject, _)| *subject);
        checker.report_on(FindingKind::Widens, subject, format!("it does not run as {uid}:{gid} alone"));
    }
    Ok(())
}

fn look_up(user: &User, tree: Option<&dyn Tree>) -> Result<Option<Account>, VerifyError> {
    let (written, tree) = match (user, tree) {
        (User::Ids { uid, gid }, _) => return Ok(Some(Account { uid: *uid, gid: *gid })),
        (User::Named(_), None) => return Ok(None),
        (User::Named(written), Some(tree)) => (written, tree),
    };
    let mut view = TreeView::new(Some(tree), BTreeSet::new());
    let mut table = |file| match view.follow(file)?.real {
        Some(real) if view.kind(&real)? == FileKind::File => Ok(tree.text(&real).unwrap_or_default()),
        _ => Ok::<_, VerifyError>(String::new()),
    };
    let (users, groups) = (table("/etc/passwd")?, table("/etc/group")?);
    // To the kernel the highest id is none.
    let number = |text: &str| text.parse().ok().filter(|id| *id != u32::MAX);
    let column = |table: &str, name: &str, index| {
        number(table.lines().find(|row| row.split(':').next() == Some(name))?.split(':').nth(index)?)
    };
    let (name, group) = written.split_once(':').map_or((&**written, None), |(name, group)| (name, Some(group)));
    let uid = number(name).or_else(|| column(&users, name, 2));
    let gid =
        group.map_or_else(|| column(&users, name, 3), |group| number(group).or_else(|| column(&groups, group, 2)));
    Ok(uid.zip(gid).map(|(uid, gid)| Account { uid, gid }))
}
