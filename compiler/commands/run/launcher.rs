//! `polc run --artifacts` with a build's `launcher.json`: the policy under the supervisor, with no namespaces and no gate.

use std::collections::BTreeMap;
use std::path::Path;

use polc_lang::BUILT_IN_PARAMS;
use polc_lang::pattern::path::{self, Anchors};
use polc_lang::policy::{Effect, TargetName, Verb};
use polc_lang::text::{self, quote};
use polc_runtime::monitor::{Loaded, Shared};
use polc_runtime::paths::{self, linked_repository};
use polc_runtime::sandbox::{Init, Sandbox, Setting};
use polc_targets::coverage;
use polc_targets::landlock::POLICY_FILE;
use polc_targets::launcher::Mode;
use polc_targets::monitor::Bundle;
use serde_json::json;

use super::Run;
use crate::arguments::ScopeNames;
use crate::commands::confining;
use crate::disk::{self, output};
use crate::keeping::{self, Keeping};
use crate::{loading, report};

impl Run {
    pub(super) fn under_launcher(&self, directory: &Path) -> Result<u8, String> {
        let init = Init::without_namespaces()?;
        // A container has the policy alone. Its runtime has set up the network and the limits, and keeps the output.
        let has_coverage = directory.join(coverage::FILE_NAME).exists();
        let coverage = has_coverage.then(|| output::read_coverage(directory)).transpose()?;
        let keeping = if has_coverage { self.keeping()? } else { Keeping::default() };
        let monitor = Shared::new(keeping.monitor_of_gate(load_here(directory)?, false, false)?);
        let loaded = monitor.loaded()?;

        let has_seccomp = coverage.as_ref().is_some_and(|it| it.targets.contains_key(&TargetName::Seccomp));
        let trusts_links = coverage.as_ref().is_some_and(|it| it.options.root.is_some());
        let (mode, gate) = (
            Mode::Artifacts { narrows_ports: has_coverage, has_seccomp, trusts_links },
            coverage.as_ref().and_then(|it| it.options.gate),
        );
        let setting = Setting {
            scope: loaded.scope,
            abi: None,
            read_only: own_files(directory, coverage.as_ref()),
            hidden: Vec::new(),
        };
        let sandbox =
            Sandbox::plan_without_namespaces(&loaded, &confining::with_own_files(setting, &keeping), mode, gate)?;
        if let Some(coverage) = &coverage {
            self.note_other_artifacts(coverage);
            self.note_unenforced(&loaded, sandbox.denies_syscalls_by_default());
        }
        sandbox.warnings().iter().for_each(|warning| self.note(warning));

        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        let session = format!("run-{}", &polc_runtime::system::token()?[..8]);
        let auditor = monitor.clone();
        let audit = move |kind: &str, mut details: serde_json::Value| {
            details["session"] = session.clone().into();
            auditor.lock()?.audit(kind, details)
        };
        audit("run", json!({"file": directory.join(POLICY_FILE).to_string_lossy(), "command": words}))?;
        let (log, has_outer_gate) = (audit.clone(), gate.is_some() || !has_coverage);
        let log = move |kind: &str, details| _ = log(kind, details);
        let ending = sandbox.start_without_namespaces(init, &self.command, has_outer_gate, log)?.wait();
        let code = confining::conclude(&ending, words.first().map_or("", |program| program));
        if let Err(error) = audit("exit", json!({"code": code.as_ref().ok(), "error": code.as_ref().err()})) {
            report::error(&error);
        }
        self.note_each_line(&ending.refusals);
        ending.end.imitate();
        code
    }

    fn note_unenforced(&self, loaded: &Loaded, denies_syscalls_by_default: bool) {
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
            (policy.sandbox.iter().any(|it| scope.includes(it.block)), &settings),
        ];
        let unenforced = unenforced.into_iter().filter(|(applies, _)| *applies).map(|(_, what)| what);
        self.note(&format!("not enforced: {}", text::list(unenforced, "and")));
    }
}

/// The whole directory, unless the build was written beside the user's files.
fn own_files(directory: &Path, coverage: Option<&coverage::Coverage>) -> Vec<std::path::PathBuf> {
    let is_around_work =
        std::env::current_dir().is_ok_and(|here| directory.canonicalize().is_ok_and(|it| here.starts_with(it)));
    if !is_around_work {
        return vec![directory.to_owned()];
    }
    let written = coverage.iter().flat_map(|it| &it.files).map(String::as_str);
    written.chain([coverage::FILE_NAME, POLICY_FILE]).map(|name| directory.join(name)).collect()
}

fn real(directory: &str) -> String {
    loading::real_path(directory.as_ref()).unwrap_or_else(|| directory.to_owned())
}

/// The policy, with this directory and this home in the place of the defaults.
fn load_here(directory: &Path) -> Result<Loaded, String> {
    let file = directory.join(POLICY_FILE);
    let cannot_read = |reason: String| disk::cannot_read(&file, &reason);
    let parsed = Bundle::parse(&String::from_utf8_lossy(&output::read(&file)?));
    let mut bundle =
        parsed.unwrap_or_else(|| Err("it is not what `polc build` wrote".to_owned())).map_err(cannot_read)?;

    // A container's mounts were made for the build's directories, whatever its own HOME and working directory are.
    let is_in_container = directory == Path::new(polc_targets::oci::launch::DIRECTORY);
    for ((name, here), (_, default)) in loading::directories_here(".").into_iter().zip(BUILT_IN_PARAMS) {
        let built = bundle.params.get(name).cloned().unwrap_or_default();
        let fitted = match here {
            _ if is_in_container => real(&built),
            Some(here) if built == default && !path::is_within(&here, &real(&built)) => here,
            None if built == default => {
                return Err(format!("cannot tell where the {name} is; build with --set {name}=DIR"));
            }
            _ => real(&built),
        };
        if name == "workspace" && fitted == "/" && built != "/" {
            return Err("the workspace would be `/`, the whole machine; start in the project's directory".into());
        }
        for value in bundle.params.values_mut().filter(|value| built != "/" && path::is_within(value, &built)) {
            *value = path::join(&fitted, &format!(".{}", &value[built.len()..]));
        }
    }
    let repository = bundle.params.get("workspace").and_then(|workspace| linked_repository(workspace));
    if let Some((value, repository)) = bundle.params.get_mut("git_dir").filter(|value| *value == ".git").zip(repository)
    {
        *value = repository;
    }

    let (root, names) =
        (bundle.location(0).map_err(cannot_read)?, ScopeNames { task: bundle.task.clone(), tool: bundle.tool.clone() });
    let loaded = keeping::prepare(polc_lang::resolve(&mut bundle, &root, &BTreeMap::new())?.into(), &names)?;
    if is_in_container {
        return Ok(loaded);
    }
    let grants =
        || loaded.policy().rules.iter().filter(|it| it.effect == Effect::Allow && loaded.scope.includes(it.block));
    let globs = || grants().flat_map(|rule| &rule.selector.targets).flat_map(|target| target.paths());
    refuse_other_directories(&loaded.policy().anchors, |here| globs().any(|glob| path::is_within(here, glob.base())))?;
    Ok(loaded)
}

/// Rules on `./.env` and `~/.ssh` protect nothing in another project or another home. That matters if it is granted.
pub(super) fn refuse_other_directories(built: &Anchors, is_granted: impl Fn(&str) -> bool) -> Result<(), String> {
    for ((name, here), built) in loading::directories_here(".").into_iter().zip([&built.workspace, &built.home]) {
        let exists = |here: &String| paths::existing(here).is_some();
        if let Some(here) = here.filter(|here| !path::is_within(here, &real(built)) && exists(here) && is_granted(here))
        {
            return Err(format!(
                "this build protects the {name} {}, and here that is {}; build it again with --here",
                quote(built),
                quote(&here)
            ));
        }
    }
    Ok(())
}
