//! A session, and the entries that change it. Replaying its entries rebuilds it, under any policy.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::time::Instant;

use indexmap::IndexMap;
use polc_core::eval::{Context, HistoryEvent};
use polc_monitor::Lost;
use polc_syntax::text::Word;
use polc_syntax::value::Decimal;
use serde::{Deserialize, Serialize};

use super::Loaded;
use super::clock::{Reading, seconds};
use super::event::{Body, Event, Kind};
use super::ids::Ids;
use super::journal::Position;
use crate::approvals::Hosts;
use crate::system::sha256;

pub struct Session {
    pub history: polc_monitor::Session,
    pub books: Books,
    pub position: Position,
    pub last_used: Instant,
    /// Whether its journal has a damaged line that no gap has yet been recorded for.
    pub is_skipping: bool,
    /// The clocks at its last turn.
    pub clock: Option<Reading>,
    /// If conditions read the times of events: the skew of the clock by which `history` has them. When the clock jumps,
    /// the session is replayed with all its times moved along.
    pub frame: Option<i64>,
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
    /// Messages and results that happened, and could not be recorded.
    Lost {
        events: Vec<Lost>,
        has_labels: bool,
    },
    /// Entries of which nothing is known are missing, after so many events.
    Gap {
        events: usize,
    },
}

impl<E: Borrow<Entered>> Entry<E> {
    /// What its line says of it in clear.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Event(entered) => {
                let Entered { event, .. } = entered.borrow();
                let is_report = matches!(event.kind, Kind::Message | Kind::Result);
                if is_report && !event.labels.is_empty() { "labelled" } else { event.kind.word() }
            }
            Self::Ask(_) => "ask",
            Self::Vote(..) => "vote",
            Self::Pass(..) => "pass",
            Self::Lost { .. } => "lost",
            Self::Gap { .. } => "gap",
        }
    }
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
        let history = polc_monitor::Session::new(loaded.engine.clone());
        let (books, position, is_skipping, clock) = Default::default();
        let frame = loaded.reads_event_times.then_some(0);
        Self { history, books, position, last_used: Instant::now(), is_skipping, clock, frame }
    }

    /// Moves the session's clock on. If the wall clock has gone back, no approval lasts longer for that.
    pub fn advance(&mut self, reading: Reading) {
        let earlier = self.clock.replace(reading);
        let Some((setback, is_exact)) = earlier.and_then(|earlier| reading.setback(&earlier)) else { return };
        self.books.passes.retain(|_, pass| pass.until.is_none());
        for ticket in self.books.tickets.values_mut() {
            if let Some(timeout) = ticket.timeout_seconds {
                // An unknown time has passed, which may be all that the ticket had.
                let unknown = if is_exact { 0 } else { timeout.saturating_mul(2).saturating_add(1) };
                ticket.asked -= setback + Decimal::from(unknown);
            }
        }
    }

    fn skew(&self) -> i64 {
        self.clock.map_or(0, |reading| reading.skew)
    }

    /// For a time that the wall clock gave at the session's last reading.
    fn corrected(&self, occasion: Context) -> Context {
        let frame = self.frame.unwrap_or(self.skew());
        if (frame, self.skew()) == (0, 0) {
            return occasion;
        }
        Context { now: occasion.now + seconds(self.skew() - frame), clock_skew: seconds(frame), ..occasion }
    }

    pub fn occasion(&self, entered: &Entered, loaded: &Loaded) -> Result<Context, String> {
        let occasion = entered.event.occasion(loaded, entered.time, entered.after.clone())?;
        let is_of_our_clock = entered.event.time.is_none() || self.clock.is_some_and(|it| it.is_near(entered.time));
        Ok(if is_of_our_clock { self.corrected(occasion) } else { occasion })
    }

    fn present(&self, loaded: &Loaded) -> Context {
        let now = self.clock.map_or(Decimal::ZERO, |reading| reading.time());
        self.corrected(Context { now, ..Context::new(loaded.scope) })
    }

    /// Whether this is the id of a call that went ahead and lacks its result.
    pub fn awaits_result(&self, id: &str) -> bool {
        self.books.ids.number(id).is_some_and(|call| self.history.awaits_result(call))
    }

    /// Applies an entry from a journal.
    pub fn apply(&mut self, entry: Entry, loaded: &Loaded) -> Result<(), String> {
        match entry {
            Entry::Event(entered) => {
                if entered.after.iter().flatten().chain(&entered.call).any(|event| *event >= self.history.events()) {
                    return Err("an event depends on a later one".to_owned());
                }
                let occasion = self.occasion(&entered, loaded)?;
                let body = entered.event.body(loaded)?;
                self.enter(entered, &body, &occasion, |_, _| Ok(()))?;
            }
            Entry::Ask(ticket) => _ = self.books.tickets.insert(ticket.ticket.clone(), *ticket),
            Entry::Vote(ticket, vote) => {
                self.books.tickets.get_mut(&ticket).ok_or("a vote has no ticket")?.votes.push(vote)
            }
            Entry::Pass(key, pass) => _ = self.books.passes.insert(key, pass),
            Entry::Lost { events, has_labels } => {
                let occasion = self.present(loaded);
                for lost in events {
                    self.history.lose(lost, has_labels, &occasion);
                }
            }
            Entry::Gap { .. } => {
                let Context { now, clock_skew, .. } = self.present(loaded);
                self.history.add_gap(now + clock_skew);
                // One may have been rejected since, or have served already.
                self.books.tickets.clear();
            }
        }
        Ok(())
    }

    /// Adds an event to history, once `write` has stored it. That is told whether a later answer may depend on it.
    pub fn enter(
        &mut self,
        mut entered: Entered,
        body: &Body,
        occasion: &Context,
        write: impl FnOnce(&Entered, bool) -> Result<(), String>,
    ) -> Result<(), String> {
        let (approved, event) = (entered.approved.clone(), &entered.event);
        let (role, text) = (event.role.clone().unwrap_or_default(), event.text.clone().unwrap_or_default());
        let happening = match body {
            Body::Message => HistoryEvent::Message { role: &role, text: &text },
            Body::Request(request) if entered.refused => HistoryEvent::Refusal(request),
            Body::Request(request) => HistoryEvent::Request(request, &approved),
            Body::Result(outcome) => HistoryEvent::Result(entered.call.ok_or("a result has no call")?, outcome),
        };
        self.history.enter_after(happening, occasion, |parents, labels, is_needed| {
            entered.after = entered.after.as_ref().map(|_| parents.to_vec());
            entered.labels = labels.map(str::to_owned).collect();
            entered.labels.sort();
            entered.labels.dedup();
            write(&entered, is_needed || entered.ticket.is_some())
        })?;
        if matches!(body, Body::Message) && self.history.has_losses() {
            for key in [Some(&text), entered.event.id.as_ref()].into_iter().flatten().map(sha256) {
                for role in [None, Some(role.clone())] {
                    self.history.recover(&Lost::Message { role, key: Some(key.clone()) });
                }
            }
        }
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
