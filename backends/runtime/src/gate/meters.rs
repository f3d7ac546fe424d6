//! Limits in bytes, which count what clients send.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use polc_core::pattern::url;
use polc_core::policy::{Amount, Block, Limit, LimitId, Pattern, Period, Policy, Scope};
use polc_core::region::{Field, Point};
use polc_core::request::Request;
use polc_syntax::text::shorten;
use serde_json::json;
use tokio::sync::oneshot;

use super::Gate;
use super::byte_counts::Store;
use crate::system::{sha256, warn};

/// A connection's first bytes are synced before they go out, and the later ones within this time.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

pub struct Meters {
    allowances: Vec<Allowance>,
    store: Store,
}

struct Allowance {
    limit: LimitId,
    bytes: u64,
    /// What its count is stored under.
    key: String,
}

/// The allowances that one request or tunnel draws on.
pub struct Meter {
    allowances: Vec<usize>,
    sent: u64,
    is_synced_once: bool,
    pending_sync: Option<oneshot::Sender<()>>,
}

/// Each way in which a server might read the request. A restriction must hold for any, and a credential for all.
pub fn readings(request: &Request) -> Vec<Point> {
    let Request::Http(http) = request else { return vec![request.point()] };
    let paths = url::interpretations(&http.path).into_iter().chain(url::aliases(&http.path));
    paths.map(|path| request.point().with_text(Field::UrlPath, &path)).collect()
}

/// The same for a limit that has moved or got another amount, so that an edit of the policy keeps its count.
fn key(limit: &Limit, policy: &Policy) -> String {
    let written = |targets: &[Pattern]| targets.iter().map(|it| it.written.clone()).collect::<Vec<_>>();
    let methods: Vec<_> = limit.selector.patterns.iter().filter_map(Pattern::endpoint).map(|it| &it.methods).collect();
    let block = match limit.block {
        Block::Top => String::new(),
        Block::Task(task) => format!("task {}", policy.tasks[task]),
        Block::Tool(tool) => format!("tool {}", policy.tools[tool].written),
    };
    let (selector, period) = (&limit.selector, limit.period.to_string());
    let verbs: Vec<String> = selector.verbs.iter().map(ToString::to_string).collect();
    sha256(json!([block, verbs, methods, written(&selector.patterns), written(&selector.except), period]).to_string())
}

impl Meters {
    /// `journal` gives the file of the session's history, if it has one. The counts are kept beside it.
    pub fn new(
        policy: &Policy,
        scope: Scope,
        journal: impl FnOnce() -> Result<Option<PathBuf>, String>,
    ) -> Result<Self, String> {
        let mut allowances: Vec<Allowance> = Vec::new();
        for (index, limit) in policy.limits.iter_enumerated().filter(|(_, limit)| scope.includes(limit.block)) {
            let Amount::Bytes(bytes) = limit.amount else { continue };
            let mut key = key(limit, policy);
            // Two limits that share a count would each add the same bytes to it.
            while allowances.iter().any(|other| other.key == key) {
                key.push('+');
            }
            allowances.push(Allowance { limit: index, bytes, key });
        }
        let needs_store = allowances.iter().any(|it| policy.limits[it.limit].period != Period::Request);
        let store = match if needs_store { journal()? } else { None } {
            Some(journal) => Store::File(journal.with_extension("bytes")),
            None => Store::Memory(Instant::now(), Default::default()),
        };
        Ok(Self { allowances, store })
    }
}

impl Gate {
    pub(super) fn meter(&self, request: &Request) -> Meter {
        let points = if self.meters.allowances.is_empty() { Vec::new() } else { readings(request) };
        let counts = |allowance: &Allowance| {
            let counted = self.loaded.policy().limits[allowance.limit].selector.region(request.verb());
            points.iter().any(|point| counted.contains(point))
        };
        let allowances = self.meters.allowances.iter().enumerate().filter(|(_, allowance)| counts(allowance));
        Meter {
            allowances: allowances.map(|(place, _)| place).collect(),
            sent: 0,
            is_synced_once: false,
            pending_sync: None,
        }
    }
}

/// Syncs the counts after [`SYNC_INTERVAL`], or as soon as the returned sender is dropped. That is closed before the sync starts.
fn sync_soon(gate: &Gate, path: PathBuf) -> oneshot::Sender<()> {
    let (monitor, session) = (gate.monitor.clone(), gate.options.session.clone());
    let (sender, dropped) = oneshot::channel();
    tokio::spawn(async move {
        _ = tokio::time::timeout(SYNC_INTERVAL, dropped).await;
        tokio::task::spawn_blocking(move || {
            let synced = monitor.turn(&session, |turn| {
                turn.sync_with(path);
                Ok(())
            });
            if let Err(error) = synced {
                warn(&error);
            }
        });
    });
    sender
}

impl Meter {
    /// Why so many more bytes may not be sent, if they may not.
    pub fn objection(&self, gate: &Gate, bytes: u64) -> Option<String> {
        self.count(gate, bytes, false).err()
    }

    pub fn spend(&mut self, gate: &Gate, bytes: u64) -> Result<(), String> {
        if self.allowances.is_empty() || bytes == 0 {
            return Ok(());
        }
        self.count(gate, bytes, true)?;
        self.sent = self.sent.saturating_add(bytes);
        let Store::File(path) = &gate.meters.store else { return Ok(()) };
        if !self.is_synced_once {
            gate.turn(|turn| {
                turn.sync_with(path.clone());
                // The file may be new.
                if let Some(directory) = path.parent() {
                    turn.sync_with(directory.to_owned());
                }
                Ok(())
            })?;
            self.is_synced_once = true;
        } else if self.pending_sync.as_ref().is_none_or(oneshot::Sender::is_closed) {
            self.pending_sync = Some(sync_soon(gate, path.clone()));
        }
        Ok(())
    }

    /// Holds the bytes against each limit, and if they are being spent adds them to the counts.
    fn count(&self, gate: &Gate, bytes: u64, spends: bool) -> Result<(), String> {
        let allowances = self.allowances.iter().map(|place| &gate.meters.allowances[*place]);
        let limits = allowances.map(|allowance| (allowance, &gate.loaded.policy().limits[allowance.limit]));
        let (per_request, shared): (Vec<_>, Vec<_>) = limits.partition(|(_, limit)| limit.period == Period::Request);
        let check = |before: u64, allowance: &Allowance, limit: &Limit| {
            if before.saturating_add(bytes) <= allowance.bytes {
                return Ok(());
            }
            let stated = || format!("it would send more than `{}`", shorten(&limit.origin.summary(), 200));
            let place = gate.loaded.sources.location(limit.origin.span);
            Err(format!("{} ({place})", limit.because.clone().unwrap_or_else(stated)))
        };
        for (allowance, limit) in per_request {
            check(self.sent, allowance, limit)?;
        }
        if shared.is_empty() {
            return Ok(());
        }
        let period = |limit: &Limit| limit.period.seconds().map(|seconds| u64::from(seconds) * 1_000);
        gate.meters.store.update(spends, |counts, now| {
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
