use std::collections::HashSet;
use std::io::{BufRead, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use polc_runtime::approvals::{self, Waiting};
use polc_syntax::text::{self, quote, visible};

use super::FINE;
use crate::arguments::{Output, seconds};
use crate::keeping::Keeping;
use crate::report;

const PAUSE: Duration = Duration::from_millis(300);
const SHORTEST_TICKET: usize = 4;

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
    pub fn run(self) -> Result<u8, String> {
        let keeping = Keeping { state: self.state.clone(), approvals: self.approvals.clone(), ..Keeping::default() };
        let directory = keeping.approvals_or_usual()?;
        let told = match self.action.as_ref().unwrap_or(&Action::List) {
            Action::List => match waiting(&directory)?.iter().map(|it| self.show(it)).collect::<Vec<_>>() {
                cards if matches!(self.format, Output::Json) => cards.concat(),
                cards if cards.is_empty() => "nothing waits for you\n".to_owned(),
                cards => cards.join("\n"),
            },
            Action::Watch => return self.watch(&directory),
            Action::Yes { ticket, seconds } => visible(&find(&directory, ticket)?.vote(true, *seconds, None)?) + "\n",
            Action::No { ticket, reason } => {
                visible(&find(&directory, ticket)?.vote(false, None, reason.clone())?) + "\n"
            }
            Action::Always { ticket } => permanent(&find(&directory, ticket)?),
        };
        report::result(&told).map(|_| FINE)
    }

    fn show(&self, waiting: &Waiting) -> String {
        match self.format {
            Output::Human => waiting.card.text(),
            Output::Json => text::json(&waiting.card, false),
        }
    }

    fn watch(&self, directory: &Path) -> Result<u8, String> {
        let asks = std::io::stdin().is_terminal() && matches!(self.format, Output::Human);
        report::error(&format!("watching {}", quote(&directory.to_string_lossy())));
        let mut seen = HashSet::new();
        loop {
            let Some(next) = waiting(directory)?.into_iter().find(|it| seen.insert(it.card.ticket.clone())) else {
                std::thread::sleep(PAUSE);
                continue;
            };
            if !report::result(&self.show(&next))? || asks && !ask(&next)? {
                return Ok(FINE);
            }
        }
    }
}

/// Says whether to go on watching.
fn ask(waiting: &Waiting) -> Result<bool, String> {
    loop {
        // What was typed before the request was shown is no answer to it.
        polc_runtime::system::discard_typeahead();
        report::result("approve? [y]es, y DURATION, [n]o, n REASON, [a]lways, [s]kip, [q]uit: ")?;
        let Some(Ok(line)) = std::io::stdin().lock().lines().next() else { return Ok(false) };
        let (word, rest) =
            line.trim().split_once(' ').map_or((line.trim(), None), |(word, rest)| (word, Some(rest.trim())));
        let outcome = match word {
            "y" | "yes" => rest
                .map(seconds)
                .transpose()
                .map_err(str::to_owned)
                .and_then(|seconds| waiting.vote(true, seconds, None)),
            "n" | "no" => waiting.vote(false, None, rest.map(str::to_owned)),
            "s" | "skip" => Ok("skipped".to_owned()),
            "q" | "quit" => return Ok(false),
            "a" | "always" => {
                report::result(&permanent(waiting))?;
                continue;
            }
            _ => continue,
        };
        report::result(&format!("{}\n\n", visible(outcome.as_ref().unwrap_or_else(|error| error))))?;
        // A duration that was refused can be put right.
        if outcome.is_ok() || rest.is_none() {
            return Ok(true);
        }
    }
}

fn permanent(waiting: &Waiting) -> String {
    let changes: String = waiting.card.permanent.iter().map(|change| format!("  {}\n", visible(change))).collect();
    format!(
        "To let this through from now on, change the policy:\n{changes}and review what that opens with `polc diff --git HEAD`.\n"
    )
}

fn waiting(directory: &Path) -> Result<Vec<Waiting>, String> {
    match approvals::waiting(directory)? {
        (found, refusals) if found.is_empty() && !refusals.is_empty() => Err(refusals.join("\n")),
        (found, _) => Ok(found),
    }
}

fn find(directory: &Path, ticket: &str) -> Result<Waiting, String> {
    let mut found = waiting(directory)?;
    found.retain(|it| it.card.ticket.starts_with(ticket));
    match found.pop() {
        None => Err(format!("no request {} waits for this account", quote(ticket))),
        Some(_) if !found.is_empty() || ticket.len() < SHORTEST_TICKET => {
            Err(format!("give more of the ticket than {}", quote(ticket)))
        }
        Some(waiting) => Ok(waiting),
    }
}
