//! Counts what one request or tunnel sends against the limits in bytes.

use std::path::PathBuf;
use std::time::Duration;

use polc_core::policy::{Limit, Period};
use polc_core::request::Request;
use polc_syntax::text::shorten;
use tokio::sync::oneshot;

use super::byte_counts::Store;
use super::byte_limits::Allowance;
use super::host_rules::interpretations;
use super::state::Gate;
use crate::monitor::MonitorError;
use crate::system::{FileError, warn};

/// A connection's first bytes are synced before they go out, and the later ones within this time.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// Why bytes may not be sent.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BudgetError {
    #[error("{} ({location})", .because.clone().unwrap_or_else(|| format!("it would send more than `{}`", shorten(.statement, 200))))]
    Exceeded { because: Option<String>, statement: String, location: String },
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Monitor(#[from] MonitorError),
}

/// The allowances that one request or tunnel draws on.
pub(crate) struct ByteBudget {
    allowances: Vec<usize>,
    sent: u64,
    is_synced_once: bool,
    pending_sync: Option<oneshot::Sender<()>>,
}

impl Gate {
    pub(super) fn budget(&self, request: &Request) -> ByteBudget {
        let points = if self.byte_limits.allowances.is_empty() { Vec::new() } else { interpretations(request) };
        let counts = |allowance: &Allowance| {
            let counted = self.loaded.policy().limits[allowance.limit].selector.region(request.verb());
            points.iter().any(|point| counted.contains(point))
        };
        let allowances = self.byte_limits.allowances.iter().enumerate().filter(|(_, allowance)| counts(allowance));
        ByteBudget {
            allowances: allowances.map(|(index, _)| index).collect(),
            sent: 0,
            is_synced_once: false,
            pending_sync: None,
        }
    }
}

/// Syncs the counts after [`SYNC_INTERVAL`], or as soon as the returned sender is dropped. The sender is closed before
/// the sync starts.
fn sync_soon(gate: &Gate, path: PathBuf) -> oneshot::Sender<()> {
    let (monitor, session) = (gate.monitor.clone(), gate.options.session.clone());
    let (sender, dropped) = oneshot::channel();
    tokio::spawn(async move {
        _ = tokio::time::timeout(SYNC_INTERVAL, dropped).await;
        tokio::task::spawn_blocking(move || {
            let synced = monitor.transaction(&session, |transaction| {
                transaction.sync_with(path);
                Ok(())
            });
            if let Err(error) = synced {
                warn(&error);
            }
        });
    });
    sender
}

impl ByteBudget {
    /// Why this many more bytes may not be sent, if a limit forbids it. Nothing is counted.
    pub(crate) fn objection(&self, gate: &Gate, bytes: u64) -> Option<String> {
        self.count(gate, bytes, false).err().map(|error| error.to_string())
    }

    pub(crate) fn spend(&mut self, gate: &Gate, bytes: u64) -> Result<(), BudgetError> {
        if self.allowances.is_empty() || bytes == 0 {
            return Ok(());
        }
        self.count(gate, bytes, true)?;
        self.sent = self.sent.saturating_add(bytes);
        let Store::File(path) = &gate.byte_limits.store else { return Ok(()) };
        if !self.is_synced_once {
            gate.transaction(|transaction| {
                transaction.sync_with(path.clone());
                // The file may be new.
                if let Some(directory) = path.parent() {
                    transaction.sync_with(directory.to_owned());
                }
                Ok(())
            })?;
            self.is_synced_once = true;
        } else if self.pending_sync.as_ref().is_none_or(oneshot::Sender::is_closed) {
            self.pending_sync = Some(sync_soon(gate, path.clone()));
        }
        Ok(())
    }

    /// Checks the bytes against each limit, and with `spends` adds them to the counts.
    fn count(&self, gate: &Gate, bytes: u64, spends: bool) -> Result<(), BudgetError> {
        let allowances = self.allowances.iter().map(|index| &gate.byte_limits.allowances[*index]);
        let limits = allowances.map(|allowance| (allowance, &gate.loaded.policy().limits[allowance.limit]));
        let (per_request, shared): (Vec<_>, Vec<_>) = limits.partition(|(_, limit)| limit.period == Period::Request);
        let check = |before: u64, allowance: &Allowance, limit: &Limit| {
            if before.saturating_add(bytes) <= allowance.bytes {
                return Ok(());
            }
            let location = gate.loaded.sources.location(limit.origin.span);
            Err(BudgetError::Exceeded { because: limit.because.clone(), statement: limit.origin.summary(), location })
        };
        for (allowance, limit) in per_request {
            check(self.sent, allowance, limit)?;
        }
        if shared.is_empty() {
            return Ok(());
        }
        let period = |limit: &Limit| limit.period.seconds().map(|seconds| u64::from(seconds) * 1_000);
        gate.byte_limits.store.update(spends, |counts, now| {
            for (allowance, limit) in &shared {
                let count = counts.entry(allowance.key.clone()).or_default();
                if let Some(period) = period(limit) {
                    count.expire(period, now);
                }
                check(count.total, allowance, limit)?;
            }
            if spends {
                for (allowance, limit) in &shared {
                    counts.entry(allowance.key.clone()).or_default().add(bytes, period(limit), now);
                }
            }
            Ok(())
        })
    }
}
