//! Builds the description of a waiting request that an approver is shown.

use std::collections::BTreeSet;

use polc_core::eval::{Answer, Session as ReferenceSession};
use polc_syntax::value::Decimal;

use super::entry::{EventRecord, Ticket};
use super::error::MonitorError;
use super::tickets::Progress;
use super::transaction::{Candidate, Transaction};
use crate::approvals::{ApprovalRequest, Dependency, Person, RequiredApproval, permanent_change};

const MAX_DEPENDENCIES: usize = 10;

impl Transaction<'_> {
    /// The requests that wait for this person.
    pub(crate) fn approval_requests(&self, person: &Person) -> Result<Vec<ApprovalRequest>, MonitorError> {
        let (mut approval_requests, mut history) = (Vec::new(), None);
        for ticket in self.session.tables.tickets.keys() {
            let (ticket, candidate) = self.reopen(ticket)?;
            let answer = self.decide(&candidate)?;
            let needed = self.progress(&candidate, &answer, &ticket.votes)?;
            let is_awaited = |progress: &Progress| !progress.is_met() && person.speaks_for(progress.approval);
            if needed.iter().any(is_awaited) && ticket.rejection().is_none() && !ticket.is_older(1, self.now) {
                let history = if let Some(history) = &history { history } else { history.insert(self.history()?) };
                let parents = ticket.after.clone();
                approval_requests.push(self.approval_request(
                    &ticket,
                    &candidate,
                    &answer,
                    &needed,
                    dependencies(history, ticket.events, parents),
                )?);
            }
        }
        Ok(approval_requests)
    }

    /// The request to show in a host's own prompt, if the approval of whoever started polc would settle the ticket.
    pub(crate) fn prompt(&self, ticket: &str) -> Result<Option<ApprovalRequest>, MonitorError> {
        let user = Person::operator();
        if self.approvals_settled_by(ticket, &user)?.is_none() {
            return Ok(None);
        }
        Ok(self.approval_requests(&user)?.into_iter().find(|pending_request| pending_request.ticket == ticket))
    }

    /// One step for each event of the session.
    fn history(&self) -> Result<Vec<HistoryStep>, MonitorError> {
        let mut history = Vec::new();
        self.journal.events(|EventRecord { event, after, mut labels, .. }| {
            labels.retain(|label| matches!(&**label, "untrusted" | "private"));
            // A result only repeats the labels of its call, unless the host gave it some.
            let id = || event.id.clone().unwrap_or_else(|| format!("#{}", history.len() + 1));
            let shown = (!labels.is_empty() && (event.call.is_none() || !event.labels.is_empty()))
                .then(|| Dependency { id: id(), labels, what: event.outline() });
            history.push((after, shown));
        })?;
        Ok(history)
    }

    pub(super) fn approval_request(
        &self,
        ticket: &Ticket,
        candidate: &Candidate,
        answer: &Answer,
        needed: &[Progress],
        depends_on: Vec<Dependency>,
    ) -> Result<ApprovalRequest, MonitorError> {
        let (request, reply) = (candidate.request()?, self.reply(candidate, answer));
        let mut reference = ReferenceSession::new(self.loaded.policy(), self.loaded.scope);
        reference.context = candidate.context.clone();
        let need = |it: &Progress| RequiredApproval {
            approval: it.name.clone(),
            quorum: it.quorum(),
            approved_by: it.accounts.clone(),
        };
        let shown = request.to_string();
        Ok(ApprovalRequest {
            ticket: ticket.ticket.clone(),
            session: self.name.to_owned(),
            agent: candidate.context.agent.clone(),
            does: reference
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
            permanent: permanent_change(answer, self.loaded.policy(), &self.loaded.sources),
        })
    }
}

/// An event's parents (`None` for all earlier events), and its description if it is untrusted or private.
type HistoryStep = (Option<Vec<usize>>, Option<Dependency>);

/// The last few untrusted or private ancestors of a request.
fn dependencies(history: &[HistoryStep], events: usize, parents: Option<Vec<usize>>) -> Vec<Dependency> {
    let mut ancestors = parents.map(BTreeSet::from_iter);
    let mut found = Vec::new();
    for (number, (after, shown)) in history.iter().enumerate().take(events).rev() {
        if ancestors.as_mut().is_none_or(|ancestors| ancestors.remove(&number)) {
            found.extend(shown.clone());
            ancestors = ancestors.zip(after.as_ref()).map(|(mut ancestors, after)| {
                ancestors.extend(after);
                ancestors
            });
        }
    }
    // Many ancestors with one label must not displace those with the other.
    let last = |label: &str| {
        found
            .iter()
            .filter(|it| it.labels.iter().any(|own| own == label))
            .take(MAX_DEPENDENCIES / 2)
            .map(|it| it.id.clone())
            .collect::<Vec<_>>()
    };
    let kept = [last("untrusted"), last("private")].concat();
    found.into_iter().rev().filter(|it| kept.contains(&it.id)).collect()
}
