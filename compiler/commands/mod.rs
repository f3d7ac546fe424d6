//! The commands. Each gives its exit code, or a sentence on why it could not do the job.

mod approve;
pub mod arguments;
mod audit;
mod build;
mod check;
mod diff;
mod explain;
mod fmt;
mod gate;
mod graph;
mod hook;
mod import;
mod init;
mod lsp;
mod mcp;
mod monitor;
#[cfg(target_os = "linux")]
mod promote;
mod replay;
mod run;
mod signoff;
mod verify;

use clap::{Parser, Subcommand};

use crate::report;

const FINE: u8 = 0;
const FINDINGS: u8 = 1;
pub const COULD_NOT: u8 = 2;
/// `run` leaves the low codes to the command that it runs.
const COULD_NOT_RUN: u8 = 125;

/// A compiler and verifier for the sandbox policies of AI agents
#[derive(Parser)]
#[command(name = "polc", version, after_help = "Exit codes: 0 fine, 1 findings, 2 could not do the job.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    Check(check::Check),
    Fmt(fmt::Fmt),
    Explain(explain::Explain),
    Diff(diff::Diff),
    Graph(graph::Graph),
    Report(Box<signoff::Report>),
    Import(import::ImportFile),
    Build(Box<build::Build>),
    Verify(Box<verify::Verify>),
    Run(Box<run::Run>),
    #[cfg(target_os = "linux")]
    Promote(promote::Promote),
    Gate(gate::Gate),
    Monitor(monitor::MonitorEvents),
    Replay(replay::Replay),
    Mcp(mcp::Mcp),
    Hook(hook::AnswerHook),
    Approve(approve::Approve),
    Lsp(lsp::Lsp),
    Audit(audit::Audit),
    Init(init::Init),
}

pub fn is(command: &str) -> bool {
    std::env::args_os().nth(1).is_some_and(|given| given == command)
}

pub fn dispatch() -> u8 {
    let failure = if is("run") { COULD_NOT_RUN } else { COULD_NOT };
    let outcome = match Cli::try_parse().map(|cli| cli.command) {
        Ok(Command::Check(check)) => check.run(),
        Ok(Command::Fmt(fmt)) => fmt.run(),
        Ok(Command::Explain(explain)) => explain.run(),
        Ok(Command::Diff(diff)) => diff.run(),
        Ok(Command::Graph(graph)) => graph.run(),
        Ok(Command::Report(report)) => report.run(),
        Ok(Command::Import(import)) => import.run(),
        Ok(Command::Build(build)) => build.run(),
        Ok(Command::Verify(verify)) => verify.run(),
        Ok(Command::Run(run)) => run.run(),
        #[cfg(target_os = "linux")]
        Ok(Command::Promote(promote)) => promote.run(),
        Ok(Command::Gate(gate)) => gate.run(),
        Ok(Command::Monitor(monitor)) => monitor.run(),
        Ok(Command::Replay(replay)) => replay.run(),
        Ok(Command::Mcp(mcp)) => mcp.run(),
        Ok(Command::Hook(hook)) => hook.run(),
        Ok(Command::Approve(approve)) => approve.run(),
        Ok(Command::Lsp(lsp)) => lsp.run(),
        Ok(Command::Audit(audit)) => audit.run(),
        Ok(Command::Init(init)) => init.run(),
        Err(usage) => {
            _ = usage.print();
            Ok(if usage.use_stderr() { failure } else { FINE })
        }
    };
    outcome.unwrap_or_else(|message| {
        report::error(&message);
        failure
    })
}
