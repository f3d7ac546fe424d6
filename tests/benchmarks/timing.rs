//! The timing and memory measurements that the benchmarks share.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// In seconds.
pub fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

/// The median time of each side, over rounds in which the sides are interleaved.
pub fn in_turns<const SIDES: usize>(rounds: usize, mut measure: impl FnMut(usize) -> Duration) -> [f64; SIDES] {
    let mut times = [const { Vec::new() }; SIDES];
    for _ in 0..rounds {
        for (side, times) in times.iter_mut().enumerate() {
            times.push(measure(side));
        }
    }
    times.map(median)
}

/// The benchmark itself, which becomes polc when it is given a command.
pub fn polc(home: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.current_dir(home).env("HOME", home).env_remove("XDG_STATE_HOME");
    command
}

pub fn timed(command: &mut Command) -> Duration {
    let start = Instant::now();
    assert!(command.stdout(Stdio::null()).status().unwrap().success(), "{command:?}");
    start.elapsed()
}

/// A line of a process's status in /proc, such as `VmRSS`.
pub fn megabytes(process: &str, key: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() * 1_024.0 / 1e6
}
