//! `polc run POLICY`: the whole policy, with namespaces and a gate.

use std::borrow::Cow;

use polc_runtime::approvals::Desk;
use polc_runtime::gate::{self, Gate};
use polc_runtime::monitor::{Loaded, Shared};
use polc_runtime::sandbox::{End, Ending, Init, Sandbox, Setting};
use polc_runtime::stage::Stage;
use polc_syntax::text::{self, quote};
use serde_json::{Value, json};

use super::Run;
use crate::arguments::Output;
use crate::commands::FINE;
use crate::commands::confining;
use crate::keeping::{self, Keeping};
use crate::{loading, report};

impl Run {
    pub(super) fn under_policy(&self) -> Result<u8, String> {
        let init = Init::in_namespaces(None)?;
        let loaded = keeping::prepare(loading::load_for_sandbox(&self.policy, &self.input)?, &self.scope.names())?;
        let keeping = self.keeping()?;
        let can_ask = gate::can_ask(loaded.policy(), loaded.scope);
        let monitor = Shared::new(keeping.monitor_of_gate(loaded, self.gating.session.is_some(), can_ask)?);
        let loaded = monitor.loaded()?;
        let mut stage = self.stage.as_deref().filter(|_| !self.dry_run).map(Stage::create).transpose()?;

        let read_only = self.gating.hosts.iter().cloned().collect();
        let hidden = stage.iter().map(|stage| stage.directory.clone()).collect();
        let setting = Setting { scope: loaded.scope, abi: self.abi, read_only, hidden };
        let sandbox = confining::plan(&loaded, setting, &keeping, &init)?;
        if self.dry_run {
            return self.account(&sandbox, &loaded);
        }
        self.weigh_gaps(&sandbox, &loaded)?;
        sandbox.warnings().iter().for_each(|warning| self.note(warning));

        let gate = Gate::new(monitor.clone(), self.gating.options("run", loaded.scope)?)?;
        let desk = can_ask.then(|| Desk::open(&keeping.approvals_or_usual()?, &monitor)).transpose()?;
        gate.audit("run", json!({"file": loaded.name(), "command": self.words()}))?;
        // Others may be reading the session already.
        self.gating.session.iter().try_for_each(|_| gate.begin())?;

        let ending = sandbox.start(init, &self.command, gate.clone(), stage.as_mut())?.wait();
        let code = self.conclude(&ending, |kind, details| gate.audit(kind, details));
        self.note_each_line(gate.summary().as_deref());
        if ending.went_around {
            self.note("a program tried the network directly; the only way out is the proxy that HTTPS_PROXY names");
        }
        if let Some(stage) = stage {
            match ending.end {
                End::NotConfined(_) | End::NotStarted(_) => stage.discard()?,
                _ => self.note(&format!(
                    "see what was staged with: polc promote {}",
                    quote(&stage.directory.to_string_lossy())
                )),
            }
        }
        drop(desk);
        ending.end.imitate();
        code
    }

    pub(super) fn words(&self) -> Vec<Cow<'_, str>> {
        self.command.iter().map(|word| word.to_string_lossy()).collect()
    }

    /// Logs the exit, lists what the sandbox refused, and gives the exit code.
    pub(super) fn conclude(
        &self,
        ending: &Ending,
        audit: impl Fn(&str, Value) -> Result<(), String>,
    ) -> Result<u8, String> {
        let code = confining::conclude(ending, self.words().first().map_or("", |program| program));
        if let Err(error) = audit("exit", json!({"code": code.as_ref().ok(), "error": code.as_ref().err()})) {
            report::error(&error);
        }
        self.note_each_line(ending.refusals.as_deref());
        code
    }

    /// Each line says that it is polc's, since they follow the command's own.
    fn note_each_line(&self, summary: Option<&str>) {
        for line in summary.unwrap_or_default().lines() {
            self.note(line);
        }
    }

    /// An account without a home can still confine a command, so the usual directory is used only if it can be.
    pub(super) fn keeping(&self) -> Result<Keeping, String> {
        let Keeping { state, audit, .. } = &self.keeping;
        match self.keeping.clone().settled().and_then(Keeping::made) {
            Err(why) if state.is_none() && self.gating.session.is_none() => {
                if audit.is_none() && !self.dry_run {
                    self.note(&format!("no audit log is kept: {why}"));
                }
                Ok(self.keeping.clone())
            }
            keeping => keeping,
        }
    }

    fn weigh_gaps(&self, sandbox: &Sandbox, loaded: &Loaded) -> Result<(), String> {
        let gaps = sandbox.gaps();
        if !self.accept_gaps {
            return confining::stop_at(&gaps, "gap", loaded);
        }
        gaps.iter().for_each(|gap| self.note(&format!("{}: {}", loaded.sources.location(gap.span), gap.message)));
        Ok(())
    }

    fn account(&self, sandbox: &Sandbox, loaded: &Loaded) -> Result<u8, String> {
        let coverage = sandbox.coverage()?;
        report::result(&match self.format {
            Output::Human => report::build::accounts(&coverage),
            Output::Json => text::json(&coverage, true),
        })?;
        self.weigh_gaps(sandbox, loaded).map(|()| FINE)
    }
}
