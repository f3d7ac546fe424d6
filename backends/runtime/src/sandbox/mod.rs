//! `polc run`: a command in namespaces of its own, under the launcher's plan.
//!
//! Three processes take part. This one, the supervisor, stays outside with the gate. The sandbox's first process makes
//! the mounts and keeps the time, and takes all others along when it ends. Its child becomes the command.

mod cgroups;
mod command;
mod environment;
mod exclusions;
mod git;
mod host;
mod init;
mod mounts;
mod names;
mod orders;
mod placeholders;
pub mod restricted;
mod supervisor;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use polc_lang::diagnostic::{Code, Diagnostic};
use polc_lang::linux::Arch;
use polc_lang::policy::{Scope, SecretSource, Target, Verb};
use polc_lang::text::{Word, quote};
use polc_targets::coverage::Coverage;
use polc_targets::files::Rights;
use polc_targets::job::{Job, Options};
use polc_targets::launcher::{self, Account, Machine, Plan};

use self::cgroups::Cgroups;
use self::host::Host;
use self::orders::Orders;
pub use self::orders::{End, Ending};
pub(crate) use self::placeholders::is_placeholder;
pub use self::supervisor::{Namespaces, Running};
use crate::gate::{self, Gate};
use crate::kernel;
use crate::kernel::process::Program;
use crate::monitor::Loaded;
use crate::stage::Stage;

/// The port of the gate inside the sandbox, unless the policy has another use for it.
const USUAL_PORT: u16 = 3128;

pub struct Setting {
    pub scope: Scope,
    /// The newest Landlock ABI to use.
    pub abi: Option<u8>,
    /// What the command may not change, whatever the policy says.
    pub read_only: Vec<PathBuf>,
    /// What it may not read either.
    pub hidden: Vec<PathBuf>,
}

/// A plan for this machine, with the placeholders and cgroups that it counts on.
pub struct Sandbox<'a> {
    loaded: &'a Loaded,
    scope: Scope,
    options: Options,
    abi: u8,
    plan: Plan,
    host: Host,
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
    let is_plain = |target: &&Target| {
        names::is_plain(&target.written) && target.paths().iter().all(|glob| names::is_plain(glob.base()))
    };
    let mut targets = loaded.policy().rules.iter().flat_map(|it| it.selector.targets.iter().chain(&it.selector.except));
    targets.find(|target| !is_plain(target)).map_or(Ok(()), |target| {
        Err(format!("{} holds a character past U+10FF7F, which no mask can stand for", quote(&target.written)))
    })
}

impl<'a> Sandbox<'a> {
    pub fn plan(loaded: &'a Loaded, setting: &Setting, namespaces: &Namespaces) -> Result<Self, String> {
        let abi = kernel::landlock_abi().map_err(|error| {
            format!("this kernel has no Landlock ({error}); use Linux 5.13 or later with `landlock` in its `lsm=` list, or build for `oci`")
        })?;
        let abi = setting.abi.map_or(abi, |wanted| wanted.min(abi));
        let arch = Arch::from_word(std::env::consts::ARCH).ok_or("polc has no syscall table for this processor")?;
        check_spelling(loaded)?;
        let cgroups = Cgroups::create(&loaded.policy().sandbox_in(setting.scope).limits, namespaces.init);
        let guarded = guarded(loaded, setting, &cgroups)?;
        let machine = Machine { abi, account: own_account(), cgroups: cgroups.held.clone(), guarded };
        let (host, options) = (Host::default(), options(loaded, setting.scope, arch));
        let plan = launcher::plan(&job(loaded, setting.scope, &options, &host), &machine)?;
        host.settle(&plan.files, &loaded.policy().anchors.workspace);
        Ok(Self { loaded, scope: setting.scope, options, abi, plan, host, cgroups })
    }

    fn job(&self) -> Job<'_> {
        job(self.loaded, self.scope, &self.options, &self.host)
    }

    pub fn warnings(&self) -> Vec<String> {
        let (workspace, files) = (&self.loaded.policy().anchors.workspace, &self.plan.files);
        let hints = [git::unreachable_repository(workspace, files), git::tracked_secrets(workspace, files)];
        self.plan.warnings.iter().cloned().chain(hints.into_iter().flatten()).collect()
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
        namespaces: Namespaces,
        command: &[OsString],
        gate: Arc<Gate>,
        stage: Option<&mut Stage>,
    ) -> Result<Running, String> {
        let doors = self.doors();
        let overlays =
            stage.map(|stage| stage.lay_over(&self.plan.files, &self.job())).transpose()?.unwrap_or_default();
        namespaces.forward_signals();
        let mut placeholders = self.host.take_placeholders();
        placeholders.create_all(&mut self.plan.files, &overlays, self.plan.account)?;
        let unlisted = placeholders.hide_from_git(&self.plan.files);
        let (variables, kit) = environment::prepare(self.loaded, self.scope, &self.plan, &unlisted, &gate, doors[0]);
        self.cgroups.enter(namespaces.init)?;
        let Plan { files, sockets, listening, account, limits, .. } = &mut self.plan;
        let orders = Orders {
            account: Some(*account).filter(|account| *account != own_account()),
            directory: std::env::current_dir()
                .map_err(|error| format!("cannot tell the current directory: {error}"))?
                .into(),
            command: Program::words(command)?,
            variables: Program::words(&variables)?,
            abi: self.abi,
            doors,
            files: std::mem::take(files),
            overlays,
            kit,
            sockets: std::mem::take(sockets),
            listening: listening.take(),
            limits: limits.clone(),
        };
        let running = namespaces.order(&orders, gate, (placeholders, std::mem::take(&mut self.cgroups)));
        Ok(running.start_under(&self.plan.filter(&self.job())?))
    }
}

fn options(loaded: &Loaded, scope: Scope, arch: Arch) -> Options {
    let policy = loaded.policy();
    let (task, tool) =
        (scope.task.map(|it| policy.tasks[it].clone()), scope.tool.map(|it| policy.tools[it].written.clone()));
    Options { task, tool, arch, root: Some("/".to_owned()), ..Options::default() }
}

fn job<'a>(loaded: &'a Loaded, scope: Scope, options: &'a Options, host: &'a Host) -> Job<'a> {
    Job { policy: loaded.policy(), sources: &loaded.sources, scope, options, root: Some(host), image: None }
}
