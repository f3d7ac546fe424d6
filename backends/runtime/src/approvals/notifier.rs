//! Tells a team's own command of each request that waits. Nothing that it says or does is an answer.

use std::io::{Seek, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::system::warn;

const PATIENCE: Duration = Duration::from_secs(30);
const MOST_RUNNING: usize = 32;

pub struct Notifier {
    command: String,
    running: Arc<Mutex<usize>>,
}

impl Notifier {
    /// The command is for `sh -c`. The request reaches it only as JSON on its input.
    pub fn new(command: String) -> Self {
        Self { command, running: Arc::default() }
    }

    pub(crate) fn notify(&self, card: serde_json::Value) {
        let (running, child) = (self.running.clone(), self.start(&card));
        _ = std::thread::Builder::new().spawn(move || {
            let outcome = child.and_then(finish);
            running.lock().into_iter().for_each(|mut running| *running -= 1);
            if let Err(error) = outcome {
                warn(&format!("the notifier failed: {error}"));
            }
        });
    }

    fn start(&self, card: &serde_json::Value) -> std::io::Result<Child> {
        let others = self.running.lock().map_or(MOST_RUNNING, |mut running| {
            *running += 1;
            *running - 1
        });
        if others >= MOST_RUNNING {
            return Err(std::io::Error::other("too many are still running"));
        }
        // Unlike a pipe, a file takes it all at once and outlives this process.
        let mut input = tempfile::tempfile()?;
        input.write_all(polc_syntax::text::json(card, false).as_bytes())?;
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
            None if start.elapsed() > PATIENCE => child.kill()?,
            None => {}
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
