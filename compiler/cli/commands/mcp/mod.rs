#[cfg(target_os = "linux")]
mod startup;
pub mod survey;

use std::path::{Path, PathBuf};

use clap::Args;
use polc_core::policy::Scope;
use polc_runtime::approvals::Desk;
use polc_runtime::gate;
use polc_runtime::mcp::{self, Options, Pins, Secrets, Server};
use polc_runtime::monitor::{Loaded, Shared};

use super::FINE;
use crate::arguments::{DEFAULT_POLICY, Input, ScopeArgs};
use crate::commands::gating::Gating;
use crate::keeping::{self, Keeping};
use crate::loading;

const WITHOUT_SANDBOX: &str = "With --unconfined the server runs without a sandbox";

/// Stand between an MCP client and a server on stdio, decide each call, and confine the server
#[derive(Args, Default)]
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
    /// Take well-known shapes of token out of what the server sends, as the policy's credentials always are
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
    scope: ScopeArgs,
    #[command(flatten)]
    input: Input,
    /// The server's command
    #[arg(last = true, required = true, value_name = "SERVER")]
    server: Vec<String>,
}

impl Mcp {
    pub fn run(self) -> Result<u8, String> {
        let keeping = self.keeping.clone().settled()?;
        let loaded = keeping::prepare(self.load()?, &self.scope.names())?;
        let scope = (!self.unconfined).then(|| self.scope_of_server(&loaded));
        let of_gate = self.gating.options("mcp", scope.unwrap_or(loaded.scope))?;
        let (session, patience) = (of_gate.session.clone(), of_gate.patience);
        let pins = self.pins.as_deref().map(|path| crate::disk::parse(path, Pins::parse)).transpose()?;
        let protected = keeping.protected(&loaded, self.pins.clone());
        let mut monitor = keeping.monitor(loaded, false)?;
        monitor.audit_load()?;
        monitor.hosts.add_starter();
        let monitor = Shared::new(monitor);
        let (server, secrets) = if self.unconfined {
            let secrets = Secrets::read(monitor.loaded()?, None, self.withhold_secrets)?;
            (Server::unconfined(&self.server, Some(&secrets))?, secrets)
        } else {
            self.confine(of_gate, &monitor, &keeping, crate::report::error)?
        };
        let (prefix, elicits) = (self.prefix.clone(), !self.no_elicitation);
        let options = Options { sandbox: scope, session, prefix, pins, secrets, elicits, patience, protected };
        let _desk = Desk::open(&keeping.approvals_or_usual()?, &monitor)?;
        match mcp::run(monitor, server, options)? {
            None | Some(0) => Ok(FINE),
            // A signal, and a failure to start, have causes of their own.
            Some(code) if self.unconfined || code >= 125 => Err(format!("the server ended with code {code}")),
            Some(code) => Err(format!(
                "the server ended with code {code}. If it lacked a file, a host or a variable, grant that with `allow read`, \
                 `allow connect` or `allow env`; `polc learn` shows what a command needs. {WITHOUT_SANDBOX}"
            )),
        }
    }

    /// Desktop clients start their servers in `/`, where `allow read "."` would grant the whole disk.
    fn load(&self) -> Result<loading::Loaded, String> {
        const PARAM: &str = "workspace";
        let is_set = self.input.set.iter().any(|(name, _)| name == PARAM);
        if is_set || loading::real_path(Path::new(".")).as_deref() != Some("/") {
            return loading::load_for_sandbox(&self.policy, &self.input);
        }
        let refusal =
            || format!("the client started polc in \"/\"; say where relative paths start with --set {PARAM}=DIR");
        let load_in = |directory: &str| {
            let set = self.input.set.iter().cloned().chain([(PARAM.to_owned(), directory.to_owned())]).collect();
            loading::load_for_sandbox(&self.policy, &Input { set, ..self.input.clone() })
        };
        // A policy whose paths do not depend on the workspace does as well with its own directory.
        let own = loading::real_path(Path::new(&self.policy).parent().unwrap_or(Path::new("/")));
        let loaded = load_in(&own.filter(|own| own != "/").ok_or_else(refusal)?);
        // Why a policy cannot be read at all is the better message.
        let loaded = loaded.map_err(|_| loading::load(&self.policy, &self.input).err().unwrap_or_else(refusal))?;
        if path_bases(&loaded) == path_bases(&load_in("/").map_err(|_| refusal())?) {
            Ok(loaded)
        } else {
            Err(refusal())
        }
    }

    fn scope_of_server(&self, loaded: &Loaded) -> Scope {
        let policy = loaded.policy();
        let block = policy.tool_block(&self.prefix).or_else(|| policy.tool_block(&format!("{}*", self.prefix)));
        Scope { tool: loaded.scope.tool.or(block), ..loaded.scope }
    }

    #[cfg(target_os = "linux")]
    fn confine(
        &self,
        of_gate: gate::Options,
        monitor: &Shared,
        keeping: &Keeping,
        warn: fn(&str),
    ) -> Result<(Server, Secrets), String> {
        use polc_runtime::sandbox::{Init, Setting};

        use crate::commands::confining;
        use crate::report;

        let or_unconfined = |why: String| format!("{why}. {WITHOUT_SANDBOX}");
        let pipe = || std::io::pipe().map_err(|error| format!("cannot make a pipe: {error}"));
        let ((reads, input), (output, writes), (errors, complains)) = (pipe()?, pipe()?, pipe()?);
        let init = Init::in_namespaces(Some([reads.into(), writes.into(), complains.into()])).map_err(or_unconfined)?;
        let (loaded, scope) = (monitor.loaded()?, of_gate.scope);
        let startable = startup::with_what_starts(&self.server, &loaded, scope).map_err(or_unconfined)?;
        let of_sandbox = &startable.map_or_else(|| loaded.clone(), Into::into);
        let read_only = self.pins.iter().chain(&self.gating.hosts).cloned().collect();
        let setting = Setting { scope, abi: None, read_only, hidden: Vec::new() };
        let sandbox = confining::plan(of_sandbox, setting, keeping, &init).map_err(or_unconfined)?;
        if !self.accept_gaps {
            confining::stop_at(&sandbox.gaps(), "gap", of_sandbox)?;
        }
        for warning in sandbox.warnings().into_iter().chain(startup::warnings(&self.server, of_sandbox, scope)) {
            warn(&warning);
        }
        let tool = scope.tool.map(|block| loaded.policy().tools[block].written.clone());
        let gate = gate::Gate::new(monitor.clone(), gate::Options { tool, ..of_gate })?;
        let secrets = Secrets::read(loaded.clone(), Some((&gate, scope)), self.withhold_secrets)?;
        let (command, program): (Vec<_>, _) = (self.server.iter().map(Into::into).collect(), self.server[0].clone());
        let running = sandbox.start(init, &command, gate.clone(), None)?;
        let server = Server::confined(running, (input, output, errors), move |ending| {
            let code = confining::conclude(&ending, &program).inspect_err(|why| report::error(why));
            ending.refusals.into_iter().chain(gate.summary()).for_each(|summary| report::error(&summary));
            code.map_or(125, i32::from)
        })?;
        Ok((server, secrets))
    }

    #[cfg(not(target_os = "linux"))]
    fn confine(&self, _: gate::Options, _: &Shared, _: &Keeping, _: fn(&str)) -> Result<(Server, Secrets), String> {
        Err(format!("only Linux can confine the server. {WITHOUT_SANDBOX}"))
    }
}

/// Where each path of a policy's rules, labels and limits starts.
fn path_bases(loaded: &loading::Loaded) -> Option<Vec<&str>> {
    let policy = loaded.resolution.policy.as_ref()?;
    let selectors = (policy.rules.iter().map(|rule| &rule.selector))
        .chain(policy.labels.iter().map(|label| &label.selector))
        .chain(policy.limits.iter().map(|limit| &limit.selector));
    let targets = selectors.flat_map(|selector| selector.patterns.iter().chain(&selector.except));
    Some(targets.flat_map(|target| target.paths()).map(|glob| glob.base()).collect())
}
