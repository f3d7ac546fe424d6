//! What an audit log shows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use polc_core::eval::{RequestPart, Session};
use polc_core::policy::{Effect, Policy, Scope};
use polc_core::request::{Destination, Request};
use polc_runtime::audit;
use polc_syntax::text::{count, quote};
use serde::Deserialize;

use super::{Need, Seen, Standard};
use crate::disk;

const TOOLS: [&str; 2] = ["std/tools/claude-code", "std/tools/codex"];

#[derive(Deserialize)]
struct Entry {
    kind: String,
    session: Option<String>,
    request: Option<String>,
    decision: Option<Effect>,
    error: Option<String>,
    #[serde(default)]
    approved_by: Vec<String>,
    /// What the request came to on the disk.
    #[serde(default)]
    also: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Allowed,
    Approved,
    Refused,
    /// The gate could not reach a server that it was allowed to.
    Unreached,
}

impl Entry {
    fn outcome(&self) -> Option<Outcome> {
        match (&*self.kind, self.decision) {
            ("gate", None) => self.error.as_ref().map(|_| Outcome::Unreached),
            ("request" | "observed" | "gate", Some(decision)) => match decision {
                Effect::Allow | Effect::Ask if !self.approved_by.is_empty() => Some(Outcome::Approved),
                Effect::Allow => Some(Outcome::Allowed),
                // Its outcome is another record.
                Effect::Ask => None,
                Effect::Deny => Some(Outcome::Refused),
            },
            _ => None,
        }
    }
}

/// How often each request had each outcome.
type Tally = BTreeMap<(Outcome, String), usize>;

pub fn from_log(log: &Path, session: Option<&str>, standard: &Standard) -> Result<Seen, String> {
    let tally = read(log, session)?;
    if tally.is_empty() {
        let part = session.map_or(String::new(), |session| format!(" of the session {}", quote(session)));
        return Err(format!("{} holds no request{part}", quote(&log.to_string_lossy())));
    }
    interpret(&tally, standard)
}

/// The same for a log that may well be empty.
#[cfg(target_os = "linux")]
pub(super) fn of_gate(log: &Path, standard: &Standard) -> Result<Seen, String> {
    interpret(&read(log, None)?, standard)
}

fn read(log: &Path, session: Option<&str>) -> Result<Tally, String> {
    let (name, mut tally) = (quote(&log.to_string_lossy()), Tally::new());
    let visit = |record: &audit::Record| {
        let entry = serde_json::from_str::<Entry>(record.line).ok();
        let entry = entry.filter(|entry| session.is_none() || entry.session.as_deref() == session);
        if let Some((outcome, entry)) = entry.and_then(|entry| Some((entry.outcome()?, entry))) {
            // A call may have been refused for any one of these, and the others are not to blame.
            let also = entry.also.into_iter().filter(|_| outcome != Outcome::Refused);
            entry.request.into_iter().chain(also).for_each(|text| *tally.entry((outcome, text)).or_default() += 1);
        }
        true
    };
    let verdict = File::open(log).and_then(|file| audit::read(BufReader::new(file), visit));
    match verdict.map_err(|error| format!("cannot read {name}: {}", disk::reason(&error)))?.faults.first() {
        Some((line, fault)) => {
            Err(format!("{name} does not verify, so nothing is learnt from it: line {line}: {fault}"))
        }
        None => Ok(tally),
    }
}

fn interpret(tally: &Tally, standard: &Standard) -> Result<Seen, String> {
    let parse = |((outcome, text), times): (&(Outcome, String), &usize)| {
        Some((*outcome, Request::parse(text, standard.anchors()).ok()?, *times))
    };
    let requests: Vec<(Outcome, Request, usize)> = tally.iter().filter_map(parse).collect();
    let (tools, declarations) = declarations(&requests, standard)?;
    let (mut seen, unreached) = (Seen { tools, ..Seen::default() }, unreached(&requests));
    if requests.len() < tally.len() {
        seen.remarks.push(format!("left out: {} that cannot be read", count(tally.len() - requests.len(), "request")));
    }
    let session = Session::new(&declarations, Scope::default());
    for (outcome, request, _) in requests {
        match outcome {
            Outcome::Unreached => {}
            Outcome::Refused => seen.refused.push(request),
            _ if request.destination().is_some_and(|to| unreached.contains(&server(to))) => {
                seen.add(request, Need::Barred("the server was never reached".to_owned()));
            }
            Outcome::Allowed | Outcome::Approved => {
                for RequestPart { request: part, is_literal, .. } in session.parts(&request) {
                    if outcome == Outcome::Approved && part.verb() == request.verb() && is_literal {
                        seen.approved.push(part.clone());
                    }
                    let computed = || Need::Barred("the shell computes a part of it".to_owned());
                    seen.add(part, if is_literal { Need::Itself } else { computed() });
                }
            }
        }
    }
    if seen.sights.iter().any(|sight| matches!(sight.request, Request::Run(_))) {
        seen.remarks.push("each command is copied as it was spelt, so look for passwords in them".to_owned());
    }
    Ok(seen)
}

/// The module that declares the most of the tools, provided that their calls fit, and a policy that imports it.
fn declarations(
    requests: &[(Outcome, Request, usize)],
    standard: &Standard,
) -> Result<(Option<&'static str>, Policy), String> {
    let (mut best, mut most) = ((None, standard.resolve("", None)?.policy), 0);
    for module in TOOLS {
        let policy = standard.resolve(&format!("import {}", quote(module)), None)?.policy;
        let allowed = requests.iter().filter(|(outcome, ..)| *outcome != Outcome::Refused);
        let fits: Vec<bool> = allowed
            .filter_map(|(_, request, _)| {
                let Request::Call(tool, arguments) = request else { return None };
                Some(policy.declarations_of(tool).next()?.mismatch(arguments).is_none())
            })
            .collect();
        if fits.len() > most && !fits.contains(&false) {
            (best, most) = ((Some(module), policy), fits.len());
        }
    }
    Ok(best)
}

fn server(to: &Destination) -> (String, u16) {
    (to.host(), to.port)
}

/// The gate logs a request for each address that it tries, and then one error if none of them answers.
fn unreached(requests: &[(Outcome, Request, usize)]) -> BTreeSet<(String, u16)> {
    let mut servers: BTreeMap<_, (usize, BTreeSet<u128>, usize)> = BTreeMap::new();
    for (outcome, request, times) in requests {
        let Some(to) = request.destination() else { continue };
        let (tries, addresses, errors) = servers.entry(server(to)).or_default();
        match outcome {
            Outcome::Allowed | Outcome::Approved => (*tries, _) = (*tries + times, addresses.insert(to.address)),
            Outcome::Unreached => *errors += times,
            Outcome::Refused => {}
        }
    }
    servers.retain(|_, (tries, addresses, errors)| *tries <= *errors * addresses.len());
    servers.into_keys().collect()
}
