//! Brings a session up to date with its journal and the clock, and finds what the journal lacks.

use super::Loaded;
use super::clock::Reading;
use super::journal::{Journal, Record, has_type};
use super::loss::{Loss, Subject};
use super::session::{Entry, Session};
use super::store::Store;

/// What is missing from a journal. The journal must say so before anything else is added to it.
#[derive(Default)]
pub struct Missing {
    /// Entries of which nothing is known.
    pub has_gap: bool,
    /// Results and nothing else.
    pub lacks_results: bool,
    /// What a line that was not finished may have been.
    pub torn: Option<Vec<Loss>>,
}

impl Session {
    /// Applies a line of the journal. Entries name events by their numbers, which a damaged line leaves unknown. So all
    /// after it are skipped, up to a gap that was recorded by a reader who had skipped the same.
    pub fn replay(&mut self, record: Option<Record>, loaded: &Loaded) -> Result<(), String> {
        let Some(Record { clock, entry, .. }) = record else {
            self.is_skipping = true;
            return Ok(());
        };
        if let Entry::Gap { events } = entry {
            self.is_skipping = events != self.history.events();
        }
        if self.is_skipping {
            return Ok(());
        }
        if let Some(reading) = clock {
            self.advance(reading);
        }
        self.apply(entry, loaded)
    }

    fn rebuild(&mut self, journal: &Journal, loaded: &Loaded, frame: Option<i64>) -> Result<Vec<u8>, String> {
        *self = Self { frame, ..Self::new(loaded) };
        let mut position = self.position;
        let torn = journal.read_all(&mut position, |record| self.replay(record, loaded))?;
        self.position = position;
        Ok(torn)
    }

    /// After an error the session is half restored, and must be dropped.
    pub fn catch_up(&mut self, journal: &Journal, loaded: &Loaded, now: Reading) -> Result<Missing, String> {
        let (mut position, was_read) = (self.position, self.position.offset > 0);
        let (is_continued, mut torn) = (journal.continues(&position), Vec::new());
        if is_continued {
            torn = journal.read(&mut position, |record| self.replay(record, loaded))?;
            self.position = position;
        }
        if was_read && (!is_continued || self.is_skipping) {
            torn = self.rebuild(journal, loaded, self.frame)?;
        }

        let now = self.clock.map_or(now, |earlier| now.after(&earlier));
        if self.frame.is_some_and(|frame| frame != now.skew) && !matches!(journal.store, Store::Nowhere) {
            self.rebuild(journal, loaded, Some(now.skew))?;
        }
        self.advance(now);

        let end = self.position.offset;
        Ok(Missing {
            has_gap: self.is_skipping || journal.head.map_or(!is_continued, |head| end < head.results_from),
            lacks_results: journal.head.is_some_and(|head| end < head.length),
            torn: (!torn.is_empty()).then(|| losses_in(&torn)),
        })
    }
}

/// A call that was not written whole was never answered. A message or a result has happened all the same.
fn losses_in(torn: &[u8]) -> Vec<Loss> {
    let has_labels = has_type(torn, "labelled");
    let subjects = [("result", Subject::Result), ("message", Subject::Message)].into_iter();
    let possible = subjects.filter(|(kind, _)| has_labels || has_type(torn, kind));
    possible.map(|(_, subject)| Loss { subject, key: None, has_labels }).collect()
}
