//! Keeps clients that say nothing, or open many connections, from using up what the others need.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio::task::AbortHandle;

use crate::system::locked;

/// Connections on which nothing has been allowed yet. Each may hold the longest head, and one more ends the oldest.
const MOST_STRANGERS: usize = 1_024;
const MOST_CONNECTIONS: u64 = 32_768;
/// For the log, lookups and the doors.
const SPARE_DESCRIPTORS: u64 = 200;

#[derive(Clone)]
pub struct Crowd(Arc<Mutex<Register>>);

#[derive(Default)]
struct Register {
    room: usize,
    present: usize,
    by_peer: HashMap<IpAddr, usize>,
    /// By order of arrival.
    strangers: BTreeMap<u64, AbortHandle>,
    arrivals: u64,
}

/// A connection's place, which it gives up when it is dropped.
pub struct Seat {
    crowd: Crowd,
    number: u64,
    peer: IpAddr,
}

impl Crowd {
    /// Each connection takes two descriptors.
    pub fn new(descriptors: u64) -> Self {
        let room = (descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2).clamp(16, MOST_CONNECTIONS) as usize;
        Self(Arc::new(Mutex::new(Register { room, ..Register::default() })))
    }

    /// Starts the work for a connection, unless there is no room and nobody to make way.
    pub fn admit<W: Future<Output = ()> + Send + 'static>(&self, peer: IpAddr, work: impl FnOnce(Seat) -> W) {
        let mut register = locked(&self.0);
        let own = register.by_peer.get(&peer).copied().unwrap_or(0);
        let is_full = register.present >= register.room || own >= register.room * 3 / 4;
        if is_full || register.strangers.len() >= MOST_STRANGERS {
            match register.strangers.pop_first() {
                Some((_, oldest)) => oldest.abort(),
                None => return,
            }
        }
        register.arrivals += 1;
        register.present += 1;
        register.by_peer.insert(peer, own + 1);
        let number = register.arrivals;
        drop(register);
        // The runtime has one thread, so the task cannot start before it is entered here.
        let task = tokio::spawn(work(Seat { crowd: self.clone(), number, peer }));
        locked(&self.0).strangers.insert(number, task.abort_handle());
    }
}

impl Seat {
    /// From now on it does not make way for newcomers.
    pub fn keep(&self) {
        locked(&self.crowd.0).strangers.remove(&self.number);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut register = locked(&self.crowd.0);
        register.strangers.remove(&self.number);
        register.present -= 1;
        match register.by_peer.get_mut(&self.peer) {
            Some(own) if *own > 1 => *own -= 1,
            _ => _ = register.by_peer.remove(&self.peer),
        }
    }
}
