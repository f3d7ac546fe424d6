//! `polc run`: a command under the launcher's plan, in namespaces of its own or without any.
//!
//! Three processes take part. This one stays outside, with the gate and the log. The sandbox's first process makes the
//! mounts, keeps the time and is the [supervisor](crate::supervisor). Its child becomes the command.

mod cgroups;
mod command;
mod environment;
mod git;
mod host;
mod init;
mod landlock;
mod mounts;
mod orders;
mod parent;
mod refusals;
pub mod restricted;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use polc_core::linux::Arch;
use polc_core::policy::{Pattern, Resource, RuleId, Scope, SecretSource, Verb};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{Word, quote};
use polc_targets::coverage::Coverage;
use polc_targets::files::Rights;
use polc_targets::job::{Job, Options};
use polc_targets::launcher::{self, Account, Machine, Mode, Plan};
use polc_targets::ledger::Subject;
use tempfile::TempDir;

use self::cgroups::Cgroups;
use self::environment::Network;
use self::host::Host;
pub use self::orders::{End, Ending};
use self::orders::{Kit, Orders};
pub use self::parent::{Init, Running};
use self::refusals::{Log, Refusals};
use crate::gate::{self, Gate};
use crate::kernel::process::Program;
use crate::monitor::Loaded;
use crate::stage::Stage;
use crate::{kernel, names, supervisor};

/// The port of the gate inside the sandbox, unless the policy has another use for it.
const USUAL_PORT: u16 = 3128;
/// Of the records on what the supervisor refused.
const AUDIT_KIND: &str = "sandbox";

pub struct Setting {
    pub scope: Scope,
    /// The newest Landlock ABI to use.
    pub abi: Option<u8>,
    /// What the command may not change, whatever the policy says.
    pub read_only: Vec<PathBuf>,
    /// What it may not read either.
    pub hidden: Vec<PathBuf>,
}

/// A plan for this machine, with the cgroups that it counts on.
pub struct Sandbox<'a> {
    loaded: &'a Arc<Loaded>,
    scope: Scope,
    options: Options,
    abi: u8,
    threads: usize,
    plan: Plan,
    cgroups: Cgroups,
}

fn own_account() -> Account {
    Account { uid: nix::unistd::geteuid().as_raw(), gid: nix::unistd::getegid().as_raw() }
}

fn guarded(loaded: &Loaded, setting: &Setting, cgroups: &Cgroups) -> Result<Vec<(String, Rights)>, String> {
    let policy = loaded.policy();
    let files = policy.credentials.iter().filter(|credential| credential.source.0 == SecretSource::File);
    let secrets = files.filter_map(|credential| policy.anchors.resolve(&credential.source.1).ok().map(PathBuf::from));
    let hidden = setting.hidden.iter().cloned().chain(secrets).map(|path| (path, Verb::FILES.into_iter().collect()));
    let limits = (!cgroups.held.is_empty()).then(|| PathBuf::from(cgroups::ROOT));
    let own = setting.read_only.iter().chain(&loaded.files).cloned().chain(limits);
    let mut guarded = BTreeSet::new();
    for (path, rights) in hidden.chain(own.map(|path| (path, Rights::from(Verb::Write) | Verb::Delete.into()))) {
        let absolute = std::path::absolute(&path).map_err(crate::system::cannot("find", &path))?;
        // Under its own name too, so that no link on the way can be replaced.
        let is_plain = absolute.components().all(|part| part != std::path::Component::ParentDir);
        let named = if is_plain { absolute.components().collect() } else { crate::paths::real(&absolute)? };
        guarded.insert((names::spell(PathBuf::into_os_string(named)), rights));
    }
    // A pipe that brought the policy is no file of the host.
    Ok(guarded.into_iter().filter(|(path, _)| !path.starts_with("/dev/fd/") && !path.starts_with("/proc/")).collect())
}

/// A rule with one of the characters that stand for bytes would miss the file that it means.
fn check_spelling(loaded: &Loaded) -> Result<(), String> {
    let is_plain = |target: &&Pattern| {
        names::is_plain(&target.written) && target.paths().iter().all(|glob| names::is_plain(glob.base()))
    };
    let mut targets =
        loaded.policy().rules.iter().flat_map(|it| it.selector.patterns.iter().chain(&it.selector.except));
    targets.find(|target| !is_plain(target)).map_or(Ok(()), |target| {
        Err(format!(
            "{} holds a character past U+10FF7F, which polc keeps for the bytes of names that are not UTF-8",
            quote(&target.written)
        ))
    })
}

impl<'a> Sandbox<'a> {
    pub fn plan(loaded: &'a Arc<Loaded>, setting: &Setting, init: &Init) -> Result<Self, String> {
        let (threads, mut limits) = (supervisor::threads(), loaded.policy().sandbox_in(setting.scope).limits);
        limits.entry(Resource::Processes).and_modify(|most| *most = most.saturating_add(threads as u64));
        Self::new(loaded, setting, Mode::Namespaces, None, threads, Cgroups::create(&limits, init.pid))
    }

    /// `gate` is the one that the build names, to whose port Landlock may narrow connections.
    pub fn plan_without_namespaces(
        loaded: &'a Arc<Loaded>,
        setting: &Setting,
        mode: Mode,
        gate: Option<SocketAddr>,
    ) -> Result<Self, String> {
        Self::new(loaded, setting, mode, gate, supervisor::threads(), Cgroups::default())
    }

    fn new(
        loaded: &'a Arc<Loaded>,
        setting: &Setting,
        mode: Mode,
        gate: Option<SocketAddr>,
        threads: usize,
        cgroups: Cgroups,
    ) -> Result<Self, String> {
        let abi = kernel::landlock_abi().map_err(|error| {
            format!("this kernel has no Landlock ({error}); use Linux 5.13 or later with `landlock` in its `lsm=` list, or build for `oci`")
        })?;
        let abi = setting.abi.map_or(abi, |wanted| wanted.min(abi));
        let arch = Arch::from_word(std::env::consts::ARCH).ok_or("polc has no syscall table for this processor")?;
        check_spelling(loaded)?;
        let guarded = guarded(loaded, setting, &cgroups)?;
        let machine = Machine { mode, abi, account: own_account(), cgroups: cgroups.held.clone(), guarded };
        let options = Options { gate, ..options(loaded, setting.scope, arch) };
        let plan = launcher::plan(&job(loaded, setting.scope, &options), &machine)?;
        Ok(Self { loaded, scope: setting.scope, options, abi, threads, plan, cgroups })
    }

    fn job(&self) -> Job<'_> {
        job(self.loaded, self.scope, &self.options)
    }

    pub fn warnings(&self) -> Vec<String> {
        let hint = git::unreachable_repository(&self.loaded.policy().anchors.workspace, &self.plan.files);
        self.plan.warnings.iter().cloned().chain(hint).collect()
    }

    pub fn denies_syscalls_by_default(&self) -> bool {
        self.plan.denies_syscalls_by_default
    }

    /// Those that nothing has waived.
    pub fn gaps(&self) -> Vec<Diagnostic> {
        let job = self.job();
        let findings = if self.plan.may_have_gaps(&job) { self.plan.accounts(&job).diagnostics } else { Vec::new() };
        findings.into_iter().filter(|finding| finding.code == Code::Gap).collect()
    }

    /// Fails if the filter cannot be compiled, as a start would.
    pub fn coverage(&self) -> Result<Coverage, String> {
        self.plan.filter(&self.job()).map(|_| self.plan.accounts(&self.job()).coverage)
    }

    /// The gate's own address first, then the ports that stand for the host's.
    fn doors(&self) -> Vec<SocketAddr> {
        let forwarded = gate::forwarded_ports(self.loaded.policy(), self.scope);
        let is_taken = |port: &u16| {
            forwarded.iter().any(|to| to.port() == *port)
                || self.plan.listening.as_ref().is_some_and(|own| own.binary_search(port).is_ok())
        };
        let port = (USUAL_PORT..=u16::MAX).find(|port| !is_taken(port)).unwrap_or(USUAL_PORT - 1);
        [SocketAddr::from((Ipv4Addr::LOCALHOST, port))].into_iter().chain(forwarded).collect()
    }

    /// With a stage, the host's files are left as they are.
    pub fn start(
        mut self,
        init: Init,
        command: &[OsString],
        gate: Arc<Gate>,
        stage: Option<&mut Stage>,
    ) -> Result<Running, String> {
        let doors = self.doors();
        let overlays =
            stage.map(|stage| stage.lay_over(&self.plan.files, &self.job())).transpose()?.unwrap_or_default();
        let directory = orders::kit_directory(&self.plan.files);
        let (variables, kit) = self.environment(&Network::Gate(&gate, doors[0]), Some(&directory));
        self.give(&directory, &kit);
        self.cgroups.enter(init.pid)?;
        let orders = Orders { doors, overlays, kit, ..self.orders(command, &variables)? };
        let auditor = gate.clone();
        // It is refused whether or not the log can take it.
        let log = Box::new(move |details| _ = auditor.audit(AUDIT_KIND, details));
        self.launch(init, &orders, Some(gate), log, None)
    }

    /// With `has_outer_gate`, the command gets the variables that name a gate beside it. `log` takes the kind and the details of
    /// each record.
    pub fn start_without_namespaces(
        mut self,
        init: Init,
        command: &[OsString],
        has_outer_gate: bool,
        log: impl Fn(&str, serde_json::Value) + Send + 'static,
    ) -> Result<Running, String> {
        let network = if has_outer_gate { Network::OuterGate } else { Network::Direct };
        let temporary = self.temporary_directory();
        let directory = temporary.as_ref().and_then(|it| it.path().to_str());
        let (mut variables, kit) = self.environment(&network, directory);
        if let Some(directory) = directory {
            match kit.iter().try_for_each(|(name, content)| std::fs::write(Path::new(directory).join(name), content)) {
                Ok(()) => self.give(directory, &kit),
                Err(_) => (variables, _) = self.environment(&network, None),
            }
        }
        let orders = self.orders(command, &variables)?;
        let log = Box::new(move |details| log(AUDIT_KIND, details));
        self.launch(init, &orders, None, log, temporary.filter(|_| !kit.is_empty()))
    }

    /// For the files that the command is given. It is never in the workspace.
    fn temporary_directory(&self) -> Option<TempDir> {
        let candidates = [std::env::temp_dir(), "/dev/shm".into()].into_iter().filter_map(|it| it.canonicalize().ok());
        let mut outside = candidates.filter(|it| !it.starts_with(&self.loaded.policy().anchors.workspace));
        outside.find_map(|parent| tempfile::Builder::new().prefix("polc-").tempdir_in(parent).ok())
    }

    fn give(&mut self, directory: &str, kit: &Kit) {
        if !kit.is_empty() {
            self.plan.files.grant(directory, Rights::READABLE);
            self.plan.files.rules.restrict(directory, Rights::WRITABLE - Rights::READABLE);
        }
    }

    /// Those that need no namespaces. They take their parts out of the plan.
    fn orders(&mut self, command: &[OsString], variables: &[OsString]) -> Result<Orders, String> {
        let (policy, sources) = (self.loaded.policy(), &self.loaded.sources);
        let is_of_git = |index: &RuleId| {
            let file = sources.file(policy.rules[*index].origin.span.file);
            file.is_std && ["std/protect/git", "std/git"].contains(&&*file.name)
        };
        let Plan { files, sockets, listening, connecting, account, limits, .. } = &mut self.plan;
        Ok(Orders {
            account: Some(*account).filter(|account| *account != own_account()),
            directory: std::env::current_dir()
                .map_err(|error| format!("cannot tell the current directory: {error}"))?
                .into(),
            command: Program::words(command)?,
            variables: Program::words(variables)?,
            abi: self.abi,
            threads: self.threads,
            of_git: policy.rules.keys().filter(is_of_git).map(Subject::Rule).collect(),
            files: std::mem::take(files),
            sockets: std::mem::take(sockets),
            listening: listening.take(),
            connecting: connecting.take(),
            limits: limits.clone(),
            doors: Vec::new(),
            overlays: Vec::new(),
            kit: Kit::new(),
        })
    }

    fn launch(
        mut self,
        init: Init,
        orders: &Orders,
        gate: Option<Arc<Gate>>,
        log: Log,
        temporary: Option<TempDir>,
    ) -> Result<Running, String> {
        init.forward_signals();
        let refusals =
            Refusals::new(self.loaded.clone(), self.scope, self.options.arch, self.plan.refused_calls(), log);
        let running = init.order(orders, gate, refusals, (std::mem::take(&mut self.cgroups), temporary));
        Ok(running.start_under(&self.plan.filter(&self.job())?))
    }
}

fn options(loaded: &Loaded, scope: Scope, arch: Arch) -> Options {
    let policy = loaded.policy();
    let (task, tool) =
        (scope.task.map(|it| policy.tasks[it].clone()), scope.tool.map(|it| policy.tools[it].written.clone()));
    Options { task, tool, arch, root: Some("/".to_owned()), ..Options::default() }
}

fn job<'a>(loaded: &'a Loaded, scope: Scope, options: &'a Options) -> Job<'a> {
    Job { policy: loaded.policy(), sources: &loaded.sources, scope, options, root: Some(&Host), image: None }
}
