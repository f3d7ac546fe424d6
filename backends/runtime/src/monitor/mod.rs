//! The reference monitor: sessions of events under one policy, with their journals, tickets and audit log.

mod cards;
mod checkpoint;
mod commit;
mod event;
mod ids;
mod journal;
mod loaded;
mod reply;
pub mod server;
mod session;
mod tickets;
mod turn;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use polc_lang::text::{quote, shorten};
use polc_lang::value::Decimal;
use serde_json::json;

use self::commit::GroupCommit;
pub use self::commit::{Commit, Durability};
pub(crate) use self::event::{Body, exact};
pub use self::event::{Event, Kind, raw};
pub use self::journal::Store;
pub use self::loaded::Loaded;
pub(crate) use self::reply::QUOTED_REQUEST;
pub use self::reply::{Citation, Reply, approval_name};
use self::session::Session;
pub(crate) use self::tickets::{ABANDONED, Ballot};
pub use self::turn::Turn;
use crate::approvals::{Card, Hosts, Notifier, Person};
use crate::audit::Log;
use crate::system;

/// A session that can be restored leaves memory after this long.
const IDLE: Duration = Duration::from_secs(3_600);

pub struct Monitor {
    loaded: Arc<Loaded>,
    store: Store,
    log: Option<Log>,
    sessions: HashMap<String, Session>,
    /// The time of events that give none, if not the present.
    pub clock: Option<Decimal>,
    /// Whether it saves a checkpoint after each turn.
    pub is_short_lived: bool,
    pub notifier: Option<Notifier>,
    /// Who submits events, and so may not approve them.
    pub hosts: Hosts,
    pub durability: Durability,
    /// What has been written since the last commit, and must reach the disk.
    unsynced: Vec<std::path::PathBuf>,
    group: Arc<GroupCommit>,
}

/// A monitor that threads share.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Monitor>>);

impl Shared {
    pub fn new(monitor: Monitor) -> Self {
        Self(Arc::new(Mutex::new(monitor)))
    }

    /// After a panic a session may be half changed, so nothing more is answered.
    pub fn lock(&self) -> Result<MutexGuard<'_, Monitor>, String> {
        self.0.lock().map_err(|_| "the monitor has failed, and must be restarted".to_owned())
    }

    pub fn loaded(&self) -> Result<Arc<Loaded>, String> {
        self.lock().map(|monitor| monitor.loaded.clone())
    }

    /// As [`Monitor::submit_line`], and a monitor that has failed denies.
    pub fn submit_line(&self, line: Result<&str, &String>) -> Option<Reply> {
        match self.lock() {
            Ok(mut monitor) => monitor.submit_line(line),
            Err(error) => Some(Reply::error(line.ok().and_then(Event::id_in), error)),
        }
    }

    /// As [`Monitor::turn`], and an error is logged.
    pub(crate) fn turn<T>(
        &self,
        session: &str,
        work: impl FnOnce(&mut Turn) -> Result<T, String>,
    ) -> Result<T, String> {
        let (outcome, commit) = self.turn_deferred(session, work)?;
        commit.wait().map(|()| outcome)
    }

    /// The same for a caller that waits for the disk by itself, before it acts on the outcome.
    pub fn turn_deferred<T>(
        &self,
        session: &str,
        work: impl FnOnce(&mut Turn) -> Result<T, String>,
    ) -> Result<(T, Commit), String> {
        let mut monitor = self.lock()?;
        let outcome =
            monitor.turn(session, work).inspect_err(|error| _ = monitor.fault(None, Some(session), error.clone()))?;
        Ok((outcome, monitor.commit()))
    }

    /// Adds a message or a result to a session.
    pub fn record(&self, session: &str, event: Event) -> Result<(), String> {
        self.turn(session, |turn| turn.submit(event)).map(drop)
    }
}

fn shown(id: &str) -> String {
    quote(&shorten(id, 100))
}

impl Monitor {
    pub fn new(loaded: Arc<Loaded>, store: Store, log: Option<Log>) -> Self {
        let (sessions, clock, is_short_lived, notifier, hosts, durability, unsynced, group) = Default::default();
        Self { loaded, store, log, sessions, clock, is_short_lived, notifier, hosts, durability, unsynced, group }
    }

    /// What the turns so far have written that must reach the disk. Wait for it without holding the monitor.
    pub fn commit(&mut self) -> Commit {
        let paths = std::mem::take(&mut self.unsynced);
        if self.durability == Durability::Nothing { Commit::default() } else { self.group.add(paths) }
    }

    /// Adds a record to the audit log, if there is one.
    pub fn audit(&self, kind: &str, details: serde_json::Value) -> Result<(), String> {
        self.log.as_ref().map_or(Ok(()), |log| log.append(kind, &self.loaded, details))
    }

    pub fn audit_load(&self) -> Result<(), String> {
        self.audit("policy", json!({"file": self.loaded.name()}))
    }

    /// Goes on with another policy and the same histories. After an error nothing has changed.
    pub fn reload(&mut self, loaded: Loaded) -> Result<(), String> {
        let mut sessions = HashMap::new();
        self.store.scratch_entries(|name, entry| {
            sessions.entry(name).or_insert_with(|| Session::new(&loaded)).apply(entry, &loaded)
        })?;
        for (name, old) in &self.sessions {
            let session = sessions.entry(name.clone()).or_insert_with(|| Session::new(&loaded));
            session.offset = self.store.open(name)?.read(0, |entry| session.apply(entry, &loaded))?;
            let is_cut = session.offset < old.offset;
            session.damage = old.damage.clone().or(is_cut.then(|| "its journal has been cut short".to_owned()));
        }
        self.log.as_ref().map_or(Ok(()), |log| log.append("policy", &loaded, json!({"file": loaded.name()})))?;
        (self.loaded, self.sessions) = (Arc::new(loaded), sessions);
        Ok(())
    }

    /// Does some work on a session that is up to date, while no other process can change it.
    pub fn turn<T>(&mut self, name: &str, work: impl FnOnce(&mut Turn) -> Result<T, String>) -> Result<T, String> {
        let (loaded, journal) = (&*self.loaded, self.store.open(name)?);
        let cache = journal.path().filter(|_| self.is_short_lived).map(std::path::Path::to_owned);
        if !self.sessions.contains_key(name) {
            if journal.path().is_some() && self.sessions.len().is_multiple_of(256) {
                self.sessions.retain(|_, it| {
                    it.last_used.elapsed() < IDLE || it.damage.is_some() || !it.books.tickets.is_empty()
                });
            }
            let restored = cache.as_ref().and_then(|journal| checkpoint::load(journal, loaded));
            // A process for each event would otherwise fill the log with loads of one policy.
            if let (Some(log), Some(_), None) = (&self.log, &cache, &restored) {
                log.append("policy", loaded, json!({"file": loaded.name(), "session": name}))?;
            }
            self.sessions.insert(name.to_owned(), restored.unwrap_or_else(|| Session::new(loaded)));
        }
        let session = self.sessions.get_mut(name).expect("it was just added");
        if let Some(damage) = &session.damage {
            return Err(format!("this session has lost a part of its history: {damage}"));
        }
        let (start, mut applied) = (session.offset, 0);
        let read = journal.read(start, |entry| session.apply(entry, loaded).inspect(|()| applied += 1));
        // Reading on from the same place would apply those entries twice.
        session.offset = read.inspect_err(|why| session.damage = (applied > 0).then(|| why.clone()))?;
        session.last_used = Instant::now();

        let (now, log, notifier) = (system::now(), self.log.as_ref(), self.notifier.as_ref());
        let mut turn = Turn {
            name,
            loaded,
            session,
            journal,
            log,
            notifier,
            hosts: &self.hosts,
            now,
            clock: self.clock.unwrap_or(now),
            unsynced: Vec::new(),
        };
        let outcome = work(&mut turn);
        self.unsynced.append(&mut turn.unsynced);
        if let Some(journal) = cache.filter(|_| turn.session.offset != start) {
            checkpoint::save(&journal, loaded, turn.session);
        }
        outcome
    }

    /// Takes one line of the protocol. A message or a result has no answer unless it is at fault.
    pub fn submit_line(&mut self, line: Result<&str, &String>) -> Option<Reply> {
        match line.map_err(String::clone).and_then(Event::parse) {
            Ok(event) => self.submit(event),
            Err(error) => Some(self.fault(line.ok().and_then(Event::id_in), None, error)),
        }
    }

    pub fn submit(&mut self, event: Event) -> Option<Reply> {
        let holder = event.ticket.as_ref().filter(|_| event.session.is_none()).and_then(|ticket| self.holder(ticket));
        let (id, name) = (event.id.clone(), holder.unwrap_or(event.session()).to_owned());
        self.turn(&name, |turn| turn.submit(event)).unwrap_or_else(|error| Some(self.fault(id, Some(&name), error)))
    }

    /// The session in which a ticket waits.
    fn holder(&self, ticket: &str) -> Option<&str> {
        self.sessions.iter().find(|(_, session)| session.books.tickets.contains_key(ticket)).map(|(name, _)| &**name)
    }

    /// The answer to what could not be decided.
    pub(crate) fn fault(&self, id: Option<String>, session: Option<&str>, error: String) -> Reply {
        // It is a denial whether or not the log can take it.
        _ = self.audit("error", json!({"session": session, "id": id, "decision": "deny", "error": error}));
        Reply::error(id, error)
    }

    /// The requests that wait for this person.
    pub(crate) fn cards(&mut self, person: &Person) -> Vec<Card> {
        let waiting = self.sessions.iter().filter(|(_, session)| !session.books.tickets.is_empty());
        let names: Vec<String> = waiting.map(|(name, _)| name.clone()).collect();
        names.iter().flat_map(|name| self.turn(name, |turn| turn.cards(person)).unwrap_or_default()).collect()
    }

    /// Gives what the approver is told.
    pub(crate) fn vote(&mut self, person: &Person, ballot: &Ballot) -> Result<String, String> {
        let name = self.holder(&ballot.ticket).ok_or(tickets::UNKNOWN)?.to_owned();
        self.turn(&name, |turn| turn.vote(person, ballot))
    }
}
