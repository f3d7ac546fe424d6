//! Sets a monitor up: its policy, and where it keeps its sessions, its log and its socket for approvers.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::Args;
use polc_analysis::checks;
use polc_core::policy::Policy;
use polc_core::policy::ScopeNames;
use polc_runtime::approvals::Notifier;
use polc_runtime::audit::Log;
use polc_runtime::monitor::{Durability, Loaded, Monitor, Store};
use polc_runtime::paths::Protected;
use polc_runtime::system::{self, cannot};
use polc_syntax::diagnostic::{Diagnostic, Severity};
use polc_syntax::source::{FileId, Sources};
use polc_syntax::text;

use crate::loading::{self, ScopedPolicy};
use crate::report::{self, Stream, human};

#[derive(Args, Clone, Default)]
pub struct Keeping {
    /// Keep sessions, and unless they are named the log and the approvals, in this directory
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,

    /// Append to this audit log [default: audit.jsonl in the state directory]
    #[arg(long, value_name = "FILE")]
    pub audit: Option<PathBuf>,

    /// Hear `polc approve` in this directory [default: approvals in the state directory]
    #[arg(long, value_name = "DIR")]
    pub approvals: Option<PathBuf>,

    /// Run this with sh for each request that waits, with the request as JSON on its input
    #[arg(long, value_name = "COMMAND")]
    pub notify: Option<String>,

    /// Never wait for the disk; a power cut may then reset a limit or lose what a condition reads
    #[arg(long, conflicts_with = "sync")]
    pub no_sync: bool,

    /// Also wait for the disk for events and audit records on which no rule depends
    #[arg(long)]
    pub sync: bool,
}

const AUDIT: &str = "audit.jsonl";
const APPROVALS: &str = "approvals";
const CHECKED: &str = "checked";
const SOCKETS: &str = "sockets";

fn state_in_home() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".local/state/polc"))
}

fn usual_state() -> Result<PathBuf, String> {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named
        .map(|base| base.join("polc"))
        .or_else(state_in_home)
        .ok_or("there is no home directory; name one for the state with --state".to_owned())
}

impl Keeping {
    /// With the usual state directory if it names none.
    pub fn settled(self) -> Result<Self, String> {
        Ok(Self { state: Some(self.state_or_usual()?), ..self })
    }

    /// For a monitor on this socket, whose clients outlive it. If no state directory is named, it has one of its own within
    /// the usual one, since the clients of other sockets may use the same names for their sessions.
    pub fn settled_for_socket(self, socket: &Path) -> Result<Self, String> {
        if self.state.is_some() {
            return Ok(self);
        }
        let socket = std::path::absolute(socket).map_err(cannot("find", socket))?;
        let socket = polc_runtime::paths::real(&socket).unwrap_or(socket);
        let state = usual_state()?.join(SOCKETS).join(&system::sha256(socket.as_os_str().as_encoded_bytes())[..16]);
        let (audit, approvals) = (self.audit_or_usual()?, self.approvals_or_usual()?);
        Ok(Self { state: Some(state), audit: Some(audit), approvals: Some(approvals), ..self })
    }

    /// With the state directory there, and open to this account.
    pub fn made(self) -> Result<Self, String> {
        self.state.iter().try_for_each(|state| system::create_directory(state, 0o711))?;
        let open = |log: PathBuf| {
            File::options().append(true).create(true).mode(0o600).open(&log).map_err(cannot("write", &log))
        };
        self.audit().map(open).transpose().map(|_| self)
    }

    /// All that is kept. Other monitors may keep theirs in the usual place.
    pub fn kept(&self) -> Vec<PathBuf> {
        let mut kept: Vec<PathBuf> =
            [&self.state, &self.audit, &self.approvals].into_iter().flatten().cloned().collect();
        // A process that lacks $XDG_STATE_HOME uses the one in the home directory.
        for usual in [usual_state().ok(), state_in_home()].into_iter().flatten() {
            if !kept.contains(&usual) {
                kept.push(usual);
            }
        }
        kept
    }

    fn audit(&self) -> Option<PathBuf> {
        self.audit.clone().or_else(|| Some(self.state.as_ref()?.join(AUDIT)))
    }

    pub fn approvals(&self) -> Option<PathBuf> {
        self.approvals.clone().or_else(|| Some(self.state.as_ref()?.join(APPROVALS)))
    }

    pub fn state_or_usual(&self) -> Result<PathBuf, String> {
        self.state.clone().map_or_else(usual_state, Ok)
    }

    pub fn audit_or_usual(&self) -> Result<PathBuf, String> {
        self.audit().map_or_else(|| Ok(usual_state()?.join(AUDIT)), Ok)
    }

    pub fn approvals_or_usual(&self) -> Result<PathBuf, String> {
        self.approvals().map_or_else(|| Ok(usual_state()?.join(APPROVALS)), Ok)
    }

    /// As [`check`], for a process that lives for one event. A policy that has passed is remembered in the state directory.
    pub fn check_once(&self, loaded: &loading::Loaded) -> Result<(), String> {
        // One that does not resolve is refused when it is prepared.
        let (Some(policy), sources) = (&loaded.resolution.policy, &loaded.resolution.sources) else { return Ok(()) };
        let (Some(state), Some(build)) = (&self.state, system::build_id()) else { return check(policy, sources) };
        let texts: Vec<&str> = sources.files.iter().map(|file| &*file.text).collect();
        let directory = state.join(CHECKED);
        let record = directory.join(system::sha256(serde_json::json!([texts, policy.params]).to_string()));
        if std::fs::read_to_string(&record).is_ok_and(|passed| passed == build) {
            return Ok(());
        }
        check(policy, sources)?;
        // Without the record, the next call only checks again.
        _ = system::create_directory(&directory, 0o700).map(|()| std::fs::write(record, build));
        Ok(())
    }

    /// Refuses a policy that fails [`check`].
    pub fn monitor(&self, loaded: Loaded, reloads: bool) -> Result<Monitor, String> {
        check(loaded.policy(), &loaded.sources)?;
        self.monitor_of_checked(loaded, reloads)
    }

    pub fn monitor_of_checked(&self, loaded: Loaded, reloads: bool) -> Result<Monitor, String> {
        let store = match &self.state {
            Some(state) => Store::directory(state, !self.no_sync)?,
            None if reloads || self.approvals.is_some() => Store::scratch()?,
            None => Store::Nowhere,
        };
        let mut monitor = self.monitor_with(loaded, store);
        monitor.hosts.add_self();
        Ok(monitor)
    }

    /// A session that nobody shares ends with the gate, and is written down only to show approvers what led to a request.
    pub fn monitor_of_gate(&self, loaded: Loaded, is_shared: bool, can_ask: bool) -> Result<Monitor, String> {
        check(loaded.policy(), &loaded.sources)?;
        match (is_shared, can_ask) {
            (true, _) => self.monitor_of_checked(loaded, false),
            (false, false) => Ok(self.monitor_with(loaded, Store::Nowhere)),
            (false, true) => {
                let mut monitor = self.monitor_with(loaded, Store::scratch()?);
                monitor.hosts.add_self();
                Ok(monitor)
            }
        }
    }

    fn monitor_with(&self, loaded: Loaded, store: Store) -> Monitor {
        let mut monitor = Monitor::new(loaded.into(), store, self.audit().map(|path| Log::new(path, self.sync)));
        monitor.durability = match (self.no_sync, self.sync) {
            (true, _) => Durability::Nothing,
            (_, true) => Durability::Everything,
            _ => Durability::Needed,
        };
        monitor.notifier = self.notify.clone().map(Notifier::new);
        monitor
    }

    /// The policy, all that is kept, polc itself, and some others.
    pub fn protected(&self, loaded: &Loaded, others: impl IntoIterator<Item = PathBuf>) -> Protected {
        let own = std::env::current_exe().into_iter().chain(loaded.files.clone()).chain(others);
        Protected::new(own).with_state(self.kept())
    }
}

/// The findings of `polc check` for which a policy is not enforced.
pub fn errors(policy: &Policy, sources: &Sources) -> Vec<Diagnostic> {
    checks::run(policy, sources, Vec::new(), Severity::Error)
}

/// Refuses a policy that has [`errors`], and shows them.
pub fn check(policy: &Policy, sources: &Sources) -> Result<(), String> {
    let errors = errors(policy, sources);
    if errors.is_empty() {
        return Ok(());
    }
    report::note(&human::diagnostics(&errors, sources, Stream::Stderr));
    let name = text::quote(&sources.file(FileId::ROOT).name);
    Err(format!("{name} is not enforced, because of {}", text::count(errors.len(), "error")))
}

pub fn prepare(loaded: loading::Loaded, names: &ScopeNames) -> Result<Loaded, String> {
    let bundle = loaded.bundle.clone();
    let ScopedPolicy { policy, sources, scope, .. } = loaded.ready(names)?;
    // Imports start from where the root file really is, and their names from where it is said to be.
    let root = Path::new(&sources.file(FileId::ROOT).name).canonicalize().unwrap_or_default();
    let own = sources.ids().filter(|file| !sources.file(*file).is_std);
    let files = own
        .flat_map(|file| [PathBuf::from(&sources.file(file).name), root.with_file_name(sources.portable_name(file))]);
    let files = bundle.map_or_else(|| files.collect(), |path| vec![path.into()]);
    Ok(Loaded::new(policy, sources, scope, files))
}
