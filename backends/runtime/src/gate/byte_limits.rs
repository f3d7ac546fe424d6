//! The policy's limits in bytes, each with the key under which its count is stored.

use std::path::PathBuf;
use std::time::Instant;

use polc_core::policy::{Amount, Block, Limit, LimitId, Pattern, Period, Policy, Scope};
use serde_json::json;

use super::byte_counts::Store;
use crate::monitor::MonitorError;
use crate::system::sha256;

pub(crate) struct ByteLimits {
    pub(super) allowances: Vec<Allowance>,
    pub(super) store: Store,
}

pub(crate) struct Allowance {
    pub(super) limit: LimitId,
    pub(super) bytes: u64,
    /// The key under which the limit's count is stored.
    pub(super) key: String,
}

/// The key of a limit's count. It does not depend on the limit's line or amount, so that an edit of the policy keeps
/// the count.
fn key(limit: &Limit, policy: &Policy) -> String {
    let written = |patterns: &[Pattern]| patterns.iter().map(|it| it.written.clone()).collect::<Vec<_>>();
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

impl ByteLimits {
    /// `journal` gives the session's journal, if it has one. The counts are stored beside that file.
    pub fn new(
        policy: &Policy,
        scope: Scope,
        journal: impl FnOnce() -> Result<Option<PathBuf>, MonitorError>,
    ) -> Result<Self, MonitorError> {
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
