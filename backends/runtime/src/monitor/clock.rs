//! Finds jumps of the wall clock, by comparing it with a monotonic clock that runs from the machine's start.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use nix::time::ClockId;
use polc_syntax::value::Decimal;
use serde::{Deserialize, Serialize};

use crate::system;

/// In milliseconds. A smaller difference between the two clocks does not count as a jump.
const TOLERANCE: i64 = 2_000;
/// In milliseconds. A host whose times are this close to ours is taken to read the same clock.
const SAME_CLOCK: i64 = 60_000;

/// On both systems, this clock also runs while the machine sleeps.
#[cfg(target_os = "linux")]
const MONOTONIC: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const MONOTONIC: ClockId = ClockId::CLOCK_MONOTONIC;

/// Identifies the monotonic clock: two processes have the same value only if they share that clock.
static BOOT: LazyLock<u64> = LazyLock::new(|| {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").or_else(|_| system::token());
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    u64::from_str_radix(&system::sha256(boot.unwrap_or_default() + &offsets)[..12], 16).unwrap_or_default()
});

/// Both clocks at one moment of a session. All times are in milliseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ClockReading {
    wall: i64,
    monotonic: i64,
    boot: u64,
    /// What to add to `wall` to undo every jump since the session began.
    pub skew: i64,
    /// The part of `skew` that the monotonic clock could not confirm, as across a reboot.
    assumed: i64,
}

pub fn seconds(milliseconds: i64) -> Decimal {
    Decimal::new(milliseconds, 3)
}

impl ClockReading {
    pub fn now() -> Self {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let monotonic = MONOTONIC.now().map_or(wall, |time| Duration::from(time).as_millis() as i64);
        Self { wall, monotonic, boot: *BOOT, skew: 0, assumed: 0 }
    }

    /// Seconds since the Unix epoch.
    pub fn time(&self) -> Decimal {
        seconds(self.wall)
    }

    /// Milliseconds since the Unix epoch, with every jump undone.
    pub(crate) fn steady_time(&self) -> u64 {
        self.wall.saturating_add(self.skew).try_into().unwrap_or_default()
    }

    pub fn is_near(&self, time: Decimal) -> bool {
        (seconds(self.wall - SAME_CLOCK)..=seconds(self.wall + SAME_CLOCK)).contains(&time)
    }

    /// This reading, with the skew of an earlier reading plus any jump between the two.
    pub fn after(self, earlier: &Self) -> Self {
        let by_wall = self.wall - earlier.wall;
        let measured = Some(self.monotonic - earlier.monotonic).filter(|time| self.boot == earlier.boot && *time >= 0);
        let (mut skew, mut assumed) = (earlier.skew, earlier.assumed);
        match measured {
            Some(elapsed) if (elapsed - by_wall).abs() > TOLERANCE => {
                skew += elapsed - by_wall;
                assumed = assumed.min(skew.max(0));
            }
            // The wall clock went back. The real elapsed time is unknown, so it is taken to be zero.
            None if by_wall < -TOLERANCE => (skew, assumed) = (skew - by_wall, assumed - by_wall),
            // The step forward may be a correction of the clock, and not elapsed time.
            _ if by_wall + TOLERANCE >= assumed => (skew, assumed) = (skew - assumed, 0),
            _ => {}
        }
        Self { skew, assumed, ..self }
    }

    /// How far the wall clock has gone back since an earlier reading, if it has, and whether that is exact.
    pub(crate) fn setback(&self, earlier: &Self) -> Option<(Decimal, bool)> {
        let back = self.skew - earlier.skew;
        (back > TOLERANCE).then(|| (seconds(back), self.assumed <= earlier.assumed))
    }
}
