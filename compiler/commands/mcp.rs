use std::path::PathBuf;

use clap::Args;
use polc_lang::policy::{Effect, Scope, Verb};
use polc_runtime::approvals::Desk;
use polc_runtime::gate;
use polc_runtime::mcp::{self, Options, Pins, Server};
use polc_runtime::monitor::{Loaded, Shared};

use super::FINE;
use crate::arguments::{DEFAULT_POLICY, Input, ScopeNames};
use crate::commands::gating::Gating;
use crate::keeping::{self, Keeping};
use crate::report;

/// Stand between an MCP client and a server on stdio, decide each call, and confine the server
#[derive(Args)]
#[command(
    after_help = "The state directory is polc in $XDG_STATE_HOME or ~/.local/state, unless --state names another.\n\nExample:\n  polc mcp policy.pol --session work --prefix files_ -- mcp-server-filesystem ."
)]
pub struct Mcp {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,
    /// In the policy, this stands before the server's names; a tool block that covers them is the server's sandbox
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    prefix: String,
    /// Refuse every tool that is not as this file has it; `polc init --mcp --pins` writes one
    #[arg(long, value_name = "FILE")]
    pins: Option<PathBuf>,
    /// Take credentials and well-known shapes of token out of what the server sends
    #[arg(long)]
    withhold_secrets: bool,
    /// Ask only through `polc approve`, and never by a form in the client
    #[arg(long)]
    no_elicitation: bool,
    /// Only decide the calls, and let the server do all that this account may
    #[arg(long)]
    unconfined: bool,
    /// Start the server even if something that the policy refuses would get through
    #[arg(long, conflicts_with = "unconfined")]
    accept_gaps: bool,
    #[command(flatten)]
    gating: Gating,
    #[command(flatten)]
    keeping: Keeping,
    #[command(flatten)]
    scope: ScopeNames,
    #[command(flatten)]
    input: Input,
    /// The server's command
    #[arg(last = true, required = true, value_name = "SERVER")]
    server: Vec<String>,
}

impl Mcp {
    pub fn run(self) -> Result<u8, String> {
        let keeping = self.keeping.clone().settled()?;
        let loaded = keeping::prepare(crate::loading::load_for_sandbox(&self.policy, &self.input)?, &self.scope)?;
        let scope = self.scope_of_server(&loaded);
        let of_gate = self.gating.options("mcp", scope.unwrap_or(loaded.scope))?;
        let options = Options {
            sandbox: scope,
            session: of_gate.session.clone(),
            prefix: self.prefix.clone(),
            pins: self.pins.as_deref().map(|path| crate::disk::parse(path, Pins::parse)).transpose()?,
            withholds_secrets: self.withhold_secrets,
            elicits: !self.no_elicitation,
            patience: of_gate.patience,
            protected: keeping.protected(&loaded, self.pins.clone()),
        };
        let mut monitor = keeping.monitor(loaded, false)?;
        monitor.audit_load()?;
        monitor.hosts.add_starter();
        let monitor = Shared::new(monitor);
        let server = match scope {
            Some(_) => self.confine(of_gate, &monitor, &keeping)?,
            None => Server::unconfined(&self.server, Some(&*monitor.loaded()?))?,
        };
        let _desk = Desk::open(&keeping.approvals_or_usual()?, &monitor)?;
        match mcp::run(monitor, server, options)? {
            None | Some(0) => Ok(FINE),
            Some(code) => Err(format!("the server ended with code {code}")),
        }
    }

    /// `None` if it is not to be confined. A policy that is silent on programs would let none start.
    fn scope_of_server(&self, loaded: &Loaded) -> Option<Scope> {
        let policy = loaded.policy();
        let block = policy.tool_block(&self.prefix).or_else(|| policy.tool_block(&format!("{}*", self.prefix)));
        let scope = Scope { tool: loaded.scope.tool.or(block), ..loaded.scope };
        let grants = policy.rules.iter().filter(|rule| rule.effect == Effect::Allow && scope.includes(rule.block));
        let is_about_programs = scope.tool.is_some()
            || policy.sandbox.iter().any(|setting| scope.includes(setting.block))
            || grants.into_iter().any(|grant| grant.selector.concerns(Verb::Syscall));
        if !is_about_programs && !self.unconfined {
            report::error(
                "the server is not confined, since the policy lets no program start; import \"std/base\" to confine it",
            );
        }
        (is_about_programs && !self.unconfined).then_some(scope)
    }

    #[cfg(target_os = "linux")]
    fn confine(&self, of_gate: gate::Options, monitor: &Shared, keeping: &Keeping) -> Result<Server, String> {
        use polc_runtime::sandbox::{Namespaces, Setting};

        use crate::commands::confining;

        let pipe = || std::io::pipe().map_err(|error| format!("cannot make a pipe: {error}"));
        let ((reads, input), (output, writes)) = (pipe()?, pipe()?);
        let namespaces = Namespaces::start(Some((reads.into(), writes.into())))?;
        let (loaded, scope) = (monitor.loaded()?, of_gate.scope);
        let read_only = self.pins.iter().chain(&self.gating.hosts).cloned().collect();
        let setting = Setting { scope, abi: None, read_only, hidden: Vec::new() };
        let sandbox = confining::plan(&loaded, setting, keeping, &namespaces)?;
        if !self.accept_gaps {
            confining::stop_at(&sandbox.gaps(), "gap", &loaded)?;
        }
        sandbox.warnings().iter().for_each(|warning| report::error(warning));
        let tool = scope.tool.map(|block| loaded.policy().tools[block].written.clone());
        let gate = gate::Gate::new(monitor.clone(), gate::Options { tool, ..of_gate })?;
        let (command, program): (Vec<_>, _) = (self.server.iter().map(Into::into).collect(), self.server[0].clone());
        let running = sandbox.start(namespaces, &command, gate.clone(), None)?;
        Server::confined(running, (input, output), move |ending| {
            let code = confining::conclude(&ending, &program).inspect_err(|why| report::error(why));
            gate.summary().into_iter().for_each(|summary| report::error(&summary));
            code.map_or(125, i32::from)
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn confine(&self, _: gate::Options, _: &Shared, _: &Keeping) -> Result<Server, String> {
        Err("only Linux can confine the server; start it with --unconfined".to_owned())
    }
}
