//! `polc approve`: lists the requests that wait at the approval servers, and answers them.

use std::collections::HashSet;
use std::io::{BufRead, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use polc_runtime::approvals::{self, PendingApproval};
use polc_syntax::text::{self, quote, visible};

use super::exit::SUCCESS;
use crate::arguments::{Output, seconds};
use crate::error::{Error, Result};
use crate::report;
use crate::state::StateOptions;

const POLL_INTERVAL: Duration = Duration::from_millis(300);
const MIN_TICKET_LENGTH: usize = 4;

#[derive(Debug, thiserror::Error)]
enum ApproveError {
    #[error("no request {} waits for this account", quote(.0))]
    UnknownTicket(String),
    #[error("give more of the ticket than {}", quote(.0))]
    AmbiguousTicket(String),
    /// What each approval server said, where none listed a request.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Refused(Vec<approvals::ApprovalError>),
}

/// See the requests that wait for you, and approve or reject them
#[derive(Args)]
#[command(after_help = "Examples:\n  polc approve watch\n  polc approve yes 3f9a --for 10m")]
pub struct Approve {
    #[command(subcommand)]
    action: Option<Action>,

    /// The monitor's state directory [default: polc in $XDG_STATE_HOME or ~/.local/state]
    #[arg(long, value_name = "DIR", global = true)]
    state: Option<PathBuf>,

    /// The monitor's --approvals, if it has one
    #[arg(long, value_name = "DIR", global = true)]
    approvals: Option<PathBuf>,

    #[arg(long, value_enum, default_value_t, global = true)]
    format: Output,
}

#[derive(Subcommand)]
enum Action {
    /// Show what waits; this is the default
    #[command(after_help = "Example:\n  polc approve list --format json")]
    List,
    /// Show each request as it comes, and in a terminal ask about it
    #[command(after_help = "Example:\n  polc approve watch")]
    Watch,
    /// Approve a request
    #[command(after_help = "Example:\n  polc approve yes 3f9a --for 10m")]
    Yes {
        /// Its ticket, or the start of it
        ticket: String,

        /// Also let the very same request through for this long, which the approval's `lasts` must allow
        #[arg(long = "for", value_name = "DURATION", value_parser = seconds)]
        seconds: Option<u64>,
    },
    /// Reject a request
    #[command(after_help = "Example:\n  polc approve no 3f9a --reason 'not on a Friday'")]
    No {
        /// Its ticket, or the start of it
        ticket: String,

        /// What the agent is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Print the change to the policy after which a request would not ask; this approves nothing
    #[command(after_help = "Example:\n  polc approve always 3f9a")]
    Always {
        /// Its ticket, or the start of it
        ticket: String,
    },
}

impl Approve {
    pub fn run(self) -> Result<u8> {
        let state = StateOptions {
            directory: self.state.clone(),
            approvals: self.approvals.clone(),
            ..StateOptions::default()
        };
        let directory = state.approvals_or_default()?;
        let output = match self.action.as_ref().unwrap_or(&Action::List) {
            Action::List => match pending(&directory)?.iter().map(|pending| self.show(pending)).collect::<Vec<_>>() {
                requests if matches!(self.format, Output::Json) => requests.concat(),
                requests if requests.is_empty() => "nothing waits for you\n".to_owned(),
                requests => requests.join("\n"),
            },
            Action::Watch => return self.watch(&directory),
            Action::Yes { ticket, seconds } => visible(&find(&directory, ticket)?.vote(true, *seconds, None)?) + "\n",
            Action::No { ticket, reason } => {
                visible(&find(&directory, ticket)?.vote(false, None, reason.clone())?) + "\n"
            }
            Action::Always { ticket } => permanent(&find(&directory, ticket)?),
        };
        report::result(&output)?;
        Ok(SUCCESS)
    }

    fn show(&self, pending: &PendingApproval) -> String {
        match self.format {
            Output::Human => pending.request.text(),
            Output::Json => text::json(&pending.request, false),
        }
    }

    fn watch(&self, directory: &Path) -> Result<u8> {
        let asks = std::io::stdin().is_terminal() && matches!(self.format, Output::Human);
        report::error(&format!("watching {}", quote(&directory.to_string_lossy())));
        let mut seen = HashSet::new();
        loop {
            let Some(next) =
                pending(directory)?.into_iter().find(|pending| seen.insert(pending.request.ticket.clone()))
            else {
                std::thread::sleep(POLL_INTERVAL);
                continue;
            };
            if !report::result(&self.show(&next))? || asks && !ask(&next)? {
                return Ok(SUCCESS);
            }
        }
    }
}

/// Asks the approver about one request, and says whether to go on watching.
fn ask(pending: &PendingApproval) -> Result<bool> {
    loop {
        // What was typed before the request was shown is no answer to it.
        polc_runtime::system::discard_typeahead();
        report::result("approve? [y]es, y DURATION, [n]o, n REASON, [a]lways, [s]kip, [q]uit: ")?;
        let Some(Ok(line)) = std::io::stdin().lock().lines().next() else { return Ok(false) };
        let (word, rest) =
            line.trim().split_once(' ').map_or((line.trim(), None), |(word, rest)| (word, Some(rest.trim())));
        let vote = |approves, seconds, reason| pending.vote(approves, seconds, reason).map_err(Error::from);
        let result = match word {
            "y" | "yes" => {
                rest.map(seconds).transpose().map_err(Error::from).and_then(|seconds| vote(true, seconds, None))
            }
            "n" | "no" => vote(false, None, rest.map(str::to_owned)),
            "s" | "skip" => Ok("skipped".to_owned()),
            "q" | "quit" => return Ok(false),
            "a" | "always" => {
                report::result(&permanent(pending))?;
                continue;
            }
            _ => continue,
        };
        report::result(&format!("{}\n\n", visible(&result.as_ref().map_or_else(Error::to_string, String::clone))))?;
        // After a duration that was refused, the approver is asked again.
        if result.is_ok() || rest.is_none() {
            return Ok(true);
        }
    }
}

fn permanent(pending: &PendingApproval) -> String {
    let changes: String = pending.request.permanent.iter().map(|change| format!("  {}\n", visible(change))).collect();
    format!(
        "To let this through from now on, change the policy:\n{changes}and review what that opens with `polc diff --git HEAD`.\n"
    )
}

fn pending(directory: &Path) -> Result<Vec<PendingApproval>> {
    match approvals::pending(directory)? {
        (found, refusals) if found.is_empty() && !refusals.is_empty() => Err(ApproveError::Refused(refusals).into()),
        (found, _) => Ok(found),
    }
}

fn find(directory: &Path, ticket: &str) -> Result<PendingApproval> {
    let mut found = pending(directory)?;
    found.retain(|pending| pending.request.ticket.starts_with(ticket));
    match found.pop() {
        None => Err(ApproveError::UnknownTicket(ticket.to_owned()).into()),
        Some(_) if !found.is_empty() || ticket.len() < MIN_TICKET_LENGTH => {
            Err(ApproveError::AmbiguousTicket(ticket.to_owned()).into())
        }
        Some(pending) => Ok(pending),
    }
}
