//! Runs the user's command for each request that waits. The command's output and status never count as an answer.

use std::io::{Seek, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::system::warn;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RUNNING: usize = 32;

pub struct Notifier {
    command: String,
    running: Arc<Mutex<usize>>,
}

impl Notifier {
    /// The command is for `sh -c`. The request reaches it only as JSON on its input.
    pub fn new(command: String) -> Self {
        Self { command, running: Arc::default() }
    }

    pub(crate) fn notify(&self, pending_request: serde_json::Value) {
        let (running, child) = (self.running.clone(), self.start(&pending_request));
        _ = std::thread::Builder::new().spawn(move || {
            let result = child.and_then(finish);
            if let Ok(mut running) = running.lock() {
                *running -= 1;
            }
            if let Err(error) = result {
                warn(format!("the notifier failed: {error}"));
            }
        });
    }

    fn start(&self, pending_request: &serde_json::Value) -> std::io::Result<Child> {
        let others = self.running.lock().map_or(MAX_RUNNING, |mut running| {
            *running += 1;
            *running - 1
        });
        if others >= MAX_RUNNING {
            return Err(std::io::Error::other("too many are still running"));
        }
        // Unlike a pipe, a file takes the whole input without blocking and outlives this process.
        let mut input = tempfile::tempfile()?;
        input.write_all(polc_syntax::text::json(pending_request, false).as_bytes())?;
        input.rewind()?;
        Command::new("sh").args(["-c", &self.command]).stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    }
}

fn finish(mut child: Child) -> std::io::Result<()> {
    let start = Instant::now();
    loop {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(std::io::Error::other(status.to_string())),
            None if start.elapsed() > TIMEOUT => child.kill()?,
            None => {}
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
