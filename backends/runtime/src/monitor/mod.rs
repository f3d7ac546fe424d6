//! The reference monitor: sessions of events under one policy, with their journals, tickets and audit log.

mod cards;
mod checkpoint;
mod cipher;
mod clock;
mod commit;
mod credentials;
mod event;
mod head;
mod ids;
mod journal;
mod loaded;
mod loss;
mod recovery;
mod reply;
mod salvage;
pub mod server;
mod session;
mod shared;
mod store;
mod tickets;
mod turn;
mod waiting;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use polc_syntax::text::{quote, shorten};
use polc_syntax::value::Decimal;
use serde_json::json;

pub(crate) use self::clock::Reading;
use self::commit::GroupCommit;
pub use self::commit::{Commit, Durability};
pub(crate) use self::event::{Body, exact};
pub use self::event::{Event, Kind, raw};
pub use self::loaded::Loaded;
pub use self::loss::LossNote;
use self::loss::Unrecorded;
pub(crate) use self::loss::{Loss, Subject};
pub(crate) use self::reply::QUOTED_REQUEST;
pub use self::reply::{Citation, Reply, approval_name};
pub(crate) use self::salvage::{Members, Salvage};
use self::session::Session;
pub use self::shared::Shared;
pub use self::store::{StateDirectory, Store};
pub(crate) use self::tickets::{ABANDONED, Ballot};
pub use self::turn::Turn;
use crate::approvals::{Card, Hosts, Notifier, Person};
use crate::audit::Log;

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
    indexes_tickets: bool,
    /// The losses that the store could not take, each with its session.
    unsaved: Vec<(String, Loss)>,
    /// What has been written since the last commit, and must reach the disk.
    unsynced: Vec<PathBuf>,
    group: Arc<GroupCommit>,
}

fn shown(id: &str) -> String {
    quote(&shorten(id, 100))
}

impl Monitor {
    pub fn new(loaded: Arc<Loaded>, store: Store, log: Option<Log>) -> Self {
        Self {
            loaded,
            store,
            log,
            sessions: HashMap::new(),
            clock: None,
            is_short_lived: false,
            notifier: None,
            hosts: Hosts::default(),
            durability: Durability::default(),
            indexes_tickets: false,
            unsaved: Vec::new(),
            unsynced: Vec::new(),
            group: Arc::default(),
        }
    }

    /// What the turns so far have written that must reach the disk. Wait for it without holding the monitor.
    fn commit(&mut self) -> Commit {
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
        self.store.scratch_records(|record| {
            let session = sessions.entry(record.session.clone()).or_insert_with(|| Session::new(&loaded));
            session.replay(Some(record), &loaded)
        })?;
        // What a journal lacks is found again, and recorded, at the session's next turn.
        for (name, old) in &self.sessions {
            let session = sessions.entry(name.clone()).or_insert_with(|| Session::new(&loaded));
            let journal = self.store.open(name)?;
            session.catch_up(&journal, &loaded, Reading::now())?;
            if !journal.continues(&old.position) {
                session.position = old.position;
            }
        }
        self.log.as_ref().map_or(Ok(()), |log| log.append("policy", &loaded, json!({"file": loaded.name()})))?;
        (self.loaded, self.sessions) = (Arc::new(loaded), sessions);
        Ok(())
    }

    /// Does some work on a session that is up to date, while no other process can change it. It does not wait for the
    /// disk, as [`Shared`] does.
    pub fn turn<T>(&mut self, name: &str, work: impl FnOnce(&mut Turn) -> Result<T, String>) -> Result<T, String> {
        let (loaded, journal) = (&*self.loaded, self.store.open(name)?);
        let is_cached = self.is_short_lived && journal.path().is_some();
        if !self.sessions.contains_key(name) {
            if journal.path().is_some() && self.sessions.len().is_multiple_of(256) {
                self.sessions.retain(|_, it| it.last_used.elapsed() < IDLE || !it.books.tickets.is_empty());
            }
            let restored = is_cached.then(|| checkpoint::load(&journal, loaded)).flatten();
            // A process for each event would otherwise fill the log with loads of one policy.
            if let (Some(log), true, None) = (&self.log, is_cached, &restored) {
                log.append("policy", loaded, json!({"file": loaded.name(), "session": name}))?;
            }
            self.sessions.insert(name.to_owned(), restored.unwrap_or_else(|| Session::new(loaded)));
        }
        let session = self.sessions.get_mut(name).expect("it was just added");
        let (cached, reading) = (session.position, Reading::now());
        let missing = match session.catch_up(&journal, loaded, reading) {
            Ok(missing) => missing,
            Err(error) => {
                self.sessions.remove(name);
                return Err(error);
            }
        };
        session.last_used = Instant::now();

        let (start, had_head, had_tickets) =
            (session.position, journal.head.is_some(), !session.books.tickets.is_empty());
        let mut turn = Turn {
            name,
            loaded,
            session,
            journal,
            log: self.log.as_ref(),
            notifier: self.notifier.as_ref(),
            hosts: &self.hosts,
            now: reading.time(),
            clock: self.clock.unwrap_or(reading.time()),
            is_needed: self.durability == Durability::Everything,
            unsaved: &mut self.unsaved,
            unsynced: &mut self.unsynced,
        };
        turn.record_missing(missing)?;
        let outcome = work(&mut turn);
        if turn.session.position != start {
            turn.sync_if_needed(!had_head);
            if self.indexes_tickets && (had_tickets || !turn.session.books.tickets.is_empty()) {
                turn.update_index();
            }
        }
        if is_cached && turn.session.position != cached {
            checkpoint::save(&turn.journal, loaded, turn.session);
        }
        outcome
    }

    /// Takes one line of the protocol. A message or a result has no answer unless it is at fault.
    pub fn submit_line(&mut self, line: &str) -> Option<Reply> {
        match Event::parse(line) {
            Ok(event) => self.submit(event),
            Err(error) => Some(self.reject(&Salvage::of(line.as_bytes()), error)),
        }
    }

    /// The answer to a line that is no event. If it was meant as a message or a result, that is lost.
    fn reject(&mut self, line: &Salvage, error: String) -> Reply {
        for object in line.objects() {
            let Some(unrecorded) = Unrecorded::salvaged(object) else { continue };
            for name in self.sessions_meant(object) {
                let lose = |turn: &mut Turn| {
                    turn.lose(&unrecorded);
                    Ok(())
                };
                if self.turn(&name, lose).is_err() {
                    loss::postpone(&self.store, &mut self.unsaved, &name, unrecorded.loss(false));
                }
            }
        }
        self.fault(line.objects().first().and_then(|object| object.text("id")), None, error)
    }

    /// If a line's `session` is misspelt or cut off, the call that it answers may still tell.
    fn sessions_meant(&self, line: &Members) -> Vec<String> {
        if let Some(name) = line.text("session") {
            return vec![name];
        }
        let call = line.text("call");
        let awaiting =
            self.sessions.iter().filter(|(_, session)| call.as_ref().is_some_and(|id| session.awaits_result(id)));
        let names: Vec<String> = awaiting.map(|(name, _)| name.clone()).collect();
        let default = event::DEFAULT_SESSION.to_owned();
        if names.is_empty() || line.is_complete && names.contains(&default) { vec![default] } else { names }
    }

    pub fn submit(&mut self, event: Event) -> Option<Reply> {
        let holder = event.ticket.as_ref().filter(|_| event.session.is_none()).and_then(|ticket| self.holder(ticket));
        let (id, name) = (event.id.clone(), holder.unwrap_or_else(|| event.session().to_owned()));
        self.submit_to(&name, event).unwrap_or_else(|error| Some(self.fault(id, Some(&name), error)))
    }

    fn submit_to(&mut self, name: &str, event: Event) -> Result<Option<Reply>, String> {
        let mut event = Some(event);
        let outcome = self.turn(name, |turn| event.take().map_or(Ok(None), |event| turn.submit(event)));
        // The event is still here if the session could not be opened.
        if let Some(unrecorded) = event.as_ref().and_then(Unrecorded::of) {
            loss::postpone(&self.store, &mut self.unsaved, name, unrecorded.loss(false));
        }
        outcome
    }

    /// The session in which a ticket waits.
    fn holder(&mut self, ticket: &str) -> Option<String> {
        let find = |sessions: &HashMap<String, Session>| {
            sessions
                .iter()
                .find(|(_, session)| session.books.tickets.contains_key(ticket))
                .map(|(name, _)| name.clone())
        };
        find(&self.sessions).or_else(|| {
            self.restore_waiting();
            find(&self.sessions)
        })
    }

    /// The answer to what could not be decided.
    pub(crate) fn fault(&self, id: Option<String>, session: Option<&str>, error: String) -> Reply {
        // It is a denial whether or not the log can take it.
        _ = self.audit("error", json!({"session": session, "id": id, "decision": "deny", "error": error}));
        Reply::error(id, error)
    }

    /// The requests that wait for this person.
    pub(crate) fn cards(&mut self, person: &Person) -> Vec<Card> {
        self.restore_waiting();
        let waiting = self.sessions.iter().filter(|(_, session)| !session.books.tickets.is_empty());
        let names: Vec<String> = waiting.map(|(name, _)| name.clone()).collect();
        names.iter().flat_map(|name| self.turn(name, |turn| turn.cards(person)).unwrap_or_default()).collect()
    }

    /// Gives what the approver is told.
    pub(crate) fn vote(&mut self, person: &Person, ballot: &Ballot) -> Result<String, String> {
        let name = self.holder(&ballot.ticket).ok_or(tickets::UNKNOWN)?;
        self.turn(&name, |turn| turn.vote(person, ballot))
    }
}
