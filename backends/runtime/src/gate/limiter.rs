//! Limits connections, so that clients that are silent or open many connections cannot exhaust the gate.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio::task::AbortHandle;

use crate::system::locked;

/// Connections on which nothing has been allowed yet. Each may buffer the longest head, so another one evicts the
/// oldest.
const MAX_EVICTABLE: usize = 1_024;
const MAX_CONNECTIONS: u64 = 32_768;
/// Descriptors that are kept free for the log, DNS lookups and the listeners.
const SPARE_DESCRIPTORS: u64 = 200;

#[derive(Clone)]
pub(crate) struct ConnectionLimiter(Arc<Mutex<LimiterState>>);

#[derive(Default)]
struct LimiterState {
    capacity: usize,
    present: usize,
    by_peer: HashMap<IpAddr, usize>,
    /// The connections on which nothing has been allowed yet, by order of arrival.
    evictable: BTreeMap<u64, AbortHandle>,
    arrivals: u64,
}

/// A connection's share of the capacity, which is released when this is dropped.
pub(crate) struct Permit {
    limiter: ConnectionLimiter,
    number: u64,
    peer: IpAddr,
}

impl ConnectionLimiter {
    /// Each connection takes two descriptors.
    pub fn new(descriptors: u64) -> Self {
        let capacity = (descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2).clamp(16, MAX_CONNECTIONS) as usize;
        Self(Arc::new(Mutex::new(LimiterState { capacity, ..LimiterState::default() })))
    }

    /// Spawns the task for a connection, unless the gate is full and no connection can be evicted.
    pub(crate) fn admit<W: Future<Output = ()> + Send + 'static>(&self, peer: IpAddr, work: impl FnOnce(Permit) -> W) {
        let mut state = locked(&self.0);
        let own = state.by_peer.get(&peer).copied().unwrap_or(0);
        let is_full = state.present >= state.capacity || own >= state.capacity * 3 / 4;
        if is_full || state.evictable.len() >= MAX_EVICTABLE {
            match state.evictable.pop_first() {
                Some((_, oldest)) => oldest.abort(),
                None => return,
            }
        }
        state.arrivals += 1;
        state.present += 1;
        state.by_peer.insert(peer, own + 1);
        let number = state.arrivals;
        drop(state);
        // The runtime has one thread, so the task cannot start before its handle is stored here.
        let task = tokio::spawn(work(Permit { limiter: self.clone(), number, peer }));
        locked(&self.0).evictable.insert(number, task.abort_handle());
    }
}

impl Permit {
    /// Protects the connection from eviction.
    pub fn keep(&self) {
        locked(&self.limiter.0).evictable.remove(&self.number);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = locked(&self.limiter.0);
        state.evictable.remove(&self.number);
        state.present -= 1;
        match state.by_peer.get_mut(&self.peer) {
            Some(own) if *own > 1 => *own -= 1,
            _ => _ = state.by_peer.remove(&self.peer),
        }
    }
}
