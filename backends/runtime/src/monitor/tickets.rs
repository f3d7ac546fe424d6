//! From an `ask` to its outcome. A ticket stands for one exact request, and ends when the host collects it.

use std::collections::BTreeSet;

use polc_core::eval::{Answer, HistoryEvent};
use polc_core::policy::{Approval, ApprovalLifetime, Approver, Effect};
use polc_syntax::text::{self, shorten};
use polc_syntax::value::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::session::{Entered, Entry, Pass, Session, Ticket, Vote};
use super::turn::{Candidate, Turn};
use super::{Event, Reply, approval_name};
use crate::approvals::Person;
use crate::system::{sha256, token};

pub const UNKNOWN: &str = "no such request waits: a ticket serves once, and only in its own session";
/// Why a ticket is withdrawn when whoever asked has left.
pub const ABANDONED: &str = "the client no longer waits for it";
/// In one session. One more ends the oldest.
const MOST_WAITING: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
pub struct Ballot {
    pub ticket: String,
    pub approves: bool,
    pub seconds: Option<u64>,
    pub reason: Option<String>,
}

/// One approval that a request needs, and how far it has got.
pub(super) struct Progress<'a> {
    pub name: Option<String>,
    pub approval: Option<&'a Approval>,
    /// The key of its pass.
    key: String,
    pub accounts: Vec<String>,
    has_pass: bool,
    /// The shortest time that an approver has named.
    seconds: Option<u64>,
}

impl Progress<'_> {
    pub fn quorum(&self) -> u64 {
        self.approval.map_or(1, |approval| approval.quorum)
    }

    pub fn is_met(&self) -> bool {
        self.has_pass || self.accounts.len() as u64 >= self.quorum()
    }

    fn title(&self) -> String {
        self.name.as_ref().map_or("whoever started polc".to_owned(), |name| format!("`{name}`"))
    }
}

impl Ticket {
    /// Whether more than so many timeouts have passed.
    pub(super) fn is_older(&self, timeouts: u64, now: Decimal) -> bool {
        self.timeout_seconds.is_some_and(|seconds| now - self.asked > Decimal::from(seconds.saturating_mul(timeouts)))
    }

    pub(super) fn rejection(&self) -> Option<String> {
        let vote = self.votes.iter().find(|vote| !vote.approves)?;
        Some(format!(
            "{} rejected it{}",
            vote.account,
            vote.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"))
        ))
    }
}

impl<'a> Turn<'a> {
    pub(super) fn progress(
        &self,
        candidate: &Candidate,
        answer: &Answer,
        votes: &[Vote],
    ) -> Result<Vec<Progress<'a>>, String> {
        // A person approves a name, whose address may differ with each lookup.
        let (loaded, event) = (self.loaded, &candidate.entered.event);
        let request = candidate.request()?.unresolved().to_string();
        let progress = |approver: &Approver| {
            let name = approval_name(*approver, loaded.policy());
            let key = sha256(
                json!([loaded.digest, name, candidate.occasion.agent, event.cwd, event.also, request]).to_string(),
            );
            let pass =
                self.session.books.passes.get(&key).filter(|pass| pass.until.is_none_or(|until| self.now < until));
            let mut voters = BTreeSet::new();
            let counts = |vote: &&Vote| {
                vote.approves
                    && vote.policy == loaded.digest
                    && vote.approvals.contains(&name)
                    && voters.insert(vote.uid)
            };
            let votes: Vec<&Vote> = votes.iter().filter(counts).collect();
            Progress {
                approval: if let Approver::Named(approval) = approver {
                    Some(&loaded.policy().approvals[*approval])
                } else {
                    None
                },
                accounts: pass.map_or_else(
                    || votes.iter().map(|vote| vote.account.clone()).collect(),
                    |pass| pass.accounts.clone(),
                ),
                has_pass: pass.is_some(),
                seconds: votes.iter().filter_map(|vote| vote.seconds).min(),
                key,
                name,
            }
        };
        Ok(answer.approvers.iter().map(progress).collect())
    }

    pub(super) fn ask(&mut self, candidate: Candidate, answer: &Answer) -> Result<Reply, String> {
        let (needed, mut reply) = (self.progress(&candidate, answer, &[])?, self.reply(&candidate, answer));
        if needed.iter().all(Progress::is_met) {
            return self.admit(candidate, reply, &needed);
        }
        if let Some((oldest, _)) = self.session.books.tickets.first().filter(|_| self.is_full()) {
            self.withdraw(&oldest.clone(), "too many other requests waited")?;
        }
        let ticket = Ticket {
            ticket: token()?[..16].to_owned(),
            event: candidate.entered.event.clone(),
            after: candidate.entered.after.as_ref().map(|_| self.session.history.parents(&candidate.occasion)),
            hosts: self.hosts.clone(),
            events: self.session.history.events(),
            asked: self.now,
            timeout_seconds: needed.iter().filter_map(|progress| progress.approval?.timeout_seconds).min(),
            votes: Vec::new(),
        };
        reply.ticket = Some(ticket.ticket.clone());
        self.audit_request("request", &candidate, &reply, false)?;
        self.commit(Entry::Ask(Box::new(ticket.clone())))?;
        if let Some(notifier) = self.notifier {
            let mut card = json!(self.card(&ticket, &candidate, answer, &needed, Vec::new())?);
            card["request"] = self.loaded.redactor.request(candidate.request()?).into();
            self.loaded.redactor.scrub_arguments(candidate.request()?, &mut card);
            notifier.notify(self.loaded.redactor.scrubbed(card));
        }
        Ok(reply)
    }

    /// The request of a ticket, as if it were made now.
    pub(super) fn reopen(&self, ticket: &str) -> Result<(Ticket, Candidate), String> {
        let ticket = self.session.books.tickets.get(ticket).ok_or(UNKNOWN)?.clone();
        let time = ticket.event.time()?.map_or(self.clock, |time| time + (self.now - ticket.asked));
        let entered = Entered::new(ticket.event.clone(), time, ticket.after.clone());
        let candidate = self.candidate(Entered { ticket: Some(ticket.ticket.clone()), ..entered })?;
        Ok((ticket, candidate))
    }

    /// The request is decided again, so that two which waited together cannot both spend one budget.
    pub(super) fn collect(&mut self, ticket: &str) -> Result<Reply, String> {
        let (ticket, candidate) = self.reopen(ticket)?;
        self.settle(ticket, candidate)
    }

    /// The same once the request's name has been resolved. It waits no longer.
    pub(crate) fn collect_at(&mut self, ticket: &str, address: u128) -> Result<Reply, String> {
        let (waiting, mut candidate) = self.reopen(ticket)?;
        candidate.entered.event.request = Some(candidate.request()?.redirected(|to| to.address = address).to_string());
        match self.settle(waiting, self.candidate(candidate.entered)?)? {
            reply if reply.decision == Effect::Ask => self.withdraw(ticket, "at its address it needs another approval"),
            reply => Ok(reply),
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.session.books.tickets.len() >= MOST_WAITING
    }

    /// Whether collecting a ticket would let its request go ahead.
    pub(crate) fn is_approved(&self, ticket: &str) -> Result<bool, String> {
        let (ticket, candidate) = self.reopen(ticket)?;
        Ok(ticket.rejection().is_none() && self.prospect(&candidate, &ticket.votes)? == Effect::Allow)
    }

    /// What a request would be answered. Nothing is recorded.
    pub(crate) fn foresee(&self, event: Event) -> Result<Effect, String> {
        self.prospect(&self.candidate(Entered::new(event, self.clock, None))?, &[])
    }

    fn prospect(&self, candidate: &Candidate, votes: &[Vote]) -> Result<Effect, String> {
        let answer = self.decide(candidate)?;
        let is_met =
            answer.effect == Effect::Ask && self.progress(candidate, &answer, votes)?.iter().all(Progress::is_met);
        Ok(if is_met { Effect::Allow } else { answer.effect })
    }

    fn settle(&mut self, ticket: Ticket, candidate: Candidate) -> Result<Reply, String> {
        let answer = self.decide(&candidate)?;
        let (needed, mut reply) = (self.progress(&candidate, &answer, &ticket.votes)?, self.reply(&candidate, &answer));
        let is_met = needed.iter().all(Progress::is_met);
        // An approval that came at the last moment leaves the host as long again to collect it.
        let is_late = ticket.is_older(if is_met { 2 } else { 1 }, self.now);
        match ticket.rejection().or(is_late.then(|| "nobody approved it in time".to_owned())) {
            Some(reason) => self.conclude(candidate, Reply { decision: Effect::Deny, reason: Some(reason), ..reply }),
            None if answer.effect == Effect::Deny => self.conclude(candidate, reply),
            None if is_met => self.admit(candidate, reply, &needed),
            None => {
                reply.ticket = Some(ticket.ticket);
                Ok(reply)
            }
        }
    }

    fn admit(&mut self, mut candidate: Candidate, reply: Reply, needed: &[Progress]) -> Result<Reply, String> {
        for Progress { name, accounts, .. } in needed {
            let name = name.as_deref().unwrap_or(Approver::OPERATOR);
            candidate.entered.approved.extend(accounts.iter().map(|account| (name.to_owned(), account.clone())));
        }
        let reply = self.conclude(candidate, Reply { decision: Effect::Allow, reason: None, ..reply })?;
        for progress in needed.iter().filter(|progress| !progress.has_pass) {
            let until = match (
                progress.seconds,
                progress.approval.map_or(ApprovalLifetime::Once, |approval| approval.lifetime),
            ) {
                (Some(seconds), _) | (None, ApprovalLifetime::Seconds(seconds)) => {
                    Some(self.now + Decimal::from(seconds))
                }
                (None, ApprovalLifetime::Session) => None,
                (None, ApprovalLifetime::Once) => continue,
            };
            // Without its pass, the next such request only asks again.
            _ = self.commit(Entry::Pass(progress.key.clone(), Pass { accounts: progress.accounts.clone(), until }));
        }
        Ok(reply)
    }

    /// The outcome of a ticket, unless it still waits. If the host can wait no longer, that is a denial.
    pub(crate) fn poll(&mut self, ticket: &str, is_out_of_time: bool) -> Result<Option<Reply>, String> {
        match self.collect(ticket)? {
            reply if reply.decision != Effect::Ask => Ok(Some(reply)),
            reply if is_out_of_time => self.withdraw(ticket, &reply.unanswered()).map(Some),
            _ => Ok(None),
        }
    }

    /// Ends a ticket with a denial.
    pub(crate) fn withdraw(&mut self, ticket: &str, reason: &str) -> Result<Reply, String> {
        let (ticket, candidate) = self.reopen(ticket)?;
        self.conclude(candidate, Reply::refusal(ticket.event.id, reason.to_owned()))
    }

    /// The approvals that a ticket still lacks, if one person's word would settle them all.
    pub(crate) fn settled_by(&self, ticket: &str, person: &Person) -> Result<Option<Vec<String>>, String> {
        let (ticket, candidate) = self.reopen(ticket)?;
        let needed = self.progress(&candidate, &self.decide(&candidate)?, &ticket.votes)?;
        let name = |it: &Progress| {
            (it.quorum() == 1 && person.speaks_for(it.approval))
                .then(|| it.name.clone().unwrap_or(Approver::OPERATOR.to_owned()))
        };
        Ok(needed.iter().filter(|progress| !progress.is_met()).map(name).collect())
    }

    /// Why a call would be denied if all that waits had gone ahead, though it is not denied now. A host that asks by its own
    /// prompt tells of an approval only after the call, too late to decide that again.
    pub(crate) fn conflict(&self, event: &Event) -> Result<Option<String>, String> {
        let Session { history, books, .. } = &*self.session;
        if books.tickets.is_empty() {
            return Ok(None);
        }
        let copy = postcard::to_stdvec(history.state()).and_then(|bytes| postcard::from_bytes(&bytes));
        let mut supposed =
            polc_monitor::Session::resume(self.loaded.engine.clone(), copy.map_err(|error| error.to_string())?);
        for ticket in books.tickets.keys() {
            let (_, waiting) = self.reopen(ticket)?;
            supposed.enter(HistoryEvent::Request(waiting.request()?, &[]), &waiting.occasion);
        }
        let candidate = self.candidate(Entered::new(event.clone(), self.clock, None))?;
        let answer = supposed.decide(candidate.request()?, &candidate.occasion);
        let is_new = answer.effect == Effect::Deny && self.decide(&candidate)?.effect != Effect::Deny;
        let reason = Reply::new(None, &answer, self.loaded, |_| String::new()).reason.unwrap_or_default();
        Ok(is_new.then(|| format!("counting the calls that still wait for approval, {reason}")))
    }

    /// Ends every ticket with a denial.
    pub(crate) fn withdraw_all(&mut self, reason: &str) -> Result<(), String> {
        let tickets: Vec<String> = self.session.books.tickets.keys().cloned().collect();
        tickets.iter().try_for_each(|ticket| self.withdraw(ticket, reason).map(drop))
    }

    pub(crate) fn ticket_of(&self, id: &str) -> Option<String> {
        self.session.waiting(id).map(|ticket| ticket.ticket.clone())
    }

    pub(crate) fn vote(&mut self, person: &Person, ballot: &Ballot) -> Result<String, String> {
        let (ticket, candidate) = self.reopen(&ballot.ticket)?;
        let answer = self.decide(&candidate)?;
        let needed = self.progress(&candidate, &answer, &ticket.votes)?;
        let own: Vec<&Progress> = needed.iter().filter(|progress| person.speaks_for(progress.approval)).collect();
        let outlasts = |progress: &&&Progress| {
            let lasts = progress.approval.map_or(ApprovalLifetime::Session, |approval| approval.lifetime);
            ballot.seconds.is_some_and(|seconds| ApprovalLifetime::Seconds(seconds) > lasts)
        };
        let has_voted = |vote: &Vote| {
            vote.uid == person.uid
                && vote.policy == self.loaded.digest
                && own.iter().all(|it| vote.approvals.contains(&it.name))
        };
        let objection = match ticket.hosts.objection(person).or(ticket.rejection()) {
            Some(objection) => Some(objection),
            None if ticket.is_older(1, self.now) => Some("its time has run out".to_owned()),
            None if answer.effect != Effect::Ask => Some(format!("the policy's answer to it is now {}", answer.effect)),
            None if own.is_empty() => Some(format!(
                "it needs the word of {}, and {} is not among them",
                text::list(needed.iter().map(Progress::title), "and"),
                person.account
            )),
            None if ballot.approves && ticket.votes.iter().any(has_voted) => {
                Some(format!("{} has approved it already", person.account))
            }
            None => own
                .iter()
                .find(outlasts)
                .map(|it| format!("the `lasts` of {} allows no exception that long", it.title())),
        };
        let kind = match &objection {
            Some(_) => "refused-vote",
            None if ballot.approves => "approval",
            None => "rejection",
        };
        let (approvals, request): (Vec<_>, _) = (own.iter().map(|it| it.name.clone()).collect(), candidate.request()?);
        self.audit(kind, || {
            json!({"ticket": ticket.ticket, "id": ticket.event.id, "request": self.loaded.redactor.request(request), "by": person.account,
                "uid": person.uid, "approvals": approvals, "seconds": ballot.seconds, "reason": ballot.reason, "error": objection})
        })?;
        objection.map_or(Ok(()), Err)?;

        let Ballot { approves, seconds, reason, .. } = ballot.clone();
        let (account, policy) = (person.account.clone(), self.loaded.digest.clone());
        let vote = Vote {
            uid: person.uid,
            account,
            approvals,
            approves,
            seconds,
            reason: reason.map(|it| shorten(&it, 1_000)),
            policy,
        };
        self.commit(Entry::Vote(ticket.ticket.clone(), vote))?;
        let needed = self.progress(&candidate, &answer, &self.session.books.tickets[&ticket.ticket].votes)?;
        let lacking = needed
            .iter()
            .filter(|it| !it.is_met())
            .map(|it| format!("{} more of {}", it.quorum() - it.accounts.len() as u64, it.title()));
        Ok(match text::list(lacking, "and") {
            _ if !approves => "rejected".to_owned(),
            lacking if lacking.is_empty() => "approved".to_owned(),
            lacking => format!("counted; it still needs {lacking}"),
        })
    }
}
