//! Gathers what an approver is shown of a request that waits.

use std::collections::BTreeSet;

use polc_core::eval::{Answer, Session as Plain};
use polc_syntax::value::Decimal;

use super::session::{Entered, Ticket};
use super::tickets::Progress;
use super::turn::{Candidate, Turn};
use crate::approvals::{Card, Dependency, Need, Person, permanent_change};

const MOST_DEPENDENCIES: usize = 10;

impl Turn<'_> {
    /// The requests that wait for this person.
    pub(crate) fn cards(&self, person: &Person) -> Result<Vec<Card>, String> {
        let (mut cards, mut past) = (Vec::new(), None);
        for ticket in self.session.books.tickets.keys() {
            let (ticket, candidate) = self.reopen(ticket)?;
            let answer = self.decide(&candidate)?;
            let needed = self.progress(&candidate, &answer, &ticket.votes)?;
            let is_awaited = |progress: &Progress| !progress.is_met() && person.speaks_for(progress.approval);
            if needed.iter().any(is_awaited) && ticket.rejection().is_none() && !ticket.is_older(1, self.now) {
                let past = if let Some(past) = &past { past } else { past.insert(self.past()?) };
                let parents = ticket.after.clone();
                cards.push(self.card(
                    &ticket,
                    &candidate,
                    &answer,
                    &needed,
                    dependencies(past, ticket.events, parents),
                )?);
            }
        }
        Ok(cards)
    }

    /// What a host's own prompt shows, if the word of whoever started polc would settle the ticket.
    pub(crate) fn prompt(&self, ticket: &str) -> Result<Option<Card>, String> {
        let user = Person::operator();
        if self.settled_by(ticket, &user)?.is_none() {
            return Ok(None);
        }
        Ok(self.cards(&user)?.into_iter().find(|card| card.ticket == ticket))
    }

    /// For each event, what it depends on, and how to show it if it is untrusted or private.
    fn past(&self) -> Result<Vec<Step>, String> {
        let mut past = Vec::new();
        self.journal.events(|Entered { event, after, mut labels, .. }| {
            labels.retain(|label| matches!(&**label, "untrusted" | "private"));
            // A result only repeats the labels of its call, unless the host gave it some.
            let id = || event.id.clone().unwrap_or_else(|| format!("#{}", past.len() + 1));
            let shown = (!labels.is_empty() && (event.call.is_none() || !event.labels.is_empty()))
                .then(|| Dependency { id: id(), labels, what: event.outline() });
            past.push((after, shown));
        })?;
        Ok(past)
    }

    pub(super) fn card(
        &self,
        ticket: &Ticket,
        candidate: &Candidate,
        answer: &Answer,
        needed: &[Progress],
        depends_on: Vec<Dependency>,
    ) -> Result<Card, String> {
        let (request, reply) = (candidate.request()?, self.reply(candidate, answer));
        let mut plain = Plain::new(self.loaded.policy(), self.loaded.scope);
        plain.context = candidate.occasion.clone();
        let need =
            |it: &Progress| Need { approval: it.name.clone(), quorum: it.quorum(), approved_by: it.accounts.clone() };
        let shown = request.to_string();
        Ok(Card {
            ticket: ticket.ticket.clone(),
            session: self.name.to_owned(),
            agent: candidate.occasion.agent.clone(),
            does: plain
                .parts(request)
                .iter()
                .map(|part| part.request.to_string())
                .filter(|part| *part != shown)
                .collect(),
            request: shown,
            reason: reply.reason.unwrap_or_default(),
            events: reply.events,
            depends_on,
            needs: needed.iter().map(need).collect(),
            seconds_left: ticket
                .timeout_seconds
                .and_then(|seconds| (ticket.asked + Decimal::from(seconds) - self.now).ceil().try_into().ok()),
            permanent: permanent_change(answer, self.loaded),
        })
    }
}

/// An event's parents, unless those are all before it, and how to show it.
type Step = (Option<Vec<usize>>, Option<Dependency>);

/// The last few untrusted or private ancestors of a request.
fn dependencies(past: &[Step], events: usize, parents: Option<Vec<usize>>) -> Vec<Dependency> {
    let mut ancestors = parents.map(BTreeSet::from_iter);
    let mut found = Vec::new();
    for (number, (after, shown)) in past.iter().enumerate().take(events).rev() {
        if ancestors.as_mut().is_none_or(|ancestors| ancestors.remove(&number)) {
            found.extend(shown.clone());
            ancestors = ancestors.zip(after.as_ref()).map(|(mut ancestors, after)| {
                ancestors.extend(after);
                ancestors
            });
        }
    }
    // Many of one kind must not crowd out the other.
    let last = |label: &str| {
        found
            .iter()
            .filter(|it| it.labels.iter().any(|own| own == label))
            .take(MOST_DEPENDENCIES / 2)
            .map(|it| it.id.clone())
            .collect::<Vec<_>>()
    };
    let kept = [last("untrusted"), last("private")].concat();
    found.into_iter().rev().filter(|it| kept.contains(&it.id)).collect()
}
