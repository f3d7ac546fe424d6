//! What a `limit` has counted.

use std::collections::VecDeque;

use polc_core::policy::{Amount, Limit};
use polc_syntax::value::Decimal;

use super::MOST_EVIDENCE;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Quota {
    total: u64,
    /// The times and numbers of the latest events, in order. Once there are as many as the limit allows, an earlier
    /// event cannot affect an answer.
    latest: VecDeque<(Decimal, usize)>,
}

impl Quota {
    pub fn count(&mut self, limit: &Limit, time: Decimal, event: usize) {
        self.total += 1;
        self.latest.insert(self.latest.partition_point(|(other, _)| *other <= time), (time, event));
        let most = match (limit.amount, limit.period.seconds()) {
            (Amount::Requests(most), Some(_)) => most,
            _ => MOST_EVIDENCE as u64,
        };
        if self.latest.len() as u64 > most {
            self.latest.pop_front();
        }
    }

    /// How many requests fall within the period, counted no further than the limit needs, and the last few events.
    pub fn counted(&self, limit: &Limit, now: Decimal) -> (u64, Vec<usize>) {
        let period = limit.period.seconds();
        let expired =
            self.latest.partition_point(|(time, _)| period.is_some_and(|seconds| now - *time >= seconds.into()));
        let recent = self.latest.range(expired..);
        let count = if period.is_some() { recent.len() as u64 } else { self.total };
        let mut events: Vec<usize> = recent.rev().take(MOST_EVIDENCE).map(|(_, event)| *event).collect();
        events.sort_unstable();
        events.dedup();
        (count, events)
    }
}
