//! A monitor that threads share. They wait for the disk after they have let go of it, and so share their syncs.

use std::sync::{Arc, Mutex, MutexGuard};

use super::{Commit, Event, Loaded, Monitor, Reply, Turn};

#[derive(Clone)]
pub struct Shared(Arc<Mutex<Monitor>>);

/// An answer that may be given once what it depends on is on the disk.
pub struct Pending {
    reply: Option<Reply>,
    commit: Commit,
}

impl Pending {
    pub fn is_ready(&self) -> bool {
        !self.commit.is_pending()
    }

    pub fn wait(self) -> Option<Reply> {
        match self.commit.wait() {
            Ok(()) => self.reply,
            Err(error) => Some(Reply::error(self.reply.and_then(|reply| reply.id), error)),
        }
    }
}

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

    fn deferred<T>(&self, work: impl FnOnce(&mut Monitor) -> T) -> Result<(T, Commit), String> {
        let mut monitor = self.lock()?;
        let outcome = work(&mut monitor);
        Ok((outcome, monitor.commit()))
    }

    /// Does some work, and waits until what it wrote is on the disk.
    pub(crate) fn durably<T>(&self, work: impl FnOnce(&mut Monitor) -> Result<T, String>) -> Result<T, String> {
        let (outcome, commit) = self.deferred(work)?;
        commit.wait().and(outcome)
    }

    /// The answer to a line, for a caller that waits for the disk by itself. A monitor that has failed denies.
    pub(super) fn answer(&self, line: &str, work: impl FnOnce(&mut Monitor) -> Option<Reply>) -> Pending {
        match self.deferred(work) {
            Ok((reply, commit)) => Pending { reply, commit },
            Err(error) => Pending { reply: Some(Reply::error(Event::id_in(line), error)), commit: Commit::default() },
        }
    }

    /// As [`Monitor::submit_line`].
    pub fn submit_line(&self, line: &str) -> Option<Reply> {
        self.answer(line, |monitor| monitor.submit_line(line)).wait()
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

    /// Adds a message or a result to a session. After an error, rules that would have read it deny.
    pub fn record(&self, session: &str, event: Event) -> Result<(), String> {
        self.durably(|monitor| {
            let recorded = monitor.submit_to(session, event);
            recorded.map(drop).inspect_err(|error| _ = monitor.fault(None, Some(session), error.clone()))
        })
    }
}
