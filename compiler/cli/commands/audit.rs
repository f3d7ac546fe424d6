use std::fs::File;
use std::io::{BufReader, Read};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use polc_core::policy::Effect;
use polc_runtime::audit::{self, Head, Record, Verdict};
use polc_syntax::text::{self, quote, shorten, visible};
use polc_syntax::value::{self, Decimal};
use serde_json::Value;

use super::{FINDINGS, FINE};
use crate::arguments::{Output, time, word};
use crate::keeping::Keeping;
use crate::{disk, report};

/// Check or read an audit log
#[derive(Args)]
#[command(after_help = "Examples:\n  polc audit show --decision deny\n  polc audit verify")]
pub struct Audit {
    #[command(subcommand)]
    action: Action,
}

#[derive(Args)]
struct Log {
    /// The log [default: audit.jsonl in the state directory]
    #[arg(value_name = "LOG")]
    file: Option<PathBuf>,

    /// The monitor's state directory [default: polc in $XDG_STATE_HOME or ~/.local/state]
    #[arg(long, value_name = "DIR", conflicts_with = "file")]
    state: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Find records that were edited, removed or reordered
    #[command(after_help = "Example:\n  polc audit verify --head \"$(cat kept-elsewhere)\"")]
    Verify {
        #[command(flatten)]
        log: Log,

        /// A head that was kept elsewhere, which the log must still hold
        #[arg(long, value_name = "NUMBER:HASH")]
        head: Option<Head>,
    },
    /// Print the log's head, to keep where its writer cannot reach
    #[command(after_help = "Example:\n  polc audit head >kept-elsewhere")]
    Head(Log),
    /// Print the records that fit every filter
    #[command(after_help = "Example:\n  polc audit show --decision deny --since 2026-01-31T09:00:00Z")]
    Show(Box<Show>),
}

#[derive(Args)]
struct Show {
    #[command(flatten)]
    log: Log,
    /// Only this session's records
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Only this agent's records
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only the calls of this tool
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only the records of this ticket
    #[arg(long)]
    ticket: Option<String>,
    /// Only this kind of record, such as request, approval, rejection or policy
    #[arg(long)]
    kind: Option<String>,
    /// Only the requests with this answer
    #[arg(long, value_parser = word::<Effect>())]
    decision: Option<Effect>,
    /// Only from this RFC 3339 time on
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Decimal>,
    /// Only up to this RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Decimal>,
    #[arg(long, value_enum, default_value_t)]
    format: Output,
}

impl Log {
    fn read(&self, visit: impl FnMut(&Record) -> bool) -> Result<Verdict, String> {
        let path =
            Keeping { state: self.state.clone(), audit: self.file.clone(), ..Keeping::default() }.audit_or_usual()?;
        let read = || {
            let file = File::open(&path)?;
            // Up to where no writer was halfway, without holding writers up for the whole reading.
            let metadata = file
                .lock_shared()
                .and_then(|()| file.metadata())
                .and_then(|metadata| file.unlock().map(|()| metadata))?;
            audit::read(BufReader::new(file.take(if metadata.is_file() { metadata.len() } else { u64::MAX })), visit)
        };
        read().map_err(|error| format!("cannot read {}: {}", quote(&path.to_string_lossy()), disk::reason(&error)))
    }
}

fn faults(verdict: &Verdict) -> String {
    verdict.faults.iter().map(|(line, fault)| format!("line {line}: {}\n", visible(fault))).collect()
}

impl Audit {
    pub fn run(self) -> Result<u8, String> {
        let verdict = match self.action {
            Action::Verify { log, head } => return verify(&log, head),
            Action::Head(log) => {
                let verdict = log.read(|_| true)?;
                verdict.faults.is_empty().then(|| report::result(&format!("{}\n", verdict.head))).transpose()?;
                verdict
            }
            Action::Show(show) => {
                let mut printed = Ok(true);
                let verdict = show.log.read(|record| {
                    printed = show.line(record).map_or(Ok(true), |line| report::result(&line));
                    printed == Ok(true)
                })?;
                printed.map(|_| verdict)?
            }
        };
        if verdict.faults.is_empty() {
            return Ok(FINE);
        }
        report::error(&format!("the log does not verify\n{}", faults(&verdict)));
        Ok(FINDINGS)
    }
}

fn verify(log: &Log, kept: Option<Head>) -> Result<u8, String> {
    let mut is_held = kept.as_ref().is_none_or(|kept| *kept == Head::default());
    let verdict = log.read(|record| {
        is_held |= kept.as_ref() == Some(&record.head);
        true
    })?;
    let mut told = faults(&verdict);
    match &kept {
        Some(kept) if !is_held && kept.seq > verdict.head.seq => {
            told += &format!(
                "the log has been cut short: it ends at record {}, and the head is record {}\n",
                verdict.head.seq, kept.seq
            );
        }
        Some(kept) if !is_held => {
            told += &format!("the log has been rewritten: its record {} is not the head\n", kept.seq)
        }
        _ => {}
    }
    if !told.is_empty() {
        return report::result(&told).map(|_| FINDINGS);
    }
    told = format!("ok: {}, head {}\n", text::count(verdict.head.seq as usize, "record"), verdict.head);
    if verdict.is_torn {
        told += "The last line is unfinished, as a writer that was killed leaves it. No answer was given for it.\n";
    }
    told += &match kept {
        Some(kept) if kept == verdict.head => String::new(),
        Some(kept) => format!("The head vouches for nothing after record {}.\n", kept.seq),
        None => "Without --head, this cannot show that the end was cut off, or that all from some record on was rewritten.\n".to_owned(),
    };
    report::result(&told).map(|_| FINE)
}

impl Show {
    fn line(&self, record: &Record) -> Option<String> {
        let fields: Value = serde_json::from_str(record.line).ok()?;
        let field = |key: &str| fields[key].as_str();
        let decision = self.decision.map(|decision| decision.to_string());
        let filters = [
            ("session", &self.session),
            ("agent", &self.agent),
            ("tool", &self.tool),
            ("ticket", &self.ticket),
            ("kind", &self.kind),
            ("decision", &decision),
        ];
        let time = field("time").and_then(value::parse_time);
        let is_in_time =
            self.since.is_none_or(|since| time >= Some(since)) && self.until.is_none_or(|until| time <= Some(until));
        if !is_in_time || !filters.iter().all(|(key, wanted)| wanted.is_none() || wanted.as_deref() == field(key)) {
            return None;
        }
        if matches!(self.format, Output::Json) {
            return Some(visible(record.line) + "\n");
        }
        let approvers =
            fields["approved_by"].as_array().map(|names| text::list(names.iter().filter_map(Value::as_str), "and"));
        let parts = [
            field("decision").filter(|_| field("kind") == Some("request")).or(field("kind")).map(str::to_owned),
            ["request", "file", "tool", "call", "role", "name"]
                .into_iter()
                .find_map(field)
                .map(|what| shorten(what, 200)),
            field("by").map(str::to_owned).or(approvers).map(|who| format!("by {who}")),
            field("reason").or(field("error")).map(|why| format!("— {}", shorten(why, 200))),
        ];
        let session = field("session").map_or(String::new(), |session| format!("[{}] ", shorten(session, 20)));
        let what = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Some(visible(&format!("{:>5} {} {session}{what}", record.head.seq, field("time").unwrap_or_default())) + "\n")
    }
}
