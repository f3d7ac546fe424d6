//! The accounts and processes on the agent's side, whose word is no approval.

use std::collections::BTreeSet;
use std::fs;

use super::Person;
use crate::system::parent_and_start;

/// A process id, and when it started, since ids are reused.
type Process = (i32, u64);

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Hosts {
    accounts: BTreeSet<u32>,
    processes: BTreeSet<Process>,
}

/// A process and those above it, as far as `/proc` shows them.
fn lineage(process: i32) -> impl Iterator<Item = Process> {
    let read = |process: i32| {
        let (parent, start) = parent_and_start(format!("/proc/{process}/stat").as_ref())?;
        Some(((process, start), parent))
    };
    std::iter::successors(read(process), move |(_, parent)| read(*parent)).map(|(process, _)| process)
}

/// Whether a process only started the next on another's behalf: polc itself, a shell with `-c`, or a wrapper that
/// handed its input on.
fn is_go_between((process, _): &Process) -> bool {
    let line = fs::read_to_string(format!("/proc/{process}/cmdline")).unwrap_or_default();
    let is_shell =
        matches!(line.split('\0').collect::<Vec<_>>()[..], [shell, "-c" | "-lc", ..] if shell.ends_with("sh"));
    let link = |process: &dyn std::fmt::Display, name: &str| fs::read_link(format!("/proc/{process}/{name}")).ok();
    // Pipes and sockets are the only things that have no path.
    let input = link(&"self", "fd/0").filter(|input| input.is_relative());
    is_shell || link(process, "exe") == link(&"self", "exe") || input.is_some() && link(process, "fd/0") == input
}

impl Hosts {
    /// This process and all that it starts.
    pub fn add_self(&mut self) {
        self.processes.extend(lineage(std::process::id() as i32).next());
    }

    /// The program that started this one and speaks to it through pipes.
    pub fn add_starter(&mut self) {
        let starter = lineage(std::process::id() as i32).find(|process| !is_go_between(process));
        self.processes.extend(starter.filter(|(process, _)| *process != 1));
    }

    pub(crate) fn add_client(&mut self, client: &Person) {
        self.accounts.extend((!client.is_operator()).then_some(client.uid));
        if self.processes.len().is_multiple_of(256) {
            self.processes.retain(|known| lineage(known.0).next() == Some(*known));
        }
        self.processes.extend(client.process.and_then(|process| lineage(process).next()));
    }

    /// Why this person's word does not count, if it does not.
    pub(crate) fn objection(&self, person: &Person) -> Option<String> {
        let lineage: Option<Vec<Process>> = person.process.map(|process| lineage(process).collect());
        match lineage {
            _ if self.accounts.contains(&person.uid) => {
                Some(format!("{} submits events, and so cannot approve them", person.account))
            }
            // One that has ended already could have been anyone's.
            Some(lineage) if lineage.is_empty() && person.is_operator() => {
                Some("the process that connected cannot be traced".to_owned())
            }
            Some(lineage) if lineage.iter().any(|process| self.processes.contains(process)) => Some(
                "this process was started by the agent's host, and so cannot approve; use another terminal".to_owned(),
            ),
            _ => None,
        }
    }
}
