//! A session, and the entries that change it. Replaying its entries rebuilds it, under any policy.

use std::collections::BTreeMap;
use std::time::Instant;

use indexmap::IndexMap;
use polc_lang::eval::{Happening, Occasion};
use polc_lang::monitor;
use polc_lang::value::Decimal;
use serde::{Deserialize, Serialize};

use super::Loaded;
use super::event::{Body, Event};
use super::ids::Ids;
use crate::approvals::Hosts;

pub struct Session {
    pub history: monitor::Session,
    pub books: Books,
    /// How much of its journal has been read.
    pub offset: u64,
    pub last_used: Instant,
    /// Set once a message or a result was lost, after which no answer could be trusted.
    pub damage: Option<String>,
}

/// What is kept beside history.
#[derive(Default, Serialize, Deserialize)]
pub struct Books {
    pub ids: Ids,
    /// The requests that wait for approval, oldest first.
    pub tickets: IndexMap<String, Ticket>,
    pub passes: BTreeMap<String, Pass>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Entry<E = Entered> {
    Event(E),
    Ask(Box<Ticket>),
    Vote(String, Vote),
    Pass(String, Pass),
}

/// An event that is part of history.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entered {
    pub event: Event,
    pub time: Decimal,
    /// The numbers of the events that it depends on, unless that is all before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Vec<usize>>,
    /// For a result, the number of its call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    /// Each approval and approver that let it go ahead.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved: Vec<(String, String)>,
    /// The ticket that this ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket: Option<String>,
    /// The labels that it had then. They are only shown: a replay works them out again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ticket {
    pub ticket: String,
    pub event: Event,
    pub after: Option<Vec<usize>>,
    /// How many events the session had then.
    pub events: usize,
    /// By the monitor's own clock, whatever the event says.
    pub asked: Decimal,
    pub timeout_seconds: Option<u64>,
    /// Of the monitor that asked. Another that shares the session may hear the vote.
    pub hosts: Hosts,
    pub votes: Vec<Vote>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vote {
    pub uid: u32,
    pub account: String,
    /// The approvals for which this person may speak. `None` is that of whoever started polc.
    pub approvals: Vec<Option<String>>,
    pub approves: bool,
    /// For how long the same request may go ahead again, if the approver said.
    pub seconds: Option<u64>,
    pub reason: Option<String>,
    /// The digest of the policy. Under another, the approval may have other members.
    pub policy: String,
}

/// An approval that lasts. Its key is a digest of the policy, the approval and the exact request.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pass {
    pub accounts: Vec<String>,
    pub until: Option<Decimal>,
}

impl Entered {
    pub fn new(event: Event, time: Decimal, after: Option<Vec<usize>>) -> Self {
        let (call, refused, approved, ticket, labels) = Default::default();
        Self { event, time, after, call, refused, approved, ticket, labels }
    }
}

impl Session {
    pub fn new(loaded: &Loaded) -> Self {
        let history = monitor::Session::new(loaded.engine.clone());
        Self { history, books: Books::default(), offset: 0, last_used: Instant::now(), damage: None }
    }

    /// Applies an entry from a journal.
    pub fn apply(&mut self, entry: Entry, loaded: &Loaded) -> Result<(), String> {
        match entry {
            Entry::Event(entered) => {
                if entered.after.iter().flatten().chain(&entered.call).any(|event| *event >= self.history.events()) {
                    return Err("an event depends on a later one".to_owned());
                }
                let occasion = entered.event.occasion(loaded, entered.time, entered.after.clone())?;
                let body = entered.event.body(loaded)?;
                self.enter(entered, &body, &occasion, |_| Ok(()))?;
            }
            Entry::Ask(ticket) => _ = self.books.tickets.insert(ticket.ticket.clone(), *ticket),
            Entry::Vote(ticket, vote) => {
                self.books.tickets.get_mut(&ticket).ok_or("a vote has no ticket")?.votes.push(vote)
            }
            Entry::Pass(key, pass) => _ = self.books.passes.insert(key, pass),
        }
        Ok(())
    }

    /// Adds an event to history, once `write` has stored it.
    pub fn enter(
        &mut self,
        mut entered: Entered,
        body: &Body,
        occasion: &Occasion,
        write: impl FnOnce(&Entered) -> Result<(), String>,
    ) -> Result<(), String> {
        let (approved, event) = (entered.approved.clone(), &entered.event);
        let (role, text) = (event.role.clone().unwrap_or_default(), event.text.clone().unwrap_or_default());
        let happening = match body {
            Body::Message => Happening::Message { role: &role, text: &text },
            Body::Request(request) if entered.refused => Happening::Refusal(request),
            Body::Request(request) => Happening::Request(request, &approved),
            Body::Result(outcome) => Happening::Result(entered.call.ok_or("a result has no call")?, outcome),
        };
        self.history.enter_after(happening, occasion, |parents, labels| {
            entered.after = entered.after.as_ref().map(|_| parents.to_vec());
            entered.labels = labels.map(str::to_owned).collect();
            entered.labels.sort();
            entered.labels.dedup();
            write(&entered)
        })?;
        self.books.ids.push(entered.event.id.as_deref());
        entered.ticket.and_then(|ticket| self.books.tickets.shift_remove(&ticket));
        Ok(())
    }

    pub fn waiting(&self, id: &str) -> Option<&Ticket> {
        self.books.tickets.values().find(|ticket| ticket.event.id.as_deref() == Some(id))
    }

    /// The numbers of the events that ids stand for. A request that still waits stands for what it depends on.
    pub fn resolve(&self, after: Option<&[String]>) -> Result<Option<Vec<usize>>, String> {
        let mut numbers = after.map(|_| Vec::new());
        for id in after.into_iter().flatten() {
            let named = match (self.books.ids.number(id), self.waiting(id)) {
                (Some(number), _) => Some(vec![number]),
                (None, Some(ticket)) => ticket.after.clone(),
                (None, None) => {
                    return Err(format!("`after` names {}, which is no event of this session", super::shown(id)));
                }
            };
            numbers = numbers.zip(named).map(|(mut numbers, named)| {
                numbers.extend(named);
                numbers
            });
        }
        Ok(numbers)
    }
}
