//! `polc run --artifacts` with a build's `launcher.json`: the policy under the supervisor, with no namespaces and no
//! gate.

use std::path::{Path, PathBuf};

use polc_core::policy::{Effect, TargetName, Verb};
use polc_runtime::monitor::{RuntimePolicy, SharedMonitor};
use polc_runtime::sandbox::{Init, Sandbox, SandboxOptions};
use polc_syntax::text::{self, quote};
use polc_targets::container_launcher;
use polc_targets::coverage::{self, Coverage};
use polc_targets::landlock::POLICY_FILE;
use polc_targets::launcher::Mode;
use serde_json::json;

use super::arguments::Run;
use super::relocation;
use crate::commands::sandbox;
use crate::disk::output;
use crate::enforcement;
use crate::error::Result;
use crate::state::StateOptions;

impl Run {
    pub(super) fn under_launcher(&self, directory: &Path) -> Result<u8> {
        let init = Init::without_namespaces()?;
        // A container has the policy alone. Its runtime has set up the network and the limits, and keeps the output.
        let is_in_container = directory == Path::new(container_launcher::DIRECTORY);
        let coverage = (!is_in_container).then(|| output::read_coverage(directory)).transpose()?;
        let state = if is_in_container { StateOptions::default() } else { self.create_state()? };
        let (file, options) = (directory.join(POLICY_FILE), coverage.as_ref().map(|coverage| &coverage.options));
        let loaded = enforcement::check(relocation::load(&file, options)?)?;
        let monitor = SharedMonitor::new(state.monitor_for_gate(loaded, false, false)?);
        let loaded = monitor.loaded()?;

        let mode = Mode::Artifacts {
            narrows_ports: !is_in_container,
            has_seccomp: coverage.as_ref().is_some_and(|coverage| coverage.targets.contains_key(&TargetName::Seccomp)),
            trusts_links: options.is_some_and(|options| options.root.is_some()),
        };
        let (gate, read_only) = (options.and_then(|options| options.gate), own_files(directory, coverage.as_ref()));
        let sandbox_options = SandboxOptions { scope: loaded.scope, abi: None, read_only, hidden: Vec::new() };
        let sandbox =
            Sandbox::plan_without_namespaces(&loaded, &sandbox::with_own_files(sandbox_options, &state), mode, gate)?;
        if let Some(coverage) = &coverage {
            self.note_other_artifacts(coverage);
            self.note_unenforced(&loaded, sandbox.denies_syscalls_by_default());
        }
        for warning in sandbox.warnings() {
            self.note(warning);
        }

        let session = format!("run-{}", &polc_runtime::system::token()?[..8]);
        let auditor = monitor.clone();
        let audit = move |kind: &str, mut details: serde_json::Value| -> Result<()> {
            details["session"] = session.clone().into();
            Ok(auditor.lock()?.audit(kind, details)?)
        };
        audit("run", json!({"file": file.to_string_lossy(), "command": self.words()}))?;
        let (log, has_outer_gate) = (audit.clone(), gate.is_some() || is_in_container);
        let log = move |kind: &str, details| _ = log(kind, details);
        let run = sandbox.start_without_namespaces(init, &self.command, has_outer_gate, log)?.wait();
        let code = self.report_exit(&run, audit);
        run.termination.reraise_signal();
        code
    }

    fn note_unenforced(&self, loaded: &RuntimePolicy, denies_syscalls_by_default: bool) {
        let (policy, scope) = (loaded.policy(), loaded.scope);
        let rules = || policy.rules.iter().filter(|rule| scope.includes(rule.block));
        let has_rules = |verb| rules().any(|rule| rule.selector.verbs.contains(&verb));
        let connects = rules().any(|rule| rule.effect == Effect::Allow && rule.selector.concerns(Verb::Http));
        let scratches = policy.sandbox_in(scope).scratch.into_keys().map(|path| quote(&path));
        let settings = match text::some_of(scratches, "path") {
            Some(paths) => format!("`sandbox` settings, so the command shares {paths} with the whole machine"),
            None => "`sandbox` settings".to_owned(),
        };
        let unenforced = [
            (connects, "hosts (a granted port is open to all)"),
            (true, "udp"),
            (!denies_syscalls_by_default, "the default denial of syscalls"),
            (has_rules(Verb::Call) || has_rules(Verb::Run), "`call` and `run` rules"),
            (policy.sandbox.iter().any(|setting| scope.includes(setting.block)), &settings),
        ];
        let unenforced = unenforced.into_iter().filter(|(applies, _)| *applies).map(|(_, what)| what);
        self.note(format!("not enforced: {}", text::list(unenforced, "and")));
    }
}

/// The paths to make read-only: the build's whole directory, or only its files if the current directory is within it.
fn own_files(directory: &Path, coverage: Option<&Coverage>) -> Vec<PathBuf> {
    let holds_current_directory =
        std::env::current_dir().is_ok_and(|here| directory.canonicalize().is_ok_and(|build| here.starts_with(build)));
    if !holds_current_directory {
        return vec![directory.to_owned()];
    }
    let written = coverage.iter().flat_map(|coverage| &coverage.files).map(String::as_str);
    written.chain([coverage::FILE_NAME, POLICY_FILE]).map(|name| directory.join(name)).collect()
}
